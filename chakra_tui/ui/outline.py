"""The node tree's visible lines, as arrays. Branches are added when they are opened."""

from collections.abc import Callable, Sequence

import numpy as np

from chakra_tui.progress import Progress
from chakra_tui.schema.bulk import Array
from chakra_tui.trace.edges import Edges
from chakra_tui.trace.model import TraceModel

FILE_ORDER, DEPENDENTS, PARENTS, CALLS, BY_TYPE, BY_NAME = MODES = (
    "file order",
    "dependents",
    "parents",
    "call hierarchy",
    "by type",
    "by name",
)
_MAX_REVEALED_DEPTH = 500


class Outline:
    """An item is a row, or `-1 - g` for group g."""

    def __init__(self, mode: str, items: Array, rows: int) -> None:
        self.mode, self.items, self.rows = mode, items.astype(np.int32), rows
        self.depths = np.zeros(len(items), np.int16)
        self.loops = np.zeros(len(items), bool)  # the item is its own ancestor in the tree
        self.labels: Sequence[str] = ()
        self.children: Callable[[int], Array] = lambda item: items[:0]
        self.fan: Callable[[int], int] = lambda item: len(self.children(item))
        self.parent_of: Callable[[int], int | None] = lambda item: None

    def __len__(self) -> int:
        return len(self.items)

    def is_open(self, index: int) -> bool:
        return index + 1 < len(self) and bool(self.depths[index + 1] > self.depths[index])

    def can_open(self, index: int) -> bool:
        return not self.loops[index] and self.fan(int(self.items[index])) > 0

    def _nearest(self, index: int, direction: int, depth: int) -> int | None:
        """The next line in a direction that is no deeper than `depth`."""
        ahead = self.depths[index + 1 :] if direction > 0 else self.depths[:index][::-1]
        start, size = 0, 256
        while start < len(ahead):
            shallow = ahead[start : start + size] <= depth
            if shallow.any():
                return index + direction * (start + int(shallow.argmax()) + 1)
            start, size = start + size, size * 8
        return None

    def parent(self, index: int) -> int | None:
        return self._nearest(index, -1, self.depths[index] - 1) if self.depths[index] else None

    def sibling(self, index: int, direction: int) -> int | None:
        found = self._nearest(index, direction, self.depths[index])
        return found if found is not None and self.depths[found] == self.depths[index] else None

    def _splice(self, start: int, stop: int, items: Array, depths: Array, loops: Array) -> None:
        def spliced(column: Array, new: Array) -> Array:
            return np.concatenate([column[:start], new.astype(column.dtype), column[stop:]])

        self.items = spliced(self.items, items)
        self.depths = spliced(self.depths, depths)
        self.loops = spliced(self.loops, loops)

    def open(self, index: int) -> None:
        if self.is_open(index) or not self.can_open(index) or self.depths[index] > 30_000:
            return
        children, ancestors = self.children(int(self.items[index])), [index]
        while (
            self.mode in (DEPENDENTS, PARENTS) and (above := self.parent(ancestors[-1])) is not None
        ):
            ancestors.append(above)
        depths = np.full(len(children), self.depths[index] + 1)
        self._splice(
            index + 1, index + 1, children, depths, np.isin(children, self.items[ancestors])
        )

    def close(self, index: int) -> None:
        stop = self._nearest(index, 1, self.depths[index]) or len(self)
        self._splice(index + 1, stop, *[self.items[:0]] * 3)

    def reveal(self, row: int) -> int | None:
        """The line of a row, after opening the branches that hide it."""
        if row >= self.rows:
            return None
        path = [row]
        while (above := self.parent_of(path[-1])) is not None:
            path.append(above)
            if len(path) > _MAX_REVEALED_DEPTH:
                return None
        index = 0
        for depth, item in enumerate(reversed(path)):
            found = (self.items[index:] == item) & (self.depths[index:] == depth)
            if not found.any():
                return None
            index += int(found.argmax())
            if depth < len(path) - 1:
                self.open(index)
        return index


def build(
    trace: TraceModel, mode: str, mask: Array | None, context: bool, progress: Progress
) -> Outline:
    """With a `mask`, only its rows; and for context their callers, or the rows next to them."""
    shown = np.ones(len(trace), bool)
    if mask is not None:
        shown[:] = False
        shown[: len(mask)] = mask[: len(trace)]
    if mode == CALLS:
        return _calls(trace, shown)
    if mode in (BY_TYPE, BY_NAME):
        return _groups(trace, mode, shown, progress)
    if context and mode == FILE_ORDER:
        shown = shown | np.append(shown[1:], False) | np.append(False, shown[:-1])
    outline = Outline(mode, shown.nonzero()[0], len(trace))
    if mode != FILE_ORDER:
        graph = trace.graph
        lists = [edges if mode == PARENTS else edges.reversed for edges in (graph.data, graph.ctrl)]
        outline.children = graph.parents if mode == PARENTS else graph.dependents
        outline.fan = lambda row: sum(int((edges[row][:64] >= 0).sum()) for edges in lists)
    return outline


def _callers(trace: TraceModel) -> Array:
    """Each row's first control parent, or -1; in a loop, the lowest row has none."""
    ctrl, rows = trace.graph.ctrl.present, np.arange(len(trace))
    callers = np.full(len(trace), -1)
    callers[ctrl.degrees > 0] = ctrl.targets[ctrl.bounds[:-1][ctrl.degrees > 0]]
    if not (callers < rows).all():
        ahead, lowest = np.where(callers < 0, rows, callers), rows
        for _ in range(len(trace).bit_length()):
            lowest, ahead = np.minimum(lowest, lowest[ahead]), ahead[ahead]
        callers[lowest[ahead]] = -1
    return callers


def _calls(trace: TraceModel, shown: Array) -> Outline:
    callers = _callers(trace)
    called = (callers >= 0).nonzero()[0]
    if not shown.all():
        shown = Edges.from_pairs(len(trace), called, callers[called]).reach(shown.nonzero()[0])
    called = called[shown[called]]
    callees = Edges.from_pairs(len(trace), callers[called], called)
    outline = Outline(CALLS, (shown & (callers < 0)).nonzero()[0], len(trace))
    outline.children = callees.__getitem__
    outline.parent_of = lambda row: int(callers[row]) if callers[row] >= 0 else None
    return outline


def _groups(trace: TraceModel, mode: str, shown: Array, progress: Progress) -> Outline:
    from chakra_tui.analysis.stats import labelled

    labels, codes = labelled(trace, mode.removeprefix("by "), progress)
    rows = shown.nonzero()[0]
    members = Edges.from_pairs(len(labels), codes[rows], rows)
    largest = np.argsort(-members.degrees, kind="stable")[: np.count_nonzero(members.degrees)]
    outline = Outline(mode, -1 - largest, len(trace))
    outline.labels = labels
    outline.children = lambda item: members[-1 - item] if item < 0 else rows[:0]
    outline.parent_of = lambda item: -1 - int(codes[item]) if item >= 0 else None
    return outline
