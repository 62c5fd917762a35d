"""This trace and another, side by side."""

import os
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from rich.cells import set_cell_size

from chakra_tui import text
from chakra_tui.analysis.changes import FieldDifference
from chakra_tui.analysis.diff import Diff, DifferenceKind
from chakra_tui.errors import TraceError
from chakra_tui.present.diff import MARKS, summary
from chakra_tui.progress import Progress
from chakra_tui.schema.bulk import Array
from chakra_tui.schema.messages import short_type_name
from chakra_tui.service.diff import compare
from chakra_tui.service.opening import OpenRequest, find_sets, only_set
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.rankset import Member
from chakra_tui.ui.listing import Entry, Listing, line
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.prompt import Question, path_completions
from chakra_tui.ui.session import TRACE
from chakra_tui.ui.views.base import View

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser

_STYLES = {
    DifferenceKind.ADDED: "green",
    DifferenceKind.REMOVED: "red",
    DifferenceKind.CHANGED: "yellow",
}


def _halves(left: str, right: str, width: int, style: str = "", mark: str = " ") -> Entry:
    half = max((width - 5) // 2, 1)
    cells = [set_cell_size(text.clip(each, half), half) for each in (left, right)]
    return Entry(
        [(f"{mark} {cells[0]}", style), (" │ ", "dim"), (cells[1], style)], copy=f"{left} | {right}"
    )


class _Nodes(Pane):
    def __init__(self, view: "DiffView") -> None:
        super().__init__("Diff", id="differences")
        self._view = view

    def moved(self) -> None:
        super().moved()
        self._view.show_changes()


class DiffView(View):
    HELP = (
        "The nodes that differ between this trace, on the left, and another: + added, - removed, "
        "~ changed. What matters most comes first. Other ids alone are no difference."
    )
    TOPICS = (TRACE,)
    BINDINGS = [key("t", "choose", "Choose the rank or file to compare with", "compare with")]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.nodes, self.changes = self.pane(_Nodes(self)), self.pane(Pane("Changes", id="changes"))
        self.other: Member | str | None = None
        self.found: Diff | None = None

    def rebuild(self) -> None:
        members, self.found = self.session.rank_set.members, None
        other = self.other
        if other is None and len(members) > 1:
            other = members[(members.index(self.session.member) + 1) % len(members)]
        if other is None:
            return self.wait("Press t to choose a file to compare with.")
        rank, rank_set = self.session.member.rank, self.session.rank_set

        def compared(trace: TraceModel, progress: Progress) -> Diff:
            if isinstance(other, str):
                side = only_set(find_sets(OpenRequest([other])))
            else:
                side = replace(rank_set, members=(other,))
            return compare(trace, side, rank, progress).by_weight()

        self.wait("Comparing." if self.session.settled else "")
        if (trace := self.session.settled) is not None:
            self.session.jobs.start(
                "diff", partial(compared, trace), self._show, "comparing", self._failed
            )

    def _failed(self, error: TraceError) -> None:
        self.wait(f"{error}. Press t to choose another.")

    def _show(self, found: Diff) -> None:
        self.found, self.nodes.note = found, summary(found.counts)

        def describe(trace: TraceModel, row: int) -> str:
            return (
                f"{trace.ids[row]} {short_type_name(int(trace.types[row]))} {trace.name(row)}"
                if row >= 0
                else ""
            )

        def entry(width: int, index: int) -> Entry:
            a, b = int(found.rows_a[index]), int(found.rows_b[index])
            mark, style = MARKS[found.kind(index)], _STYLES[found.kind(index)]
            shown = _halves(describe(found.a, a), describe(found.b, b), width, style, mark)
            member = next(
                (m for m in self.session.rank_set.members if m.path == found.b.path), None
            )
            if a < 0 and member:
                return shown._replace(
                    action=partial(self.browser.navigator.show_node, b, member.rank)
                )
            return shown._replace(row=a if a >= 0 else None)

        def listing(width: int) -> Listing:
            left, right = (text.safe(t.path)[-(width - 5) // 2 + 1 :] for t in (found.a, found.b))
            self.nodes.heading = _halves(left, right, width)
            return Listing(len(found), partial(entry, width))

        self.nodes.show(listing, 0)
        self.show_changes()

    def show_changes(self) -> None:
        found, index = self.found, self.nodes.cursor
        if found is None:
            return

        def differences(progress: Progress) -> tuple[list[FieldDifference], list[FieldDifference]]:
            return found.fields(index) if len(found) else [], found.header

        def listing(
            changes: tuple[list[FieldDifference], list[FieldDifference]], width: int
        ) -> Listing:
            def entries(some: list[FieldDifference]) -> list[Entry]:
                return [
                    _halves(f"{name}: {a or 'absent'}", f"{name}: {b or 'absent'}", width)
                    for name, a, b, _ in some
                ]

            fields, header = changes
            items = entries(fields)
            if len(found) and (kind := found.kind(index)) is not DifferenceKind.CHANGED:
                items.append(line(f"This node was {kind}.", "dim"))
            if header:
                items += [line("In the header (not counted):", "dim"), *entries(header)]
            return Listing.of(items)

        self.session.jobs.start(
            "changes", differences, lambda c: self.changes.show(partial(listing, c), 0)
        )

    def exported_rows(self) -> Array | None:
        return None if self.found is None else np.sort(self.found.rows_a[self.found.rows_a >= 0])

    def action_choose(self) -> None:
        def submit(typed: str) -> None:
            word = typed.strip()
            member = (
                self.browser.navigator.member_for(int(word))
                if word.isdecimal() and len(word) < 9
                else None
            )
            self.browser.close_prompt()
            self.other = member or os.path.expanduser(word) if word not in ("", "-") else None
            self.rebuild()

        hint = "A rank's number, or a path; Tab completes."
        self.browser.ask(Question("compare with", hint, submit, complete=path_completions))
