"""Who talks to whom: a heat map of point-to-point bytes, and the groups."""

from functools import partial
from typing import TYPE_CHECKING

from chakra_tui import text
from chakra_tui.analysis.syntax import quoted
from chakra_tui.analysis.traffic import Group, Traffic
from chakra_tui.present import traffic as wording
from chakra_tui.present.glyphs import SHADES, shades
from chakra_tui.progress import Progress
from chakra_tui.service import traffic as service
from chakra_tui.ui.listing import Entry, Listing, Part, line
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.session import REPORT, WORKERS
from chakra_tui.ui.views.base import View

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser


class _Map(Pane):
    def __init__(self, view: "TrafficView") -> None:
        super().__init__("Bytes sent", id="heat")
        self._view, self.has_cursor = view, False

    def moved(self) -> None:
        self._view.follow()

    def action_activate(self) -> None:
        self._view.open_cell()


class TrafficView(View):
    HELP = (
        "Point-to-point bytes, senders down and receivers across. With many ranks a cell sums a "
        "block of them, and Enter or + zooms in; on one pair, Enter opens its sends. Below: each "
        "group's members and collective volume."
    )
    TOPICS = (REPORT,)
    BINDINGS = [
        key("right,l", "column(1)", "Next receiver", "choose", "←→"),
        key("left,h", "column(-1)", "Previous receiver"),
        key("plus", "zoom_in", "Zoom into the cell", "zoom in"),
        key("minus", "zoom_out", "Zoom out", "out"),
    ]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.heat, self.groups = self.pane(_Map(self)), self.pane(Pane("Groups", id="groups"))
        self.traffic: Traffic | None = None
        self.column = 0
        self._areas: list[tuple[int, int, int]] = []  # first sender, first receiver and ranks
        self._step = 1

    def rebuild(self) -> None:
        rank_set = self.session.rank_set

        def gather(progress: Progress) -> Traffic:
            return service.traffic(service.TrafficRequest(rank_set), progress, WORKERS).traffic

        def gathered(traffic: Traffic) -> None:
            self.traffic, self._areas = traffic, [(0, 0, traffic.ranks)]
            self.groups.heading = line(f"{'group':<14}{'collectives':>12}{'bytes':>11}  ranks")
            self.groups.show(
                Listing(len(traffic.groups), lambda index: self._group(traffic.groups[index]))
            )
            if not traffic.groups:
                self.groups.say("No collectives.")
            self.follow()

        self.wait("Reading all ranks.")
        self.session.jobs.start("traffic", gather, gathered, "reading all ranks")

    def follow(self) -> None:
        if self.traffic and len(self.traffic.senders):
            self.heat.show(partial(self._map, self.traffic))
        elif self.traffic:
            self.heat.say("No point-to-point messages.")

    def _map(self, traffic: Traffic, width: int) -> Listing:
        (sender, receiver, ranks), pane = self._areas[-1], self.heat
        room = max(min(pane.size.height - 3, (width - 7) // 2), 2)
        self._step = step = 1 << max((-(-ranks // room) - 1).bit_length(), 0)
        cells = -(-ranks // step)
        grid = traffic.grid(sender, receiver, step, cells)
        glyphs, size = shades(grid), 4 if cells * 4 + 7 <= width else 2
        self.column, row = min(self.column, cells - 1), min(pane.cursor, cells - 1)
        pane.cursor = row

        def names(first: int) -> str:
            return str(first) if step == 1 else f"{first}-{min(first + step, traffic.ranks) - 1}"

        def entry(index: int) -> Entry:
            parts: list[Part] = [
                (f"{sender + index * step:>5} ", "bold" if index == row else "dim")
            ]
            for column, glyph in enumerate(glyphs[index]):
                here, style = (
                    (index, column) == (row, self.column),
                    "dim" if glyph == SHADES[0] else "yellow",
                )
                cell = f" {glyph} ".ljust(size)[-size:] if glyph == SHADES[0] else glyph * size
                parts.append((f"[{glyph * (size - 2)}]", "bold") if here else (cell, style))
            return Entry(parts)

        every = -(-(len(str(traffic.ranks)) + 1) // size)
        pane.heading = line(
            " " * 6
            + "".join(f"{receiver + c * step:<{size * every}}" for c in range(0, cells, every))
        )
        pair = f"{names(sender + row * step)} → {names(receiver + self.column * step)}"
        pane.note = f"{pair}: {text.size(grid[row, self.column])}"
        legend = line(f"      {wording.legend(grid.max())}", "dim")
        return Listing.of([Listing(cells, entry), legend])

    def _cell(self) -> tuple[int, int]:
        sender, receiver, _ = self._areas[-1]
        return sender + self.heat.cursor * self._step, receiver + self.column * self._step

    def _open(self, rank: int, query: str) -> None:
        browser, session = self.browser, self.session
        member = browser.navigator.member_for(rank)

        def show() -> None:
            self.compute(
                "filter",
                "filtering",
                lambda t, p: session.evaluate(query, t, p),
                browser.show_matches,
            )

        if member is None:
            return self.app.notify(f"Rank {rank} has no file here.")
        browser.show_view("nodes")
        show() if member is session.member else session.open(member, show)

    def open_cell(self) -> None:
        if self._step > 1:
            self.action_zoom_in()
        elif self._areas:
            sender, receiver = self._cell()
            self._open(sender, f"type=SEND and comm_dst={receiver}")

    def _group(self, group: Group) -> Entry:
        query = "type=COLL and " + (
            f"pg_name={quoted(group.name)}" if group.name else "not pg_name~."
        )
        rank = (
            self.session.member.rank
            if self.session.member.rank in group.members
            else min(group.members, default=0)
        )
        title, size = text.clip(wording.group_title(group), 13), text.size(group.bytes)
        figures = f"{title:<14}{group.collectives:>12,}{size:>11}  "
        unlisted = "" if group.listed or not group.name else " (those that use it)"
        return Entry(
            [(figures + wording.member_list(group), ""), (unlisted, "dim")],
            action=partial(self._open, rank, query),
        )

    def action_column(self, by: int) -> None:
        self.column = max(self.column + by, 0)
        self.follow()

    def action_zoom_in(self) -> None:
        if self._areas and self._step > 1:
            self._areas.append((*self._cell(), self._step))
            self.column = self.heat.cursor = 0
            self.follow()

    def action_zoom_out(self) -> None:
        if len(self._areas) > 1:
            self._areas.pop()
            self.follow()
