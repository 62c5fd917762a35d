"""Rules about the attributes that consumers read."""

from collections.abc import Iterator

import numpy as np

from chakra_tui.consumers import contract
from chakra_tui.consumers.contract import NEEDED, OPTIONAL, RESULT_TYPES
from chakra_tui.consumers.feeder import FEEDERS
from chakra_tui.schema import messages as m
from chakra_tui.schema import values
from chakra_tui.schema.bulk import Array
from chakra_tui.trace.attributes import AttributeColumn
from chakra_tui.trace.finding import ASTRA_SIM, CONSUMERS, ETFEEDER, Finding, finding
from chakra_tui.trace.model import TraceModel

ASTRA_ERROR = "aborts or stalls on it"


def check_attributes(trace: TraceModel, ranks: int | None) -> Iterator[Finding]:
    for name in values.ACCEPTED_KINDS:
        column = trace.attributes[name]
        yield from _missing(trace, name, column)
        if len(column):
            yield from _types(trace, name, column)
            yield from _repeated(trace, name, column)
            yield from _wrapping(trace, name, column.first())
    yield from _empty_collectives(trace)
    if ranks is not None:
        yield from _absent_senders(trace, ranks)


def _types_that(name: str, *tables: dict[int, tuple[str, ...]]) -> list[int]:
    return [node_type for table in tables for node_type in table if name in table[node_type]]


def _shown(column: AttributeColumn, index: int) -> str:
    value = values.literal(column.value(index), 40)
    return f"{values.kind_name(int(column.kinds[index]))} {value}".strip()


def _missing(trace: TraceModel, name: str, column: AttributeColumn) -> Iterator[Finding]:
    for node_type in _types_that(name, NEEDED):
        lacking = trace.types == node_type
        lacking[column.rows] = False
        if node_type >= m.SEND:
            # A launcher on the CPU has none of these; comm-on-cpu reports it.
            lacking &= ~trace.on_cpu
        if lacking.any():
            rows = lacking.nonzero()[0]
            message = (
                f"node {trace.ids[rows[0]]} is a {m.type_name(node_type)} without `{name}`; "
                f"ETFeeder reads uninitialised memory, and ASTRA-sim {ASTRA_ERROR}"
            )
            yield finding(
                "attr-missing", message, trace.places(rows), breaks=CONSUMERS, variant=name
            )


def _types(trace: TraceModel, name: str, column: AttributeColumn) -> Iterator[Finding]:
    accepted = values.ACCEPTED_KINDS[name]
    if (column.kinds == accepted).all():
        return
    first, last = column.first(), column.last()
    node_types = trace.types[first.rows]
    means_zero = (last.is_integer & (last.raw == 0)) | (last.is_number & (last.numbers() == 0))
    means_zero |= (last.kinds == values.NO_VALUE) & ~np.isin(node_types, _types_that(name, NEEDED))
    if name == "pg_name" and b"" in last.table:
        means_zero |= (last.kinds == values.BYTES) & (last.raw == last.table.index(b""))
    misread = (last.kinds != accepted) & ~means_zero
    readable = np.isin(first.kinds, values.TEXT_KINDS) if name == "pg_name" else first.is_integer
    refused = ~readable
    if name != "is_cpu_op":
        refused &= np.isin(node_types, _types_that(name, NEEDED, OPTIONAL))
    kinds = np.where(misread, last.kinds, first.kinds).astype(np.int64)
    cases = (kinds * 4 + misread * 2 + refused) * (misread | refused)
    for case in (np.bincount(cases)[1:].nonzero()[0] + 1).tolist():
        which = (cases == case).nonzero()[0]
        index, row = int(which[0]), int(first.rows[which[0]])
        effects, breaks = [], []
        if misread[index]:
            result = contract.describe(name, FEEDERS["window"].reads(name, trace.node(row).attr))
            effects.append(f"ETFeeder accepts only {values.kind_name(accepted)} and {result}")
            breaks.append(ETFEEDER)
        if refused[index]:
            wanted = "a string" if name == "pg_name" else "an integer or a bool"
            effects.append(f"ASTRA-sim wants {wanted}, and {ASTRA_ERROR}")
            breaks.append(ASTRA_SIM)
        shown = _shown(last if misread[index] else first, index)
        message = f"`{name}` of node {trace.ids[row]} is stored as {shown}; {'; '.join(effects)}"
        places = trace.places(first.rows[which])
        yield finding("attr-type", message, places, breaks=breaks, variant=f"{name} {case}")


