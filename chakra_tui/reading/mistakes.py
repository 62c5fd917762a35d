"""Tells formats apart by content, and names the files that people open by mistake."""

import re
from contextlib import suppress
from itertools import pairwise

from google.protobuf.message import DecodeError

from chakra_tui.errors import TraceError
from chakra_tui.reading import plaintext
from chakra_tui.reading.framing import split
from chakra_tui.reading.workload import looks_like_workload
from chakra_tui.schema.messages import SlimNode
from chakra_tui.trace.source import Source
from chakra_tui.trace.trace import body

_HEAD = 1 << 14
_OTHER_FILES = {
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"%PDF-": "a PDF document",
    b"\x7fELF": "a program",
    b"SQLite format": "an SQLite database",
    b"BZh91AY&SY": "compressed with bzip2; unpack it with bunzip2",
    b"version https://git-lfs": "a Git LFS pointer; fetch the trace with `git lfs pull`",
}


def format_of(source: Source) -> str:
    """One of et, json, workload, tar and zip. Raises TraceError for anything else."""
    head = source.read(0, _HEAD)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if head[257:262] == b"ustar" and head[262:263] in (b"\0", b" "):
        return "tar"
    text = plaintext.decoded_head(head)
    for magic, what in _OTHER_FILES.items():
        if head.startswith(magic) or text.startswith(magic.decode("latin-1")):
            raise not_a_trace(source, f"it is {what}")
    if plaintext.is_text(text[:256]):
        if re.match(r"\s*(?:\{\s*(?:[\"}'/A-Za-z]|\Z)|\[\s*[\[{\]]|\"\s*(?:\\|[\[{]))", text):
            return "json"
        if looks_like_workload(text):
            return "workload"
        if plaintext.is_text(text) and not text.lstrip() and len(head) == _HEAD:
            return "json"
        if plaintext.is_text(text):
            raise not_a_trace(source, "it is text, but neither JSON nor an ASTRA-sim workload")
    if mangling := _mangling(head):
        raise not_a_trace(
            source, f"a text-mode copy has {mangling}; copy the original again in binary mode"
        )
    return "et"


def not_a_trace(source: Source, reason: str) -> TraceError:
    return TraceError(f"{source.label}: not a Chakra trace: {reason}")


def _is_sound(head: bytes, whole: bool) -> bool:
    bounds = split(head)[:50]
    if whole and len(bounds) < 50 and bounds[-1] != len(head):
        return False
    try:
        for start, end in pairwise(bounds[1:]):
            SlimNode.FromString(body(head[start:end]))
    except DecodeError:
        return False
    return len(bounds) > 2 and len(set(head[: bounds[-1]])) > 4


def _mangling(head: bytes) -> str:
    whole = len(head) < _HEAD
    if _is_sound(head, whole):
        return ""
    line_ends = head.count(b"\n")
    only_crlf = line_ends > 0 and head.count(b"\r\n") == line_ends
    if only_crlf and (line_ends > 8 or _is_sound(head.replace(b"\r\n", b"\n"), whole)):
        return "turned its LF bytes into CRLF"
    encoding, mark = plaintext.encoding_of(head)
    if mark and b"\x12" in head:
        return f"re-encoded it as {encoding.upper()}"
    with suppress(UnicodeError):
        text = (head if whole else head.rstrip(bytes(range(128, 256)))).decode()
        if "\ufffd" in text and "\x12" in text:
            return "replaced the bytes that are not UTF-8"
        if not text.isascii() and _is_sound(text.encode("latin-1"), whole):
            return "re-encoded it as UTF-8"
    return ""
