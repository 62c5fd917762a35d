from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from chakra_tui import operations, text
from chakra_tui.analysis.stats import GROUPINGS, size_class_label
from chakra_tui.checks.workers import process_pool
from chakra_tui.cli import arguments as common
from chakra_tui.cli.terminal import progress_bar, show, show_json, table, warn

_SORTS = {"nodes": "nodes", "time": "duration_micros", "bytes": "bytes", "value": "value"}


def add_arguments(parser: ArgumentParser) -> None:
    common.add_sets(parser, groups=False)
    fields = f"{', '.join(GROUPINGS)} or any attribute"
    parser.add_argument("--by", default="type", metavar="FIELD", help=fields)
    common.add_where(parser)
    parser.add_argument("--sort", choices=_SORTS, default="nodes")
    parser.add_argument(
        "--top", type=common.at_least(1), default=30, metavar="N", help="rows of text"
    )
    parser.add_argument(
        "--attributes", action="store_true", help="list every attribute with its stored types"
    )
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    sets = common.sets_of(arguments)
    with process_pool(sets) as pool, progress_bar("reading") as progress:
        found = operations.statistics(
            sets, arguments.by, arguments.where, arguments.attributes, pool, progress
        )
    result = found.value.as_json(arguments.by, _SORTS[arguments.sort])
    if arguments.format == "json":
        show_json(result | {"problems": found.problems})
    else:
        show(stats_lines(result, _SORTS[arguments.sort], arguments.top))
    warn(found.problems)
    return int(bool(found.problems))


def stats_lines(result: dict[str, Any], sort: str, top: int) -> Iterator[str]:
    yield (
        f"{text.plural(result['nodes'], 'node')}, {result['data_deps']:,} data and "
        f"{result['ctrl_deps']:,} control dependencies\n"
    )
    groups, measure = result["groups"], "nodes" if sort == "value" else sort
    largest = max((group[measure] for group in groups), default=0) or 1
    rows = [
        (
            text.clip(group["value"], 36),
            f"{group['nodes']:,}",
            text.duration(group["duration_micros"]),
            text.size(group["bytes"]),
            text.bar(group[measure] / largest, 10),
        )
        for group in groups[:top]
    ]
    yield from table((text.safe(result["by"]), "nodes", "time", "bytes", ""), rows, left=(0, 4))
    if len(groups) > top:
        yield f"and {len(groups) - top:,} more; see --top"
    if sizes := result["message_sizes"]:
        most = max(each["nodes"] for each in sizes)
        histogram = [
            (
                size_class_label(x["below"].bit_length() - 1),
                f"{x['nodes']:,}",
                text.bar(x["nodes"] / most, 30),
            )
            for x in sizes
        ]
        yield from ("", *table(("message size", "nodes", ""), histogram, left=(2,)))
    if census := result.get("attributes"):
        entries = [
            (text.clip(x["name"], 36), x["type"], f"{x['count']:,}", "odd" * x["odd"])
            for x in census
        ]
        yield from ("", *table(("attribute", "stored as", "count", ""), entries, left=(0, 1)))
