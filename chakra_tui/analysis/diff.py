"""What differs between two traces. Nodes are paired by name and place, so ids do not count."""

from collections import defaultdict, deque
from dataclasses import dataclass
from difflib import SequenceMatcher
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from chakra_tui.analysis.paths import NodeBrief, brief, longest_chains, usable_edges
from chakra_tui.progress import Progress, part, silent
from chakra_tui.schema import values
from chakra_tui.schema.bulk import Array
from chakra_tui.schema.messages import Header, Message, SlimNode, type_name
from chakra_tui.trace.edges import Edges
from chakra_tui.trace.graph import Dependency
from chakra_tui.trace.model import TraceModel, body
from chakra_tui.words import Word

# Two runs of names are in step again once this many agree.
_ANCHOR = 4


class DifferenceKind(Word):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"


class FieldDifference(NamedTuple):
    field: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class NodeDifference:
    kind: DifferenceKind
    a: NodeBrief | None
    b: NodeBrief | None
    fields: list[FieldDifference]


class DiffCounts(NamedTuple):
    added: int = 0
    removed: int = 0
    changed: int = 0
    same: int = 0

    @property
    def differing(self) -> int:
        return self.added + self.removed + self.changed


@dataclass
class Diff:
    a: TraceModel
    b: TraceModel
    partners: Array  # for each row of a, its row of b or -1
    rows_a: Array  # of each difference; -1 for an added node
    rows_b: Array

    def __len__(self) -> int:
        return len(self.rows_a)

    def kind(self, index: int) -> DifferenceKind:
        if self.rows_a[index] < 0:
            return DifferenceKind.ADDED
        return DifferenceKind.REMOVED if self.rows_b[index] < 0 else DifferenceKind.CHANGED

    @property
    def counts(self) -> DiffCounts:
        added, removed = int((self.rows_a < 0).sum()), int((self.rows_b < 0).sum())
        changed = len(self) - added - removed
        return DiffCounts(added, removed, changed, len(self.a) - removed - changed)

    def fields(self, index: int) -> list[FieldDifference]:
        row_a, row_b = int(self.rows_a[index]), int(self.rows_b[index])
        if min(row_a, row_b) < 0:
            return []
        found = _differences(_fields(self.a.node(row_a)), _fields(self.b.node(row_b)))
        for dependency in Dependency:
            mine = _mapped(self.partners, self.a.graph.edges(dependency)[row_a])
            theirs = self.b.graph.edges(dependency)[row_b]
            if not np.array_equal(np.sort(mine), np.sort(theirs)):
                lists = self.a.deps(dependency).of(row_a), self.b.deps(dependency).of(row_b)
                before, after = (values.literal(ids[:200].tolist()) for ids in lists)
                found.append(FieldDifference(dependency.value, before, after))
        return found or [FieldDifference("encoding", "other bytes", "the same values")]

    @property
    def header(self) -> list[FieldDifference]:
        return _differences(*(_fields(trace.header or Header()) for trace in (self.a, self.b)))

    def node(self, index: int) -> NodeDifference:
        row_a, row_b = int(self.rows_a[index]), int(self.rows_b[index])
        return NodeDifference(
            self.kind(index),
            brief(self.a, row_a) if row_a >= 0 else None,
            brief(self.b, row_b) if row_b >= 0 else None,
            self.fields(index),
        )


def _fields(message: Message) -> dict[str, tuple[object, str]]:
    """By name: what to compare, and what to show."""
    found: dict[str, tuple[object, str]] = {}

    def add(name: str, value: Any, shown: str = "") -> None:
        while name in found:
            name += " (again)"
        found[name] = value, shown or values.literal(value)

    if isinstance(message, Header):
        add("version", message.version)
    else:
        add("type", message.type, type_name(message.type))
        add("name", message.name)
        add("start_time_micros", message.start_time_micros)
        add("duration_micros", message.duration_micros)
        for side, info in (("inputs", message.inputs), ("outputs", message.outputs)):
            add(f"{side}.values", info.values)
            add(f"{side}.shapes", info.shapes)
            add(f"{side}.types", info.types)
    for attribute in message.attr:
        kind, value = values.stored(attribute)
        words = (
            values.kind_name(kind),
            values.literal(value),
            values.meaning(attribute.name, value),
        )
        add(attribute.name, attribute.SerializeToString(), " ".join(filter(None, words)))
    return found


