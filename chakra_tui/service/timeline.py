"""Where does each rank's time go?"""

from dataclasses import dataclass
from functools import partial

from chakra_tui.analysis import timeline as times
from chakra_tui.analysis.basis import Basis
from chakra_tui.analysis.timeline import RankTimes
from chakra_tui.progress import Progress, silent
from chakra_tui.service.ranks import OpenRank, Scope, over_ranks
from chakra_tui.service.workers import SERIAL, Workers
from chakra_tui.trace.notices import Notice
from chakra_tui.trace.rankset import RankSet


@dataclass(frozen=True)
class TimelineRequest:
    rank_set: RankSet
    basis: Basis | None = None  # by default the best that each rank supports


@dataclass(frozen=True)
class TimelineResult:
    ranks: list[RankTimes]
    notices: list[Notice]


def timeline(
    request: TimelineRequest, progress: Progress = silent, workers: Workers = SERIAL
) -> TimelineResult:
    work = partial(times_of, request.basis)
    found = over_ranks(Scope([request.rank_set]).ranks(), work, progress, workers)
    return TimelineResult(found.results, found.notices)


def times_of(basis: Basis | None, rank: OpenRank, progress: Progress = silent) -> RankTimes:
    return times.rank_times(times.timeline(rank.trace, basis, progress), rank.member.rank)
