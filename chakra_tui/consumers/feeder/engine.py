"""The feeders' state machines. They speak in keys (see IdIndex), so the lowest id sorts first."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from heapq import heappop, heappush
from typing import Any, cast

import numpy as np

from chakra_tui.consumers.feeder.plan import Driver, Plan
from chakra_tui.consumers.records import Records
from chakra_tui.errors import FeederError
from chakra_tui.trace.edges import view

DEFAULT_WINDOW = 1 << 20


class Engine:
    """What all feeders share: a queue of ids, and which record holds each id."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.index = index = records.graph.index
        self.queue: list[int] = []
        self.queued = array("i")  # every record ever queued, in order
        self.position = self.resident = 0
        self.saw_end = False
        self.holder = view(index.rows.copy())
        self.links: dict[int, list[int]] = defaultdict(list)  # children of repeated ids' records
        self.replaced: dict[int, int] = {}  # record: the one that replaced it
        self._gone = bytearray(len(index))

    def is_resident(self, key: int) -> bool:
        return bool(self.holder[key] < self.position and not self._gone[key])

    def _not_resident(self, key: int) -> FeederError:
        node = self.index.ids[key]
        return FeederError("crashed", f"node {node} is finished, but it is not resident")

    def open(self) -> None:
        raise NotImplementedError

    def enqueue(self, key: int, record: int) -> None:
        heappush(self.queue, key)
        self.queued.append(record)

    def take(self) -> int:
        return heappop(self.queue)

    def free_children(self, key: int) -> None:
        raise NotImplementedError

    def remove(self, key: int) -> bool:
        """Returns whether a fill is due."""
        self.resident -= not self._gone[key]
        self._gone[key] = 1
        return False

    def fill(self) -> None:
        """Read on."""


class Windowed(Engine):
    """The `window` feeder, or with `batch` its patched version."""

    def __init__(self, records: Records, window: int, batch: bool, driver: Driver) -> None:
        super().__init__(records)
        key = ("plan", driver)
        if key not in records.trace.cache:
            records.trace.cache[key] = Plan(records, driver)
        self._plan = plan = cast(Plan, records.trace.cache[key])
        self._window, self._batch, self._count = window, batch, len(records)
        self._keys, self._waiting = view(self.index.keys), view(plan.waiting.copy())
        self._bounds, self._children = view(plan.children.bounds), view(plan.children.targets)
        self._roots, self._next_root = view(np.append(plan.roots, self._count)), 0
        self._special, self._next_special = [*plan.special, self._count], 0
        np.asarray(self.holder)[plan.repeated_keys] = self._count
        self._marked = bytearray(len(self.index))
        self._taken: set[int] = set()
        self._unresolved: dict[int, list[int]] = defaultdict(list)  # on repeated ids
        self._first_orphan = self._count  # the first record whose parent left before it came
        self._closed: Any = None
        self._all_children: Any = None

    def open(self) -> None:
        self.fill()

    def enqueue(self, key: int, record: int) -> None:
        heappush(self.queue, key)
        self.queued.append(record)
        self._marked[key] = 1

    def take(self) -> int:
        key = heappop(self.queue)
        self._marked[key] = 0
        self._taken.add(key)
        return key

    def free_children(self, key: int) -> None:
        record, position, waiting = self.holder[key], self.position, self._waiting
        if record >= position or self._gone[key]:
            raise self._not_resident(key)
        children = self._children[self._bounds[record] : self._bounds[record + 1]]
        for child in children or self.links.get(record, ()):
            if child < position:
                left = waiting[child] = waiting[child] - 1
                if not left:
                    self.enqueue(self._keys[child], child)

    def free_children_again(self, key: int, earlier: list[int]) -> None:
        """A repeated call, which only a hand-written driver makes; it clears one more entry.

        `earlier` holds the read position at each call before it.
        """
        record, graph = self.holder[key], self.records.graph
        linked = self._plan.children[record].tolist() or self.links.get(record, [])
        for child in (child for child in linked if child < self.position):
            entries = int((self.records.data_deps.of(child) == graph.index.ids[key]).sum())
            self._waiting[child] -= sum(child < position for position in earlier) < entries
            if not self._waiting[child]:
                self.enqueue(self._keys[child], child)

    def remove(self, key: int) -> bool:
        record = self.holder[key]
        if record < self.position and not self._gone[key]:
            self._gone[key] = 1
            self.resident -= 1
            self._taken.discard(key)
            if self.position < self._count:
                self._orphan_unread_children(record)
        return not self.saw_end and self.wants_fill

    @property
    def wants_fill(self) -> bool:
        return not self.saw_end and len(self.queue) < self._window

    def _orphan_unread_children(self, record: int) -> None:
        if self._all_children is None:
            edges = self._plan.all_children
            self._all_children = view(edges.bounds), view(edges.targets)
        bounds, targets = self._all_children
        children = targets[bounds[record] : bounds[record + 1]]
        if children and children[-1] >= self.position:
            unread = children[bisect_left(children, self.position) :]
            self._first_orphan = min(self._first_orphan, unread[0])
            for child in unread:
                self._waiting[child] += 1

    def fill(self) -> None:
        self._read_to(self.position + self._window)
        while self._batch or not self.saw_end:
            position = self.position
            if self._closed is None:
                self._closed = view(self._plan.next_closed)
            stop = self._count + 1 if self._first_orphan < position else self._closed[position]
            if self._unresolved:
                stop = max(stop, self._special[self._next_special] + 1)
            if stop == position:
                break
            if self.saw_end:
                raise FeederError("refused", "parents are still unresolved at the end of the file")
            self._read_to(position + self._window if self._batch else stop)
        self._sweep()

    def _read_to(self, stop: int) -> None:
        self.saw_end = stop > self._count
        stop = min(stop, self._count)
        self.resident += stop - self.position
        self.position = stop
        arrived = []
        while (record := self._special[self._next_special]) < stop:
            self._next_special += 1
            self._read_special(record)
            arrived.append(self._keys[record])
            if not self._batch:
                self._resolve(arrived.pop())
        for key in arrived:
            self._resolve(key)

    def _read_special(self, record: int) -> None:
        for parent in dict.fromkeys(self._plan.special[record]):
            if self.is_resident(parent):
                self.links[self.holder[parent]].append(record)
            else:
                self._unresolved[parent].append(record)
        key = self._keys[record]
        if self._plan.repeated_keys[key]:
            if self.is_resident(key):
                self.replaced[self.holder[key]] = record
                self.resident -= 1
            self.holder[key], self._gone[key] = record, 0

    def _resolve(self, key: int) -> None:
        if key in self._unresolved:
            self.links[self.holder[key]] += self._unresolved.pop(key)

    def _sweep(self) -> None:
        """Nodes in flight are unmarked and wait for nothing, so they are queued again."""
        roots, keys, holder = self._roots, self._keys, self.holder
        while (record := roots[self._next_root]) < self.position:
            self._next_root += 1
            key = keys[record]
            if holder[key] == record and not self._marked[key]:
                self.enqueue(key, record)
        for key in sorted(self._taken):
            if self.is_resident(key) and not self._marked[key] and not self._waiting[holder[key]]:
                self.enqueue(key, holder[key])


