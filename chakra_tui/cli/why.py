from argparse import ArgumentParser, Namespace

from chakra_tui.analysis.paths import why_json
from chakra_tui.cli import arguments as common
from chakra_tui.cli.node_table import node_table
from chakra_tui.cli.terminal import show, show_json


def add_arguments(parser: ArgumentParser) -> None:
    common.add_trace(parser)
    parser.add_argument("waiter", type=common.at_least(0), metavar="B", help="the id that waits")
    parser.add_argument(
        "awaited", type=common.at_least(0), metavar="A", help="the id that it waits for"
    )
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    trace = common.trace_of(arguments)
    result = why_json(trace, arguments.waiter, arguments.awaited)
    if arguments.format == "json":
        show_json(result)
    elif result["waits"]:
        show(node_table(result["path"], "through", [x.get("through", "") for x in result["path"]]))
    else:
        show([f"Node {arguments.waiter} does not wait for node {arguments.awaited}."])
    return int(bool(trace.damage))
