"""Columns that the index leaves out, read from the records on first use."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar, cast

import numpy as np

from chakra_tui.progress import Progress, silent
from chakra_tui.schema import bulk, wire
from chakra_tui.schema.bulk import Array, Buffer, Fields
from chakra_tui.trace.attributes import AttributeColumn, Attributes, Interner
from chakra_tui.trace.trace import Trace

NAME_TAG = 2 << 3 | wire.LENGTH
T = TypeVar("T")


class Names(NamedTuple):
    distinct: list[str]
    codes: Array  # by row, an index into `distinct`


def _cached(trace: Trace, key: object, compute: Callable[[], T]) -> T:
    if key not in trace.cache:
        trace.cache[key] = compute()
    return cast(T, trace.cache[key])


def walked(
    trace: Trace, progress: Progress, rows: Array | None = None
) -> Iterator[tuple[Array, Buffer, Fields]]:
    for batch, data, offsets in trace.batches(rows, progress):
        buffer = Buffer(data)
        lengths, starts = buffer.varints(offsets)
        yield batch, buffer, bulk.walk(buffer, starts, starts + lengths)


def names(trace: Trace, progress: Progress = silent) -> Names:
    def scan() -> Names:
        interner, codes = Interner(), np.zeros(len(trace), np.int32)
        for rows, buffer, fields in walked(trace, progress):
            codes[rows] = interner.codes(buffer, *fields.strings(NAME_TAG, len(rows)))
        return Names([name.decode() for name in interner.table], codes)

    return _cached(trace, "names", scan)


def attribute(trace: Trace, name: str, progress: Progress = silent) -> AttributeColumn:
    def scan() -> AttributeColumn:
        interner = Interner()
        parts = [(np.zeros(0, np.int32), np.zeros(0, np.uint8), np.zeros(0, np.int64))]
        for rows, buffer, fields in walked(trace, progress):
            found = Attributes(buffer, fields).named(name.encode(errors="replace"), interner)
            if found:
                parts.append((rows[found[0]].astype(np.int32), *found[1:]))
        owners, kinds, raw = (np.concatenate(column) for column in zip(*parts, strict=True))
        return AttributeColumn(owners, kinds, raw, interner.table)

    if name in trace.attributes:
        return trace.attributes[name]
    return _cached(trace, ("attribute", name), scan)


def census(
    trace: Trace, progress: Progress = silent, rows: Array | None = None
) -> Counter[tuple[str, int]]:
    """How often each attribute name is stored in each kind."""

    def scan() -> Counter[tuple[str, int]]:
        interner, counts = Interner(), Counter[int]()
        for _, buffer, fields in walked(trace, progress, rows):
            found = Attributes(buffer, fields)
            codes = interner.codes(buffer, found.name_starts, found.name_lengths)
            pairs = codes.astype(np.int64) * 64 + found.kinds(np.arange(len(codes)))
            keys, totals = np.unique(pairs, return_counts=True)
            counts.update(dict(zip(keys.tolist(), totals.tolist(), strict=True)))
        return Counter({(interner.table[k // 64].decode(), k % 64): n for k, n in counts.items()})

    return _cached(trace, "census", scan) if rows is None else scan()
