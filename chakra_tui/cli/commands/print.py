from collections.abc import Iterator

from chakra_tui.cli import options as common
from chakra_tui.cli.command import command
from chakra_tui.cli.options import WORKERS
from chakra_tui.cli.terminal import (
    warn,
    write,
)
from chakra_tui.service.nodes import nodes
from chakra_tui.service.ranks import Scope
from chakra_tui.writing.lines import node_lines
from chakra_tui.writing.selection import Selection


@command(
    "print",
    "print a.0.et --where 'type=coll and comm_size>1MiB'",
    "print traces/ --groups groups.json --where finding:deadlock --format json",
)
@common.scope
@common.output_format()
def run(scope: Scope, form: str) -> int:
    """Print one line for each node."""
    result = nodes(scope, WORKERS)
    is_read = True
    # Reading goes on after a reader has had enough, since damage further on decides the status.
    for batch in result.batches:
        if not is_read:
            continue
        if form == "json":
            is_read = write(_json_lines(batch, scope))
        else:
            is_read = write(node_lines(batch, f"{batch.trace.path}: " if result.files > 1 else ""))
    return int(warn(result.notices))


def _json_lines(batch: Selection, scope: Scope) -> Iterator[str]:
    from chakra_tui.writing.json_text import node_objects, with_members

    origin: dict[str, int | str] = {}
    if len(scope.sets) > 1 or not scope.sets[0].is_lone:
        origin["rank"] = batch.rank
    if len(scope.sets) > 1:
        origin["path"] = batch.trace.path
    return (each + "\n" for each in with_members(node_objects(batch), origin))
