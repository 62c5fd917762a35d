"""Moves the shared selection: jumps, history, search, other ranks and partners."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from chakra_tui import text
from chakra_tui.progress import Progress
from chakra_tui.schema.bulk import Array
from chakra_tui.trace.finding import Place
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.rankset import Member
from chakra_tui.ui.inspector import DAMAGE, NODE

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser


class Navigator:
    def __init__(self, browser: "Browser") -> None:
        self._browser, self._session = browser, browser.session
        self._behind: list[tuple[Member, int]] = []
        self._ahead: list[tuple[Member, int]] = []
        self._searched = ""
        self._found: tuple[TraceModel, str, Array] | None = None

    def _notify(self, words: str) -> None:
        self._browser.app.notify(words)

    def remember(self, row: int | None = None) -> None:
        self._behind.append((self._session.member, self._session.row if row is None else row))
        self._ahead.clear()

    def _move(self, member: Member, row: int, then: Callable[[], object] | None = None) -> None:
        session = self._session
        if member is not session.member:
            session.row = row
            return session.open(member, then)
        chosen = session.filter
        if chosen and not (row < len(chosen.mask) and chosen.mask[row]):
            self._browser.suspend_filter()
        session.select(row)
        if then:
            then()

    def jump(self, row: int, member: Member | None = None) -> None:
        self.remember()
        self._move(member or self._session.member, row)
        if self._browser.inspector.subject != NODE:
            self._browser.inspector.inspect(NODE)

    def show_node(self, row: int, rank: int | None = None) -> None:
        self.jump(row, None if rank is None else self.member_for(rank))
        self._browser.show_view("nodes")

    def member_for(self, rank: int) -> Member | None:
        return next((each for each in self._session.rank_set.members if each.rank == rank), None)

    def go_to(self, place: Place) -> None:
        session, browser = self._session, self._browser
        members = (session.member, *session.rank_set.members)
        member = next((each for each in members if each.path == place.file), None)
        if member is None:
            return
        browser.show_view("nodes", focus=False)
        if place.row is not None and place.row >= 0:
            self.jump(place.row, member)
        elif (offset := place.offset) is not None:
            self.remember()
            self._move(
                member, session.row, lambda: browser.inspector.inspect(DAMAGE, offset=offset)
            )
        else:
            self.jump(session.row, member)

    def history(self, direction: int) -> None:
        source, target = (
            (self._ahead, self._behind) if direction > 0 else (self._behind, self._ahead)
        )
        if not source:
            return self._notify("No later place." if direction > 0 else "No earlier place.")
        target.append((self._session.member, self._session.row))
        self._move(*source.pop())

    def next_rank(self, direction: int) -> None:
        members = self._session.rank_set.members
        if len(members) == 1:
            return self._notify("This is a lone file; open its folder or prefix to see all ranks.")
        index = members.index(self._session.member)
        self._session.open(members[(index + direction) % len(members)])

    def go_to_id(self, typed: str) -> None:
        trace, digits = self._session.trace, typed.strip().replace(",", "")
        if trace is None or not digits.isdecimal() or len(digits) > 20 or int(digits) >> 64:
            return self._notify(f"{text.clip(typed)} is not an id.")

        def found(rows: Array) -> None:
            if not len(rows):
                return self._notify(
                    f"No node has id {digits}{'' if trace.complete else ' so far'}."
                )
            # Asking again goes to the next record with the same id.
            self.jump(int(rows[rows.searchsorted(self._session.row, "right") % len(rows)]))

        wanted = np.uint64(int(digits))
        self._session.jobs.start("go", lambda _: (trace.ids == wanted).nonzero()[0], found)

    def search(self, word: str | None, direction: int, start: int, typing: bool = False) -> None:
        """Select the first match from row `start` on; None repeats the last search."""
        session, trace = self._session, self._session.trace
        word = self._searched = self._searched if word is None else word
        if trace is None or not word:
            session.jobs.cancel("search")
            return session.select(start) if typing else self._notify("Press / to search.")
        known, chosen = self._found, session.filter

        def find(progress: Progress) -> Array:
            from chakra_tui.analysis.query import containing

            if known is None or known[0] is not trace or known[1] != word:
                self._found = trace, word, containing(trace, word, progress)
            mask = (self._found or known)[2]  # type: ignore[index]
            return (mask[: len(chosen.mask)] & chosen.mask if chosen else mask).nonzero()[0]

        def found(rows: Array) -> None:
            if not len(rows):
                session.select(start if typing else session.row)
                return self._notify(f"No name holds {text.clip(word)}.")
            at = (
                int(rows.searchsorted(start, "left" if direction > 0 else "right"))
                - (direction < 0)
            ) % len(rows)
            session.select(int(rows[at]))
            self._notify(f"Match {at + 1:,} of {len(rows):,} for {text.clip(word)}.")

        session.jobs.start("search", find, found, "searching")

    def partner(self) -> None:
        """From a send to its receive and back; from a collective to the next rank's."""
        session, report = self._session, self._session.report
        if session.rank_set.is_lone or report is None:
            lone = "A lone file has no partners; open its folder or prefix."
            return self._notify(
                lone if session.rank_set.is_lone else "The ranks are still being checked."
            )
        pairing, rank, row = report.pairing, session.member.rank, session.row

        def find(progress: Progress) -> tuple[int, int] | str:
            op = pairing.op_of(rank, row)
            if op is None:
                return "Select a send, a receive or a collective."
            peers = [each for each in pairing.peers_of(op) if each != op]
            if not peers:
                return "This node has no partner on another rank."
            peer = next((each for each in peers if each > op), peers[0])
            return int(pairing.ranks[peer]), max(pairing.row_of(peer), 0)

        def found(result: tuple[int, int] | str) -> None:
            if isinstance(result, str):
                return self._notify(result)
            self.jump(result[1], self.member_for(result[0]))

        session.jobs.start("partner", find, found)
