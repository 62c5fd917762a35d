"""Edges in compressed sparse rows, and the algorithms that need nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from typing import Any

import numpy as np

from chakra_tui.schema.bulk import Array

_CHUNK_EDGES = 1 << 16
# Below this many edges a node, pruning costs more than it saves.
_PRUNE_FROM = 3
# Up to this many edges, sorting is quicker than importing SciPy.
_SORT_UP_TO = 4_000_000


def view(array: Array) -> Any:
    """For Python loops: indexes as fast as a list, without an object for each element."""
    return memoryview(np.ascontiguousarray(array))  # type: ignore[arg-type,unused-ignore]


@dataclass(frozen=True, eq=False)
class Edges:
    """For each node, the nodes that it points to. A target of -1 is absent from the file."""

    bounds: Array
    targets: Array

    @staticmethod
    def from_pairs(count: int, sources: Array, targets: Array) -> "Edges":
        bounds = np.zeros(count + 1, np.int64)
        np.cumsum(np.bincount(sources, minlength=count), out=bounds[1:])
        return Edges(bounds, targets[np.argsort(sources, kind="stable")].astype(np.int32))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, node: int) -> Array:
        return self.targets[self.bounds[node] : self.bounds[node + 1]]

    @property
    def degrees(self) -> Array:
        return np.diff(self.bounds)

    @property
    def sources(self) -> Array:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.degrees)

    def source_of(self, edges: Array) -> Array:
        found: Array = self.bounds.searchsorted(edges, "right") - 1
        return found

    def chunks(self) -> Iterator[tuple[slice, Array, Array]]:
        """Edge ranges with their sources and targets, small enough to stay in the cache."""
        node = 0
        while node < len(self):
            low = int(self.bounds[node])
            stop = max(node + 1, int(self.bounds.searchsorted(low + _CHUNK_EDGES, "right")) - 1)
            span = slice(low, int(self.bounds[stop]))
            degrees = np.diff(self.bounds[node : stop + 1])
            yield span, np.repeat(np.arange(node, stop), degrees), self.targets[span]
            node = stop

    def select(self, keep: Array) -> "Edges":
        """The edges for which the mask `keep` is true."""
        if keep.all():
            return self
        bounds = np.zeros(len(self.bounds), np.int64)
        for span, sources, _ in self.chunks():
            if len(sources):
                counts = np.bincount(sources[keep[span]] - sources[0])
                bounds[sources[0] + 1 : sources[0] + 1 + len(counts)] = counts
        return Edges(np.cumsum(bounds), self.targets[keep])

    def union(self, other: "Edges") -> "Edges":
        if not len(other.targets) or not len(self.targets):
            return other if len(other.targets) else self
        slots = np.repeat(self.bounds[1:], other.degrees)
        return Edges(self.bounds + other.bounds, np.insert(self.targets, slots, other.targets))

    @cached_property
    def absent(self) -> Array:
        """The edges whose target is not in the file."""
        return (self.targets < 0).nonzero()[0]

    @cached_property
    def repeats(self) -> tuple[Array, Array]:
        """Source and target of each edge that repeats an earlier one."""
        found = [np.zeros(0, np.int64)]
        if len(self) and self.degrees.max() > 1:
            for _, sources, targets in self.chunks():
                # An edge as one number, so that sorting puts its repeats beside it.
                keys = sources << 32 | targets.view(np.uint32)
                keys.sort()
                found.append(keys[1:][keys[1:] == keys[:-1]])
        joined = np.concatenate(found)
        joined = joined[joined.astype(np.int32) >= 0]
        return joined >> 32, joined.astype(np.int32)

    def distinct(self) -> "Edges":
        """Without repeats and absent targets, each node's targets ascending."""
        keys = self.sources.astype(np.int64) << 32 | self.targets.view(np.uint32)
        keys.sort()
        keys = keys[(np.diff(keys, prepend=-1) != 0) & (keys.astype(np.int32) >= 0)]
        bounds = keys.searchsorted(np.arange(len(self) + 1) << 32)
        return Edges(bounds, keys.astype(np.int32))

    @cached_property
    def present(self) -> "Edges":
        return self.select(self.targets >= 0) if len(self.absent) else self

    @cached_property
    def reversed(self) -> "Edges":
        edges = self.present
        if len(edges.targets) <= _SORT_UP_TO:
            return Edges.from_pairs(len(self), edges.targets, edges.sources)
        columns = edges.matrix(np.int8).tocsc()
        return Edges(columns.indptr.astype(np.int64), columns.indices)

    def matrix(self, dtype: Any = np.float64) -> Any:
        from scipy.sparse import csr_matrix

        ones = np.ones(len(self.targets), dtype)
        return csr_matrix((ones, self.targets, self.bounds), shape=(len(self), len(self)))

    @cached_property
    def points_backwards(self) -> bool:
        """Whether every edge points to a lower node, which rules out cycles."""
        return all((targets < sources).all() for _, sources, targets in self.chunks())

    def highest_targets(self, of: Callable[[Array, Array], Array]) -> Array:
        """For each node, the largest `of(sources, targets)` over its edges; -1 if it has none."""
        highest = np.full(len(self), -1, np.int32)
        for _, sources, targets in self.chunks():
            if len(sources):
                firsts = np.diff(sources, prepend=-1).nonzero()[0]
                highest[sources[firsts]] = np.maximum.reduceat(of(sources, targets), firsts)
        return highest

    @cached_property
    def tangled(self) -> "Edges":
        """The edges inside stretches that edges pointing ahead tie together.

        Traces are nearly in order, and only these few edges can lie on a cycle or reorder nodes.
        """
        nodes = np.arange(len(self), dtype=np.int32)
        # A stretch opens at a node to which no earlier node points, nor past it.
        reach = np.maximum.accumulate(self.highest_targets(lambda _, targets: targets))
        opens = np.append(True, reach[:-1] < nodes[1:])[: len(self)]
        starts = np.maximum.accumulate(np.where(opens, nodes, 0))
        keep = np.empty(len(self.targets), bool)
        for span, sources, targets in self.chunks():
            keep[span] = targets >= starts[sources]
        return self.select(keep)

    @cached_property
    def forest(self) -> "Forest":
        return Forest(self)

    @cached_property
    def pruned(self) -> "Edges":
        """Fewer edges with the same reachability, and no absent targets.

        PyTorch traces list dozens of parents of which one already waits for the rest.
        """
        if len(self.targets) <= _PRUNE_FROM * len(self):
            return self.present
        forest, keep = self.forest, np.empty(len(self.targets), bool)
        for span, sources, targets in self.chunks():
            # A target above a node in the forest is reached through its parent there.
            implied = forest.contains(targets, sources) & (targets != forest.parents[sources])
            keep[span] = (~implied | (targets == sources)) & (targets >= 0)
        return self.select(keep)

    def reach(self, starts: Array) -> Array:
        """A mask of the nodes that `starts` lead to, themselves included."""
        from scipy.sparse.csgraph import breadth_first_order

        edges, count = self.present, len(self)
        # One more node points to all the starts, so that a single search does.
        bounds = np.append(edges.bounds, edges.bounds[-1] + len(starts))
        rooted = Edges(bounds, np.concatenate([edges.targets, starts.astype(np.int32)]))
        reached = np.zeros(count + 1, bool)
        reached[breadth_first_order(rooted.matrix(), count, return_predecessors=False)] = True
        return reached[:count]

    def components(self) -> Array:
        """Each node's strongly connected component."""
        if self.points_backwards:
            return np.arange(len(self))
        from scipy.sparse.csgraph import connected_components

        # SciPy's search expects a matrix without repeated entries.
        labels: Array = connected_components(self.tangled.distinct().matrix(), connection="strong")[
            1
        ]
        return labels

    def topological_order(self) -> Array:
        """Targets before their sources, the lowest node first; those behind a cycle left out."""
        if self.points_backwards:
            return np.arange(len(self))
        edges = self.tangled
        waiting = edges.degrees.tolist()
        bounds, children = view(edges.reversed.bounds), view(edges.reversed.targets)
        ready, order = (edges.degrees == 0).nonzero()[0].tolist(), []
        while ready:
            node = heappop(ready)
            order.append(node)
            for child in children[bounds[node] : bounds[node + 1]]:
                waiting[child] -= 1
                if not waiting[child]:
                    heappush(ready, child)
        found = np.array(order, np.int64)
        if len(found) < len(self):
            found = found[~self.reversed.reach(np.flatnonzero(waiting))[found]]
        return found

    def places_in(self, order: Array) -> Array:
        """Each node's place in a topological order; those left out follow, in their own order."""
        places = np.arange(len(self)) + len(self)
        places[order] = np.arange(len(order))
        return places

    def renumbered(self, numbers: Array, count: int) -> "Edges":
        """With node i called `numbers[i]`; edges that touch a node numbered -1 are dropped."""
        edges = self.present
        sources, targets = numbers[edges.sources], numbers[edges.targets]
        keep = (sources >= 0) & (targets >= 0)
        return Edges.from_pairs(count, sources[keep], targets[keep])


class Forest:
    """Each node under its highest target below itself: a quick, one-sided test of ancestry."""

    def __init__(self, edges: Edges) -> None:
        count = len(edges)
        self.parents = edges.highest_targets(lambda own, other: np.where(other < own, other, -1))
        # The last slot, which index -1 reaches, is the parent of all roots.
        parents, sizes = view(self.parents), [1] * (count + 1)
        for node in range(count - 1, -1, -1):
            sizes[parents[node]] += sizes[node]
        self._sizes = np.array(sizes, np.uint32)
        # Numbered depth first, a node's subtree is the run of numbers that starts with its own.
        self._entries = np.zeros(count + 1, np.uint32)
        entries, free = view(self._entries), view(np.ones(count + 1, np.uint32))
        for node, parent in enumerate(parents):
            entry = entries[node] = free[parent]
            free[node], free[parent] = entry + 1, entry + sizes[node]

    def contains(self, ancestors: Array, nodes: Array) -> Array:
        """Whether each node is its ancestor or lies under it."""
        # The entries are unsigned, so one before the ancestor's wraps around, and is too large.
        depth = self._entries.take(nodes) - self._entries.take(ancestors)
        found: Array = depth < self._sizes.take(ancestors)
        return found
