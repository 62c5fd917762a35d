"""Checks a rank set: every file, then the ranks together, then a verdict for each consumer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from chakra_tui import text
from chakra_tui.checks import rank_rules
from chakra_tui.checks.file_check import Job, Summary, summarise
from chakra_tui.checks.rules import RULES, require_known
from chakra_tui.checks.workers import map_ranks
from chakra_tui.consumers.astra.dry_run import OUTCOMES, DryRun, predict
from chakra_tui.consumers.astra.pairing import Pairing
from chakra_tui.consumers.astra.program import Setup
from chakra_tui.consumers.feeder import DEFAULT_WINDOW
from chakra_tui.errors import TraceError
from chakra_tui.progress import Progress, part, silent
from chakra_tui.trace.finding import (
    ASTRA_SIM,
    CONSUMERS,
    ERROR,
    ETFEEDER,
    WARNING,
    Finding,
    fold,
    for_consumer,
)
from chakra_tui.trace.rankset import RankSet

if TYPE_CHECKING:
    from concurrent.futures import Executor


@dataclass
class SetReport:
    rank_set: RankSet
    job: Job
    summaries: list[Summary]
    pairing: Pairing
    run: DryRun
    findings: list[Finding]

    @property
    def verdicts(self) -> dict[str, str]:
        """By consumer. A graph that is not Chakra's has none."""
        read = [summary for summary in self.summaries if not summary.error]
        if read[0].form == "tvm":
            return {}
        feeder = f"drains {text.plural(sum(summary.nodes for summary in read), 'node')}"
        if troubled := [summary for summary in read if summary.feeder_words]:
            feeder = troubled[0].feeder_words
            if len(self.summaries) > 1:
                feeder = f"on rank {troubled[0].member.rank}, {feeder}"
            if len(troubled) > 1:
                feeder += f" (likewise {text.rank_list(s.member.rank for s in troubled[1:])})"
        elif any(
            ETFEEDER in each.breaks and each.rule.startswith(("attr", "ctrl"))
            for each in self.findings
        ):
            feeder += ", but not as they were meant"
        if any(each.rule == "compressed" and ETFEEDER in each.breaks for each in self.findings):
            feeder = "cannot undo this compression; decompressed, it " + feeder
        before = _conversion(read)
        return {ETFEEDER: before + feeder, ASTRA_SIM: before + self.run.summary}


def _conversion(summaries: Sequence[Summary]) -> str:
    for summary in summaries:
        if not summary.is_native and not summary.error:
            if summary.form == "et":
                return "misreads this schema; after `fix` it "
            return "cannot read this form; exported as .et, it "
    return ""


def job_for(
    rank_set: RankSet,
    *,
    window: int = DEFAULT_WINDOW,
    replay: bool = False,
    remote_memory: bool = False,
    rules: bool = True,
) -> Job:
    groups = None if rank_set.is_lone else rank_set.groups
    return Job(Setup(rank_set.ranks, groups, replay, remote_memory), window, rules)


def check_set(
    rank_set: RankSet, job: Job, executor: "Executor | None" = None, progress: Progress = silent
) -> SetReport:
    summaries = map_ranks(summarise, rank_set.members, job, executor, part(progress, 0, 0.8))
    return conclude(rank_set, job, summaries, part(progress, 0.8, 1))


def conclude(
    rank_set: RankSet, job: Job, summaries: list[Summary], progress: Progress = silent
) -> SetReport:
    if all(summary.error for summary in summaries):
        raise TraceError(summaries[0].error)
    programs = [summary.program for summary in summaries if summary.program is not None]
    pairing = Pairing(programs, [s.order for s in summaries if s.order is not None], job.setup)
    run = predict(
        rank_set, job.setup, pairing, rank_rules.unusable_ranks(rank_set, summaries), progress
    )
    if before := _conversion(summaries):
        run.notes.insert(0, f"ASTRA-sim {before}behaves as shown.")
    if rank_set.groups_beside and not rank_set.is_lone and not job.setup.replay:
        run.notes.insert(
            0, f"A groups file lies beside the traces: --groups {rank_set.groups_beside}"
        )
    findings = [each for summary in summaries for each in summary.findings]
    if job.rules and all(summary.form != "tvm" for summary in summaries):
        findings += _across_ranks(rank_set, job, summaries, pairing, run, findings)
    return SetReport(rank_set, job, summaries, pairing, run, fold(findings))


