"""The ranks of a set, and one group's collectives side by side."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from chakra_tui import text
from chakra_tui.consumers.astra.diagnosis import group_title
from chakra_tui.present import dry_run
from chakra_tui.progress import Progress
from chakra_tui.rules.facts import RankReport
from chakra_tui.rules.judging import SetReport
from chakra_tui.schema.bulk import Array
from chakra_tui.schema.messages import collective_name
from chakra_tui.trace.finding import NodePlaces
from chakra_tui.ui.listing import Entry, Listing, Part, line
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.session import REPORT
from chakra_tui.ui.views.base import View

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser

_COLUMN = 26


class RanksView(View):
    HELP = (
        "All ranks, with those of the same shape and verdict folded together. Below, a group's "
        "collectives in the order of issue; ranks that agree share a column, and ! marks a "
        "difference. Enter opens the rank or the collective."
    )
    TOPICS = (REPORT,)
    BINDINGS = [
        key("t", "group(1)", "Next group", "group"),
        key("T", "group(-1)", "Previous group"),
        key("space", "toggle_fold", "Unfold or fold ranks of the same shape", "unfold"),
    ]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.overview = self.pane(Pane("Ranks", id="overview"))
        self.collectives = self.pane(Pane("Collectives", id="collectives"))
        self._folded = True
        self._group: int | None = None

    def rebuild(self) -> None:
        report = self.session.report
        if report is None:
            return self.wait("Waiting for the ranks to be checked.")
        self.session.jobs.start("overview", lambda _: self._overview(report), self._show_overview)
        self.action_group(0)

    def _show_overview(self, listing: Listing) -> None:
        report = self.session.report
        self.overview.note = f"ASTRA-sim {dry_run.summary(report.run)}" if report else ""
        self.overview.heading = line(
            f"{'ranks':<14}{'nodes':>10}{'sent':>11}{'findings':>10}  verdict"
        )
        self.overview.show(listing)

    def _overview(self, report: SetReport) -> Listing:
        counts = Counter(
            file
            for finding in report.findings
            for file in {
                each
                for part in finding.places.parts
                for each in (
                    [part.file] if isinstance(part, NodePlaces) else (p.file for p in part)
                )
            }
        )
        alike: dict[object, tuple[list[int], list[Part]]] = {}
        for index, summary in enumerate(report.ranks):
            verdict, rank = _verdict(report, index, summary), summary.member.rank
            found = counts[summary.member.path]
            figures = f"{summary.nodes:>10,}{text.size(summary.bytes_sent):>11}{found or '':>10}  "
            shape = (summary.shape, figures, verdict) if self._folded else rank
            alike.setdefault(shape, ([], [(figures, ""), verdict]))[0].append(rank)
        for rank in report.rank_set.missing:
            alike.setdefault("missing", ([], [(" " * 33, ""), ("no file", "bold red")]))[0].append(
                rank
            )
        return Listing.of(
            Entry(
                [(f"{text.clip(', '.join(text.spans(ranks)), 13):<14}", "bold"), *parts],
                action=partial(self._open, ranks[0], None),
            )
            for ranks, parts in sorted(alike.values())
        )

    def _open(self, rank: int, row: int | None) -> None:
        row = self.session.row if row is None else row
        if self.browser.navigator.member_for(rank):
            self.browser.navigator.show_node(max(row, 0), rank)

    def action_toggle_fold(self) -> None:
        self._folded = not self._folded
        self.rebuild()

    def action_group(self, by: int) -> None:
        report = self.session.report
        if report is None:
            return
        pairing, current = report.pairing, self._group

        def gather(
            progress: Progress,
        ) -> tuple[int, int | None, list[tuple[list[int], Array]]] | None:
            groups = list(pairing.by_group)
            if not groups:
                return None
            if current in groups:
                group = groups[(groups.index(current) + by) % len(groups)]
            else:
                group = next(
                    (g for g in groups if pairing.first_mismatch(g, pairing.sizes) is not None),
                    groups[0],
                )
            alike: dict[bytes, tuple[list[int], Array]] = {}
            for rank, ops in pairing.sequences(group).items():
                content = pairing.collectives[ops].tobytes() + pairing.sizes[ops].tobytes()
                alike.setdefault(content, ([], ops))[0].append(rank)
            return group, pairing.first_mismatch(group, pairing.sizes), list(alike.values())

        self.session.jobs.start("collectives", gather, partial(self._show_group, report), "pairing")

    def _show_group(
        self, report: SetReport, found: tuple[int, int | None, list[tuple[list[int], Array]]] | None
    ) -> None:
        if found is None:
            return self.collectives.say("No rank has a collective that pairs.")
        (self._group, mismatch, columns), pairing = found, report.pairing
        if len(columns) == 1 and 1 < len(columns[0][0]) <= 2:
            sequences = pairing.sequences(found[0])
            columns = [([rank], sequences[rank]) for rank in columns[0][0]]

        def entry(turn: int) -> Entry:
            cells = [
                (int(pairing.collectives[ops[turn]]), int(pairing.sizes[ops[turn]]))
                if turn < len(ops)
                else None
                for _, ops in columns
            ]
            differs = len(set(cells)) > 1
            # Sizes that differ by a few bytes would look the same in round units.
            size = (lambda count: f"{count:,}") if differs else text.size
            words = [f"{collective_name(c[0])} {size(c[1])}" if c else "(none)" for c in cells]
            parts = [("!" if differs else " ", "bold red"), (f"{turn + 1:>6,}  ", "dim")]
            parts += [(f"{each:<{_COLUMN}} ", "red" if differs else "") for each in words]
            ranks, ops = next(column for column in columns if turn < len(column[1]))
            action = partial(self._open, ranks[0], pairing.row_of(int(ops[turn])))
            remark = [("first difference", "bold red")] if turn == mismatch else []
            return Entry(parts, remark, action=action)

        groups = list(pairing.by_group)
        verdict = "all agree" if mismatch is None else f"they first differ at {mismatch + 1:,}"
        self.collectives.note = (
            f"{group_title(found[0])} ({groups.index(found[0]) + 1} of {len(groups)}), {verdict}"
        )
        titles = (text.clip(text.rank_list(ranks), _COLUMN) for ranks, _ in columns)
        self.collectives.heading = line(" " * 9 + "".join(f"{each:<{_COLUMN}} " for each in titles))
        self.collectives.show(Listing(max(len(ops) for _, ops in columns), entry), mismatch or 0)


def _verdict(report: SetReport, index: int, summary: RankReport) -> Part:
    run = report.run
    if summary.error:
        return summary.error, "bold red"
    if run.done is None:
        culprit = summary.member.rank in run.chains[0].ranks
        return ("aborts the run", "bold red") if culprit else ("the run aborts", "dim")
    if run.done[index] < run.nodes[index]:
        return f"stalls after {run.done[index]:,}", "bold red"
    return "finishes", "green"
