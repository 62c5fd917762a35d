"""Lists the files in a tar or zip archive. Nothing is unpacked under a name of its own."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from chakra_tui import text
from chakra_tui.errors import LimitError, TraceError
from chakra_tui.reading.containers.streams import ArchiveKind, Stream
from chakra_tui.trace.rankset import MAX_RANKS
from chakra_tui.trace.source import Slice, Source, Spool, StreamFault, StreamSource

Opener = Callable[[], Source]
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)


class _SourceFile(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._offset = source, 0

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(self._offset, len(buffer))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        while whence == io.SEEK_END and self._source.read(self._source.size, 1 << 20):
            pass
        target = offset + (0, self._offset, self._source.size)[whence]
        if target < 0:
            raise OSError("seek before the start")
        self._offset = target
        return target

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def members(source: Source, kind: ArchiveKind) -> dict[str, Opener]:
    """Openers by path, which is the archive's path followed by the member's name."""
    found: dict[str, Opener] = {}
    total, disk = 0, Spool(source.label)
    listing = _tar_members(source) if kind is ArchiveKind.TAR else _zip_members(source)
    for path, size, opener in listing:
        total += size
        if source.compression or kind is ArchiveKind.ZIP:
            disk.require(total)
        found[path] = opener
        if len(found) > 2 * MAX_RANKS:
            raise LimitError(f"{source.label}: it holds files past the limit of 65,536 ranks")
    return found


def _path(source: Source, name: str) -> str:
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    return "/".join([source.label, *parts])


def _tar_members(source: Source) -> Iterator[tuple[str, int, Opener]]:
    listed = False
    try:
        with tarfile.open(fileobj=_SourceFile(source), mode="r:") as archive:  # type: ignore[call-overload,unused-ignore]
            places = {}
            for entry in archive:
                path = _path(source, entry.name)
                if entry.isreg() and not entry.issparse():
                    places[path] = entry.offset_data, entry.size
                elif entry.islnk() and _path(source, entry.linkname) in places:
                    places[path] = places[_path(source, entry.linkname)]
                else:
                    continue
                listed = True
                yield path, entry.size, partial(Slice, path, source, *places[path])
    except (tarfile.TarError, ValueError, OverflowError) as error:
        # The members before the damage are kept; a cut one reports itself.
        if not listed:
            raise TraceError(f"{source.label}: the tar archive is damaged ({error})") from None


def _zip_members(source: Source) -> Iterator[tuple[str, int, Opener]]:
    try:
        archive = zipfile.ZipFile(_SourceFile(source))
    except (*_ZIP_ERRORS, NotImplementedError) as error:
        raise TraceError(f"{source.label}: the zip archive is damaged ({error})") from None
    for entry in archive.infolist():
        if not entry.filename.endswith("/"):
            path = _path(source, entry.filename)
            yield path, entry.file_size, partial(_open_zipped, path, archive, entry)


def _open_zipped(path: str, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Source:
    def stream() -> Stream:
        try:
            with archive.open(entry) as file:
                while chunk := file.read(1 << 16):
                    yield chunk, file.tell() / max(entry.file_size, 1)
        except RuntimeError as error:
            raise TraceError(f"{path}: cannot be unpacked: {text.clip(str(error), 200)}") from None
        except _ZIP_ERRORS as error:
            raise StreamFault(f"the zip member is damaged ({error})", cut=False) from None

    return StreamSource(path, stream())
