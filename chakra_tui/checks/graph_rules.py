"""Rules about ids and dependencies."""

from collections.abc import Iterator

import numpy as np

from chakra_tui import text
from chakra_tui.checks.byte_rules import lost_to_damage
from chakra_tui.schema import bulk
from chakra_tui.schema import messages as m
from chakra_tui.schema.bulk import Array
from chakra_tui.trace.cycles import Cycles, describe_loop
from chakra_tui.trace.edges import Edges, view
from chakra_tui.trace.finding import ASTRA_SIM, CONSUMERS, ETFEEDER, Finding, finding
from chakra_tui.trace.model import HAS_IO, TraceModel

_DESCRIBED_LOOPS = 100
# Edges to visit, in all, while looking for a data path behind each control edge.
_PATH_BUDGET = 500_000


def check_structure(trace: TraceModel) -> Iterator[Finding]:
    """What is wrong with the graph whoever reads it."""
    yield from _duplicate_ids(trace)
    yield from _duplicate_deps(trace)
    yield from _dangling(trace)
    yield from _cycles(trace)


def check_meaning(trace: TraceModel) -> Iterator[Finding]:
    """What makes a simulation of a sound graph meaningless."""
    if trace.complete and len(trace):
        yield from _ctrl_only(trace)
        yield from _gpu_leaves(trace)
        yield from _no_work(trace)


def _duplicate_ids(trace: TraceModel) -> Iterator[Finding]:
    index = trace.graph.index
    if index.unique:
        return
    firsts = np.unique(index.keys, return_index=True)[1]
    rows = (firsts[index.keys] != np.arange(len(trace))).nonzero()[0]
    row, first = int(rows[0]), int(firsts[index.keys[rows[0]]])
    names = " and ".join(f'"{text.clip(trace.name(each), 30)}"' for each in (first, row))
    message = (
        f"id {trace.ids[row]} belongs to both {names}; ETFeeder loses the first and may stall or "
        "crash, and ASTRA-sim runs only the last"
    )
    yield finding(
        "duplicate-id", message, trace.places(rows), breaks=[ETFEEDER], doubts=[ASTRA_SIM]
    )


def _duplicate_deps(trace: TraceModel) -> Iterator[Finding]:
    rows, parents = trace.graph.data.repeats
    if len(rows):
        message = (
            f"node {trace.ids[rows[0]]} lists parent {trace.ids[parents[0]]} twice in `data_deps`; "
            "ETFeeder clears one entry, and never issues the node"
        )
        yield finding("duplicate-dep", message, trace.places(np.unique(rows)), breaks=[ETFEEDER])


def _dangling(trace: TraceModel) -> Iterator[Finding]:
    for kind, edges, deps, breaks, effect in (
        ("data", trace.graph.data, trace.data_deps, CONSUMERS, "ETFeeder stalls, and ASTRA-sim"),
        ("control", trace.graph.ctrl, trace.ctrl_deps, (ASTRA_SIM,), "ASTRA-sim"),
    ):
        absent = edges.absent[~lost_to_damage(trace, deps.ids[edges.absent])]
        if len(absent):
            rows, parents = edges.source_of(absent), deps.ids[absent]
            message = (
                f"node {trace.ids[rows[0]]} has a {kind} dependency on {parents[0]}, which is not "
                f"in the file; {effect} aborts on opening it"
            )
            details = [f"{kind} dependency on {parent}" for parent in parents[:1000].tolist()]
            places = trace.places(rows, details)
            yield finding("dangling-dep", message, places, breaks=breaks, variant=kind)


def _cycles(trace: TraceModel) -> Iterator[Finding]:
    graph = trace.graph
    if graph.essential.points_backwards:
        return
    data = Cycles(graph.data.pruned)
    yield from _loops(trace, "data", data, data.self_dependent, data.leaders, [graph.data])
    if len(graph.ctrl.targets):
        both = Cycles(graph.essential)
        # A component that data edges alone hold together has been reported.
        sizes, data_sizes = (np.bincount(c.labels)[c.labels] for c in (both, data))
        leaders = both.leaders[sizes[both.leaders] > data_sizes[both.leaders]]
        own = np.setdiff1d(both.self_dependent, data.self_dependent)
        yield from _loops(trace, "control", both, own, leaders, [graph.data, graph.ctrl])


