"""What a fix changes."""

import os
from dataclasses import asdict
from typing import NamedTuple

from chakra_tui import text
from chakra_tui.present import Json
from chakra_tui.present.check import check_json
from chakra_tui.rules.repairing import Change
from chakra_tui.service.fix import Changes, FixResult


class ChangeLine(NamedTuple):
    text: str
    is_safe: bool


def change_lines(changes: Changes) -> list[ChangeLine]:
    """Each change once, with the files and nodes that it touches; then what was skipped."""
    alike: dict[tuple[str, bool], list[tuple[str, Change]]] = {}
    for path, in_file in changes.by_file.items():
        for change in in_file:
            alike.setdefault((change.description, change.unsafe), []).append((path, change))
    lines = []
    for (description, unsafe), found in alike.items():
        path, first = found[0]
        scope = os.path.basename(path) if len(found) == 1 else f"{len(found):,} files"
        if nodes := sum(change.nodes for _, change in found):
            scope = f"{text.plural(nodes, 'node')} in {scope}"
        if first.first_node is not None:
            scope += f", first node {first.first_node}"
        words = f"{'unsafe' if unsafe else 'safe':<6}  {description}: {scope}"
        lines.append(ChangeLine(text.safe(words), not unsafe))
    return lines + [ChangeLine(text.safe(f"skipped {each}"), False) for each in changes.skipped]


def fix_json(result: FixResult) -> Json:
    by_file = result.changes.by_file
    return {
        "written": list(by_file),
        "changes": [
            {"file": path, **asdict(change)} for path in by_file for change in by_file[path]
        ],
        "skipped": result.changes.skipped,
        "remaining": check_json(result.remaining),
    }
