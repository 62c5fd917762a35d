"""A list of nodes as a table, for the commands that answer with one."""

from collections.abc import Sequence
from typing import Any

from chakra_tui import text
from chakra_tui.cli.terminal import table


def node_table(nodes: Sequence[dict[str, Any]], heading: str, notes: Sequence[str]) -> list[str]:
    rows = [
        (
            note,
            str(x["id"]),
            x["type"],
            text.duration(x["duration_micros"]),
            text.clip(x["name"], 80),
        )
        for note, x in zip(notes, nodes, strict=True)
    ]
    return table((heading, "id", "type", "duration", "name"), rows, left=(2, 4))
