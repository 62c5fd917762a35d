import sys
from argparse import ArgumentParser, Namespace

import numpy as np

from chakra_tui import operations
from chakra_tui.cli import arguments as common
from chakra_tui.cli.terminal import warn
from chakra_tui.errors import TraceError
from chakra_tui.reading.load import load, snapshots
from chakra_tui.trace.rankset import Member
from chakra_tui.writing.lines import node_lines
from chakra_tui.writing.selection import Selection


def add_arguments(parser: ArgumentParser) -> None:
    common.add_sets(parser, groups=False)
    common.add_where(parser)
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    members = [member for each in common.sets_of(arguments) for member in each.members]
    problems = []
    for member in members:
        try:
            problems += _print(member, arguments, f"{member.path}: " if len(members) > 1 else "")
        except TraceError as error:
            if len(members) == 1 or hasattr(error, "position"):
                raise
            problems.append(str(error))
    warn(problems)
    return int(bool(problems))


def _print(member: Member, arguments: Namespace, prefix: str) -> list[str]:
    printed = 0
    # A query may be about any part of the file, so it waits for all of it.
    for trace in [load(member)] if arguments.where else snapshots(member):
        where = arguments.where
        rows = operations.rows_matching(trace, where) if where else np.arange(printed, len(trace))
        if arguments.format == "json":
            from chakra_tui.writing.json_text import node_objects

            sys.stdout.writelines(line + "\n" for line in node_objects(Selection(trace, rows)))
        else:
            sys.stdout.writelines(node_lines(Selection(trace, rows), prefix))
        sys.stdout.flush()
        printed = len(trace)
    return operations.damage_notice(trace)