def _loops(
    trace: TraceModel, kind: str, cycles: Cycles, own: Array, leaders: Array, lists: list[Edges]
) -> Iterator[Finding]:
    edges = trace.graph.data.pruned if kind == "data" else trace.graph.essential
    breaks = CONSUMERS if kind == "data" else (ASTRA_SIM,)
    who = "no feeder ever issues" if kind == "data" else "ASTRA-sim never issues"

    def blocked(starts: Array) -> str:
        return f"{who} {text.plural(int(edges.reversed.reach(starts).sum()), 'node')}"

    if len(own):
        message = f"node {trace.ids[own[0]]} has a {kind} dependency on itself; {blocked(own)}"
        yield finding("cycle", message, trace.places(own), breaks=breaks, variant=f"{kind} self")
    if len(leaders):
        loops = [cycles.shortest_loop(row, *lists) for row in leaders[:_DESCRIBED_LOOPS].tolist()]
        details = [describe_loop(trace.ids, loop) for loop in loops]
        rows = np.append([loop[0] for loop in loops], leaders[_DESCRIBED_LOOPS:])
        through = (
            "data dependencies" if kind == "data" else "control dependencies, at least in part"
        )
        message = f"nodes {details[0]} wait for each other through {through}; {blocked(leaders)}"
        yield finding("cycle", message, trace.places(rows, details), breaks=breaks, variant=kind)


def is_call_hierarchy(trace: TraceModel) -> bool:
    """PyTorch's converter stores the call stack in `ctrl_deps`, and the order in `data_deps`."""
    from_pytorch = 2 * np.count_nonzero(trace.flags & HAS_IO) > len(trace)
    return bool(from_pytorch and len(trace.data_deps.ids))


def unbacked_control_edges(trace: TraceModel) -> tuple[Array, Array]:
    """Rows and parents of the control edges whose order no path of data edges gives."""
    ctrl, data = trace.graph.ctrl.present, trace.graph.data.pruned
    if is_call_hierarchy(trace) or not len(ctrl.targets):
        return ctrl.targets[:0], ctrl.targets[:0]
    rows, parents = ctrl.sources, ctrl.targets
    open_edges = ~data.forest.contains(parents, rows)
    rows, parents = rows[open_edges], parents[open_edges]
    counts = data.degrees[rows]
    direct = data.targets[bulk.ranges(data.bounds[rows], counts)] == np.repeat(parents, counts)
    backed = np.zeros(len(rows), bool)
    backed[np.repeat(np.arange(len(rows)), counts)[direct]] = True
    has_children = np.bincount(data.targets, minlength=len(data)) > 0
    bounds, targets, budget = view(data.bounds), view(data.targets), _PATH_BUDGET
    for edge in (~backed & (counts > 0) & has_children[parents]).nonzero()[0].tolist():
        goal, stack = int(parents[edge]), [int(rows[edge])]
        floor, seen = goal if data.points_backwards else 0, set(stack)
        while stack and goal not in seen and budget > 0:
            node = stack.pop()
            fresh = [
                n for n in targets[bounds[node] : bounds[node + 1]] if n >= floor and n not in seen
            ]
            seen.update(fresh)
            stack += fresh
            budget -= 1 + len(fresh)
        # An edge that the budget leaves undecided raises no alarm.
        backed[edge] = goal in seen or bool(stack)
    return rows[~backed], parents[~backed]


def _ctrl_only(trace: TraceModel) -> Iterator[Finding]:
    if trace.damage:
        return
    rows, parents = unbacked_control_edges(trace)
    if len(rows):
        message = (
            f"node {trace.ids[rows[0]]} follows node {trace.ids[parents[0]]} by `ctrl_deps` alone; "
            "ETFeeder ignores that list, and may issue it first"
        )
        yield finding("ctrl-only", message, trace.places(np.unique(rows)), breaks=[ETFEEDER])


def _gpu_leaves(trace: TraceModel) -> Iterator[Finding]:
    if not len(trace.attributes["stream"]) or not trace.on_cpu.any():
        return
    is_kernel = ~trace.on_cpu & (trace.types >= m.COMP)
    streams = trace.attributes["stream"].first()
    streams = streams.take(is_kernel[streams.rows] & streams.is_integer)
    numbers, counts = np.unique(streams.raw, return_counts=True)
    if counts.max(initial=0) < 2 or is_kernel[trace.graph.essential.targets].any():
        return
    busiest = numbers[counts.argmax()]
    message = (
        f"stream {busiest} has {counts.max():,} kernels, yet no node depends on any kernel; "
        "nothing keeps them in order or makes the CPU wait"
    )
    places = trace.places(streams.rows[streams.raw == busiest][:1])
    yield finding("gpu-leaves", message, places, doubts=CONSUMERS)


def _no_work(trace: TraceModel) -> Iterator[Finding]:
    columns = (trace.attributes[name] for name in ("num_ops", "comm_size", "tensor_size"))
    if trace.damage or trace.durations.any():
        return
    if not any((c.raw != 0).any() or (~c.is_number & (c.kinds > 0)).any() for c in columns):
        message = "no node has a duration, `num_ops` or a size; a run reports next to 0 cycles"
        yield finding("no-work", message, trace.places([0]), doubts=CONSUMERS)
