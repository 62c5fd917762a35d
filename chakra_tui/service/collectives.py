"""How long does each collective take on each rank, and who keeps the others waiting?"""

from dataclasses import dataclass

from chakra_tui.analysis.stragglers import (
    Matched,
    RankCollectives,
    RankWaits,
    matched,
    rank_collectives,
    waits_by_rank,
)
from chakra_tui.progress import Progress, silent
from chakra_tui.service.ranks import OpenRank, Scope, over_ranks
from chakra_tui.service.workers import SERIAL, Workers
from chakra_tui.trace.notices import Notice
from chakra_tui.trace.rankset import RankSet


@dataclass(frozen=True)
class CollectivesRequest:
    rank_set: RankSet


@dataclass(frozen=True)
class CollectivesResult:
    collectives: list[Matched]
    ranks: list[RankWaits]
    notices: list[Notice]


def collectives(
    request: CollectivesRequest, progress: Progress = silent, workers: Workers = SERIAL
) -> CollectivesResult:
    found = over_ranks(Scope([request.rank_set]).ranks(), _of_rank, progress, workers)
    listed = list(matched(request.rank_set, found.results))
    return CollectivesResult(listed, waits_by_rank(listed), found.notices)


def _of_rank(rank: OpenRank, progress: Progress) -> RankCollectives:
    return rank_collectives(rank.trace, rank.member.rank, progress)
