from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from chakra_tui import operations, text
from chakra_tui.analysis.timeline import Overview, busy_glyphs, describe_figures, overview
from chakra_tui.checks.workers import process_pool
from chakra_tui.cli import arguments as common
from chakra_tui.cli.terminal import paint, progress_bar, show, show_json, table, warn, wrapped


def add_arguments(parser: ArgumentParser) -> None:
    common.add_sets(parser, groups=False)
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    rank_set = operations.only_set(common.sets_of(arguments))
    with process_pool([rank_set]) as pool, progress_bar("scheduling") as progress:
        found = operations.over_ranks(rank_set.members, overview, pool, progress)
    if arguments.format == "json":
        ranks = [{"rank": each.rank, **each.facts} for each in found.value]
        show_json(ranks[0] | {"ranks": ranks, "problems": found.problems})
    else:
        show(line for each in found.value for line in _lines(each, len(found.value) > 1))
        show(wrapped(found.value[0].facts["statement"]))
    warn(found.problems)
    return int(bool(found.problems))


def _lines(times: Overview, ranked: bool) -> Iterator[str]:
    length = times.facts["length_micros"]
    yield paint(f"rank {times.rank}: " * ranked + text.duration(length), "bold")
    rows = [
        (title, text.duration(busy.total), busy_glyphs(busy, 0, length, 48))
        for title, _, busy in times.lanes
    ]
    yield from table(("lane", "busy", ""), rows, left=(0, 2))
    yield describe_figures(times.facts) + "\n"
