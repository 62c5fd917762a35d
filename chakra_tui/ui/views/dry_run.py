"""The ASTRA-sim dry run: its verdict, and the chain of waits behind a stall."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from chakra_tui.consumers.astra.simulator import RunOutcome
from chakra_tui.present import dry_run as wording
from chakra_tui.progress import Progress
from chakra_tui.rules.judging import SetReport
from chakra_tui.service.check import DryRunRequest, dry_run
from chakra_tui.trace.finding import Place
from chakra_tui.ui.listing import Entry, Listing, line, paragraph
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.session import REPORT, WORKERS
from chakra_tui.ui.views.base import View

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser

_SHOWN_CHAINS, _SHOWN_LINKS = 50, 200


class DryRunView(View):
    HELP = (
        "What ASTRA-sim will do with these files. For a stall, each line of a chain waits for the "
        "next, and the last is the root cause. Enter goes to that node, on its rank."
    )
    TOPICS = (REPORT,)
    BINDINGS = [
        key("t", "toggle_replay", "Switch between normal and replay mode", "replay"),
        key("M", "toggle_memory", "Assume remote memory, or none", "memory"),
    ]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.result = self.pane(Pane("Dry run", id="run"))
        self.replay = False

    def rebuild(self) -> None:
        session, rank_set = self.session, self.session.rank_set
        session.jobs.cancel("dry-run")
        if session.report and not self.replay:
            return self._show(session.report)
        self.wait("Replaying." if self.replay else "Waiting for the ranks to be checked.")

        request = DryRunRequest([rank_set], session.preferences.setup, replay=True)

        def replay(progress: Progress) -> SetReport:
            return dry_run(request, progress, WORKERS).worst

        if self.replay:
            session.jobs.start("dry-run", replay, self._show, "replaying")

    def _show(self, report: SetReport) -> None:
        self.result.note = "replay mode" if self.replay else "normal mode"
        self.result.show(partial(self._listing, report), 0)

    def _go(self, place: Place) -> None:
        self.browser.navigator.go_to(place)

    def _listing(self, report: SetReport, width: int) -> Listing:
        run = report.run
        style = "bold green" if run.outcome is RunOutcome.FINISHES else "bold red"
        like = Entry(
            action=partial(self._go, run.chains[0].links[-1].place) if run.chains else None
        )
        items = paragraph(f"ASTRA-sim {wording.summary(run)}", width, style, 0, like)
        if run.symptom:
            items.append(line(f"Its message contains: {run.symptom}"))
        for words, kind in wording.notes(report):
            if kind is wording.NoteKind.UNUSED_GROUPS:
                words = "A groups file lies beside the traces; U uses it."
            items += paragraph(words, width, "yellow")
        for chain in run.chains[:_SHOWN_CHAINS]:
            if run.outcome is RunOutcome.STALLS:
                items += [line(), line(wording.chain_title(chain), "bold")]
                for link, words in wording.chain_lines(chain, _SHOWN_LINKS):
                    leading = Entry(action=partial(self._go, link.place))
                    items += paragraph(words, width, "", 2, leading)
            items += paragraph(f"Fix: {wording.chain_advice(chain)}", width, "green", 2)
        if rows := wording.rank_rows(run):
            layout = "{:<20}{:>12}{:>12}{:>22}"
            heading = layout.format("ranks", "done", "nodes", "time" if self.replay else "")
            items += [line(), line(heading, "bold"), *(line(layout.format(*row)) for row in rows)]
        assumed = paragraph(f"Assumes {wording.assumptions(run.configuration)}.", width, "dim")
        return Listing.of([*items, line(), *assumed])

    def action_toggle_replay(self) -> None:
        self.replay = not self.replay
        self.rebuild()

    def action_toggle_memory(self) -> None:
        setup = self.session.preferences.setup
        setup = replace(setup, remote_memory=not setup.remote_memory)
        self.session.reconsider(self.session.rank_set, setup)
