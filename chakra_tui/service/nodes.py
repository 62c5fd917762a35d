"""Which nodes are there? They are given as they are read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from chakra_tui.errors import QueryError, TraceError
from chakra_tui.reading.load import snapshots
from chakra_tui.service.opening import Notice, notices_of
from chakra_tui.service.ranks import ChosenRank, Scope
from chakra_tui.service.workers import SERIAL, Workers
from chakra_tui.writing.selection import Selection


@dataclass(frozen=True)
class NodesResult:
    """`notices` is complete once `batches` is exhausted."""

    batches: Iterator[Selection]
    notices: list[Notice]
    files: int


def nodes(scope: Scope, workers: Workers = SERIAL) -> NodesResult:
    ranks = scope.ranks(workers=workers)
    notices: list[Notice] = []

    def batches() -> Iterator[Selection]:
        for rank in ranks:
            try:
                yield from _batches(rank, scope.where, notices)
            except TraceError as error:
                if len(ranks) == 1 or isinstance(error, QueryError):
                    raise
                notices.append(Notice(str(error)))

    return NodesResult(batches(), notices, len(ranks))


def _batches(rank: ChosenRank, where: str | None, notices: list[Notice]) -> Iterator[Selection]:
    if where:
        # A query may be about any part of the file, so it waits for all of it.
        opened = rank.open()
        trace = opened.trace
        yield Selection(trace, opened.rows(where), rank.member.rank)
    else:
        given = 0
        for trace in snapshots(rank.member):
            yield Selection(trace, np.arange(given, len(trace)), rank.member.rank)
            given = len(trace)
    notices += notices_of(trace)