def _differences(
    a: dict[str, tuple[object, str]], b: dict[str, tuple[object, str]]
) -> list[FieldDifference]:
    absent = (None, None)
    pairs = ((name, a.get(name, absent), b.get(name, absent)) for name in a | b)
    return [FieldDifference(name, old[1], new[1]) for name, old, new in pairs if old[0] != new[0]]


def _mapped(partners: Array, rows: Array) -> Array:
    """-1 stays an absent parent; -2 is one that has no partner."""
    return np.where(rows < 0, -1, np.where(partners[rows] < 0, -2, partners[rows]))


def _digest(data: bytes) -> bytes:
    """Unlike `hash`, the same in every process, and with it the pairing."""
    return blake2b(data, digest_size=8).digest()


class _Side:
    def __init__(self, trace: TraceModel, progress: Progress) -> None:
        self.trace = trace
        names, contents = bytearray(), bytearray()
        for _, record in trace.records(progress=progress):
            n = SlimNode.FromString(body(record))
            name = n.name.encode()
            numbers = b"%d %d %d" % (n.type, n.start_time_micros, n.duration_micros)
            parts = (name, numbers, b"".join(n.inputs), b"".join(n.outputs), *sorted(n.attr))
            names += _digest(name)
            contents += _digest(b"\xff\0".join(parts))
        self.names, self.contents = (np.frombuffer(each, np.int64) for each in (names, contents))

    def structural_order(self) -> Array:
        """An order that follows from the graph alone, whatever the order in the file."""
        edges, order, _ = usable_edges(self.trace)
        depths = np.array(longest_chains(edges, order, [1] * len(edges)))
        # Each round mixes the neighbours' colours into a node's, which tells like nodes apart.
        colours, graph = self.contents, self.trace.graph
        for _ in range(4):
            for each in (graph.data.present, graph.data.reversed, graph.ctrl.present):
                colours = (_mixed(colours) + _set_hashes(each, colours[each.targets])).view(
                    np.int64
                )
        return np.lexsort((colours, self.names, depths))


