"""Where does each rank's time go?"""

from dataclasses import dataclass

from chakra_tui.analysis.timeline import RankTimes, rank_times
from chakra_tui.progress import Progress, silent
from chakra_tui.service.ranks import OpenRank, Scope, over_ranks
from chakra_tui.service.workers import SERIAL, Workers
from chakra_tui.trace.notices import Notice
from chakra_tui.trace.rankset import RankSet


@dataclass(frozen=True)
class TimelineRequest:
    rank_set: RankSet


@dataclass(frozen=True)
class TimelineResult:
    ranks: list[RankTimes]
    notices: list[Notice]


def timeline(
    request: TimelineRequest, progress: Progress = silent, workers: Workers = SERIAL
) -> TimelineResult:
    found = over_ranks(Scope([request.rank_set]).ranks(), times_of, progress, workers)
    return TimelineResult(found.results, found.notices)


def times_of(rank: OpenRank, progress: Progress = silent) -> RankTimes:
    return rank_times(rank.trace, rank.member.rank, progress)
