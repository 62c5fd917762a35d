"""Bytes as lines: a record annotated field by field, and a hex dump of a file."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from chakra_tui import text
from chakra_tui.schema import wire
from chakra_tui.trace.source import Source
from chakra_tui.ui.listing import Entry, Listing, Part

_PER_LINE = 8
_MAX_FIELDS = 20_000


def _printable(data: bytes) -> str:
    return "".join(chr(byte) if 32 <= byte < 127 else "." for byte in data)


def annotated(record: bytes, base: int, descriptor: Any) -> Listing:
    """`record` includes its length prefix, and lies at `base` in its file."""
    digits = len(str(base + len(record)))

    def entry(start: int, end: int, depth: int, words: str, style: str = "") -> Entry:
        shown = record[start:end].hex(" ")
        place = (f"{base + start:>{digits}} ", "dim")
        return Entry(
            [place, (f"{shown:<{3 * _PER_LINE}}", ""), ("  " * depth + words, style)], copy=shown
        )

    def payload(start: int, end: int, depth: int) -> Listing:
        def piece(index: int) -> Entry:
            at = start + index * _PER_LINE
            stop = min(at + _PER_LINE, end)
            return entry(at, stop, depth, _printable(record[at:stop]), "dim")

        return Listing(-(-(end - start) // _PER_LINE), piece)

    def walk(message: Any, start: int, end: int, depth: int) -> Iterator[Entry | Listing]:
        for count, field in enumerate(wire.fields(record, start, end)):
            if count == _MAX_FIELDS:
                yield payload(field.offset, end, depth)
                return
            declared = wire.declared_field(message, field.tag)
            name = declared.name if declared else f"unknown field {field.number}"
            style = "cyan" if declared else "bold yellow"
            if field.wire == wire.VARINT:
                value = field.value
                if declared and declared.enum_type and value in declared.enum_type.values_by_number:
                    value = declared.enum_type.values_by_number[value].name
                yield entry(field.offset, field.end, depth, f"{name} = {value}", style)
                continue
            size = text.plural(field.value, "byte")
            yield entry(field.offset, field.start, depth, f"{name}: {size}", style)
            inner = declared and declared.message_type
            # A fork may have other bytes where the schema has a StorageInfo.
            if inner and not wire.first_fault(inner, record, field.start, field.end):
                yield from walk(inner, field.start, field.end, depth + 1)
            elif declared and declared.type == FieldDescriptor.TYPE_UINT64 and field.value < 4096:
                at = field.start
                while at < field.end:
                    number, after = wire.read_varint(record, at, field.end)
                    yield entry(at, after, depth + 1, str(number))
                    at = after
            else:
                yield payload(field.start, field.end, depth + 1)

    length, body = wire.read_varint(record, 0, len(record))
    prefix = entry(0, body, 0, f"length prefix: {text.plural(length, 'byte')}", "bold")
    return Listing.of([prefix, *walk(descriptor, body, len(record), 0)])


def bytes_per_line(width: int) -> int:
    return 16 if width >= 76 else 8


def hex_dump(source: Source, damaged: range, fault: int, width: int) -> Listing:
    """The faulty byte is in brackets, and the lines of the damaged range have a `!`."""
    step, size = bytes_per_line(width), source.size

    def entry(index: int) -> Entry:
        start = index * step
        data = source.read(start, min(step, size - start))
        hit = start < damaged.stop and damaged.start < start + step
        parts: list[Part] = [
            (f"{start:>{len(str(size))}}", "dim"),
            ("!" if hit else " ", "bold red"),
        ]
        for offset in range(start, start + step + 1):
            inside = offset < start + step
            gap = (
                "[" if offset == fault and inside else "]" if offset == fault + 1 != start else " "
            )
            style = "bold red reverse" if offset == fault else "red" if offset in damaged else ""
            pair = data[offset - start : offset - start + 1].hex() or "  "
            parts += [(gap, "bold red" if gap != " " else ""), (pair if inside else "", style)]
        return Entry([*parts, (_printable(data), "dim")], copy=data.hex(" "))

    return Listing(max(-(-size // step), fault // step + 1), entry)
