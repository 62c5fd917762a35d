"""Text as people save it: any Unicode encoding, with or without a byte-order mark."""

import codecs
import re
from collections.abc import Iterator

from chakra_tui.trace.source import Source

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_FALLBACK = "chakra_tui.windows"


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are no UTF-8 most often come from a Windows editor."""
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252", "replace"), error.end


codecs.register_error(_FALLBACK, _as_windows)


def encoding_of(head: bytes) -> tuple[str, int]:
    """The encoding, and the length of its byte-order mark."""
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name, len(mark)
    if re.match(rb"(?:[\t-~]\0){4}", head):
        return "utf-16-le", 0
    return "utf-16-be" if re.match(rb"(?:\0[\t-~]){4}", head) else "utf-8", 0


def decoded_head(head: bytes) -> str:
    encoding, mark = encoding_of(head)
    return codecs.getincrementaldecoder(encoding)(_FALLBACK).decode(head[mark:])


def is_text(head: str) -> bool:
    return bool(head) and not _CONTROLS.search(head)


class TextInput:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.encoding, self.mark = encoding_of(source.read(0, 16))
        self._offset = self.mark

    @property
    def fraction(self) -> float:
        return self.source.fraction(self._offset)

    def chunks(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding)(_FALLBACK)
        while data := self.source.read(self._offset, 1 << 18):
            self._offset += len(data)
            yield decoder.decode(data)
        yield decoder.decode(b"", final=True)

    def byte_length(self, text: str) -> int:
        return len(text.encode(self.encoding, "replace"))
