"""The longest chains, the shortest path between two nodes, and a node's neighbourhood."""

from dataclasses import dataclass

import numpy as np

from chakra_tui.errors import TraceError
from chakra_tui.progress import Progress, silent
from chakra_tui.schema import bulk
from chakra_tui.schema.bulk import Array, distinct_numbers, view
from chakra_tui.trace.edges import Edges, sparse
from chakra_tui.trace.graph import Dependency
from chakra_tui.trace.model import TraceModel

CONTROL_CYCLES = "Control dependencies form cycles, so only data dependencies count."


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


def dependency_path(trace: TraceModel, waiter: int, awaited: int) -> list[int]:
    """The fewest rows that lead from `awaited` to `waiter`; empty if it does not wait for it."""
    edges = trace.graph.data.present.union(trace.graph.ctrl.present)
    towards_waiter = view(sparse().csgraph.breadth_first_order(edges.matrix(), waiter)[1])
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
            frontier = distinct_numbers(reached[(reached >= 0) & ~seen[reached]])
            if not len(frontier):
                break
        found |= seen
    return found


def row_of(trace: TraceModel, node_id: int) -> int:
    row = trace.graph.index.row_of(node_id)
    if row is None:
        raise TraceError(f"{trace.path}: no node has id {node_id}")
    return row


@dataclass(frozen=True)
class NodeBrief:
    id: int
    name: str
    type: int
    duration_micros: int


def brief(trace: TraceModel, row: int) -> NodeBrief:
    node_id, node_type = int(trace.ids[row]), int(trace.types[row])
    return NodeBrief(node_id, trace.name(row), node_type, int(trace.durations[row]))


def link_between(trace: TraceModel, parent: int, child: int) -> Dependency:
    return Dependency.DATA if parent in trace.graph.data[child] else Dependency.CONTROL
