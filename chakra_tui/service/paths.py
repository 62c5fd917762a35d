"""What lies on the critical path, why does one node wait for another, and what is next to it?"""

from dataclasses import dataclass, replace
from itertools import pairwise

from chakra_tui.analysis import critical, paths
from chakra_tui.analysis.basis import Model
from chakra_tui.analysis.critical import Contributor, CriticalPath
from chakra_tui.analysis.paths import NodeBrief, brief, row_of
from chakra_tui.progress import Progress, part, silent
from chakra_tui.trace.graph import Dependency
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.notices import Notice, notices_of


@dataclass(frozen=True)
class CriticalPathResult:
    trace: TraceModel
    path: CriticalPath
    contributors: list[Contributor]
    notices: list[Notice]

    def steps(self) -> list[tuple[NodeBrief, int]]:
        """Each node on the path, with the time at which it ends."""
        path = self.path
        return [
            (
                replace(brief(self.trace, row), duration_micros=int(path.durations[row])),
                int(path.finishes[row]),
            )
            for row in path.rows.tolist()
        ]

    def slack(self) -> list[tuple[int, int]]:
        """Every node's id and slack; none where there is no path."""
        return list(zip(self.trace.ids.tolist(), self.path.slack.tolist(), strict=False))


def critical_path(
    trace: TraceModel, model: Model = None, progress: Progress = silent
) -> CriticalPathResult:
    path = critical.critical_path(trace, model, part(progress, 0, 0.8))
    contributors = critical.contributors(trace, path, part(progress, 0.8, 1))
    return CriticalPathResult(trace, path, contributors, notices_of(trace))


@dataclass(frozen=True)
class WhyRequest:
    trace: TraceModel
    waiter: int  # an id, like the other
    awaited: int


@dataclass(frozen=True)
class WaitStep:
    row: int
    node: NodeBrief
    through: Dependency | None  # by which it waits for the step before


@dataclass(frozen=True)
class WhyResult:
    steps: list[WaitStep]  # from the awaited node to the waiter; none if that does not wait for it
    notices: list[Notice]


def why(request: WhyRequest) -> WhyResult:
    trace = request.trace
    waiter, awaited = row_of(trace, request.waiter), row_of(trace, request.awaited)
    rows = paths.dependency_path(trace, waiter, awaited)
    links = [None, *(paths.link_between(trace, *pair) for pair in pairwise(rows))]
    steps = [WaitStep(row, brief(trace, row), link) for row, link in zip(rows, links, strict=False)]
    return WhyResult(steps, notices_of(trace))


@dataclass(frozen=True)
class NeighboursResult:
    node: NodeBrief
    parents: list[NodeBrief]
    dependents: list[NodeBrief]
    notices: list[Notice]


def neighbours(trace: TraceModel, node_id: int) -> NeighboursResult:
    row, graph = row_of(trace, node_id), trace.graph
    return NeighboursResult(
        brief(trace, row),
        [brief(trace, each) for each in graph.parents(row).tolist()],
        [brief(trace, each) for each in graph.dependents(row).tolist()],
        notices_of(trace),
    )
