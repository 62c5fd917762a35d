"""The one kind of list in the app. It draws only visible lines, and sends only changed ones."""

from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

from rich.segment import Segment
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from chakra_tui import text
from chakra_tui.errors import TraceError
from chakra_tui.ui.listing import Entry, Listing, Part, line, paragraph, render

# Terminals drop longer OSC 52 sequences.
_MAX_COPY = 70_000


def key(
    keys: str, action: str, what: str, footer: str = "", shown_as: str | None = None
) -> Binding:
    """`what` is for the help and the palette; with `footer`, the key is in the footer too."""
    return Binding(keys, action, footer, show=bool(footer), key_display=shown_as, tooltip=what)


def _changed_span(old: Strip, new: Strip) -> tuple[int, int]:
    """The cells between the segments that two lines share at either end."""

    def shared(first: Iterable[Segment], second: Iterable[Segment]) -> int:
        same = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
        return sum(segment.cell_length for segment, _ in same)

    start, end = shared(old, new), new.cell_length - shared(reversed(old), reversed(new))
    if not any(each.style and each.style.reverse for each in (*old, *new)):
        blank = min(len(each.text) - len(each.text.rstrip(" ")) for each in (old, new))
        end = min(end, new.cell_length - blank)
    return start, max(end, start + 1)


