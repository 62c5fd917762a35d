"""Builds a trace's columns, a block of records at a time."""

from functools import cache
from typing import Any

import numpy as np

from chakra_tui.reading.blocks import Block
from chakra_tui.schema import bulk, values, wire
from chakra_tui.schema.bulk import Array, Fields
from chakra_tui.schema.messages import NODE_SCHEMA, PARSE_ERRORS, Attribute, IOInfo, StorageInfo
from chakra_tui.schema.tags import (
    CTRL_DEPS_TAG,
    DATA_DEPS_TAG,
    DATA_OP_TAG,
    DURATION_TAG,
    ID_TAG,
    INPUTS_TAG,
    NAME_TAG,
    OUTPUTS_TAG,
    START_TAG,
    STORAGE_TAG,
    TYPE_TAG,
)
from chakra_tui.trace.attributes import AttributeColumn, Attributes, Interner
from chakra_tui.trace.graph import DepList
from chakra_tui.trace.model import (
    HAS_IO,
    HAS_OP_INFO,
    INDEXED_ATTRIBUTES,
    NCCL_KERNEL,
    NCCL_LAUNCHER,
    TraceModel,
    UnknownFields,
)
from chakra_tui.trace.origin import Damage, Origin
from chakra_tui.trace.source import Source

# Snapshots on the way copy only this much of the damage, to stay cheap.
_EARLY_DAMAGE = 10_000
_NAME_FLAGS = {b"ncclKernel": NCCL_KERNEL, b"ncclDevKernel": NCCL_KERNEL, b"nccl:": NCCL_LAUNCHER}
_FOREIGN_STORAGE = "Node field 11 (`storage`) with bytes that are no StorageInfo"
_LIST_TAGS = bulk.tag_table(
    frozenset(kind << 3 | wire.LENGTH for kind in values.KIND_FIELDS if values.is_list(kind))
)


class _Column:
    """An array that grows. Snapshots stay valid, because filled elements never change."""

    def __init__(self, dtype: Any, initial: int = 0) -> None:
        self._array, self.count = np.zeros(initial, dtype), initial

    def extend(self, added: Array, growth: float = 2.0) -> None:
        count = self.count + len(added)
        if count > len(self._array):
            # Pages that are never written cost no memory, so reserving generously is free.
            grown = np.zeros(int(count * growth), self._array.dtype)
            grown[: self.count] = self.filled
            self._array = grown
        if added.any():
            self._array[self.count : count] = added
        self.count = count

    @property
    def filled(self) -> Array:
        return self._array[: self.count]