class V3(Engine):
    """ASTRA-sim's feeder: no window, and both dependency lists count."""

    def __init__(self, records: Records) -> None:
        super().__init__(records)
        edges = records.graph.by_key
        self._waiting = view(edges.degrees)
        self._bounds, self._children = view(edges.reversed.bounds), view(edges.reversed.targets)
        self._freed = bytearray(len(self.index))

    def open(self) -> None:
        self.position, self.resident, self.saw_end = len(self.records), len(self.index), True
        if not self.index.unique:
            last = self.index.rows[self.index.keys]
            earlier = (last != np.arange(len(last))).nonzero()[0]
            self.replaced = dict(zip(earlier.tolist(), last[earlier].tolist(), strict=True))
        if refusal := v3_refusal(self.records):
            raise FeederError("refused", refusal[1])
        for key in (np.asarray(self._waiting) == 0).nonzero()[0].tolist():
            self.enqueue(key, self.holder[key])

    def free_children(self, key: int) -> None:
        if self._gone[key]:
            raise self._not_resident(key)
        if not self._freed[key]:
            self._freed[key], waiting = 1, self._waiting
            for child in self._children[self._bounds[key] : self._bounds[key + 1]]:
                left = waiting[child] = waiting[child] - 1
                if not left:
                    self.enqueue(child, self.holder[child])


def v3_refusal(records: Records) -> tuple[str, str, int | None] | None:
    """Why `v3` will not open a file: the words that it prints, the reason, and the record."""
    origin, graph = records.trace.origin, records.graph
    if origin.is_native and origin.source.compression:
        reason = f"v3 does not undo {origin.source.compression}, and misreads the file"
        return "", reason, None
    if not origin.source.size:
        return "global metadata", "the file is empty", None
    for name, edges, deps in (
        ("data", graph.data, records.data_deps),
        ("control", graph.ctrl, records.ctrl_deps),
    ):
        if len(edges.absent):
            record, parent = int(edges.source_of(edges.absent[:1])[0]), deps.ids[edges.absent[0]]
            reason = f"node {records.ids[record]} has a {name} dependency on {parent}"
            return "not found in index", reason + ", which is not in the file", record
    if graph.by_key.degrees.all():
        reason = "every node has a parent" if len(records) else "the file has no nodes"
        return "No dependancy free", reason, None
    return None


def engine_for(records: Records, feeder: str, window: int, driver: Driver) -> Engine:
    return V3(records) if feeder == "v3" else Windowed(records, window, feeder == "batch", driver)
