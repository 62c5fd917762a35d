"""The node tree."""

from typing import TYPE_CHECKING

from chakra_tui import text
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui import outline as outlines
from chakra_tui.ui.listing import Entry, Listing
from chakra_tui.ui.node_line import feeder_state, node_entry
from chakra_tui.ui.outline import DEPENDENTS, FILE_ORDER, MODES, PARENTS, Outline
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.session import FILTER, TRACE
from chakra_tui.ui.views.base import View

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser

_MAX_INDENT = 12


class NodesView(View):
    HELP = (
        "Every node of the trace. E, W or N marks an error, a warning or a note, and * the "
        "critical path. In the dependency trees, `shared` marks a node with other parents or "
        "dependents too, and `cycle` one that is its own ancestor. Under a filter, dim rows are "
        "context."
    )
    TOPICS = (TRACE, FILTER)
    BINDINGS = [
        key("t", "arrange(1)", f"Arrange the tree: {', '.join(MODES)}", "tree"),
        key("T", "arrange(-1)", "The arrangement before"),
        key("right,l", "unfold", "Open a branch, or go to its first child"),
        key("left,h", "fold", "Close a branch, or go to its parent"),
        key("space", "toggle_fold", "Open or close a branch"),
        key("J", "sibling(1)", "Next sibling"),
        key("K", "sibling(-1)", "Previous sibling"),
        key("X", "toggle_context", "Show or hide the rows around a filter's matches"),
    ]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.list = self.pane(Pane("Nodes", id="tree"))
        self.list.on_open = lambda row: browser.focus_pane(browser.inspector)
        self.mode, self.context = FILE_ORDER, True
        self.outline: Outline | None = None  # None is the plain file order, which needs no arrays
        self._outlined: TraceModel | None = None  # while reading goes on, an earlier snapshot
        self._followed: int | None = None

    def changed(self, topic: int) -> None:
        if topic == TRACE:
            self.outline = None
        super().changed(topic)

    def rebuild(self) -> None:
        session, trace, mode, context = self.session, self.session.trace, self.mode, self.context
        mask = session.filter.mask if session.filter else None
        session.jobs.cancel("outline")
        if trace is None or (mode == FILE_ORDER and mask is None):
            return self._built(None)
        self._outlined = trace
        session.jobs.start(
            "outline",
            lambda p: outlines.build(trace, mode, mask, context, p),
            self._built,
            "arranging",
        )

    def _built(self, outline: Outline | None) -> None:
        self.outline, self._followed = outline, None
        self.follow()
        if outline is not None and outline.mode in (DEPENDENTS, PARENTS) and len(outline):
            outline.open(self.list.cursor)
            self._show()

    def follow(self) -> None:
        session, outline, cursor = self.session, self.outline, None
        row = session.selected
        if row is not None and row != self._followed:
            self._followed = row
            if outline is None:
                cursor = row
            elif self.list.cursor >= len(outline) or outline.items[self.list.cursor] != row:
                cursor = self._line_of(outline, row)
        self._show(cursor)

    def _line_of(self, outline: Outline, row: int) -> int | None:
        chosen = self.session.filter
        if (index := outline.reveal(row)) is not None:
            return index
        if chosen is None and self.session.is_settled:
            self.app.notify("That node lies too deep for this tree; showing file order.")
            self.mode, self.outline = FILE_ORDER, None
            return row
        return None

    def _show(self, cursor: int | None = None) -> None:
        session, trace, outline = self.session, self.session.trace, self.outline
        chosen, trace = session.filter, trace if outline is None else self._outlined
        self.list.note = self.mode + (
            f", {text.plural(chosen.total, 'match', 'matches')} for {chosen.label}"
            if chosen
            else ""
        )
        if trace is None:
            self.list.say(session.error or "Reading…")
        elif outline is None and len(trace):
            self.list.show(Listing(len(trace), lambda row: self._node(trace, row)), cursor)
        elif outline is not None and len(outline):
            self.list.show(Listing(len(outline), lambda i: self._entry(trace, outline, i)), cursor)
        else:
            self.list.say(
                "No node matches. Press & to change the filter." if chosen else "No nodes."
            )

    def _node(self, trace: TraceModel, row: int, branch: str = "", remark: str = "") -> Entry:
        chosen = self.session.filter
        dim = chosen is not None and not (row < len(chosen.mask) and chosen.mask[row])
        entry = node_entry(self.session, trace, row, branch, remark, dim)
        if state := feeder_state(self.session, row):
            return entry._replace(
                parts=[*entry.parts[:2], (f"{state[0]:<10}", state[1]), *entry.parts[2:]]
            )
        return entry

    def _entry(self, trace: TraceModel, outline: Outline, index: int) -> Entry:
        item, depth = int(outline.items[index]), int(outline.depths[index])
        if outline.mode == FILE_ORDER:
            return self._node(trace, item)
        fold = "▾ " if outline.is_open(index) else "▸ " if outline.can_open(index) else "  "
        if item < 0:
            label, count = outline.labels[-1 - item], text.plural(outline.fan(item), "node")
            parts = [(fold, "dim"), (label or "(no name)", "bold")]
            return Entry(parts, [(count, "")], action=self.action_toggle_fold, copy=label)
        indent = "│ " * depth if depth <= _MAX_INDENT else f"{f'+{depth} ':·>{2 * _MAX_INDENT}}"
        remark = "cycle" if outline.loops[index] else ""
        if depth and not remark and outline.mode in (DEPENDENTS, PARENTS):
            remark = "shared" if self._is_shared(trace, item, outline.mode) else ""
        return self._node(trace, item, indent + fold, remark)

    def _is_shared(self, trace: TraceModel, row: int, mode: str) -> bool:
        lists = (trace.graph.data, trace.graph.ctrl)
        others = (edges if mode == DEPENDENTS else edges.reversed for edges in lists)
        return len({each for edges in others for each in edges[row][:64].tolist()} - {-1}) > 1

    def action_arrange(self, by: int) -> None:
        self.mode = MODES[(MODES.index(self.mode) + by) % len(MODES)]
        self.rebuild()

    def action_toggle_context(self) -> None:
        self.context = not self.context
        self.rebuild()

    def _go(self, index: int | None) -> None:
        if index is not None:
            self.list.move_to(index)

    def action_unfold(self) -> None:
        if self.outline and self.outline.is_open(self.list.cursor):
            self._go(self.list.cursor + 1)
        else:
            self.action_toggle_fold()

    def action_fold(self) -> None:
        if self.outline and self.outline.is_open(self.list.cursor):
            self.action_toggle_fold()
        elif self.outline:
            self._go(self.outline.parent(self.list.cursor))

    def action_toggle_fold(self) -> None:
        if outline := self.outline:
            (outline.close if outline.is_open(self.list.cursor) else outline.open)(self.list.cursor)
            self._show()

    def action_sibling(self, direction: int) -> None:
        cursor = self.list.cursor
        self._go(self.outline.sibling(cursor, direction) if self.outline else cursor + direction)
