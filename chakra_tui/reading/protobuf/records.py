"""Judges single records: is this a node, a header, or neither?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chakra_tui.schema import wire
from chakra_tui.schema.messages import NODE_SCHEMA, PARSE_ERRORS, Header, Node
from chakra_tui.schema.tags import ID_TAG, NAME_TAG, TYPE_TAG, VERSION_TAG
from chakra_tui.trace.source import Source

_CACHE = 1 << 18
_HEAD = 1 << 12


@dataclass(frozen=True)
class Dialect:
    """The messages of one schema generation."""

    node: Any
    header: Any
    node_schema: Any  # every field that a node may have


CURRENT = Dialect(Node, Header, NODE_SCHEMA)


@dataclass
class Record:
    offset: int
    raw: bytes  # with the length prefix
    body: bytes
    fields: list[wire.Field]
    is_header: bool

    @property
    def end(self) -> int:
        return self.offset + len(self.raw)

    def has(self, *tags: int) -> bool:
        return any(field.tag in tags for field in self.fields)

    @property
    def is_bare(self) -> bool:
        """So little of a node that garbage could pass for it."""
        return sum(map(self.has, (ID_TAG, NAME_TAG, TYPE_TAG))) < 2


class Judge:
    """Parses the record at any offset, and learns what this file's nodes look like.

    Writers emit fields in ascending order. Bytes that parse only by accident hardly ever do, so
    a pair of tags that is out of order, or unknown, is suspect until it has been seen in a
    record with sound neighbours.
    """

    def __init__(self, source: Source, dialect: Dialect) -> None:
        self.source, self.dialect = source, dialect
        self.known = wire.known_tags(dialect.node_schema)
        self.usual_pairs = np.zeros((256, 256), bool)
        for tag in self.known:
            self.usual_pairs[[0, *(t for t in self.known if t >> 3 < tag >> 3)], tag] = True
            field = dialect.node_schema.fields_by_number[tag >> 3]
            unpacked = tag & 7 == wire.wire_types(field)[-1]
            self.usual_pairs[tag, tag] = wire.is_repeated(field) and unpacked
        self.bare_is_usual = False
        self._base, self._cache = 0, b""

    def read(self, offset: int, count: int) -> bytes:
        at = offset - self._base
        if at < 0 or at + count > len(self._cache):
            if count > _CACHE // 2 or offset + count > self.source.size:
                return self.source.read(offset, count)
            self._base = max(0, offset - _HEAD)
            at = offset - self._base
            self._cache = self.source.read(self._base, _CACHE)
        return self._cache[at : at + count]

    def at_end(self, offset: int) -> bool:
        return not self.read(offset, 1) and offset == self.source.size

    def span(self, offset: int) -> tuple[int, int]:
        """Where the body at `offset` claims to start and end. Raises WireError."""
        prefix = self.read(offset, 10)
        length, used = wire.read_varint(prefix, 0, len(prefix))
        return offset + used, offset + used + length

    def parse(self, offset: int) -> Record | None:
        try:
            start, end = self.span(offset)
        except wire.WireError:
            return None
        if not 0 < end - start <= wire.MAX_RECORD:
            return None
        if end - start > _HEAD and not self.begins_record(self.read(start, _HEAD)):
            return None
        raw = self.read(offset, end - offset)
        return self.judge(offset, raw, raw[start - offset :]) if len(raw) == end - offset else None

    def judge(self, offset: int, raw: bytes, body: bytes) -> Record | None:
        # The runtime refuses garbage far sooner than a walk in Python does.
        is_node = _parsed(self.dialect.node, body) is not None
        if not is_node and _parsed(self.dialect.header, body) is None:
            return None
        try:
            fields = list(wire.fields(body))
        except wire.WireError:
            return None
        tags = {field.tag for field in fields}
        if self._is_header(body, tags, offset == 0):
            return Record(offset, raw, body, fields, True)
        if tags.isdisjoint(self.known) or not is_node:
            return None
        return Record(offset, raw, body, fields, False)

    def _is_header(self, body: bytes, tags: set[int], first: bool) -> bool:
        extended = first and body[0] == VERSION_TAG and tags.isdisjoint((ID_TAG, TYPE_TAG))
        if not (tags <= {VERSION_TAG, NAME_TAG} or extended):
            return False
        header = _parsed(self.dialect.header, body)
        if header is None or VERSION_TAG in tags:
            return header is not None
        # Field 2 alone may as well be the name of a node with id 0 and type 0.
        return self.dialect is CURRENT and all(attribute.name for attribute in header.attr)

    def begins_record(self, head: bytes) -> bool:
        """Whether more bytes could make these a node or a header."""
        if head and head[0] not in self.known and head[0] != VERSION_TAG:
            return False
        fault = wire.first_fault(self.dialect.node.DESCRIPTOR, head, 0, len(head))
        return fault is None or fault.cut or head[0] == NAME_TAG

    def unusual_fields(self, record: Record) -> list[tuple[tuple[int, int], wire.Field]]:
        found, previous = [], 0
        for field in record.fields:
            pair = (previous, min(field.tag, 255))
            if not self.usual_pairs[pair]:
                found.append((pair, field))
            previous = pair[1]
        return found

    def is_usual(self, record: Record | None) -> bool:
        if record is None or record.is_header:
            return False
        return (self.bare_is_usual or not record.is_bare) and not self.unusual_fields(record)

    def learn(self, record: Record) -> None:
        self.bare_is_usual |= record.is_bare
        for pair, _ in self.unusual_fields(record):
            # A leading version must keep drawing attention: it marks a header.
            self.usual_pairs[pair] = pair != (0, VERSION_TAG)


def _parsed(message_class: Any, body: bytes) -> Any:
    try:
        return message_class.FromString(body)
    except PARSE_ERRORS:
        return None
