import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from chakra_tui import operations, text
from chakra_tui.cli import arguments as common
from chakra_tui.cli.terminal import progress_bar, show_json, warn
from chakra_tui.writing.atomic import STDOUT
from chakra_tui.writing.export import FORMATS, format_for


def add_arguments(parser: ArgumentParser) -> None:
    common.add_sets(parser, groups=False)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="- for stdout")
    parser.add_argument(
        "--to", type=str.lower, choices=FORMATS, metavar="FORMAT", help=", ".join(FORMATS)
    )
    common.add_where(parser)
    number = common.at_least(0)
    parser.add_argument(
        "--around", type=number, metavar="ID", help="only this node's neighbourhood"
    )
    parser.add_argument("--depth", type=number, default=2, metavar="N", help="of it (default: 2)")
    parser.add_argument("--rank", type=number, metavar="R", help="only this rank of a set")
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    form = format_for(arguments.output, arguments.to)
    rank_set = operations.only_set(common.sets_of(arguments))
    if arguments.rank is not None:
        member = operations.member_of([rank_set], arguments.rank)
        rank_set = replace(rank_set, members=(member,), ranks=None)
    request = operations.ExportRequest(
        arguments.output, form, arguments.where, arguments.around, arguments.depth
    )
    with progress_bar("exporting") as progress:
        result = operations.export_set(rank_set, request, progress)
    written = result.value
    if arguments.format == "json" and arguments.output != STDOUT:
        show_json({"written": written, "problems": result.problems})
    elif arguments.output != STDOUT:
        names = written[0] + (f" to {written[-1]}" if len(written) > 1 else "")
        print(f"Wrote {text.safe(names)}", file=sys.stderr)
    warn(result.problems)
    return int(bool(result.problems))
