from argparse import ArgumentParser, Namespace

from chakra_tui.analysis.paths import neighbours_json
from chakra_tui.cli import arguments as common
from chakra_tui.cli.node_table import node_table
from chakra_tui.cli.terminal import show, show_json


def add_arguments(parser: ArgumentParser) -> None:
    common.add_trace(parser)
    parser.add_argument("node", type=common.at_least(0), metavar="ID")
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    trace = common.trace_of(arguments)
    result = neighbours_json(trace, arguments.node)
    if arguments.format == "json":
        show_json(result)
    else:
        parents, dependents = result["parents"], result["dependents"]
        roles = ["parent"] * len(parents) + ["→"] + ["dependent"] * len(dependents)
        show(node_table([*parents, result["node"], *dependents], "", roles))
    return int(bool(trace.damage))
