"""Protobuf's JSON mapping, written directly: the runtime's own printer is far slower."""

import json
import math
from collections.abc import Iterator
from json.encoder import encode_basestring_ascii as quote
from typing import Any

from google.protobuf.json_format import MessageToDict

from chakra_tui.schema.messages import NODE_TYPES, Attribute, Header, IOInfo, Message, SlimNode
from chakra_tui.trace.trace import Trace
from chakra_tui.writing.selection import Selection, encoded

_CACHED = 1 << 16
_TYPE_NAMES = {number: f'"{name}"' for number, name in enumerate(NODE_TYPES)}
_QUOTED_INTEGER = '"{}"'.format
_SCALARS: dict[str, Any] = {
    "bool_val": lambda value: "true" if value else "false",
    "string_val": quote,
    "double_val": lambda value: repr(value) if math.isfinite(value) else None,
    **{f"{name}64_val": _QUOTED_INTEGER for name in ("int", "uint", "sint", "fixed", "sfixed")},
    **{f"{name}32_val": str for name in ("int", "uint", "sint", "fixed", "sfixed")},
}
_KEYS = {field.name: f'"{field.json_name}": ' for field in Attribute.DESCRIPTOR.fields}


class _Printer(dict[bytes, str]):
    """Prints nodes. As a dict it remembers the text of attributes, most of which recur."""

    def __init__(self, indent: int | None) -> None:
        self._indent = indent
        # By depth: what follows an opening bracket, and what stands between two members.
        self._open = ["" if indent is None else "\n" + " " * indent * depth for depth in range(4)]
        self._next = ["," + (opening or " ") for opening in self._open]
        self._io: dict[bytes, str] = {}

    def message(self, message: Message, depth: int = 0) -> str:
        printed = json.dumps(MessageToDict(message), indent=self._indent)
        return printed.replace("\n", self._open[depth])

    def __missing__(self, raw: bytes) -> str:
        if len(self) > _CACHED:
            self.clear()
        attribute = Attribute.FromString(raw)
        field, name = attribute.WhichOneof("value"), attribute.name
        value = _SCALARS[field](getattr(attribute, field)) if field in _SCALARS else None
        if value is None or not name or attribute.doc_string:
            printed = self.message(attribute, 2)
        else:
            members = f'"name": {quote(name)}{self._next[3]}{_KEYS[field]}{value}'
            printed = f"{{{self._open[3]}{members}{self._open[2]}}}"
        if len(raw) < 1024:
            self[raw] = printed
        return printed

    def _io_info(self, raw: bytes) -> str:
        if (printed := self._io.get(raw)) is None:
            fields = IOInfo.FromString(raw).ListFields()
            members = self._next[2].join([f'"{f.name}": {quote(value)}' for f, value in fields])
            printed = f"{{{self._open[2]}{members}{self._open[1]}}}" if members else "{}"
            if len(self._io) > _CACHED:
                self._io.clear()
            if len(raw) < 256:
                self._io[raw] = printed
        return printed

    def node(self, node: Message) -> str:
        members = []
        inner, between, outer = self._open[2], self._next[2], self._open[1]
        for field, value in node.ListFields():
            number = field.number
            if number == 10:
                printed = between.join(map(self.__getitem__, value))
                members.append(f'"attr": [{inner}{printed}{outer}]')
            elif number == 2:
                members.append(f'"name": {quote(value)}')
            elif number == 3:
                members.append(f'"type": {_TYPE_NAMES.get(value, value)}')
            elif number == 5 or number == 4:
                printed = str(value[:])[1:-1].replace(", ", f'"{between}"')
                members.append(f'"{field.json_name}": [{inner}"{printed}"{outer}]')
            elif number > 7:
                members.append(f'"{field.name}": {self._io_info(b"".join(value))}')
            else:
                members.append(f'"{field.json_name}": "{value}"')
        return f"{{{outer}{self._next[1].join(members)}{self._open[0]}}}" if members else "{}"


def _header(trace: Trace, indent: int | None = None) -> str:
    return _Printer(indent).message(Header() if trace.header is None else trace.header)


def node_objects(selection: Selection, indent: int | None = None) -> Iterator[str]:
    printer = _Printer(indent)
    return (printer.node(node) for _, node in selection.nodes(SlimNode))


def write_json(selection: Selection) -> Iterator[bytes]:
    yield f'{{"metadata": {_header(selection.trace)}, "nodes": ['.encode()
    for index, chunk in enumerate(encoded(",\n" + node for node in node_objects(selection))):
        yield chunk if index else chunk[1:]
    yield b"\n]}\n"


def write_jsonl(selection: Selection) -> Iterator[bytes]:
    yield f"{_header(selection.trace)}\n".encode()
    yield from encoded(node + "\n" for node in node_objects(selection))


def write_jsonizer(selection: Selection) -> Iterator[bytes]:
    yield _header(selection.trace, 2).encode()
    yield from encoded(node_objects(selection, 2))
