"""The ASTRA-sim dry run: its verdict, and the chain of waits behind a stall."""

from functools import partial
from typing import TYPE_CHECKING

from chakra_tui import text
from chakra_tui.checks.report import check_set
from chakra_tui.checks.rules import RULES
from chakra_tui.checks.workers import process_pool
from chakra_tui.consumers.astra.dry_run import DryRun
from chakra_tui.progress import Progress
from chakra_tui.trace.finding import Place
from chakra_tui.ui.listing import Entry, Listing, line, paragraph
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.session import REPORT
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
            return self._show(session.report.run)
        self.wait("Replaying." if self.replay else "Waiting for the ranks to be checked.")

        def replay(progress: Progress) -> DryRun:
            with process_pool([rank_set], threaded=True) as pool:
                return check_set(rank_set, session.check_job(replay=True), pool, progress).run

        if self.replay:
            session.jobs.start("dry-run", replay, self._show, "replaying")

    def _show(self, run: DryRun) -> None:
        self.result.note = "replay mode" if self.replay else "normal mode"
        self.result.show(partial(self._listing, run), 0)

    def _go(self, place: Place) -> None:
        self.browser.navigator.go_to(place)

    def _listing(self, run: DryRun, width: int) -> Listing:
        style = "bold green" if run.outcome == "finishes" else "bold red"
        like = Entry(
            action=partial(self._go, run.chains[0].links[-1].place) if run.chains else None
        )
        items = paragraph(f"ASTRA-sim {run.summary}", width, style, 0, like)
        if run.message:
            items.append(line(f"Its message contains: {run.message}"))
        for note in run.notes:
            offer = note.startswith("A groups file")
            items += paragraph(
                "A groups file lies beside the traces; U uses it." if offer else note,
                width,
                "yellow",
            )
        for chain in run.chains[:_SHOWN_CHAINS]:
            if run.outcome == "stalls":
                items += [
                    line(),
                    line(f"{chain.rule}, which stalls {text.rank_list(chain.ranks)}", "bold"),
                ]
            for link, words in chain.lines(_SHOWN_LINKS) if run.outcome == "stalls" else ():
                items += paragraph(words, width, "", 2, Entry(action=partial(self._go, link.place)))
            items += paragraph(f"Fix: {RULES[chain.rule].fix}", width, "green", 2)
        if rows := run.rank_rows():
            items += [
                line(),
                line(f"{'ranks':<20}{'done':>12}{'nodes':>12}{'time' * self.replay:>22}", "bold"),
            ]
            items += [line("{:<20}{:>12}{:>12}{:>22}".format(*row)) for row in rows]
        return Listing.of([*items, line(), *paragraph(f"Assumes {run.assumes}.", width, "dim")])

    def action_toggle_replay(self) -> None:
        self.replay = not self.replay
        self.rebuild()

    def action_toggle_memory(self) -> None:
        self.session.reconsider(remote_memory=not self.session.preferences.remote_memory)
