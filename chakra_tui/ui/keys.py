"""The footer and the help, made from the real bindings."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import ModalScreen, Screen

from chakra_tui.ui.listing import Entry, Listing, Part, line, paragraph
from chakra_tui.ui.pane import Pane, key


class Command(NamedTuple):
    node: DOMNode
    binding: Binding
    keys: list[str]


def commands(screen: Screen[Any]) -> list[Command]:
    """The bindings that apply now, the focused pane's first."""
    found: dict[tuple[int, str], Command] = {}
    for node, binding, enabled, _ in screen.active_bindings.values():
        if binding.tooltip and enabled:
            command = found.setdefault((id(node), binding.action), Command(node, binding, []))
            shown = binding.key_display or screen.app.get_key_display(binding)
            if shown not in command.keys:
                command.keys.append(shown)
    return list(found.values())


def footer(screen: Screen[Any], width: int) -> Entry:
    def hint(command: Command) -> list[Part]:
        return [(" " + command.keys[0], "bold"), (f" {command.binding.description} ", "dim")]

    shown = [command for command in commands(screen) if command.binding.show]
    last = [each for each in shown if each.binding.description in ("help", "quit", "close")]
    right = [part for command in last for part in hint(command)]
    parts: list[Part] = []
    for command in (each for each in shown if each not in last):
        if sum(len(words) for words, _ in [*parts, *hint(command), *right]) < width:
            parts += hint(command)
    return Entry(parts, right)


class Help(ModalScreen[None]):
    BINDINGS = [key("escape,q,question_mark", "dismiss", "Close the help")]

    def __init__(self, screen: Screen[Any]) -> None:
        super().__init__()
        self._commands = commands(screen)
        nodes = screen.focused.ancestors_with_self if screen.focused else [screen]
        self._texts = [words for node in nodes if (words := getattr(node, "HELP", ""))]

    def compose(self) -> Iterator[Pane]:
        pane = Pane("Help", id="help")
        pane.note = "j and k scroll, Esc closes"
        pane.show(lambda width: Listing.of(self._lines(width)))
        yield pane

    def _lines(self, width: int) -> Iterator[Entry]:
        for words in self._texts[:1]:
            yield from paragraph(words, width)

        def section(command: Command) -> int:
            if isinstance(command.node, Screen) or command.node is self.app:
                return 2
            return int(
                any(
                    b.action == command.binding.action
                    for b in Pane.BINDINGS
                    if isinstance(b, Binding)
                )
            )

        for number, title in ((0, "Here"), (2, "Everywhere"), (1, "In every list")):
            if some := [each for each in self._commands if section(each) == number]:
                yield from (line(), line(title, "bold"))
            for command in some:
                first, *rest = paragraph(command.binding.tooltip, width, indent=12)
                yield Entry(
                    [
                        (f"{' '.join(command.keys):<11} ", "bold cyan"),
                        (first.parts[0][0].strip(), ""),
                    ]
                )
                yield from rest