def _repeated(trace: TraceModel, name: str, column: AttributeColumn) -> Iterator[Finding]:
    later = column.repeats
    integer = column.is_integer
    alike = (column.kinds[later] == column.kinds[later - 1]) | (integer[later] & integer[later - 1])
    later = later[~alike | (column.raw[later] != column.raw[later - 1])]
    if len(later):
        index = int(later[0])
        message = (
            f"node {trace.ids[column.rows[index]]} has `{name}` as {_shown(column, index - 1)} and "
            f"again as {_shown(column, index)}; ASTRA-sim reads the first and ETFeeder the last"
        )
        places = trace.places(np.unique(column.rows[later]))
        yield finding("attr-repeated", message, places, doubts=CONSUMERS, variant=name)


def _wrapping(trace: TraceModel, name: str, column: AttributeColumn) -> Iterator[Finding]:
    if name not in RESULT_TYPES:
        return
    if RESULT_TYPES[name][0] == 64:
        # An unsigned size with the top bit set is a negative one that has already wrapped.
        wraps = column.raw < 0
    else:
        wraps = (column.raw >= 2**32) | (column.raw < -(2**31))
        wraps |= (column.raw < 0) & np.isin(column.kinds, values.UNSIGNED_64)
    wraps &= column.is_integer
    needed = np.isin(trace.types[column.rows], _types_that(name, NEEDED))
    for mask, read_by_astra in ((wraps & needed, True), (wraps & ~needed, False)):
        if mask.any():
            index = int(mask.argmax())
            row = int(column.rows[index])
            result = FEEDERS["v3"].reads(name, trace.node(row).attr)
            expected = "0 to 2^63 - 1" if RESULT_TYPES[name][0] == 64 else "a 32-bit value"
            message = (
                f"`{name}` of node {trace.ids[row]} is {_shown(column, index)}, expected "
                f"{expected}; a getter that accepts its type reads {result}"
            )
            broken = read_by_astra and RESULT_TYPES[name][0] == 64
            yield finding(
                "attr-value",
                message,
                trace.places(column.rows[mask]),
                breaks=CONSUMERS if broken else (),
                doubts=CONSUMERS if read_by_astra else [ETFEEDER],
                variant=f"{name} wraps",
            )


def _empty_collectives(trace: TraceModel) -> Iterator[Finding]:
    sizes = trace.attributes["comm_size"].first()
    rows = sizes.rows[sizes.is_integer & (sizes.raw == 0)]
    rows = rows[(trace.types[rows] == m.COLL) & ~trace.on_cpu[rows]]
    if len(rows):
        # The simulator's own checks report an ALL_GATHER, which hangs it.
        kinds = trace.attributes["comm_type"].dense(len(trace), fill=m.BARRIER)
        rows = rows[~np.isin(kinds[rows], (m.BARRIER, m.ALL_GATHER))]
    if len(rows):
        message = (
            f"`comm_size` of node {trace.ids[rows[0]]} is 0, on a collective that moves data "
            f"({m.collective_name(int(kinds[rows[0]]))}); it takes next to no time"
        )
        yield finding("attr-value", message, trace.places(rows), doubts=CONSUMERS, variant="size 0")


def _absent_senders(trace: TraceModel, ranks: int) -> Iterator[Finding]:
    sources = trace.attributes["comm_src"].first()
    beyond: Array = sources.is_integer & (sources.raw.astype(np.int32) >= ranks)
    beyond &= trace.types[sources.rows] == m.RECV
    if beyond.any():
        rows = sources.rows[beyond]
        message = (
            f"node {trace.ids[rows[0]]} receives from rank {sources.raw[beyond][0]}, but the last "
            f"is {ranks - 1}; in ASTRA-sim it waits forever"
        )
        yield finding(
            "attr-value", message, trace.places(rows), breaks=[ASTRA_SIM], variant="sender"
        )
