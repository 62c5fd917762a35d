from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from chakra_tui import text
from chakra_tui.checks.report import check_sets
from chakra_tui.checks.workers import process_pool
from chakra_tui.cli import arguments as common
from chakra_tui.cli.terminal import paint, progress_bar, show, show_json, table, wrapped
from chakra_tui.consumers.astra.dry_run import DryRun

_SHOWN = 20


def add_arguments(parser: ArgumentParser) -> None:
    common.add_sets(parser)
    parser.add_argument("--replay", action="store_true", help="replay mode: every node is a timer")
    common.add_remote_memory(parser)
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    sets = common.sets_of(arguments)
    modes = {"replay": arguments.replay, "remote_memory": arguments.remote_memory}
    with process_pool(sets) as pool, progress_bar("simulating") as progress:
        check = check_sets(sets, pool, progress, rules=False, **modes)
    runs = [report.run for report in check.reports]
    if arguments.format == "json":
        show_json(check.runs_as_json())
    else:
        show(
            line
            for index, each in enumerate(runs)
            for line in [""] * bool(index) + list(_lines(each))
        )
    return common.status(check.unreadable, any(each.outcome != "finishes" for each in runs))


def _lines(result: DryRun) -> Iterator[str]:
    style = "good" if result.outcome == "finishes" else "error"
    yield from (
        paint(x, style) for x in wrapped(f"{result.path}: ASTRA-sim {result.summary}", "", "  ")
    )
    if result.message:
        yield f"Its message contains: {result.message}"
    for note in result.notes:
        yield from wrapped(note, "warning: " if "depends on timing" in note else "", "  ")
    if rows := result.rank_rows():
        heading = ("ranks", "done", "nodes", "time" * bool(result.time_ns))
        yield from ("", *table(heading, rows[:_SHOWN]))
        yield from [f"and {len(rows) - _SHOWN:,} more; see --format json"] * (len(rows) > _SHOWN)
    for chain in result.chains[:5] if result.outcome == "stalls" else ():
        yield "\n" + paint(f"{chain.rule}, which stalls {text.rank_list(chain.ranks)}:", "bold")
        for line in chain.lines(_SHOWN):
            yield from wrapped(line[1], "  ", "      ")
    if len(result.chains) > 5:
        yield f"\nand {text.plural(len(result.chains) - 5, 'more cause')}; see --format json"
    yield ""
    yield from (paint(line, "dim") for line in wrapped(f"Assumes {result.assumes}."))
