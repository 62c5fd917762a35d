"""When each node runs and in which lane, from recorded times or else from a replay."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from chakra_tui.analysis.paths import usable_edges
from chakra_tui.consumers.astra.compiler import timers_only
from chakra_tui.consumers.astra.configuration import Configuration
from chakra_tui.consumers.astra.simulator import Simulation
from chakra_tui.progress import Progress, part, silent
from chakra_tui.schema.bulk import Array
from chakra_tui.trace import scan
from chakra_tui.trace.model import TraceModel
from chakra_tui.words import Word

_MAX_LANES = 4096


class LaneKind(Word):
    CPU = "cpu"
    COMPUTE = "compute"
    COMMUNICATION = "communication"


class Basis(Word):
    RECORDED = "recorded"
    REPLAY = "replay"


@dataclass(frozen=True)
class Figures:
    length_micros: float
    cpu_micros: float
    compute_micros: float
    communication_micros: float
    overlap_micros: float
    exposed_communication_micros: float


class Busy:
    """A union of intervals, which tells its length within any range in logarithmic time."""

    def __init__(self, starts: Array, ends: Array) -> None:
        # In order of start, an interval opens a new piece if all before it have ended.
        order = np.argsort(starts, kind="stable")
        starts, reach = starts[order], np.maximum.accumulate(ends[order])
        gaps = (starts[1:] > reach[:-1]).nonzero()[0]
        self.starts: Array = np.append(starts[:1], starts[gaps + 1])
        self.ends: Array = np.append(reach[gaps], reach[-1:])
        self._before = np.append(0.0, np.cumsum(self.ends - self.starts))

    @property
    def total(self) -> float:
        return float(self._before[-1])

    def fractions(self, edges: Array) -> Array:
        """How much of each range between successive `edges` is covered."""
        if not len(self.starts):
            return np.zeros(len(edges) - 1)
        # The time covered up to each edge: the pieces before it, and part of the one that it is in.
        last = np.maximum(self.starts.searchsorted(edges, "right") - 1, 0)
        partial = np.clip(edges, self.starts[last], self.ends[last]) - self.starts[last]
        found: Array = np.diff(self._before[last] + partial) / np.diff(edges)
        return found

    @staticmethod
    def merged(parts: list["Busy"]) -> "Busy":
        starts = np.concatenate([np.zeros(0), *(each.starts for each in parts)])
        return Busy(starts, np.concatenate([np.zeros(0), *(each.ends for each in parts)]))


@dataclass
class Lane:
    title: str
    kind: LaneKind
    rows: Array  # by start
    starts: Array
    busy: Busy


@dataclass
class Timeline:
    """Times are microseconds from `origin`. A node that never runs has NaN."""

    basis: Basis
    statement: str
    origin: int
    starts: Array
    ends: Array
    lanes: list[Lane]

    @cached_property
    def length(self) -> float:
        return max((float(lane.busy.ends[-1]) for lane in self.lanes), default=0.0)

    def busy(self, kind: LaneKind) -> Busy:
        return Busy.merged([lane.busy for lane in self.lanes if lane.kind == kind])

    @cached_property
    def figures(self) -> Figures:
        cpu, compute, communication = map(self.busy, LaneKind)
        exposed = Busy.merged([compute, communication]).total - compute.total
        return Figures(
            length_micros=_to_nanoseconds(self.length),
            cpu_micros=_to_nanoseconds(cpu.total),
            compute_micros=_to_nanoseconds(compute.total),
            communication_micros=_to_nanoseconds(communication.total),
            overlap_micros=_to_nanoseconds(communication.total - exposed),
            exposed_communication_micros=_to_nanoseconds(exposed),
        )


def _to_nanoseconds(micros: float) -> float:
    """Rounded, and never the -0.0 that a difference of sums can give."""
    return max(0.0, round(micros, 3))


def timeline(trace: TraceModel, progress: Progress = silent) -> Timeline:
    durations = trace.durations.astype(np.float64)
    if trace.starts.any():
        recorded = trace.starts[trace.starts > 0]
        basis, statement, origin = Basis.RECORDED, "Recorded start times.", 0
        # Among wall-clock times, a 0 means that none was recorded.
        is_wall_clock = int(recorded.min()) > max(int(np.ptp(recorded)) * 100, 10**9)
        if is_wall_clock or len(recorded) == len(trace):
            origin = int(recorded.min())
        starts = (trace.starts - np.uint64(origin)).astype(np.float64)
        starts[trace.starts < origin] = np.nan
    else:
        basis, origin = Basis.REPLAY, 0
        starts, statement = _replay(trace, part(progress, 0, 0.8))
        durations = np.maximum(durations, 0.001)
        if not trace.durations.any():
            statement += " No node has a duration, so each takes 1 ns."
    if left_out := int(np.isnan(starts).sum()):
        why = "have no start time" if basis is Basis.RECORDED else "never run"
        statement += f" Left out: {left_out:,} that {why}."
    ends = starts + durations
    lanes = _lanes(trace, starts, ends, part(progress, 0.8, 1))
    return Timeline(basis, statement, origin, starts, ends, lanes)


def _replay(trace: TraceModel, progress: Progress) -> tuple[Array, str]:
    edges, _, left_out = usable_edges(trace)
    order = np.argsort(trace.ids, kind="stable")
    numbers = np.argsort(order)
    parents = edges if trace.graph.index.ascending else edges.renumbered(numbers, len(trace))
    program = timers_only(trace, order, parents)
    simulation = Simulation([program], Configuration(replay=True), record_times=True).run(progress)
    starts = np.array(simulation.ranks[0].starts, np.float64)[numbers]
    starts[starts < 0] = np.nan
    return starts / 1000, f"No start times: this is ASTRA-sim's replay schedule. {left_out}".strip()


def _lanes(trace: TraceModel, starts: Array, ends: Array, progress: Progress) -> list[Lane]:
    count, on_cpu = len(trace), trace.on_cpu
    kinds = np.where(on_cpu, 0, np.where(trace.communicates, 2, 1))  # in the order of LaneKind
    threads = scan.attribute(trace, "tid", progress).dense(count, fill=-1)
    streams = trace.attributes["stream"].dense(count, fill=-1)
    # Older PyTorch traces keep a kernel's stream in `tid`.
    tracks = np.where(on_cpu | (streams < 0), threads, streams)
    rows = (~np.isnan(starts)).nonzero()[0]
    if not len(rows):
        return []
    if len(np.unique(tracks)) > _MAX_LANES:
        tracks[:] = -1
    rows = rows[np.lexsort((starts[rows], tracks[rows], kinds[rows]))]
    changes = (np.diff(kinds[rows]) != 0) | (np.diff(tracks[rows]) != 0)
    lanes = []
    for some in np.split(rows, changes.nonzero()[0] + 1):
        kind, track = int(kinds[some[0]]), int(tracks[some[0]])
        title = ("CPU", "GPU", "comm")[kind]
        if track >= 0:
            title += f" {'stream' if kind else 'thread'} {track}"
        lanes.append(
            Lane(title, list(LaneKind)[kind], some, starts[some], Busy(starts[some], ends[some]))
        )
    return lanes


class LaneTotal(NamedTuple):
    title: str
    kind: LaneKind
    nodes: int
    busy: Busy


@dataclass
class RankTimes:
    """A rank's timeline without its nodes: small enough to keep for a thousand ranks."""

    rank: int
    basis: Basis
    statement: str
    origin: int
    figures: Figures
    lanes: list[LaneTotal]


def rank_times(trace: TraceModel, rank: int, progress: Progress = silent) -> RankTimes:
    times = timeline(trace, progress)
    lanes = [LaneTotal(each.title, each.kind, len(each.rows), each.busy) for each in times.lanes]
    return RankTimes(rank, times.basis, times.statement, times.origin, times.figures, lanes)
