"""The critical path, the shortest path between two nodes, and a node's neighbourhood."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chakra_tui.errors import TraceError
from chakra_tui.progress import Progress, silent
from chakra_tui.schema import bulk
from chakra_tui.schema.bulk import Array
from chakra_tui.schema.messages import type_name
from chakra_tui.trace.edges import Edges, view
from chakra_tui.trace.model import TraceModel

CONTROL_CYCLES = "Control dependencies form cycles, so only data dependencies count."


def _none() -> Array:
    return np.zeros(0, np.int64)


@dataclass
class CriticalPath:
    """`length` is None where there is no such path, and `statement` then says why."""

    statement: str = ""
    length: int | None = None
    rows: Array = field(default_factory=_none)
    finishes: Array = field(default_factory=_none)  # by row, the earliest
    slack: Array = field(default_factory=_none)  # by row

    def mask(self, count: int) -> Array:
        found = np.zeros(count, bool)
        found[self.rows] = True
        return found


def usable_edges(trace: TraceModel) -> tuple[Edges, Array, str]:
    """Both lists unless they form a cycle; a topological order of them; and what was left out."""
    graph = trace.graph
    order = graph.essential.topological_order()
    if len(order) == len(trace) or not len(graph.ctrl.targets):
        return graph.essential, order, ""
    return graph.data.pruned, graph.data.pruned.topological_order(), CONTROL_CYCLES


def longest_chains(
    edges: Edges, order: Array, weights: list[int], progress: Progress = silent
) -> list[int]:
    """For each node, the heaviest chain of targets that ends in it, its own weight included."""
    totals, bounds, targets = list(weights), view(edges.bounds), view(edges.targets)
    total_of = totals.__getitem__
    for start in range(0, len(order), 1 << 14):
        progress(start / len(order))
        for node in order[start : start + (1 << 14)].tolist():
            if parents := targets[bounds[node] : bounds[node + 1]]:
                totals[node] += max(map(total_of, parents))
    return totals


def critical_path(trace: TraceModel, progress: Progress = silent) -> CriticalPath:
    if not trace.durations.any():
        return CriticalPath("No node has a duration, so there is no critical path.")
    edges, order, statement = usable_edges(trace)
    if len(order) < len(trace):
        return CriticalPath("Data dependencies form a cycle, so there is no critical path.")
    durations = trace.durations.tolist()
    before = longest_chains(edges, order, durations, lambda done: progress(done / 2))
    after = longest_chains(edges.reversed, order[::-1], durations, lambda d: progress(0.5 + d / 2))
    length = max(before)
    dtype = np.int64 if length < 2**62 else object
    finishes = np.array(before, dtype)
    slack = length - finishes - np.array(after, dtype) + trace.durations.astype(dtype)
    rows, bounds, targets = [before.index(length)], view(edges.bounds), view(edges.targets)
    while parents := targets[bounds[rows[-1]] : bounds[rows[-1] + 1]]:
        rows.append(max(parents, key=before.__getitem__))
    return CriticalPath(statement, length, np.array(rows[::-1]), finishes, slack)


def dependency_path(trace: TraceModel, waiter: int, awaited: int) -> list[int]:
    """The fewest rows that lead from `awaited` to `waiter`; empty if it does not wait for it."""
    from scipy.sparse.csgraph import breadth_first_order

    edges = trace.graph.data.present.union(trace.graph.ctrl.present)
    towards_waiter = view(breadth_first_order(edges.matrix(), waiter)[1])
    rows = [awaited]
    while rows[-1] != waiter and rows[-1] >= 0:
        rows.append(towards_waiter[rows[-1]])
    return rows if rows[-1] == waiter else []


def neighbourhood(trace: TraceModel, row: int, depth: int) -> Array:
    """A mask of the row, and of its ancestors and descendants up to `depth` edges away."""
    graph, found = trace.graph, np.zeros(len(trace), bool)
    for lists in ((graph.data, graph.ctrl), (graph.data.reversed, graph.ctrl.reversed)):
        seen, frontier = np.zeros(len(trace), bool), np.array([row])
        for _ in range(depth + 1):
            seen[frontier] = True
            spans = [(e, e.bounds[frontier], e.bounds[frontier + 1]) for e in lists]
            reached = np.concatenate([e.targets[bulk.ranges(a, b - a)] for e, a, b in spans])
            frontier = np.unique(reached[(reached >= 0) & ~seen[reached]])
            if not len(frontier):
                break
        found |= seen
    return found


def row_of(trace: TraceModel, node_id: int) -> int:
    row = trace.graph.index.row_of(node_id)
    if row is None:
        raise TraceError(f"{trace.path}: no node has id {node_id}")
    return row


def brief(trace: TraceModel, row: int) -> dict[str, Any]:
    return {
        "id": int(trace.ids[row]),
        "name": trace.name(row),
        "type": type_name(int(trace.types[row])),
        "duration_micros": int(trace.durations[row]),
    }


def critical_path_json(
    trace: TraceModel, with_slack: bool, progress: Progress = silent
) -> dict[str, Any]:
    path = critical_path(trace, progress)
    nodes = [brief(trace, r) | {"finish_micros": int(path.finishes[r])} for r in path.rows.tolist()]
    result = {"length_micros": path.length, "statement": path.statement, "path": nodes}
    if with_slack:
        pairs = zip(trace.ids.tolist(), path.slack.tolist(), strict=False)
        result["slack"] = [{"id": node, "slack_micros": slack} for node, slack in pairs]
    return result


def why_json(trace: TraceModel, waiter: int, awaited: int) -> dict[str, Any]:
    rows = dependency_path(trace, row_of(trace, waiter), row_of(trace, awaited))
    steps = [brief(trace, row) for row in rows]
    for step, parent, row in zip(steps[1:], rows, rows[1:], strict=False):
        step["through"] = "data_deps" if parent in trace.graph.data[row] else "ctrl_deps"
    return {"waits": bool(rows), "path": steps}


def neighbours_json(trace: TraceModel, node_id: int) -> dict[str, Any]:
    row, graph = row_of(trace, node_id), trace.graph
    return {
        "node": brief(trace, row),
        "parents": [brief(trace, each) for each in graph.parents(row).tolist()],
        "dependents": [brief(trace, each) for each in graph.dependents(row).tolist()],
    }
