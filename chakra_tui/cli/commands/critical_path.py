from collections.abc import Iterator

import click

from chakra_tui import text
from chakra_tui.cli import options as common
from chakra_tui.cli.command import command
from chakra_tui.cli.tables import node_table, table
from chakra_tui.cli.terminal import (
    progress_bar,
    show,
    show_json,
    warn,
)
from chakra_tui.present.paths import critical_path_json
from chakra_tui.service.paths import CriticalPathResult, critical_path
from chakra_tui.trace.model import TraceModel


@command(
    "critical-path", "critical-path a.0.et", "critical-path traces/ --rank 3 --slack --format json"
)
@common.one_trace
@click.option("--slack", is_flag=True, help="Also list every node's slack.")
@common.output_format()
def run(trace: TraceModel, slack: bool, form: str) -> int:
    """Show the longest chain by duration."""
    with progress_bar("searching") as progress:
        result = critical_path(trace, progress)
    if form == "json":
        show_json(critical_path_json(result, slack))
    else:
        show(_lines(result, slack))
    return int(warn(result.notices))


def _lines(result: CriticalPathResult, with_slack: bool) -> Iterator[str]:
    if result.path.length is not None:
        nodes, finishes = zip(*result.steps(), strict=True)
        yield from node_table(nodes, "ends at", list(map(text.duration, finishes)))
        length = text.duration(result.path.length)
        yield f"The critical path takes {length} through {text.plural(len(nodes), 'node')}."
        if with_slack:
            rows = [(str(node), text.duration(slack)) for node, slack in result.slack()]
            yield from ("", *table(("id", "slack"), rows))
    if result.path.statement:
        yield result.path.statement
