"""Key bindings, from which the footer, the help and the palette are made."""

from typing import Any, NamedTuple

from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen


def key(
    keys: str, action: str, what: str, footer: str = "", shown_as: str | None = None
) -> Binding:
    """`what` is for the help and the palette; with `footer`, the key is in the footer too."""
    return Binding(keys, action, footer, show=bool(footer), key_display=shown_as, tooltip=what)


class Command(NamedTuple):
    node: DOMNode
    binding: Binding
    keys: list[str]  # as they are shown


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
