"""The critical path, and the path by which one node waits for another."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from chakra_tui import text
from chakra_tui.progress import Progress
from chakra_tui.schema.bulk import Array
from chakra_tui.service.paths import WaitStep, WhyRequest, why
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui import dialogs
from chakra_tui.ui.listing import Entry, Listing, line
from chakra_tui.ui.node_line import node_entry
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.session import CRITICAL, TRACE
from chakra_tui.ui.views.base import View

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser


class PathView(View):
    HELP = (
        "The longest chain of dependencies by duration. Its nodes have a * in the tree and the "
        "timeline, and the inspector gives every node's slack: how much later it could end without "
        "lengthening the chain."
    )
    TOPICS = (TRACE, CRITICAL)
    BINDINGS = [key("a", "why", "Ask why the selected node waits for another", "why does it wait")]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.chain = self.pane(Pane("Critical path", id="chain"))
        self.waiting = self.pane(Pane("Why does it wait?", id="wait"))
        self._followed: int | None = None

    def rebuild(self) -> None:
        session, trace, path = self.session, self.session.settled, self.session.critical
        if trace is None or path is None:
            session.find_critical_path()
            return self.wait("Searching." if trace else "")
        self.waiting.say("Select a node in any view, then press a here and give the id of another.")
        if path.length is None:
            return self.chain.say(path.statement)

        def entry(index: int) -> Entry:
            row = int(path.rows[index])
            times = (text.duration(int(column[row])) for column in (trace.durations, path.finishes))
            return node_entry(session, trace, row)._replace(
                right=[("{:>9} {:>9}".format(*times), "")]
            )

        self.chain.note = (
            f"{text.duration(path.length)} through {text.plural(len(path.rows), 'node')}"
        )
        self.chain.heading = line(path.statement)._replace(
            right=[(f"{'duration':>9} {'ends at':>9}", "")]
        )
        self.chain.show(Listing(len(path.rows), entry), 0)
        self._followed = None

    def follow(self) -> None:
        session, row = self.session, self.session.selected
        path, mask = session.critical, session.critical_mask
        if path and mask is not None and row is not None and row != self._followed and mask[row]:
            self._followed = row
            if self.chain.current.row != row:
                self.chain.place(int((path.rows == row).argmax()))
        super().follow()

    def exported_rows(self) -> Array | None:
        return None if self.session.critical is None else np.sort(self.session.critical.rows)

    def action_why(self) -> None:
        trace, waiter = self.session.settled, self.session.selected
        if trace is None or waiter is None:
            return

        def ask(awaited: int) -> None:
            def find(trace: TraceModel, progress: Progress) -> list[WaitStep]:
                return why(WhyRequest(trace, int(trace.ids[waiter]), awaited)).steps

            self.compute("why", "searching", find, partial(self._show_wait, trace, waiter, awaited))

        dialogs.number(
            self.browser,
            f"why does {trace.ids[waiter]} wait for",
            "The id of another node.",
            0,
            ask,
        )

    def _show_wait(
        self, trace: TraceModel, waiter: int, awaited: int, steps: list[WaitStep]
    ) -> None:
        def entry(index: int) -> Entry:
            step = steps[index]
            remark = f"by {step.through}" if step.through else ""
            return node_entry(self.session, trace, step.row, remark=remark)

        self.waiting.note = f"from {awaited} to {trace.ids[waiter]}"
        if steps:
            self.waiting.show(Listing(len(steps), entry), 0)
        else:
            self.waiting.say(f"Node {trace.ids[waiter]} does not wait for node {awaited}.")
        self.browser.focus_pane(self.waiting)
