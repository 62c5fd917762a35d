"""The one-line input at the foot of the screen, with completion."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from textual.binding import Binding
from textual.containers import Horizontal
from textual.suggester import Suggester
from textual.widgets import Input

from chakra_tui.ui.listing import Entry, line
from chakra_tui.ui.pane import Bar


@dataclass
class Question:
    label: str
    hint: str
    submit: Callable[[str], object]
    initial: str = ""
    typed: Callable[[str], object] | None = None
    cancelled: Callable[[], object] | None = None
    complete: Callable[[str], list[str]] = lambda value: []


class _Completion(Suggester):
    def __init__(self, field: "LineInput") -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._field = field

    async def get_suggestion(self, value: str) -> str | None:
        return next((each for each in self._field.complete(value) if each.startswith(value)), None)


class LineInput(Input):
    BINDINGS = [Binding("tab", "complete", show=False)]

    def __init__(self) -> None:
        # Calls rather than messages, so that each key has its effect before the next arrives.
        self.edited: Callable[[str], object] = lambda value: None
        self.submitted: Callable[[str], object] = lambda value: None
        super().__init__(compact=True, select_on_focus=False)
        self.complete: Callable[[str], list[str]] = lambda value: []
        self.suggester = _Completion(self)
        self.cursor_blink = False

    def watch_value(self, value: str) -> None:
        self.edited(value)

    async def action_submit(self) -> None:
        self.submitted(self.value)

    def fill(self, value: str) -> None:
        self.value, self.cursor_position = value, len(value)

    def action_complete(self) -> None:
        if choices := self.complete(self.value):
            shared = os.path.commonprefix(choices)  # noqa: RUF071
            self.fill(shared if len(shared) > len(self.value) else choices[0])


class PromptLine(Horizontal):
    BINDINGS = [Binding("escape", "cancel", show=False)]

    def __init__(self, hint_changed: Callable[[], None], close: Callable[[], None]) -> None:
        self.input = LineInput()
        self._label = Bar(lambda _: line(f" {self._question.label}", "bold"))
        super().__init__(self._label, self.input, id="prompt")
        self._hint_changed, self._close = hint_changed, close
        self._question = Question("", "", lambda _: None)
        self.hint = line()

    def ask(self, question: Question) -> None:
        self._question, self.display = question, True
        self._label.styles.width = len(question.label) + 2
        self._label.repaint()
        self.input.complete = question.complete
        self.input.edited = lambda value: None
        self.input.fill(question.initial)
        self.input.edited, self.input.submitted = self._typed, question.submit
        self._show_hint(line(f" {question.hint}", "dim"))

    def _show_hint(self, hint: Entry) -> None:
        self.hint = hint
        self._hint_changed()

    def complain(self, reason: str, position: int | None) -> None:
        """Point at `position` in what was typed, on the side that has room for the reason."""
        words = f" {reason}"
        if position is not None:
            self.input.cursor_position = position
            column = len(self._question.label) + 2 + position
            if column + len(reason) + 2 <= self.size.width:
                words = f"{'^':>{column + 1}} {reason}"
            elif len(reason) + 2 <= column < self.size.width:
                words = f"{reason} ^".rjust(column + 1)
        self._show_hint(line(words, "bold red"))

    def _typed(self, value: str) -> None:
        self._show_hint(line(f" {self._question.hint}", "dim"))
        if self._question.typed:
            self._question.typed(value)

    def action_cancel(self) -> None:
        self._close()
        if self._question.cancelled:
            self._question.cancelled()


def path_completions(typed: str) -> list[str]:
    folder, stem = os.path.split(typed)
    try:
        with os.scandir(os.path.expanduser(folder) or ".") as entries:
            # A bounded look, because this runs for every key.
            found = [
                entry.name + os.sep if entry.is_dir() else entry.name
                for _, entry in zip(range(5000), entries, strict=False)
                if entry.name.startswith(stem) and (stem or not entry.name.startswith("."))
            ]
    except (OSError, ValueError):
        return []
    return sorted(os.path.join(folder, name) for name in found if name.isprintable())