class Lines(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._strips: list[Strip] = []

    def draw(self) -> list[Strip]:
        raise NotImplementedError

    def repaint(self) -> None:
        width, old = self.size.width, self._strips
        self._strips = self.draw() if width else []
        for y in range(max(len(old), len(self._strips))):
            if old[y : y + 1] != self._strips[y : y + 1]:
                both = y < min(len(old), len(self._strips)) and old[y].cell_length == width
                start, end = _changed_span(old[y], self._strips[y]) if both else (0, width)
                self.refresh(Region(start, y, end - start, 1))

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else render((), (), self.size.width)

    def on_resize(self) -> None:
        self.repaint()


class Bar(Lines):
    """One line, made by a function of its width."""

    def __init__(self, content: Callable[[int], Entry], id: str | None = None) -> None:
        super().__init__(id)
        self._content = content

    def draw(self) -> list[Strip]:
        entry = self._content(self.size.width)
        return [render(entry.parts, entry.right, self.size.width)]


class Pane(Lines, can_focus=True):
    BINDINGS = [
        key("down,j", "move(1)", "Down"),
        key("up,k", "move(-1)", "Up"),
        key("pagedown,ctrl+d", "page(1)", "Down a page"),
        key("pageup,ctrl+u", "page(-1)", "Up a page"),
        key("home,g", "edge(False)", "First line"),
        key("end,G", "edge(True)", "Last line"),
        key("enter", "activate", "Open what the line stands for"),
        key("y", "copy", "Copy the line or its value, over SSH too"),
    ]
    HELP = ""

    def __init__(self, title: str = "", id: str | None = None) -> None:
        super().__init__(id)
        self.title, self.note = title, ""
        self.heading: Entry | None = None
        self.listing = Listing()
        self.cursor = self.top = 0
        self.has_cursor = True
        self.keeps_cursor = False  # shows it in full though another widget has the focus
        # Called with a node's row when the cursor reaches it, and when it is opened.
        self.on_row: Callable[[int], None] = lambda row: None
        self.on_open: Callable[[int], None] = lambda row: None
        self._layout_for: Callable[[int], Listing] | None = None

    @property
    def text_width(self) -> int:
        return max(self.size.width - 1, 20) if self.size.width else 79

    @property
    def page(self) -> int:
        return max(self.size.height - 1 - (self.heading is not None), 1)

    def show(self, content: Listing | Callable[[int], Listing], cursor: int | None = None) -> None:
        """Content that depends on the width is a function of it."""
        self._layout_for = None if isinstance(content, Listing) else content
        self.listing = content if isinstance(content, Listing) else content(self.text_width)
        self.place(self.cursor if cursor is None else cursor)

    def say(self, words: str) -> None:
        self.heading = None
        self.show(lambda width: Listing.of(paragraph(words, width, "dim")), 0)

    def place(self, cursor: int) -> None:
        """Move the cursor without telling anyone."""
        page, count = self.page, self.listing.count
        self.cursor = max(0, min(cursor, count - 1))
        if not self.top <= self.cursor < self.top + page:
            # Half a page at a time: scrolling by lines would send the whole pane for every key.
            self.top = self.cursor - page // 2
        self.top = max(0, min(self.top, count - page))
        self.repaint()

    def move_to(self, cursor: int) -> None:
        self.place(cursor)
        self.moved()

    def moved(self) -> None:
        if (row := self.current.row) is not None:
            self.on_row(row)

    def entry(self, index: int) -> Entry:
        try:
            return self.listing.entry(index) if index < self.listing.count else Entry()
        except TraceError:
            return line("(the file has changed; press R to reload)", "dim")

    @property
    def current(self) -> Entry:
        return self.entry(self.cursor)

    def title_parts(self) -> Sequence[Part]:
        return [(f" {self.title} ", "bold reverse" if self.has_focus else "bold")]

    def draw(self) -> list[Strip]:
        width, focused = self.size.width, self.has_focus or self.keeps_cursor
        note = f"{' ' if self.has_focus else ''}{self.note} " if self.note else ""
        parts = [("─", "dim"), *self.title_parts(), (note, "")]
        used = sum(len(words) for words, _ in parts)
        strips = [render([*parts, ("─" * (width - used), "dim")], (), width)]
        if self.heading is not None:
            strips.append(
                render([(" ", ""), *self.heading.parts], self.heading.right, width, "dim")
            )
        for index in range(self.top, min(self.top + self.page, self.listing.count)):
            entry, here = self.entry(index), index == self.cursor and self.has_cursor
            here = here and (focused or entry.row is not None)
            overall = "reverse" if here and focused else ""
            strips.append(
                render([("›" if here else " ", "bold"), *entry.parts], entry.right, width, overall)
            )
        return strips

    def on_resize(self, event: events.Resize) -> None:  # type: ignore[override]
        event.prevent_default()
        self.show(self._layout_for or self.listing)

    def watch_has_focus(self, value: bool) -> None:
        # Textual's own watcher restyles and resends the whole pane.
        self.repaint()

    def on_focus(self) -> None:
        self.screen.call_next(self.screen.refresh_bindings)

    def action_move(self, by: int) -> None:
        self.move_to(self.cursor + by)

    def action_page(self, by: int) -> None:
        self.top += by * self.page
        self.move_to(self.cursor + by * self.page)

    def action_edge(self, last: bool) -> None:
        self.move_to(self.listing.count - 1 if last else 0)

    def action_activate(self) -> None:
        entry = self.current
        if entry.action:
            entry.action()
        elif entry.row is not None:
            self.on_open(entry.row)

    def action_copy(self) -> None:
        entry = self.current
        words = entry.copy or " ".join(
            "".join(w for w, _ in p).strip() for p in (entry.parts, entry.right)
        )
        # The clipboard will be pasted into a terminal, so it gets no control characters either.
        copied = "\n".join(map(text.safe, words[:_MAX_COPY].split("\n"))).strip()
        self.app.copy_to_clipboard(copied)
        cut = " (the start only)" if len(words) > _MAX_COPY else ""
        self.app.notify(f"Copied {text.plural(len(copied), 'character')}{cut}.")

    def index_at(self, y: int) -> int | None:
        offset = y - 1 - (self.heading is not None)
        return self.top + offset if offset >= 0 and self.top + offset < self.listing.count else None

    def on_click(self, event: events.Click) -> None:
        if (index := self.index_at(event.y)) is not None:
            self.move_to(index)
            if event.chain > 1:
                self.action_activate()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.wheel(1, event.x)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.wheel(-1, event.x)

    def wheel(self, direction: int, x: int) -> None:
        self.top += 3 * direction
        self.move_to(self.cursor + 3 * direction)