def _mixed(numbers: Array) -> Array:
    """Scatters the bits, so that sums of different numbers hardly ever agree."""
    mixed = (numbers.astype(np.int64).view(np.uint64) + np.uint64(3)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    found: Array = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return found


def _set_hashes(edges: Edges, labels: Array) -> Array:
    """For each node, a hash of its edges' labels that ignores their order."""
    totals = np.append(np.uint64(0), np.cumsum(_mixed(labels)))
    return np.diff(totals[edges.bounds])


def diff(a: TraceModel, b: TraceModel, progress: Progress = silent) -> Diff:
    sides = _Side(a, part(progress, 0, 0.4)), _Side(b, part(progress, 0.4, 0.8))
    stage = part(progress, 0.8, 1)
    result = _compared(*sides, np.arange(len(a)), np.arange(len(b)), stage)
    # How many nodes could pair with an equal one, whatever their order.
    counts = [np.unique(side.contents, return_counts=True) for side in sides]
    in_both = np.intersect1d(counts[0][0], counts[1][0], True, True)
    equal = np.minimum(counts[0][1][in_both[1]], counts[1][1][in_both[2]]).sum()
    if len(result) > max(len(a), len(b)) - equal:
        # More differ than their contents explain: perhaps the records were reordered.
        other = _compared(*sides, sides[0].structural_order(), sides[1].structural_order(), stage)
        result = min(result, other, key=len)
    return result


def _compared(a: _Side, b: _Side, order_a: Array, order_b: Array, progress: Progress) -> Diff:
    aligned = _align(
        a.names[order_a], b.names[order_b], a.contents[order_a], b.contents[order_b], progress
    )
    partners = np.full(len(order_a), -1)
    partners[order_a[aligned >= 0]] = order_b[aligned[aligned >= 0]]
    # What is left has moved, or has been renamed under its old id.
    _pair_leftovers(partners, a.contents, b.contents)
    _pair_leftovers(partners, a.names, b.names)
    _pair_leftovers(
        partners, *(_mixed(_mixed(s.trace.ids) + s.trace.types.astype(np.uint64)) for s in (a, b))
    )
    paired = (partners >= 0).nonzero()[0]
    differs = np.ones(len(partners), bool)
    differs[paired] = a.contents[paired] != b.contents[partners[paired]]
    for dependency in Dependency:
        mine, theirs = a.trace.graph.edges(dependency), b.trace.graph.edges(dependency)
        before = _set_hashes(mine, _mapped(partners, mine.targets))
        differs[paired] |= before[paired] != _set_hashes(theirs, theirs.targets)[partners[paired]]
    added = np.setdiff1d(np.arange(len(order_b)), partners)
    rows = differs.nonzero()[0]
    rows_a, rows_b = np.append(rows, np.full(len(added), -1)), np.append(partners[rows], added)
    # In the order of b; a removed node stands after the partner of the node before it.
    order = np.argsort(np.append(np.maximum.accumulate(partners)[rows], added), kind="stable")
    return Diff(a.trace, b.trace, partners, rows_a[order], rows_b[order])


def _pair_leftovers(partners: Array, keys_a: Array, keys_b: Array) -> None:
    free = np.ones(len(keys_b), bool)
    free[partners[partners >= 0]] = False
    waiting: dict[int, deque[int]] = defaultdict(deque)
    for row, key in zip(free.nonzero()[0].tolist(), keys_b[free].tolist(), strict=True):
        waiting[key].append(row)
    lonely = (partners < 0).nonzero()[0]
    for row, key in zip(lonely.tolist(), keys_a[lonely].tolist(), strict=True):
        if waiting.get(key):
            partners[row] = waiting[key].popleft()


def _agreeing(a: Array, b: Array) -> int:
    """The length of the common prefix, in time proportional to it."""
    length, size, limit = 0, 64, min(len(a), len(b))
    while length < limit:
        stop = min(length + size, limit)
        differs = a[length:stop] != b[length:stop]
        if differs.any():
            return length + int(differs.argmax())
        length, size = stop, size * 4
    return length


def _align(a: Array, b: Array, contents_a: Array, contents_b: Array, progress: Progress) -> Array:
    """For each name of a, its position in b or -1, keeping their order."""
    partners = np.full(len(a), -1)
    head = _agreeing(contents_a, contents_b)
    tail = _agreeing(contents_a[head:][::-1], contents_b[head:][::-1])
    partners[len(a) - tail :] = np.arange(len(b) - tail, len(b))
    a, b, i, j = a[: len(a) - tail], b[: len(b) - tail], 0, 0
    while i < len(a) and j < len(b):
        progress(i / len(a))
        run = _agreeing(a[i:], b[j:])
        partners[i : i + run] = np.arange(j, j + run)
        i, j = i + run, j + run
        skip_a, skip_b = _next_anchor(a[i:], b[j:])
        if skip_a * skip_b <= 250_000:
            gap = SequenceMatcher(
                None, a[i : i + skip_a].tolist(), b[j : j + skip_b].tolist(), False
            )
            for at_a, at_b, size in gap.get_matching_blocks():
                partners[i + at_a : i + at_a + size] = np.arange(size) + j + at_b
        i, j = i + skip_a, j + skip_b
    return partners


def _next_anchor(a: Array, b: Array) -> tuple[int, int]:
    def windows(names: Array) -> Array:
        hashes = np.zeros(max(len(names) - _ANCHOR + 1, 0), np.uint64)
        for shift in range(_ANCHOR):
            hashes = _mixed(hashes + names[shift : shift + len(hashes)].view(np.uint64))
        return hashes

    size = 32
    while True:
        _, at_a, at_b = np.intersect1d(windows(a[:size]), windows(b[:size]), return_indices=True)
        if len(at_a):
            best = int((at_a + at_b).argmin())
            return int(at_a[best]), int(at_b[best])
        if size >= max(len(a), len(b)):
            return len(a), len(b)
        size *= 4
