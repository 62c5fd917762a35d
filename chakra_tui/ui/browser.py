"""The main screen: a view, the inspector and the findings, around one shared selection."""

import re
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

from textual import events
from textual.containers import Container
from textual.screen import Screen
from textual.widget import AwaitMount, Widget

from chakra_tui.errors import TraceError
from chakra_tui.service.opening import with_groups_beside
from chakra_tui.trace.finding import Severity
from chakra_tui.ui import keys, status
from chakra_tui.ui.findings import FindingsPanel
from chakra_tui.ui.inspector import HEADER, NODE, Inspector
from chakra_tui.ui.listing import Entry, Part, line
from chakra_tui.ui.navigator import Navigator
from chakra_tui.ui.pane import Bar, Pane, key
from chakra_tui.ui.session import SELECTION, Matches, Session
from chakra_tui.ui.views.base import View
from chakra_tui.ui.views.nodes import NodesView

if TYPE_CHECKING:
    from chakra_tui.ui.prompt import PromptLine, Question

# By key: module, tab and what the view is for.
VIEWS = {
    "1": ("nodes", "Nodes", "the node tree"),
    "2": ("feeder", "Feeder", "the feeder debugger"),
    "3": ("ranks", "Ranks", "the ranks and their collectives"),
    "4": ("dry_run", "Run", "the ASTRA-sim dry run"),
    "5": ("stats", "Stats", "statistics"),
    "6": ("timeline", "Time", "the timeline"),
    "7": ("path", "Path", "the critical path"),
    "8": ("graph", "Graph", "the selected node's neighbourhood"),
    "9": ("traffic", "Talk", "who talks to whom"),
    "0": ("diff", "Diff", "the differences from another trace"),
}
WIDE = 120
_SHORT = 16


