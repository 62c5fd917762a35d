"""What a pane shows: lines that are made only when they scroll into sight."""

import textwrap
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from chakra_tui import text
from chakra_tui.trace.finding import Severity

# Text and its style. Never markup: text from a trace cannot be told from ours.
Part = tuple[str, str]
SEVERITY_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "bold yellow",
    Severity.NOTE: "cyan",
}


class Entry(NamedTuple):
    parts: Sequence[Part] = ()
    right: Sequence[Part] = ()  # aligned to the right edge
    row: int | None = None  # the node that the line stands for
    action: Callable[[], object] | None = None  # for Enter
    copy: str | None = None  # if not the line itself


class Listing:
    def __init__(self, count: int = 0, entry: Callable[[int], Entry] = lambda _: Entry()) -> None:
        self.count, self.entry = count, entry

    @staticmethod
    def of(items: Iterable["Entry | Listing"]) -> "Listing":
        parts = list(items)
        ends = list(accumulate(part.count if isinstance(part, Listing) else 1 for part in parts))

        def entry(index: int) -> Entry:
            at = bisect_right(ends, index)
            part = parts[at]
            return part.entry(index - ends[at] + part.count) if isinstance(part, Listing) else part

        return Listing(ends[-1] if ends else 0, entry)


def line(words: str = "", style: str = "") -> Entry:
    return Entry([(words, style)])


def paragraph(
    words: str, width: int, style: str = "", indent: int = 0, like: Entry | None = None
) -> list[Entry]:
    """Wrapped prose. Each line leads where `like` does."""
    shown, model = text.safe(words), (like or Entry())._replace(copy=words)
    lines = textwrap.wrap(shown, max(width - indent, 10), break_on_hyphens=False)
    return [model._replace(parts=[(" " * indent + each, style)]) for each in lines]


@lru_cache(maxsize=256)
def _style(name: str) -> Style:
    return Style.parse(name) if name else Style()


def _fitted(parts: Sequence[Part], width: int) -> tuple[list[Part], int]:
    fitted: list[Part] = []
    left = width
    for words, style in parts:
        shown = text.safe(words[: 2 * left + 2])
        length = len(shown) if shown.isascii() else cell_len(shown)
        if length > left:
            return [*fitted, (set_cell_size(shown, left - 1) + "…" if left else "", style)], width
        fitted.append((shown, style))
        left -= length
    return fitted, width - left


def render(parts: Sequence[Part], right: Sequence[Part], width: int, overall: str = "") -> Strip:
    """The one place where text becomes terminal output, and is made safe."""
    tail, tail_width = _fitted(right, width // 2)
    head, head_width = _fitted(parts, max(width - tail_width - bool(tail_width), 0))
    pieces: list[Part] = []
    # Fewer runs of one style are fewer escape sequences on a slow link.
    for words, style in [*head, (" " * (width - head_width - tail_width), ""), *tail]:
        # A bar in reverse would show its empty part as full.
        style = style if words.startswith(tuple("█▏▎▍▌▋▊▉")) else overall or style
        if pieces and (
            style == pieces[-1][1] or (not words.strip() and "reverse" not in style + pieces[-1][1])
        ):
            pieces[-1] = (pieces[-1][0] + words, pieces[-1][1])
        elif words:
            pieces.append((words, style))
    return Strip([Segment(words, _style(style)) for words, style in pieces], width)
