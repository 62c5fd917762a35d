"""What is open and selected. Every view reads this one state, and hears when it changes."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from chakra_tui.errors import TraceError
from chakra_tui.progress import Progress
from chakra_tui.reading.containers.discover import ReadOptions
from chakra_tui.schema.bulk import Array
from chakra_tui.service.opening import ConsumerSetup, Reading
from chakra_tui.service.ranks import OpenRank
from chakra_tui.service.workers import Workers
from chakra_tui.trace.finding import Finding, severities_by_row
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.rankset import Member, RankSet
from chakra_tui.trace.source import stamp
from chakra_tui.ui.jobs import Jobs

if TYPE_CHECKING:
    from chakra_tui.analysis.paths import CriticalPath
    from chakra_tui.consumers.feeder.run import Run
    from chakra_tui.rules.judging import SetReport
    from chakra_tui.service.check import RankCheck

# What can change: more ROWS are read, or the TRACE is there to stay, with its graph.
ROWS, TRACE, FINDINGS, REPORT, SELECTION, FILTER, FEEDER, CRITICAL = range(8)
# Jobs about the whole set; all others end with the trace that they were about.
_SET_JOBS = ("ranks", "dry-run", "traffic", "timelines", "fix", "export")
WORKERS = Workers(may_start_pool=True, has_threads=True)


@dataclass(frozen=True)
class Preferences:
    options: ReadOptions = ReadOptions()  # noqa: RUF009
    setup: ConsumerSetup = ConsumerSetup()  # noqa: RUF009
    ascii_only: bool = False


class Matches(NamedTuple):
    label: str
    mask: Array
    total: int
    query: str | None = None  # to apply again on another rank


class Session:
    def __init__(
        self, rank_set: RankSet, preferences: Preferences, jobs: Jobs, begun: Reading | None = None
    ) -> None:
        self._begun = begun
        self.rank_set, self.preferences, self.jobs = rank_set, preferences, jobs
        self.listeners: list[Callable[[int], None]] = []
        self.on_unreadable: Callable[[TraceError], None] = lambda error: None
        self.member = rank_set.members[0]
        self.report: SetReport | None = None
        self.findings: list[Finding] = []
        self.row = 0
        self.filter: Matches | None = None
        self._forget_trace()

    def _forget_trace(self) -> None:
        self.trace: TraceModel | None = None
        self.error = ""  # why the rank cannot be shown
        self.is_settled = False
        self.marks: Array | None = None
        self.run: Run | None = None
        self.step = 0
        self.critical: CriticalPath | None = None
        self.critical_mask: Array | None = None
        # A new list for each reader, so that a cancelled one cannot write into its successor's.
        self._latest: list[tuple[TraceModel, list[Finding]]] = []
        self._stamp = _stamp_of(self.member.path)
        self._when_settled: Callable[[], object] | None = None

    def announce(self, *topics: int) -> None:
        for topic in topics:
            for listener in list(self.listeners):
                listener(topic)

    @property
    def settled(self) -> TraceModel | None:
        """The trace, once reading has ended and its graph is built."""
        return self.trace if self.is_settled else None

    @property
    def selected(self) -> int | None:
        return self.row if self.trace is not None and self.row < len(self.trace) else None

    def select(self, row: int) -> None:
        if row != self.row:
            self.row = row
            self.announce(SELECTION)

    def open_rank(self, trace: TraceModel) -> OpenRank:
        return OpenRank.judged(self.member, trace, self.findings)

    def open(self, member: Member, then: Callable[[], object] | None = None) -> None:
        """The selection keeps its row. `then` is called once the trace has settled."""
        self.jobs.cancel(*(name for name in list(self.jobs.running) if name not in _SET_JOBS))
        self.member, query = member, self.filter and self.filter.query
        self._forget_trace()
        self.filter = None
        if self.report is None:
            self.findings = []
        self._when_settled = then or (partial(self.apply_filter, query) if query else None)
        loop, latest = asyncio.get_running_loop(), self._latest
        reading, self._begun = self._begun or Reading(member), None

        def read(progress: Progress) -> None:
            findings: list[Finding] = []
            checked = 0
            for count, trace in enumerate(reading.snapshots(progress)):
                # At ever longer intervals, so that all the looks together cost less than one more.
                if count and len(trace) > 3 * checked and not trace.complete:
                    from chakra_tui.service.check import check_so_far

                    findings, checked = check_so_far(trace), len(trace)
                latest[:] = [(trace, findings)]
                if not count:
                    loop.call_soon_threadsafe(self.pull)

        self.jobs.start("load", read, lambda _: self.settle(), "reading", self._failed)
        self.announce(TRACE, ROWS, FINDINGS, SELECTION)

    def pull(self) -> None:
        """Show the reader's latest snapshot."""
        if self._latest and self._latest[0][0] is not self.trace:
            was_selected, (self.trace, findings) = self.selected, self._latest[0]
            self.announce(ROWS)
            if was_selected is None:
                self.announce(SELECTION)
            if self.report is None and findings is not self.findings and findings:
                self._publish(findings)

    def _failed(self, error: TraceError) -> None:
        if self._latest and len(self._latest[0][0]):
            self.error = str(error)
            return self.settle()
        self.trace, self.error = None, str(error)
        self.announce(TRACE, ROWS, SELECTION)
        if len(self.rank_set.members) == 1:
            return self.on_unreadable(error)
        if self.report is None and "ranks" not in self.jobs.running:
            self.check_set()

    def settle(self) -> None:
        """Reading has ended or was cancelled: link and check what there is."""
        self.jobs.cancel("load")
        self.pull()
        trace, self._latest = self.trace, []
        if trace is None:
            return self._failed(TraceError(f"{self.member.path}: reading was cancelled"))

        def link(progress: Progress) -> None:
            for done, edges in enumerate((trace.graph.data, trace.graph.ctrl)):
                progress(done / 2)
                edges.reversed  # noqa: B018

        self.jobs.start("link", link, lambda _: self._linked(trace), "linking")

    def _linked(self, trace: TraceModel) -> None:
        self.is_settled, self.row = True, max(min(self.row, len(trace) - 1), 0)
        self.announce(TRACE, SELECTION)
        if self.report is None:
            self._check(trace)
        else:
            self._publish(self.report.findings)
        if self._when_settled:
            self._when_settled()

    def _check(self, trace: TraceModel) -> None:
        member, rank_set, setup = self.member, self.rank_set, self.preferences.setup

        def check(progress: Progress) -> "RankCheck":
            from chakra_tui.service.check import check_open_rank

            return check_open_rank(trace, member, rank_set, setup, progress)

        def checked(result: "RankCheck") -> None:
            if result.report:
                self._reported(result.report)
            elif self.report is None:
                self._publish(result.findings)
                if trace.complete and "ranks" not in self.jobs.running:
                    self.check_set()

        self.jobs.start("check", check, checked, "checking")

    def check_set(self) -> None:
        rank_set, setup = self.rank_set, self.preferences.setup

        def check_all(progress: Progress) -> "SetReport":
            from chakra_tui.service.check import CheckRequest, check

            return check(CheckRequest([rank_set], setup), progress, WORKERS).reports[0]

        count = len(rank_set.members)
        label = f"checking {count:,} ranks" if count > 1 else "checking"
        self.jobs.start("ranks", check_all, self._reported, label)

    def reconsider(self, rank_set: RankSet, setup: ConsumerSetup) -> None:
        """Check again under other assumptions."""
        self.rank_set, self.preferences = rank_set, replace(self.preferences, setup=setup)
        self.report = None
        self.jobs.cancel("check")
        self.check_set()
        self.announce(REPORT)

    def _reported(self, report: "SetReport") -> None:
        self.report = report
        self._publish(report.findings)
        self.announce(REPORT)

    def _publish(self, findings: list[Finding]) -> None:
        self.findings, trace = findings, self.trace
        self.announce(FINDINGS)

        def marked(marks: Array) -> None:
            self.marks = marks
            self.announce(ROWS)

        if trace is not None:
            self.jobs.start(
                "marks", lambda _: severities_by_row(findings, trace.path, len(trace)), marked
            )

    def evaluate(self, query: str, trace: TraceModel, progress: Progress) -> Matches:
        mask = self.open_rank(trace).mask(query, progress)
        if mask is None:
            mask = np.ones(len(trace), bool)
        return Matches(query, mask, int(mask.sum()), query)

    def apply_filter(self, query: str) -> None:
        if (trace := self.trace) is not None:
            self.jobs.start(
                "filter", lambda p: self.evaluate(query, trace, p), self.set_filter, "filtering"
            )

    def set_filter(self, matches: Matches | None) -> None:
        self.filter = matches
        self.announce(FILTER)

    def find_critical_path(self) -> None:
        from chakra_tui.service.paths import critical_path

        def found(path: "CriticalPath") -> None:
            self.critical, self.critical_mask = path, path.mask(len(trace or ()))
            self.announce(CRITICAL)

        trace = self.settled
        if trace is not None and self.critical is None and "critical" not in self.jobs.running:
            self.jobs.start(
                "critical",
                lambda p: critical_path(trace, p).path,
                found,
                "finding the critical path",
            )

    def file_change(self) -> str:
        """What has happened to the file since it was opened, if anything."""
        before, now = self._stamp, _stamp_of(self.member.path)
        if before is None or now == before:
            return ""
        if now is None:
            return "was deleted"
        if now[0] != before[0]:
            return "was replaced"
        if now[1] == before[1]:
            return "has changed"
        return "has grown" if now[1] > before[1] else "has shrunk"


def _stamp_of(path: str) -> tuple[int, int, int] | None:
    try:
        return stamp(os.stat(path)) if os.path.isfile(path) else None
    except OSError:
        return None
