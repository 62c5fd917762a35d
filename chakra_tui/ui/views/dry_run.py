"""The ASTRA-sim dry run: its verdict, and the chain of waits behind a stall."""

from dataclasses import replace
from functools import partial

from chakra_tui.consumers.astra.simulator import RunOutcome
from chakra_tui.present import dry_run as wording
from chakra_tui.rules.judging import SetReport
from chakra_tui.service.check import DryRunRequest, dry_run
from chakra_tui.ui.keys import key
from chakra_tui.ui.state.environment import WORKERS
from chakra_tui.ui.state.workspace import Workspace
from chakra_tui.ui.targets import ToPlace
from chakra_tui.ui.themes import Ink
from chakra_tui.ui.views.base import View
from chakra_tui.ui.widgets.listing import Entry, Listing, line, paragraph, wrapped
from chakra_tui.ui.widgets.pane import Pane

_SHOWN_CHAINS, _SHOWN_LINKS = 50, 200
_RANK_ROW = "{:<20}{:>12}{:>12}{:>22}"


class DryRunView(View):
    HELP = (
        "What ASTRA-sim will do with these files. For a stall, each line of a chain waits for the "
        "next, and the last is the root cause. Enter goes to that node, on its rank."
    )
    BINDINGS = [key("M", "toggle_memory", "Assume remote memory, or none", "memory")]

    def __init__(self, workspace: Workspace, page: str) -> None:
        super().__init__(workspace, page)
        self.result = self.pane(Pane(id="run"))
        self._replays = False

    def tabs(self) -> tuple[list[str], int]:
        return ["Normal mode", "Replay mode"], int(self._replays)

    def choose_tab(self, index: int) -> None:
        self._replays = bool(index)
        self.draw_tabs()
        self.rebuild()

    def inputs(self) -> tuple[object, ...]:
        return (self.workspace.report,)

    def forget(self) -> None:
        self.wait("Waiting for the ranks to be checked.")

    def rebuild(self) -> None:
        workspace = self.workspace
        self.jobs.cancel("replay")
        if workspace.report and self._replays:
            request = DryRunRequest([workspace.rank_set], workspace.setup, replay=True)
            self.wait("Replaying…")
            self.compute(
                "replay",
                lambda progress: dry_run(request, progress, WORKERS).worst,
                self._show,
                "replaying",
            )
        elif workspace.report:
            self._show(workspace.report)

    def _show(self, report: SetReport) -> None:
        self.result.show(partial(self._listing, report), 0)

    def _listing(self, report: SetReport, width: int) -> Listing:
        run = report.run
        ink = Ink.GOOD if run.outcome is RunOutcome.FINISHES else Ink.ERROR
        like = Entry(link=ToPlace(run.chains[0].links[-1].place) if run.chains else None)
        items = paragraph(f"ASTRA-sim {wording.summary(run)}", width, ink, 0, like)
        if run.symptom:
            items += paragraph(f"Its message contains: {run.symptom}", width)
        for words, kind in wording.notes(report):
            if kind is not wording.NoteKind.UNUSED_GROUPS:
                items += paragraph(words, width, Ink.WARNING)
        for chain in run.chains[:_SHOWN_CHAINS]:
            items.append(line())
            if run.outcome is RunOutcome.STALLS:
                items += paragraph(wording.chain_title(chain), width, Ink.STRONG)
                for link, words in wording.chain_lines(chain, _SHOWN_LINKS):
                    items += wrapped(
                        [(words, Ink.PLAIN)], width, 4, 2, Entry(link=ToPlace(link.place))
                    )
            items += wrapped([("Fix: ", Ink.GOOD), (wording.chain_advice(chain), Ink.PLAIN)], width)
        if rows := wording.rank_rows(run):
            heading = _RANK_ROW.format("ranks", "done", "nodes", "time" if self._replays else "")
            items += [
                line(),
                line(heading, Ink.MUTED),
                *(line(_RANK_ROW.format(*row)) for row in rows),
            ]
        assumed = paragraph(f"Assumes {wording.assumptions(run.configuration)}.", width, Ink.MUTED)
        return Listing.of([*items, line(), *assumed])

    def action_toggle_memory(self) -> None:
        workspace = self.workspace
        workspace.reconsider(
            workspace.rank_set,
            replace(workspace.setup, remote_memory=not workspace.setup.remote_memory),
        )
