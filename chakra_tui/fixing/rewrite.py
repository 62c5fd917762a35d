"""One repaired trace as bytes. Records that need no edit are copied as they are."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from chakra_tui import text
from chakra_tui.checks.byte_rules import DAMAGE_RULES
from chakra_tui.consumers.feeder.run import Run, Settings
from chakra_tui.errors import TraceError
from chakra_tui.fixing.edits import Edit, Options, edits_for
from chakra_tui.progress import Progress, part
from chakra_tui.reading.load import load
from chakra_tui.schema import wire
from chakra_tui.schema.messages import Node
from chakra_tui.trace.finding import ETFEEDER
from chakra_tui.trace.model import TraceModel, body
from chakra_tui.trace.origin import Damage
from chakra_tui.trace.rankset import Member
from chakra_tui.trace.source import Spool
from chakra_tui.writing.et import header_record, write_et
from chakra_tui.writing.selection import Selection

_MAX_ROUNDS = 4


class Change(NamedTuple):
    description: str
    nodes: int = 0
    first_node: int | None = None
    unsafe: bool = False


def repaired(
    trace: TraceModel, options: Options, renamed: Mapping[str, str], progress: Progress
) -> tuple[list[Change], Iterator[bytes]]:
    kept = [damage for damage in trace.damage if not _drops(damage, options)]
    if kept and not trace.origin.is_native:
        reason = (
            f"converting it would drop damaged bytes ({kept[0].reason}); allow that with --unsafe"
        )
        raise TraceError(f"{trace.path}: {reason}")
    changes = list(_whole_file_changes(trace, options))
    # One repair can uncover another, as when `is_cpu_op` turns out to be true once it is retyped.
    edits = edits_for(trace, options, renamed)
    for _ in range(_MAX_ROUNDS):
        changes += [
            Change(edit.description, len(edit.rows), int(trace.ids[edit.rows[0]]), edit.unsafe)
            for edit in edits
        ]
        if not edits and len(kept) == len(trace.damage):
            break
        trace = _reread(trace.path, _edited(trace, edits, kept, part(progress, 0, 0.5)))
        kept, edits = list(trace.damage), edits_for(trace, options, {})
    order = None if kept else _draining_order(trace, options, part(progress, 0.5, 0.7))
    if order is None:
        return changes, _edited(trace, [], kept, part(progress, 0.7, 1))
    changes.append(
        Change("put dependents before their parents, so that any window drains", len(order))
    )
    return changes, write_et(Selection(trace, order, progress=part(progress, 0.7, 1)))


def _drops(damage: Damage, options: Options) -> bool:
    return options.wants(
        DAMAGE_RULES[damage.kind], unsafe=DAMAGE_RULES[damage.kind] != "extra-header"
    )


def _whole_file_changes(trace: TraceModel, options: Options) -> Iterator[Change]:
    origin = trace.origin
    if origin.source.compression:
        yield Change(f"decompress ({origin.source.compression})")
    if not origin.is_native:
        what = "the fork's node types" if origin.forked else f"schema {origin.schema}"
        yield Change(
            f"convert {what if origin.form.name == 'et' else origin.form.name} to schema 0.0.4"
        )
    elif _needs_header(trace, [d for d in trace.damage if not _drops(d, options)]):
        yield Change("add a header")
    dropped = [damage for damage in trace.damage if _drops(damage, options)]
    if headers := sum(DAMAGE_RULES[damage.kind] == "extra-header" for damage in dropped):
        yield Change(f"drop {text.plural(headers, 'extra header')}")
    if len(dropped) > headers:
        size = sum(d.end - d.start for d in dropped if DAMAGE_RULES[d.kind] != "extra-header")
        yield Change(f"drop {text.plural(size, 'damaged byte')}", unsafe=True)


def _needs_header(trace: TraceModel, kept: list[Damage]) -> bool:
    """Damage at the very start stays in the header's place, where feeders discard it."""
    return trace.header_bytes is None and not (kept and kept[0].start == 0)


def _reread(path: str, chunks: Iterator[bytes]) -> TraceModel:
    spool, pending, size = Spool(path), [], 0
    for chunk in chunks:
        pending.append(chunk)
        size += len(chunk)
        if size > 1 << 20:
            spool.append(b"".join(pending))
            pending, size = [], 0
    spool.append(b"".join(pending))
    return load(Member(path, opener=lambda: spool, schema="0.0.4"))


def _edited(
    trace: TraceModel, edits: list[Edit], kept: list[Damage], progress: Progress
) -> Iterator[bytes]:
    touched = np.zeros(len(trace), np.uint64)
    for bit, edit in enumerate(edits):
        touched[edit.rows] |= np.uint64(1 << bit)
    bits, remaining = touched.tolist(), kept[::-1]

    def damage_before(row: int) -> Iterator[bytes]:
        while remaining and remaining[-1].row <= row:
            damage = remaining.pop()
            for start in range(damage.start, damage.end, 1 << 20):
                yield trace.source.read(start, min(1 << 20, damage.end - start))

    if trace.header_bytes is not None or _needs_header(trace, kept):
        yield header_record(trace)
    for row, record in trace.records(progress=progress):
        if remaining:
            yield from damage_before(row)
        if bits[row]:
            node = Node.FromString(body(record))
            for bit, edit in enumerate(edits):
                if bits[row] >> bit & 1:
                    edit.apply(node, row)
            record = wire.frame(node.SerializeToString())
        yield record
    yield from damage_before(len(trace))


def _draining_order(trace: TraceModel, options: Options, progress: Progress) -> np.ndarray | None:
    """If the window feeder stalls on a sound graph: an order with every parent after its children.

    The feeder then reads on until it has the parents, so none can be gone when a child arrives.
    """
    if len(trace) < options.window or not options.wants("window-stall", ETFEEDER):
        return None
    if not trace.origin.has_header and trace.origin.is_native:
        trace = _reread(trace.path, _edited(trace, [], [], progress))
    graph = trace.graph
    if not graph.index.unique or len(graph.data.absent) or len(graph.data.repeats[0]):
        return None
    order = graph.data.pruned.topological_order()
    if len(order) < len(trace):
        return None
    stalls = Run(trace, Settings(window=options.window), progress).outcome == "stalled"
    return order[::-1] if stalls else None
