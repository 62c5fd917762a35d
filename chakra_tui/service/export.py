"""Write a trace, or some of its nodes, in another format."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from chakra_tui.progress import Progress, part, share, silent
from chakra_tui.schema.bulk import Array
from chakra_tui.service.opening import Notice, notices_of, only_set
from chakra_tui.service.ranks import OpenRank, Scope
from chakra_tui.service.workers import SERIAL, Workers
from chakra_tui.trace.rankset import RankSet
from chakra_tui.writing.atomic import Outputs
from chakra_tui.writing.export import format_for, write
from chakra_tui.writing.output_format import OutputFormat
from chakra_tui.writing.selection import Selection


@dataclass(frozen=True)
class ExportRequest:
    scope: Scope
    output: str
    to: str | None = None  # else the output's suffix tells
    around: int | None = None  # an id, for only its neighbourhood
    depth: int = 2


@dataclass(frozen=True)
class ExportRowsRequest:
    """Of a rank that is open already."""

    rank_set: RankSet
    rank: OpenRank
    rows: Array
    output: str


@dataclass(frozen=True)
class ExportResult:
    written: list[str]
    notices: list[Notice]


def export(
    request: ExportRequest, progress: Progress = silent, workers: Workers = SERIAL
) -> ExportResult:
    scope, form = request.scope, format_for(request.output, request.to)
    rank_set = only_set(scope.sets)
    if form.marks_findings:
        checking, progress = part(progress, 0, 0.5), part(progress, 0.5, 1)
        ranks = scope.ranks(checking, workers, with_findings=True)
    else:
        ranks = scope.ranks(progress, workers)
    is_one_graph = ranks[0].member.path == ranks[-1].member.path  # as a text workload's ranks are
    if is_one_graph and not (form.is_for_simulator or form.write_set):
        ranks = ranks[:1]
    is_a_run = form.is_for_simulator and not rank_set.is_lone and scope.rank is None
    notices: list[Notice] = []

    def selections() -> Iterator[Selection]:
        for index, rank in enumerate(ranks):
            stage = share(progress, index, len(ranks))
            opened = rank.open(part(stage, 0, 0.3))
            notices.extend(notices_of(opened.trace))
            rows = _rows(opened, request, part(stage, 0.3, 0.35))
            yield _selection(opened, rows, form, part(stage, 0.35, 1))

    selected = selections()
    try:
        with Outputs([rank_set]) as outputs:
            write(outputs, selected, request.output, form, ranked=len(ranks) > 1 or is_a_run)
    except BrokenPipeError:
        if len(ranks) > 1 and not form.write_set:
            raise  # the other ranks' files are lost with it
        # The reader has had enough, but whether all ranks are sound is still to be told.
        deque(selected, maxlen=0)
    return ExportResult(outputs.paths, notices)


def export_rows(request: ExportRowsRequest, progress: Progress = silent) -> ExportResult:
    form = format_for(request.output)
    with Outputs([request.rank_set]) as outputs:
        selection = _selection(request.rank, request.rows, form, progress)
        write(outputs, [selection], request.output, form, ranked=False)
    return ExportResult(outputs.paths, notices_of(request.rank.trace))


def _rows(rank: OpenRank, request: ExportRequest, progress: Progress) -> Array:
    rows = rank.rows(request.scope.where, progress)
    if request.around is None:
        return rows
    from chakra_tui.analysis.paths import neighbourhood, row_of

    nearby = neighbourhood(rank.trace, row_of(rank.trace, request.around), request.depth)
    found: Array = rows[nearby[rows]]
    return found


def _selection(rank: OpenRank, rows: Array, form: OutputFormat, progress: Progress) -> Selection:
    findings = rank.findings(part(progress, 0, 0.1)) if form.marks_findings else ()
    return Selection(rank.trace, rows, rank.member.rank, findings, part(progress, 0.1, 1))