def _across_ranks(
    rank_set: RankSet,
    job: Job,
    summaries: list[Summary],
    pairing: Pairing,
    run: DryRun,
    known: list[Finding],
) -> list[Finding]:
    found = list(rank_rules.check_files(rank_set, summaries))
    trusted = {s.member.rank for s in summaries if not s.error and not s.is_damaged}
    if groups := job.setup.groups:
        found += rank_rules.check_groups(groups, job.setup, pairing)
        if not groups.readable:
            # With no groups to look in, every name is unknown: an echo of the file's fault.
            known[:] = [each for each in known if each.rule != "unknown-group"]
    elif rank_set.groups_beside:
        hint = f"; try --groups {rank_set.groups_beside}"
        known[:] = [
            replace(each, message=each.message + hint) if each.rule == "unknown-group" else each
            for each in known
        ]
    if not rank_set.is_lone:
        found += rank_rules.check_pairs(pairing, trusted, run.outcome == "finishes")
    return found + list(rank_rules.check_run(run, known + found, len(trusted) < len(summaries)))


@dataclass(frozen=True)
class Filter:
    """Which findings to show, and which of them fail the check."""

    consumer: str | None = None
    select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    strict: bool = False

    def __post_init__(self) -> None:
        require_known([*self.select, *self.ignore])
        if self.consumer not in (None, *CONSUMERS):
            raise TraceError(f"the consumer must be {' or '.join(CONSUMERS)}")

    def apply(self, findings: Iterable[Finding]) -> list[Finding]:
        wanted = set(self.select or RULES) - set(self.ignore)
        return for_consumer((each for each in findings if each.rule in wanted), self.consumer)

    def fails(self, shown: Iterable[Finding]) -> bool:
        return any(f.severity == ERROR or (self.strict and f.severity == WARNING) for f in shown)


@dataclass
class Check:
    """The reports of several sets, each judged apart, and the inputs that are no trace."""

    reports: list[SetReport]
    unreadable: list[str]

    def findings(self, shown: Filter) -> list[Finding]:
        return shown.apply(each for report in self.reports for each in report.findings)

    def as_json(self, shown: Filter) -> dict[str, Any]:
        findings = self.findings(shown)
        verdicts = [
            {"path": report.rank_set.title, "consumer": consumer, "verdict": verdict}
            | (
                {"outcome": report.run.outcome, "assumes": report.run.assumes}
                if consumer == ASTRA_SIM
                else {}
            )
            for report in self.reports
            for consumer, verdict in report.verdicts.items()
            if shown.consumer in (None, consumer)
        ]
        return {
            "files": [each.as_json() for report in self.reports for each in report.summaries],
            "findings": [each.as_json() for each in findings],
            "verdicts": verdicts,
            "ok": not (shown.fails(findings) or self.unreadable),
            "unreadable": self.unreadable,
            "groups_beside": sorted({r.rank_set.groups_beside or "" for r in self.reports} - {""}),
        }

    def runs_as_json(self) -> dict[str, Any]:
        """The worst run; if there are several sets, all of them under `sets`."""
        runs = [report.run for report in self.reports]
        worst = max(runs, key=lambda run: OUTCOMES.index(run.outcome)).as_json()
        return worst | ({"sets": [run.as_json() for run in runs]} if len(runs) > 1 else {})


def check_sets(
    sets: Sequence[RankSet],
    executor: "Executor | None" = None,
    progress: Progress = silent,
    **assumed: Any,
) -> Check:
    """`assumed` are the keywords of `job_for`."""
    check = Check([], [])
    for index, rank_set in enumerate(sets):
        stage = part(progress, index / len(sets), (index + 1) / len(sets))
        try:
            check.reports.append(check_set(rank_set, job_for(rank_set, **assumed), executor, stage))
        except TraceError as error:
            if len(check.unreadable) + 1 == len(sets):
                raise
            check.unreadable.append(str(error))
    return check