class Browser(Screen[None], inherit_bindings=False):
    BINDINGS = [
        key("tab", "next_pane(1)", "Next pane", "pane"),
        key("shift+tab", "next_pane(-1)", "Previous pane"),
        key("slash", "dialog('search')", "Search names as you type", "search"),
        key("n", "match(1)", "Next match"),
        key("N", "match(-1)", "Previous match"),
        key("ampersand", "filter", "Filter by a query", "filter"),
        key("ctrl+f", "toggle_filter", "Switch the filter off or on"),
        key("e", "walk(1)", "Next finding", "finding"),
        key("E", "walk(-1)", "Previous finding"),
        key("w", "walk(1, 'warning')", "Next warning"),
        key("W", "walk(-1, 'warning')", "Previous warning"),
        key("colon", "dialog('go_to_id')", "Go to an id", "id"),
        key("left_square_bracket", "history(-1)", "Back to the place before"),
        key("right_square_bracket", "history(1)", "Forward again"),
        key("greater_than_sign", "rank(1)", "Next rank", "rank"),
        key("less_than_sign", "rank(-1)", "Previous rank"),
        key("p", "partner", "Go to the other end of a message, or to the next rank's collective"),
        key("U", "use_groups", "Use the groups file that lies beside the traces"),
        key("full_stop", "feed(1)", "Feeder: issue the next node"),
        key("comma", "feed(-1)", "Feeder: back to the node before"),
        key("z", "zoom", "Zoom the pane, or restore it", "zoom"),
        key("r", "raw", "Inspect fields or raw bytes", "raw"),
        key("H", "header", "Inspect the header, or the node again", "header"),
        key("f", "fix", "Preview all fixes"),
        key("x", "dialog('export')", "Export the nodes of this view", "export"),
        key("o", "app.open_loader", "Open another trace", "open"),
        key("R", "app.reload", "Reload"),
        key(
            "escape", "escape", "Stop what is running; else leave the zoom, the filter or the view"
        ),
        *(key(k, f"view('{name}')", f"Show {what}") for k, (name, _, what) in VIEWS.items()),
        key("question_mark", "app.help", "Help", "help"),
        key("q", "app.quit", "Quit", "quit"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.navigator = Navigator(self)
        self.inspector, self.findings = Inspector(self), FindingsPanel(self)
        self.views: dict[str, View] = {"nodes": NodesView(self)}
        self.view = self.views["nodes"]
        self.active: Pane = self.view.panes[0]
        self.is_zoomed = False
        self.prompt: PromptLine | None = None
        self._stage = Container(self.view, id="stage")
        self._body = Container(self._stage, self.inspector, self.findings, id="body")
        self._tabs = Bar(self._tab_line, "tabs")
        self._status, self._footer = (
            Bar(self._status_line, "status"),
            Bar(self._footer_line, "footer"),
        )
        self._notice: Entry | None = None
        self._file_change = ""
        self._mounting: list[AwaitMount] = []
        self._suspended: Matches | None = None

    def compose(self) -> Iterator[Widget]:
        yield from (self._tabs, self._body, self._status, self._footer)

    def on_mount(self) -> None:
        session = self.session
        self._ticker = self.set_interval(0.25, self._tick, pause=True)
        self.set_interval(1.0, self.check_file)
        session.listeners.append(self._changed)
        session.jobs.on_change = self._ticker.resume
        self.bindings_updated_signal.subscribe(self, lambda _: self._footer.repaint())
        session.open(session.member)
        self.focus_pane(self.active)

    def _changed(self, topic: int) -> None:
        for view in list(self.views.values()):
            view.changed(topic)
        self.inspector.changed(topic)
        self.findings.changed(topic)
        if topic != SELECTION or not self.inspector.display:
            self._status.repaint()

    def _tick(self) -> None:
        self.session.pull()
        self._status.repaint()
        if not self.session.jobs.visible:
            self._ticker.pause()

    def check_file(self) -> None:
        if (change := self.session.file_change()) != self._file_change:
            self._file_change, self._notice = change, None
            self._status.repaint()

    def _tab_labels(self, width: int) -> Iterator[tuple[str, Part]]:
        for number, (name, title, _) in VIEWS.items():
            current = self.views.get(name) is self.view
            words = f" {number} {title} " if width >= 100 or current else f" {number} {title}"
            yield (
                name,
                (
                    words if width >= 78 or current else f" {number}",
                    "bold reverse" if current else "",
                ),
            )

    def _tab_line(self, width: int) -> Entry:
        return Entry([part for _, part in self._tab_labels(width)])

    def on_click(self, event: events.Click) -> None:
        if event.screen_y != 0:
            return
        x = event.screen_x
        for name, (words, _) in self._tab_labels(self.size.width):
            x -= len(words)
            if x < 0:
                return self.show_view(name)

    def _status_line(self, width: int) -> Entry:
        job = self.session.jobs.visible
        busy = status.progress_line(self.session, *job) if job else None
        hidden = not self.inspector.display
        return busy or self._notice or status.resting_line(self.session, self._file_change, hidden)

    def _footer_line(self, width: int) -> Entry:
        return self.prompt.hint if self.prompt and self.prompt.display else keys.footer(self, width)

    def tell(self, words: str, is_error: bool) -> None:
        """Until the next key."""
        if len(words) >= self.size.width:
            words = re.sub(
                r"^\S*/(?=[^/\s]*: )", "", words
            )  # the cause matters more than the folder
        self._notice = line(f" {words}", "bold red" if is_error else "bold")
        self._status.repaint()

    async def press(self, event: events.Key) -> None:
        """Act on a key, and return only when the focus is where the next key expects it."""
        if self._notice:
            self._notice = None
            self._status.repaint()
        await self._settle_focus()
        if self.prompt and self.prompt.display and event.is_printable and event.character:
            self.prompt.input.insert_text_at_cursor(event.character)
        elif (active := self.active_bindings.get(event.key)) and active.enabled:
            await self.app.run_action(active.binding.action, active.node)
        await self._settle_focus()

    async def _settle_focus(self) -> None:
        while self._mounting:
            await self._mounting.pop()
        self._restore_focus()

    def show_view(self, name: str, focus: bool = True) -> None:
        view = self.view_named(name)
        if view is not self.view:
            self.view.display, view.display, self.view = False, True, view
            self.is_zoomed = False
            view.catch_up()
            self._tabs.repaint()
        if focus or self.active not in (self.inspector, self.findings):
            self.focus_pane(self.active if self.active in view.panes else view.panes[0])
        self.arrange_panes()

    def view_named(self, name: str) -> Any:
        if name not in self.views:
            module = import_module(f"chakra_tui.ui.views.{name}")
            view = self.views[name] = getattr(module, name.title().replace("_", "") + "View")(self)
            view.display = False
            self._mounting.append(self._stage.mount(view))
        return self.views[name]

    def focus_pane(self, pane: Pane) -> None:
        self.active = pane
        self.arrange_panes()
        self.call_after_refresh(self._restore_focus)
        self._restore_focus()

    def _restore_focus(self) -> None:
        wanted = self.prompt.input if self.prompt and self.prompt.display else self.active
        if wanted.is_mounted and self.focused is not wanted:
            self.set_focus(wanted, scroll_visible=False)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(self.focused, Pane) and self.focused is event.widget is not self.active:
            self.close_prompt()
            self.focus_pane(self.focused)

    def on_resize(self) -> None:
        self.arrange_panes()

    def arrange_panes(self) -> None:
        """A narrow screen shows the inspector and the findings beside the tree, or on demand."""
        active, view, wide = self.active, self.view, self.size.width >= WIDE
        alone = self.is_zoomed or 0 < self.size.height < _SHORT
        beside_tree = isinstance(view, NodesView)
        for pane in view.panes:
            pane.display = pane is active or (not alone and view.shows(pane))
        for group in view.query(".columns"):
            group.display = any(child.display for child in group.children)
        self._stage.display = not alone or active in view.panes
        crowded = not wide and active is self.findings and self.size.height < 36
        self.inspector.display = active is self.inspector or (
            not alone and (wide or beside_tree) and (beside_tree or not crowded)
        )
        self.findings.display = active is self.findings or (not alone and beside_tree)
        self._body.set_classes(
            [
                name
                for name, on in {"wide": wide, "alone": alone, f"at-{active.id}": True}.items()
                if on
            ]
        )
        self._status.repaint()

    def ask(self, question: "Question") -> None:
        from chakra_tui.ui.prompt import PromptLine

        if self.prompt is None:
            self.prompt = PromptLine(self._footer.repaint, self.close_prompt)
            self._mounting.append(self.mount(self.prompt, before=self._footer))
        self.prompt.ask(question)

    def close_prompt(self) -> None:
        if self.prompt and self.prompt.display:
            self.prompt.display = False
            self._restore_focus()
            self._footer.repaint()

    def complain(self, reason: str, position: int | None = None) -> None:
        if self.prompt:
            self.prompt.complain(reason, position)

    def suspend_filter(self) -> None:
        self._suspended = self.session.filter
        self.session.set_filter(None)
        self.app.notify("The filter is off; Ctrl+F switches it on again.")

    def show_matches(self, matches: Matches | None) -> None:
        """Filter the tree, and select the next match."""
        session = self.session
        if matches and matches.total and not matches.mask[session.row : session.row + 1].any():
            later = matches.mask[session.row :]
            session.select(
                session.row + int(later.argmax()) if later.any() else int(matches.mask.argmax())
            )
        session.set_filter(matches)

    def preview_fix(self, rule: str | None) -> None:
        self.view_named("fix").choose(rule)
        self.show_view("fix")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if self.prompt and self.prompt.display:
            return False
        return action not in ("rank", "partner") or not self.session.rank_set.is_lone

    def action_view(self, name: str) -> None:
        self.show_view(name)

    def action_next_pane(self, by: int) -> None:
        panes = [*self.view.panes, self.inspector, self.findings]
        self.focus_pane(panes[(panes.index(self.active) + by) % len(panes)])
        self.active.moved()

    def action_zoom(self) -> None:
        self.is_zoomed = not self.is_zoomed
        self.arrange_panes()

    def action_dialog(self, name: str) -> None:
        getattr(import_module("chakra_tui.ui.dialogs"), name)(self)

    def action_filter(self) -> None:
        from chakra_tui.ui import dialogs

        current = self.session.filter or self._suspended
        dialogs.query(self, "filter", (current and current.query) or "", self.show_matches)

    def action_toggle_filter(self) -> None:
        if self.session.filter:
            self.suspend_filter()
        elif self._suspended and self._suspended.query:
            self.session.apply_filter(self._suspended.query)
        elif self._suspended and len(self._suspended.mask) == len(self.session.trace or ()):
            self.show_matches(self._suspended)

    def action_match(self, direction: int) -> None:
        self.navigator.search(None, direction, self.session.row + direction)

    def action_walk(self, direction: int, severity: str | None = None) -> None:
        self.findings.walk(direction, Severity(severity) if severity else None)

    def action_history(self, direction: int) -> None:
        self.navigator.history(direction)

    def action_rank(self, direction: int) -> None:
        self.navigator.next_rank(direction)

    def action_partner(self) -> None:
        self.navigator.partner()

    def action_feed(self, direction: int) -> None:
        self.view_named("feeder").action_step_node(direction)

    def action_fix(self) -> None:
        self.preview_fix(None)

    def _inspect(self, subject: int, is_raw: bool) -> None:
        self.inspector.inspect(subject, is_raw)
        if not self.inspector.display:
            self.focus_pane(self.inspector)

    def action_raw(self) -> None:
        self._inspect(
            HEADER if self.inspector.subject == HEADER else NODE, not self.inspector.is_raw
        )

    def action_header(self) -> None:
        self._inspect(NODE if self.inspector.subject == HEADER else HEADER, self.inspector.is_raw)

    def action_use_groups(self) -> None:
        try:
            rank_set = with_groups_beside(self.session.rank_set)
        except TraceError as error:
            return self.app.notify(str(error), severity="error")
        self.session.reconsider(rank_set, self.session.preferences.setup)

    def action_escape(self) -> None:
        session = self.session
        if "load" in session.jobs.running:
            session.settle()
        elif job := session.jobs.visible:
            session.jobs.cancel(job[0])
            self.view.is_stale = True
            self.app.notify(f"Stopped {job[1].label}.")
        elif self.is_zoomed:
            self.action_zoom()
        elif self.active is not self.view.panes[0] and self.active not in self.view.panes:
            self.focus_pane(self.view.panes[0])
        elif session.filter:
            self.suspend_filter()
        else:
            self.show_view("nodes")