class Indexer:
    def __init__(self, source: Source, converted: bool = False) -> None:
        self.source = source
        self.rows = 0
        self._columns = {
            name: _Column(dtype)
            for name, dtype in {
                "offsets": np.int64,
                "sizes": np.int32,
                "ids": np.uint64,
                "types": np.int32,
                "starts": np.uint64,
                "durations": np.uint64,
                "flags": np.uint8,
            }.items()
        }
        self._input_offsets = _Column(np.int64) if converted else None
        self._deps = {
            n: (_Column(np.int64, 1), _Column(np.uint64)) for n in (CTRL_DEPS_TAG, DATA_DEPS_TAG)
        }
        self._attributes = {
            name: (_Column(np.int32), _Column(np.uint8), _Column(np.int64))
            for name in INDEXED_ATTRIBUTES
        }
        self._interner = Interner()
        self._unknown = (_Column(np.int32), _Column(np.int64), _Column(np.int32))
        self._unknown_codes: dict[str, int] = {}

    def add(self, block: Block, fraction: float, input_offsets: Array | None = None) -> None:
        """`fraction` of the input has been read, which tells how far the columns will grow."""
        count, fields = len(block), block.fields
        if not count:
            return
        growth = _growth(fraction)
        added = {
            "offsets": block.offsets,
            "sizes": block.sizes,
            "ids": fields.column(ID_TAG, count),
            "types": fields.column(TYPE_TAG, count),
            "starts": fields.column(START_TAG, count),
            "durations": fields.column(DURATION_TAG, count),
            "flags": _name_flags(block),
        }
        self._note_unknown(block, NODE_SCHEMA, fields, np.arange(count))
        io = ((fields.tag == INPUTS_TAG) | (fields.tag == OUTPUTS_TAG)).nonzero()[0]
        if len(io):
            added["flags"][fields.owner[io]] |= HAS_IO
            inner = fields.inside(block.buffer, io)
            self._note_unknown(block, IOInfo.DESCRIPTOR, inner, fields.owner[io])
        op_info = ((fields.tag == STORAGE_TAG) | (fields.tag == DATA_OP_TAG)).nonzero()[0]
        if len(op_info):
            added["flags"][fields.owner[op_info]] |= HAS_OP_INFO
            self._check_storage(block)
        for name, column in self._columns.items():
            column.extend(added[name], growth)
        if self._input_offsets is not None and input_offsets is not None:
            self._input_offsets.extend(input_offsets, growth)
        for tag, (bounds, ids) in self._deps.items():
            parents, ends = _dependencies(block, tag)
            bounds.extend(ends + ids.count, growth)
            ids.extend(parents, growth)
        self._add_attributes(block, growth)
        self.rows += count

    def _add_attributes(self, block: Block, growth: float) -> None:
        found = Attributes(block.buffer, block.fields)
        if not len(found.owner):
            return
        self._note_unknown(block, Attribute.DESCRIPTOR, found.fields, found.owner)
        self._check_lists(block, found)
        for name, columns in self._attributes.items():
            if named := found.named(name.encode(), self._interner):
                for column, added in zip(columns, (named[0] + self.rows, *named[1:]), strict=True):
                    column.extend(added, growth)

    def _check_lists(self, block: Block, found: Attributes) -> None:
        lists = _LIST_TAGS.take(found.fields.tag, mode="clip").nonzero()[0]
        tags = found.fields.tag[lists]
        for tag in np.bincount(tags).nonzero()[0].tolist():
            holders = lists[tags == tag]
            descriptor = Attribute.DESCRIPTOR.fields_by_number[tag >> 3].message_type
            inner = found.fields.inside(block.buffer, holders)
            self._note_unknown(block, descriptor, inner, found.owner[found.fields.owner[holders]])

    def _check_storage(self, block: Block) -> None:
        fields = block.fields
        found = fields.where(STORAGE_TAG)
        payloads = block.buffer.slices(fields.start[found], fields.value[found])
        is_valid = np.fromiter(map(_is_storage_info, payloads), bool, len(found))
        if not is_valid.all():
            foreign = found[~is_valid]
            codes = np.full(len(foreign), self._code_of(_FOREIGN_STORAGE), np.int32)
            self._add_places(block, fields.start[foreign], fields.owner[foreign], codes)
        inner, rows = fields.inside(block.buffer, found[is_valid]), fields.owner[found[is_valid]]
        self._note_unknown(block, StorageInfo.DESCRIPTOR, inner, rows)
        for detail in StorageInfo.DESCRIPTOR.oneofs_by_name["detail"].fields:
            holders = inner.where(detail.number << 3 | wire.LENGTH)
            innermost = inner.inside(block.buffer, holders)
            self._note_unknown(block, detail.message_type, innermost, rows[inner.owner[holders]])

    def _note_unknown(self, block: Block, descriptor: Any, fields: Fields, rows: Array) -> None:
        """`rows` has the node of each message that `fields` belong to."""
        known = _known_tags(descriptor).take(fields.tag, mode="clip")
        if known.all():
            return
        odd = (~known).nonzero()[0]
        tags, inverse = np.unique(fields.tag[odd], return_inverse=True)
        codes = [self._code_of(wire.describe_unknown(descriptor, tag)) for tag in tags.tolist()]
        by_field = np.array(codes, np.int32)[inverse]
        self._add_places(block, fields.start[odd], rows[fields.owner[odd]], by_field)

    def _code_of(self, description: str) -> int:
        return self._unknown_codes.setdefault(description, len(self._unknown_codes))

    def _add_places(self, block: Block, starts: Array, rows: Array, codes: Array) -> None:
        offsets = (block.offsets + block.sizes - block.ends)[rows] + starts
        for column, new in zip(self._unknown, (rows + self.rows, offsets, codes), strict=True):
            column.extend(new)

    def snapshot(
        self, origin: Origin, header: bytes | None, damage: list[Damage], complete: bool
    ) -> TraceModel:
        columns = {name: column.filled for name, column in self._columns.items()}
        deps = {n: DepList(bounds.filled, ids.filled) for n, (bounds, ids) in self._deps.items()}
        table = self._interner.table
        rows, offsets, codes = (column.filled for column in self._unknown)
        return TraceModel(
            source=self.source,
            origin=origin,
            header_bytes=header,
            offsets=columns["offsets"],
            sizes=columns["sizes"],
            ids=columns["ids"],
            types=columns["types"],
            starts=columns["starts"],
            durations=columns["durations"],
            flags=columns["flags"],
            input_offsets=self._input_offsets.filled if self._input_offsets else columns["offsets"],
            data_deps=deps[DATA_DEPS_TAG],
            ctrl_deps=deps[CTRL_DEPS_TAG],
            attributes={
                name: AttributeColumn(owners.filled, kinds.filled, raw.filled, table)
                for name, (owners, kinds, raw) in self._attributes.items()
            },
            damage=damage if complete else damage[:_EARLY_DAMAGE],
            unknown=UnknownFields(rows, offsets, codes, list(self._unknown_codes)),
            complete=complete,
        )


@cache
def _known_tags(descriptor: Any) -> Array:
    return bulk.tag_table(wire.known_tags(descriptor))


def _is_storage_info(payload: bytes) -> bool:
    try:
        StorageInfo.FromString(payload)
    except PARSE_ERRORS:
        return False
    return True


def _growth(fraction: float) -> float:
    """The factor by which a full column grows: to its final size, once that can be told."""
    if fraction > 1 / 64:
        return 1.2 / min(fraction, 1)
    return 4.0 if fraction else 2.0


def _name_flags(block: Block) -> Array:
    flags = np.zeros(len(block), np.uint8)
    starts, lengths = block.fields.strings(NAME_TAG, len(block))
    likely = block.buffer.starting_with(starts, lengths, b"nccl")
    if not len(likely):
        return flags
    for prefix, flag in _NAME_FLAGS.items():
        flags[likely[block.buffer.starting_with(starts[likely], lengths[likely], prefix)]] = flag
    return flags


def _dependencies(block: Block, packed_tag: int) -> tuple[Array, Array]:
    """The ids in one dependency list of all nodes, and where each node's ids end."""
    fields = block.fields
    found = (fields.tag | wire.LENGTH == packed_tag).nonzero()[0]  # packed or not
    found = found[np.argsort(fields.owner[found], kind="stable")]
    starts, lengths = fields.start[found], fields.value[found]
    unpacked = fields.tag[found] & 7 == wire.VARINT
    if unpacked.any():
        # An unpacked id is read as a packed list of one.
        lengths[unpacked] = block.buffer.varints(starts[unpacked])[1] - starts[unpacked]
    ids, totals = block.buffer.packed(starts, lengths)
    ends = np.zeros(len(block), np.int64)
    ends[fields.owner[found]] = totals
    # A node without the list ends where the node before it does.
    return ids, np.maximum.accumulate(ends)
