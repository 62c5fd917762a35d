from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from chakra_tui import operations, text
from chakra_tui.analysis.traffic import SHADES, Traffic, shades
from chakra_tui.checks.workers import process_pool
from chakra_tui.cli import arguments as common
from chakra_tui.cli.terminal import paint, progress_bar, show, show_json, table, warn

_CELLS = 32


def add_arguments(parser: ArgumentParser) -> None:
    common.add_sets(parser)
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    rank_set = operations.only_set(common.sets_of(arguments))
    with process_pool([rank_set]) as pool, progress_bar("reading") as progress:
        found = operations.traffic(rank_set, pool, progress)
    if arguments.format == "json":
        show_json(found.value.as_json() | {"problems": found.problems})
    else:
        show(_lines(found.value))
    warn(found.problems)
    return int(bool(found.problems))


def _lines(traffic: Traffic) -> Iterator[str]:
    if len(traffic.senders):
        step = -(-traffic.ranks // _CELLS)
        grid = traffic.grid(0, 0, step, -(-traffic.ranks // step))
        cell = f", {step} ranks a cell" if step > 1 else ""
        yield paint(f"Point-to-point bytes: senders down, receivers across{cell}", "bold")
        yield " " * 6 + "".join(f"{rank:<8}" for rank in range(0, traffic.ranks, 4 * step))
        for index, row in enumerate(shades(grid)):
            yield f"{index * step:>5} " + "".join(glyph * 2 for glyph in row)
        yield f"{SHADES[0]} none, {SHADES[1:]} by quarters of {text.size(grid.max())}\n"
    else:
        yield "No point-to-point messages.\n"
    rows = [
        (text.clip(g.title, 20), f"{g.collectives:,}", text.size(g.bytes), g.member_list)
        for g in traffic.groups
    ]
    yield from (
        table(("group", "collectives", "bytes", "ranks"), rows, (0, 3))
        if rows
        else ["No collectives."]
    )
