from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from chakra_tui import text
from chakra_tui.analysis.diff import ADDED, CHANGED, REMOVED, Change, Diff, diff
from chakra_tui.cli import arguments as common
from chakra_tui.cli.terminal import paint, progress_bar, show, show_json

_MARKS = {ADDED: ("+", "good"), REMOVED: ("-", "error"), CHANGED: ("~", "warning")}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a trace")
    parser.add_argument("b", metavar="B", help="the trace to compare it with")
    parser.add_argument("--rank", type=common.at_least(0), metavar="R", help="of two sets")
    parser.add_argument(
        "--top", type=common.at_least(0), metavar="N", help="list only so many nodes"
    )
    common.add_reading(parser, ranks=False)
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    a, b = (common.trace_of(arguments, path) for path in (arguments.a, arguments.b))
    with progress_bar("comparing") as progress:
        found = diff(a, b, progress)
    if arguments.format == "json":
        show_json(found.as_json(arguments.top))
    else:
        show(_lines(found, arguments.top))
    return int(bool(len(found) or a.damage or b.damage))


def _change(change: Change) -> str:
    return text.safe(
        f"    {change.field}: {change.before or 'absent'} → {change.after or 'absent'}"
    )


def _lines(found: Diff, top: int | None) -> Iterator[str]:
    if header := found.header_changes:
        yield from (paint("  header (not counted)", "dim"), *map(_change, header))
    for index in range(len(found))[:top]:
        entry = found.entry(index)
        nodes = [node for node in (entry["a"], entry["b"]) if node]
        ids = " → ".join(dict.fromkeys(str(node["id"]) for node in nodes))
        mark, style = _MARKS[entry["kind"]]
        yield (
            paint(f"{mark} <id:{ids}>", style)
            + f" {nodes[0]['type']} {text.clip(nodes[0]['name'], 100)}"
        )
        yield from (_change(Change(**change)) for change in entry["changes"])
    yield paint(found.summary, "bold")
