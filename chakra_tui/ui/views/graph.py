"""The selected node between its parents and its dependents, as boxes and arrows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from rich.cells import set_cell_size
from textual import events

from chakra_tui import text
from chakra_tui.analysis.paths import neighbourhood
from chakra_tui.errors import TraceError
from chakra_tui.schema.bulk import Array
from chakra_tui.schema.messages import short_type_name
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui.listing import Entry, Listing, Part, line
from chakra_tui.ui.node_line import TYPE_STYLES, marks, measure
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.session import SELECTION, TRACE
from chakra_tui.ui.views.base import View

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser

_BOX, _MARGIN = 22, 5


class _Drawing(Pane):
    def __init__(self, view: "GraphView") -> None:
        super().__init__("Neighbourhood", id="drawing")
        self._view, self.has_cursor = view, False

    def action_move(self, by: int) -> None:
        self._view.walk(by)

    def action_activate(self) -> None:
        self.on_open(self._view.session.row)

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        self._view.clicked(event.x - 1, (self.index_at(event.y) or 0))


class GraphView(View):
    HELP = (
        "Parents above, dependents below; a dashed arrow is a control dependency alone. Left and "
        "right choose the box with the heavy line, and up and down walk to it."
    )
    TOPICS = (TRACE, SELECTION)
    BINDINGS = [
        key("right,l", "choose(1)", "Choose the next parent and dependent", "choose", "←→"),
        key("left,h", "choose(-1)", "Choose the one before"),
    ]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.drawing = self.pane(_Drawing(self))
        self.sides: list[Array] = []
        self.choice = 0
        self._boxes: list[tuple[int, int, int, int]] = []  # top line, left, right and row

    def rebuild(self) -> None:
        trace, row = self.session.settled, self.session.selected
        if trace is None or row is None:
            self.sides = []
            return self.wait("No nodes." if trace is not None else "")
        self.sides, self.choice = [trace.graph.parents(row), trace.graph.dependents(row)], 0
        missing = sum(int((edges[row] < 0).sum()) for edges in (trace.graph.data, trace.graph.ctrl))
        counts = [
            text.plural(len(self.sides[0]), "parent"),
            text.plural(len(self.sides[1]), "dependent"),
        ]
        if missing:
            counts.append(f"{missing:,} not in the file")
        self.drawing.note = ", ".join(counts) + "; ↑↓ walk"

    def follow(self) -> None:
        trace, row = self.session.settled, self.session.selected
        if trace is not None and row is not None and self.sides:
            self.drawing.show(
                lambda width: self._listing(trace, row, width), 6 if len(self.sides[0]) else 0
            )

    def _listing(self, trace: TraceModel, row: int, width: int) -> Listing:
        self._boxes = []
        try:
            upper = list(self._side(trace, row, 0, width))
            centre = self._box(trace, row, min(width - 2, 56), "bold")
            indent = " " * ((width - min(width - 2, 56)) // 2)
            middle = [Entry([(indent, ""), *parts]) for parts in centre]
            return Listing.of([*upper, *middle, *self._side(trace, row, 1, width, len(upper) + 4)])
        except TraceError as error:
            return Listing.of([line(str(error), "dim")])

    def _box(self, trace: TraceModel, row: int, width: int, style: str) -> list[list[Part]]:
        kind, inner, heavy = int(trace.types[row]), width - 2, style == "bold"
        across, down = ("━", "┃") if heavy else ("─", "│")
        corners = "┏┓┗┛" if heavy else "╭╮╰╯"
        mark = "".join(words for words, _ in marks(self.session, row)).strip()
        facts = " ".join(
            filter(None, [mark, str(trace.ids[row]), short_type_name(kind), measure(trace, row)])
        )
        body = [(facts, TYPE_STYLES.get(kind, "")), (text.clip(trace.name(row), inner), "")]
        return [
            [(corners[0] + across * inner + corners[1], style)],
            *(
                [(down, style), (set_cell_size(words, inner), tint), (down, style)]
                for words, tint in body
            ),
            [(corners[2] + across * inner + corners[3], style)],
        ]

    def _side(
        self, trace: TraceModel, row: int, side: int, width: int, top: int = 0
    ) -> Iterator[Entry]:
        rows = self.sides[side]
        if not len(rows):
            return
        choice, fit = min(self.choice, len(rows) - 1), max((width - 2 * _MARGIN) // (_BOX + 1), 1)
        first = choice // fit * fit
        shown = rows[first : first + fit].tolist()
        left = (width - len(shown) * (_BOX + 1) + 1) // 2
        lines: list[list[Part]] = [[(" " * left, "")] for _ in range(4)]
        lines[1] = [((f"+{first:,} " if first else "").rjust(left), "bold")]
        stems, bus, centre = [" "] * width, [" "] * width, width // 2
        columns = [left + index * (_BOX + 1) + _BOX // 2 for index in range(len(shown))]
        low, high = min(*columns, centre), max(*columns, centre)
        bus[low : high + 1] = "─" * (high - low + 1)
        for index, (each, column) in enumerate(zip(shown, columns, strict=True)):
            box = self._box(trace, each, _BOX, "bold" if first + index == choice else "dim")
            for parts, more in zip(lines, box, strict=True):
                parts += [*more, (" ", "")]
            self._boxes.append((top + 3 * side, column - _BOX // 2, column + _BOX // 2, each))
            child, parent = (row, each) if side == 0 else (each, row)
            stems[column] = "│" if np.any(trace.graph.data[child] == parent) else "╎"
        for column in {*columns, centre}:
            up, down = (column in columns, column == centre)[:: -1 if side else 1]
            bus[column] = _JOINTS[up, down, column > low, column < high]
        rest = len(rows) - first - len(shown)
        lines[1].append((f"+{rest:,}" if rest else "", "bold"))
        tips = "".join("▼" if x in (columns if side else [centre]) else " " for x in range(width))
        arrows = (
            ["".join(stems), "".join(bus), tips]
            if side == 0
            else ["".join(bus), "".join(stems), tips]
        )
        drawn = [line(each, "dim") for each in arrows]
        boxes = [Entry(parts) for parts in lines]
        yield from boxes + drawn if side == 0 else drawn + boxes

    def walk(self, direction: int) -> None:
        rows = self.sides[direction > 0] if self.sides else ()
        if len(rows):
            came_from = self.session.row
            self.session.select(int(rows[min(self.choice, len(rows) - 1)]))
            # The opposite key leads straight back.
            self.choice = int(self.sides[direction < 0].searchsorted(came_from))
            self.follow()

    def clicked(self, x: int, y: int) -> None:
        for top, left, right, row in self._boxes:
            if top <= y < top + 4 and left <= x < right:
                return self.session.select(row)

    def action_choose(self, by: int) -> None:
        self.choice = max(0, min(self.choice + by, max(map(len, self.sides), default=1) - 1))
        self.follow()

    def exported_rows(self) -> Array | None:
        trace, row = self.session.settled, self.session.selected
        return None if trace is None or row is None else neighbourhood(trace, row, 1).nonzero()[0]


# By whether a line goes up, down, left and right.
_JOINTS = {
    (bool(code & 8), bool(code & 4), bool(code & 2), bool(code & 1)): glyph
    for code, glyph in enumerate(" ───│╭╮┬│╰╯┴│├┤┼")
}
