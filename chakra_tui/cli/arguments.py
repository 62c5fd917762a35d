"""Arguments that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence

from chakra_tui.cli.terminal import progress_bar, warn
from chakra_tui.reading.containers.discover import ReadOptions, discover
from chakra_tui.reading.load import load
from chakra_tui.reading.protobuf.generations import SCHEMAS
from chakra_tui.trace.finding import CONSUMERS
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.rankset import RankSet

PATH_HELP = "a file, - for stdin, a folder, a glob, an archive or a rank prefix"


def at_least(minimum: int) -> Callable[[str], int]:
    def whole_number(word: str) -> int:
        digits = word.replace(",", "").replace("_", "")
        if not digits.isdecimal() or len(digits) > 30 or int(digits) < minimum:
            raise ArgumentTypeError(f"expected a whole number from {minimum} up, not {word!r}")
        return int(digits)

    return whole_number


def add_reading(parser: ArgumentParser, ranks: bool = True, groups: bool = False) -> None:
    if groups:
        parser.add_argument("--groups", metavar="FILE", help="the communicator-group file")
    if ranks:
        parser.add_argument(
            "--ranks", type=at_least(0), metavar="N", help="the run's number of ranks"
        )
    parser.add_argument(
        "--schema", choices=SCHEMAS, metavar="V", help=f"do not guess: {', '.join(SCHEMAS)}"
    )
    parser.add_argument(
        "--passes", type=at_least(1), default=1, metavar="N", help="of a text workload"
    )


def add_sets(parser: ArgumentParser, groups: bool = True) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help=PATH_HELP)
    add_reading(parser, groups=groups)


def add_trace(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs=1, metavar="PATH", help=PATH_HELP)
    parser.add_argument(
        "--rank", type=at_least(0), metavar="R", help="of a set (default: the first)"
    )
    add_reading(parser)


def add_format(parser: ArgumentParser, *others: str) -> None:
    parser.add_argument("--format", choices=("text", "json", *others), default="text")


def add_where(parser: ArgumentParser) -> None:
    parser.add_argument("--where", metavar="QUERY", help="only these nodes, as in 'comm_size>1MiB'")


def add_window(parser: ArgumentParser) -> None:
    from chakra_tui.consumers.feeder import DEFAULT_WINDOW

    parser.add_argument(
        "--window",
        type=at_least(1),
        default=DEFAULT_WINDOW,
        metavar="N",
        help="ETFeeder's window (default: %(default)s)",
    )


def add_remote_memory(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--remote-memory", action="store_true", help="ASTRA-sim has remote memory configured"
    )


def add_judging(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--for", dest="consumer", choices=CONSUMERS, help="only this consumer matters"
    )
    add_window(parser)
    add_remote_memory(parser)


def read_options(arguments: Namespace) -> ReadOptions:
    ranks, groups = getattr(arguments, "ranks", None), getattr(arguments, "groups", None)
    return ReadOptions(ranks, groups, arguments.schema, arguments.passes)


def sets_of(arguments: Namespace, paths: Sequence[str] = ()) -> list[RankSet]:
    if where := getattr(arguments, "where", None):
        from chakra_tui.analysis.syntax import parse

        # A slip in the query should not wait for a large file.
        if where.strip():
            parse(where)
    return discover(paths or arguments.paths, read_options(arguments))


def trace_of(arguments: Namespace, path: str = "", quiet: bool = False) -> TraceModel:
    from chakra_tui import operations

    sets = sets_of(arguments, [path] if path else ())
    with progress_bar("reading") as progress:
        trace = load(operations.member_of(sets, arguments.rank), progress)
    if not quiet:
        warn(operations.damage_notice(trace))
    return trace


def status(unreadable: Sequence[str], failed: bool) -> int:
    warn(unreadable)
    return 2 if unreadable else int(failed)
