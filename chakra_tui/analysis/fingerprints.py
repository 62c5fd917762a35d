"""Hashes of what nodes hold, whatever their encoding. They are the same in every process."""

from typing import NamedTuple

import numpy as np

from chakra_tui.analysis.alignment import scattered
from chakra_tui.progress import Progress
from chakra_tui.reading.blocks import Block
from chakra_tui.schema import bulk, storage, wire
from chakra_tui.schema.bulk import Array, Buffer
from chakra_tui.schema.messages import NodeBatch
from chakra_tui.schema.tags import ATTRIBUTE_TAG, INPUTS_TAG, NAME_TAG, OUTPUTS_TAG
from chakra_tui.trace.model import HAS_OP_INFO, TraceModel, body
from chakra_tui.workers.threads import map_in_threads

_PARTS = bulk.tag_table(frozenset({NAME_TAG, INPUTS_TAG, OUTPUTS_TAG, ATTRIBUTE_TAG}))
# By how many bytes of a word count.
_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_ROWS_AT_A_TIME = 8192


class Fingerprints(NamedTuple):
    """By row."""

    names: Array
    timeless: Array  # of all but the id, the duration and the parents


def fingerprints(trace: TraceModel, progress: Progress) -> Fingerprints:
    names, parts = np.zeros((2, len(trace)), np.uint64)

    def take(first: int) -> None:
        progress(first / len(trace))
        some = np.arange(first, min(first + _ROWS_AT_A_TIME, len(trace)))
        for rows, data, offsets in trace.batches(some):
            names[rows], parts[rows] = _of_block(_canonical(data, offsets, trace.sizes[rows]))

    map_in_threads(take, range(0, len(trace), _ROWS_AT_A_TIME))
    rows = trace.rows_with(HAS_OP_INFO)
    infos = [storage.op_info(body(record)).SerializeToString() for _, record in trace.records(rows)]
    lengths = np.fromiter(map(len, infos), np.int64, len(infos))
    parts[rows] += _hashes(Buffer(b"".join(infos)), np.cumsum(lengths) - lengths, lengths)
    numbers = scattered(scattered(trace.types) + trace.starts)
    return Fingerprints(names.view(np.int64), (parts + numbers).view(np.int64))


def _canonical(data: bytes, offsets: Array, sizes: Array) -> Block:
    """The records as the runtime writes them: equal values as equal bytes."""
    records = map(data.__getitem__, map(slice, offsets.tolist(), (offsets + sizes).tolist()))
    given = b"\n".join([b"", *records])
    written = NodeBatch.FromString(given).SerializeToString()
    starts = np.cumsum(sizes + 1) - sizes
    if written != given:
        starts = np.array([field.offset + 1 for field in wire.fields(written)])
    return Block.of(written, starts, starts)


def _of_block(block: Block) -> tuple[Array, Array]:
    """For each node a hash of its name, and one of its name, arguments and attributes."""
    fields = block.fields
    found = np.flatnonzero(_PARTS.take(fields.tag, mode="clip") & (fields.value > 0))
    tags, owners = fields.tag[found], fields.owner[found]
    hashes = _hashes(block.buffer, fields.start[found], fields.value[found])
    names, parts = np.zeros((2, len(block)), np.uint64)
    names[owners[tags == NAME_TAG]] = hashes[tags == NAME_TAG]
    # A sum, since the order of the attributes does not count.
    np.add.at(parts, owners, scattered(hashes + tags.view(np.uint64)))
    empty_attributes = fields.owner[(fields.tag == ATTRIBUTE_TAG) & (fields.value == 0)]
    np.add.at(parts, empty_attributes, np.uint64(1))
    return names, parts


def _hashes(buffer: Buffer, starts: Array, lengths: Array) -> Array:
    """Of each span: the sum of its eight-byte words, each scattered together with its place."""
    counts = lengths // 8 + 1
    ends = np.cumsum(counts)
    places = bulk.ranges(np.zeros(len(counts), np.int64), counts)
    words = buffer.words[np.repeat(starts, counts) + 8 * places]
    words[ends - 1] &= _MASKS[lengths % 8]
    mixed = scattered(scattered(words) + places.view(np.uint64))
    found: Array = scattered(np.add.reduceat(mixed, ends - counts) + lengths.view(np.uint64))
    return found
