"""Names the files that people open by mistake."""

from chakra_tui.errors import TraceError
from chakra_tui.reading.input_format import Head
from chakra_tui.trace.source import Source

_OTHER_FILES = {
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"%PDF-": "a PDF document",
    b"\x7fELF": "a program",
    b"SQLite format": "an SQLite database",
    b"BZh91AY&SY": "compressed with bzip2; unpack it with bunzip2",
    b"version https://git-lfs": "a Git LFS pointer; fetch the trace with `git lfs pull`",
}


def not_a_trace(source: Source, reason: str) -> TraceError:
    return TraceError(f"{source.label}: not a Chakra trace: {reason}")


def refuse_known_mistakes(source: Source, head: Head) -> None:
    for magic, what in _OTHER_FILES.items():
        if head.data.startswith(magic) or head.text.startswith(magic.decode("latin-1")):
            raise not_a_trace(source, f"it is {what}")
