"""Columns that the index leaves out, read from the records on first use."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from chakra_tui.progress import Progress, silent
from chakra_tui.schema import bulk
from chakra_tui.schema.bulk import Array, Buffer, Fields
from chakra_tui.schema.tags import NAME_TAG
from chakra_tui.trace.attributes import AttributeColumn, Attributes, Interner
from chakra_tui.trace.model import Census, Names, TraceModel

_KIND_LIMIT = 64


def walked(
    trace: TraceModel, progress: Progress, rows: Array | None = None
) -> Iterator[tuple[Array, Buffer, Fields]]:
    for batch, data, offsets in trace.batches(rows, progress):
        buffer = Buffer(data)
        lengths, starts = buffer.varints(offsets)
        yield batch, buffer, bulk.walk(buffer, starts, starts + lengths)


def names(trace: TraceModel, progress: Progress = silent) -> Names:
    if trace.scanned.names is None:
        interner, codes = Interner(), np.zeros(len(trace), np.int32)
        for rows, buffer, fields in walked(trace, progress):
            codes[rows] = interner.codes(buffer, *fields.strings(NAME_TAG, len(rows)))
        trace.scanned.names = Names([name.decode() for name in interner.table], codes)
    return trace.scanned.names


def attribute(trace: TraceModel, name: str, progress: Progress = silent) -> AttributeColumn:
    if name in trace.attributes:
        return trace.attributes[name]
    if name not in trace.scanned.attributes:
        trace.scanned.attributes[name] = _read_attribute(trace, name, progress)
    return trace.scanned.attributes[name]


def _read_attribute(trace: TraceModel, name: str, progress: Progress) -> AttributeColumn:
    interner = Interner()
    parts = [(np.zeros(0, np.int32), np.zeros(0, np.uint8), np.zeros(0, np.int64))]
    for rows, buffer, fields in walked(trace, progress):
        found = Attributes(buffer, fields).named(name.encode(errors="replace"), interner)
        if found:
            owners, kinds, raw = found
            parts.append((rows[owners].astype(np.int32), kinds, raw))
    owners, kinds, raw = (np.concatenate(column) for column in zip(*parts, strict=True))
    return AttributeColumn(owners, kinds, raw, interner.table)


def census(trace: TraceModel, progress: Progress = silent, rows: Array | None = None) -> Census:
    if rows is not None:
        return _take_census(trace, progress, rows)
    if trace.scanned.census is None:
        trace.scanned.census = _take_census(trace, progress, None)
    return trace.scanned.census


def _take_census(trace: TraceModel, progress: Progress, rows: Array | None) -> Census:
    interner, counts = Interner(), Counter[int]()
    for _, buffer, fields in walked(trace, progress, rows):
        found = Attributes(buffer, fields)
        name_codes = interner.codes(buffer, found.name_starts, found.name_lengths)
        # A name and a kind as one number, so that one call counts the pairs.
        pairs = name_codes.astype(np.int64) * _KIND_LIMIT + found.kinds(np.arange(len(name_codes)))
        distinct, totals = np.unique(pairs, return_counts=True)
        counts.update(dict(zip(distinct.tolist(), totals.tolist(), strict=True)))
    result: Census = Counter()
    for pair, count in counts.items():
        name_code, kind = divmod(pair, _KIND_LIMIT)
        result[interner.table[name_code].decode(), kind] = count
    return result
