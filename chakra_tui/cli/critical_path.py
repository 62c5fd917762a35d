from argparse import ArgumentParser, Namespace

from chakra_tui import text
from chakra_tui.analysis.paths import critical_path_json
from chakra_tui.cli import arguments as common
from chakra_tui.cli.node_table import node_table
from chakra_tui.cli.terminal import progress_bar, show, show_json, table


def add_arguments(parser: ArgumentParser) -> None:
    common.add_trace(parser)
    parser.add_argument("--slack", action="store_true", help="also list every node's slack")
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    trace = common.trace_of(arguments)
    with progress_bar("searching") as progress:
        result = critical_path_json(trace, arguments.slack, progress)
    if arguments.format == "json":
        show_json(result)
        return int(bool(trace.damage))
    if path := result["path"]:
        show(node_table(path, "ends at", [text.duration(x["finish_micros"]) for x in path]))
        length = text.duration(result["length_micros"])
        show([f"The critical path takes {length} through {text.plural(len(path), 'node')}."])
    if slack := result.get("slack"):
        show(
            [
                "",
                *table(
                    ("id", "slack"),
                    [(str(x["id"]), text.duration(x["slack_micros"])) for x in slack],
                ),
            ]
        )
    show(filter(None, [result["statement"]]))
    return int(bool(trace.damage))
