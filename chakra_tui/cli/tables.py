"""Tables: fitted to a terminal by Rich, and in plain columns for a pipe."""

import sys
from collections.abc import Sequence

from chakra_tui import text
from chakra_tui.analysis.paths import NodeBrief
from chakra_tui.cli.terminal import BOLD, paint, takes_escapes
from chakra_tui.schema.messages import type_name

# Rich takes a second for a few thousand rows, and a critical path can have a million.
_MOST_FITTED_ROWS = 500


def table(
    heading: Sequence[str],
    rows: Sequence[Sequence[str]],
    left: Sequence[int] = (0,),
    wraps: int = 0,
) -> list[str]:
    """Columns are aligned to the right, but for those in `left`. Column `wraps` gives way."""
    if takes_escapes(sys.stdout) and len(rows) <= _MOST_FITTED_ROWS:
        return _fitted(heading, rows, left, wraps)
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = [
            cell.ljust(width) if index in left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        return "  ".join(padded).rstrip()

    return [paint(line(heading), BOLD), *map(line, rows)]


def _fitted(
    heading: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[int], wraps: int
) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # Cells are Text and never str, which Rich would read as markup.
    grid = Table(box=None, pad_edge=False, header_style=BOLD)
    for index, title in enumerate(heading):
        grid.add_column(
            Text(title),
            justify="left" if index in left else "right",
            no_wrap=index != wraps,
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*map(Text, row))
    console = Console()
    with console.capture() as drawn:
        console.print(grid)
    return [line.rstrip() for line in drawn.get().splitlines()]


def node_table(nodes: Sequence[NodeBrief], heading: str, notes: Sequence[str]) -> list[str]:
    """With a note on each node in the first column."""
    rows = [
        (
            note,
            str(node.id),
            type_name(node.type),
            text.duration(node.duration_micros),
            text.clip(node.name, 80),
        )
        for note, node in zip(notes, nodes, strict=True)
    ]
    return table((heading, "id", "type", "duration", "name"), rows, left=(2, 4), wraps=4)
