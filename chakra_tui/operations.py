"""Work on whole rank sets that the command line, the app and the Python API share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np

from chakra_tui.analysis import stats
from chakra_tui.checks.workers import map_ranks
from chakra_tui.errors import LimitError, TraceError
from chakra_tui.progress import Progress, part, silent
from chakra_tui.reading.load import load
from chakra_tui.schema.bulk import Array
from chakra_tui.trace.finding import Finding
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.rankset import Member, RankSet

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from chakra_tui.analysis.traffic import Traffic
    from chakra_tui.writing.selection import Selection

T = TypeVar("T")


@dataclass
class Partial(Generic[T]):
    """A result, and what was wrong with the files behind it."""

    value: T
    problems: list[str]


def damage_notice(trace: TraceModel) -> list[str]:
    if not trace.damage:
        return []
    return [f"{trace.path}: damaged ({trace.damage[0].reason}); only its sound records are used"]


def only_set(sets: Sequence[RankSet]) -> RankSet:
    if len(sets) > 1:
        raise TraceError(
            f"{len(sets)} traces or sets were found; name one, such as {sets[0].title}"
        )
    return sets[0]


def member_of(sets: Sequence[RankSet], rank: int | None) -> Member:
    """The given rank of the only set; by default its first."""
    rank_set = only_set(sets)
    for member in rank_set.members:
        if rank in (None, member.rank):
            return member
    raise TraceError(f"{rank_set.title}: there is no rank {rank}")


def findings_of(trace: TraceModel, progress: Progress = silent) -> list[Finding]:
    """The findings of a file judged by itself."""
    from chakra_tui.checks.file_check import summarise_trace
    from chakra_tui.checks.report import conclude, job_for

    if "findings" not in trace.cache:
        member = Member(trace.path)
        alone = RankSet(trace.path, (member,), None)
        summary = summarise_trace(trace, member, job_for(alone), part(progress, 0, 0.8))
        report = conclude(alone, job_for(alone), [summary], part(progress, 0.8, 1))
        trace.cache["findings"] = report.findings
    return cast(list[Finding], trace.cache["findings"])


def matching(trace: TraceModel, where: str | None, progress: Progress = silent) -> Array | None:
    """A mask of the rows that match a query; None without one."""
    if not where:
        return None
    from chakra_tui.analysis.query import select

    return select(trace, where, lambda: findings_of(trace, progress), progress)


def rows_matching(trace: TraceModel, where: str | None, progress: Progress = silent) -> Array:
    mask = matching(trace, where, progress)
    return np.arange(len(trace)) if mask is None else mask.nonzero()[0]


def _on_rank(
    member: Member, work: Callable[[TraceModel, int, Progress], T], progress: Progress = silent
) -> Partial[T | None]:
    try:
        trace = load(member, part(progress, 0, 0.8))
    except LimitError:
        raise
    except TraceError as error:
        return Partial(None, [str(error)])
    return Partial(work(trace, member.rank, part(progress, 0.8, 1)), damage_notice(trace))


def over_ranks(
    members: Sequence[Member],
    work: Callable[[TraceModel, int, Progress], T],
    executor: "Executor | None",
    progress: Progress,
) -> Partial[list[T]]:
    """`work` on each trace that can be read. One that cannot is a problem, unless all are."""
    results: list[Partial[Any]] = map_ranks(_on_rank, members, work, executor, progress)
    problems = [problem for result in results for problem in result.problems]
    found = [result.value for result in results if result.value is not None]
    if not found:
        raise TraceError(problems[0])
    return Partial(found, problems)


def _totals(
    by: str, where: str | None, census: bool, trace: TraceModel, rank: int, progress: Progress
) -> stats.Totals:
    return stats.totals(trace, by, matching(trace, where, progress), census, progress)


def statistics(
    sets: Sequence[RankSet],
    by: str,
    where: str | None,
    census: bool,
    executor: "Executor | None" = None,
    progress: Progress = silent,
) -> Partial[stats.Totals]:
    members = [member for each in sets for member in each.members]
    found = over_ranks(members, partial(_totals, by, where, census), executor, progress)
    return Partial(reduce(stats.Totals.add, found.value), found.problems)


def traffic(
    rank_set: RankSet, executor: "Executor | None" = None, progress: Progress = silent
) -> "Partial[Traffic]":
    from chakra_tui.analysis.traffic import Traffic, rank_traffic

    found = over_ranks(rank_set.members, rank_traffic, executor, progress)
    if (groups := rank_set.groups) and not groups.readable:
        found.problems.append(f"{groups.path}: {groups.malformed}; its groups are not used")
    return Partial(Traffic(rank_set, found.value), found.problems)


@dataclass(frozen=True)
class ExportRequest:
    path: str
    to: str | None = None
    where: str | None = None
    around: int | None = None
    depth: int = 2


def export_set(
    rank_set: RankSet, request: ExportRequest, progress: Progress = silent
) -> Partial[list[str]]:
    from chakra_tui.writing import export

    form, members = export.format_for(request.path, request.to), rank_set.members
    if members[0].path == members[-1].path and form not in ("et", "perfetto"):
        members = members[:1]  # the ranks of a text workload are all the same graph
    problems: list[str] = []

    def selections() -> Iterator["Selection"]:
        for index, member in enumerate(members):
            stage = part(progress, index / len(members), (index + 1) / len(members))
            trace = load(member, part(stage, 0, 0.3))
            problems.extend(damage_notice(trace))
            yield _selection(trace, member.rank, request, form in export.MARKS_FINDINGS, stage)

    ranked = len(members) > 1 or (form == "et" and not rank_set.is_lone)
    return Partial(export.export(selections(), request.path, form, rank_set, ranked), problems)


def _selection(
    trace: TraceModel, rank: int, request: ExportRequest, marked: bool, progress: Progress
) -> "Selection":
    from chakra_tui.writing.selection import Selection

    rows = rows_matching(trace, request.where, part(progress, 0.3, 0.35))
    if request.around is not None:
        from chakra_tui.analysis.paths import neighbourhood, row_of

        rows = rows[neighbourhood(trace, row_of(trace, request.around), request.depth)[rows]]
    findings = findings_of(trace, part(progress, 0.35, 0.4)) if marked else ()
    return Selection(trace, rows, rank, findings, part(progress, 0.4, 1))
