from argparse import ArgumentParser, ArgumentTypeError, Namespace

from chakra_tui import text
from chakra_tui.checks.report import Filter, check_sets
from chakra_tui.checks.workers import process_pool
from chakra_tui.cli import arguments as common
from chakra_tui.cli.check import report_lines
from chakra_tui.cli.terminal import paint, progress_bar, show, show_json
from chakra_tui.fixing.edits import Options, parse_assignments
from chakra_tui.fixing.fix import fix


def _assignment(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not equals:
        raise ArgumentTypeError(f"expected NAME=VALUE, not {word!r}")
    return name.strip(), value


def add_arguments(parser: ArgumentParser) -> None:
    common.add_sets(parser)
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to write")
    common.add_judging(parser)
    parser.add_argument(
        "--unsafe", action="store_true", help="also fixes that lose or guess something"
    )
    parser.add_argument(
        "--set",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="with --unsafe: the value for a missing attribute",
    )
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    assignments = parse_assignments(dict(arguments.set))
    options = Options(arguments.consumer, arguments.unsafe, assignments, arguments.window)
    with progress_bar("fixing") as progress:
        repair = fix(common.sets_of(arguments), arguments.output, options, progress)
    with process_pool(repair.sets) as pool, progress_bar("checking") as progress:
        check = check_sets(
            repair.sets,
            pool,
            progress,
            window=arguments.window,
            remote_memory=arguments.remote_memory,
        )
    shown = Filter(arguments.consumer)
    if arguments.format == "json":
        show_json(repair.as_json() | {"remaining": check.as_json(shown)})
    else:
        written = (
            f"Wrote {text.plural(len(repair.changes), 'file')} to {text.safe(arguments.output)}."
        )
        remains = " What remains:" if check.findings(shown) else ""
        show(
            [*(repair.lines() or ["Nothing to change."]), "", paint(written + remains, "bold"), ""]
        )
        show(report_lines(check, shown))
    return int(shown.fails(check.findings(shown)) or bool(repair.skipped))
