"""The nodes to make of a profile: their order, times, callers and dependencies."""

from dataclasses import dataclass, field

import numpy as np

from chakra_tui.schema.bulk import Array
from chakra_tui.trace.edges import Edges

# What a node stands for. Only the first is an event of its own.
EVENT, GLOO_WAIT, THREAD, GROUPS, IDLE_ROOT, IDLE_GAP = range(6)


@dataclass
class Plan:
    """Every array is by node. Times are microseconds."""

    ids: Array
    roles: Array
    events: Array  # its own; that which it waits for; or its thread's first
    starts: Array
    durations: Array
    spans: Array  # 0 where it equals the duration, and likewise the next
    self_times: Array
    callers: Array  # a node, or -1
    parents: Edges
    inferred: dict[int, list[int]] = field(default_factory=dict)  # some of the parents

    def __len__(self) -> int:
        return len(self.ids)

    @staticmethod
    def in_a_row(ids: Array, callers: Array) -> "Plan":
        """Every event after the one before, without times."""
        nodes, zeros = np.arange(len(ids)), np.zeros(len(ids), np.int64)
        parents = Edges.from_pairs(len(ids), nodes[1:], nodes[:-1])
        return Plan(ids, zeros + EVENT, nodes, zeros, zeros, zeros, zeros, callers, parents)
