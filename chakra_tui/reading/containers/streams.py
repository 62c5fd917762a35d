"""Opens files and pipes, and undoes compression, told by content."""

import lzma
import os
import select
import stat
import zlib
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any

from chakra_tui.errors import LimitError, TraceError, naming
from chakra_tui.trace.source import FileSource, Source, StreamFault, StreamSource

STDIN = "-"
Stream = Iterator[tuple[bytes, float]]

_CHUNK = 1 << 20
_MAX_LAYERS = 4
_DECODER_MEMORY = 512 << 20


def open_path(path: str) -> Source:
    with naming(path):
        descriptor = os.dup(0) if path == STDIN else os.open(path, os.O_RDONLY)
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISDIR(mode) or os.isatty(descriptor):
            os.close(descriptor)
            what = "a folder" if stat.S_ISDIR(mode) else "a terminal; pipe a trace into it"
            raise TraceError(f"{'stdin' if path == STDIN else path}: it is {what}")
        if stat.S_ISREG(mode) and path != STDIN:
            return FileSource(path, descriptor)
    return StreamSource(path, _pipe(path, descriptor))


def _pipe(path: str, descriptor: int) -> Stream:
    with open(descriptor, "rb", buffering=0) as pipe, naming(path):
        while True:
            # An empty chunk lets the reader be cancelled while the writer is silent.
            if not select.select([pipe], [], [], 0.1)[0]:
                yield b"", 0.0
            elif chunk := pipe.read(_CHUNK):
                yield chunk, 0.0
            else:
                return


class ArchiveKind(Enum):
    TAR = auto()
    ZIP = auto()


def archive_kind(source: Source) -> ArchiveKind | None:
    head = source.read(0, 512)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return ArchiveKind.ZIP
    if head[257:263] in (b"ustar\0", b"ustar "):
        return ArchiveKind.TAR
    return None


def decompressed(source: Source, on_wait: Callable[[], None]) -> Source:
    for _ in range(_MAX_LAYERS):
        source.on_wait = on_wait
        head = source.read(0, 18)
        name = next((n for n, magic in _MAGIC.items() if head.startswith(magic)), None)
        if name is None:
            return source
        expanded = StreamSource(source.label, _expand(source, name))
        expanded.compression = source.compression or name
        if name == "zstd":
            expanded.require(_declared_zstd_size(head))
        source = expanded
    raise LimitError(f"{source.label}: compressed past the limit of {_MAX_LAYERS - 1} layers")


_MAGIC = {"gzip": b"\x1f\x8b", "xz": b"\xfd7zXZ\0", "zstd": b"\x28\xb5\x2f\xfd"}


def _declared_zstd_size(head: bytes) -> int:
    import zstandard

    try:
        return int(zstandard.frame_content_size(head))
    except zstandard.ZstdError:
        return 0


def _decoder(name: str) -> tuple[Any, type[Exception]]:
    if name == "gzip":
        return zlib.decompressobj(31), zlib.error
    if name == "xz":
        return lzma.LZMADecompressor(memlimit=_DECODER_MEMORY), lzma.LZMAError
    import zstandard

    return zstandard.ZstdDecompressor().decompressobj(), zstandard.ZstdError


def _expand(source: Source, name: str) -> Stream:
    """Joined streams are read as one, as the command-line tools do."""
    # Small inputs bound one call's output: zstd can expand 32,000 times, xz 7,000, gzip 1,000.
    step = {"gzip": 16384, "xz": 2048, "zstd": 512}[name]
    decoder, failure = _decoder(name)
    offset = 0
    for block in source.chunks():
        for start in range(0, len(block), step):
            data = block[start : start + step]
            offset += len(data)
            while data:
                if decoder.eof:
                    if not (data := data.lstrip(b"\0")):
                        break
                    decoder = _decoder(name)[0]
                before = decoder.copy() if name == "gzip" else None
                try:
                    yield decoder.decompress(data), source.fraction(offset)
                except failure as error:
                    if before:
                        yield _salvage(before, data), 1.0
                    reason = f"the {name} stream is damaged before its byte {offset:,} ({error})"
                    raise StreamFault(reason, cut=False) from None
                data = decoder.unused_data if decoder.eof else b""
    if not decoder.eof:
        raise StreamFault(f"the {name} stream ends early", cut=True)


def _salvage(decoder: Any, data: bytes) -> bytes:
    """What zlib had produced before it failed; a failing call returns none of it."""
    pieces = []
    for index in range(len(data)):
        try:
            pieces.append(decoder.decompress(data[index : index + 1]))
        except zlib.error:
            break
    return b"".join(pieces)
