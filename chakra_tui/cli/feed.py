from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from chakra_tui import text
from chakra_tui.cli import arguments as common
from chakra_tui.cli.terminal import paint, progress_bar, show, show_json, wrapped
from chakra_tui.consumers.feeder import FEEDERS, narration
from chakra_tui.consumers.feeder.causes import Causes
from chakra_tui.consumers.feeder.outcome import outcome_of
from chakra_tui.consumers.feeder.run import Run, Settings


def add_arguments(parser: ArgumentParser) -> None:
    common.add_trace(parser)
    parser.add_argument("--feeder", choices=FEEDERS, default="window")
    common.add_window(parser)
    parser.add_argument(
        "--in-flight", type=common.at_least(1), default=1, metavar="K", help="nodes running at once"
    )
    parser.add_argument("--log", action="store_true", help="list every event")
    common.add_format(parser)


def run(arguments: Namespace) -> int:
    trace = common.trace_of(arguments, quiet=True)
    with progress_bar("feeding") as progress:
        fed = Run(
            trace,
            Settings(FEEDERS[arguments.feeder], arguments.window, arguments.in_flight),
            progress,
        )
    if arguments.format == "json":
        show_json(outcome_of(fed, arguments.log))
    else:
        show(_lines(fed, arguments.log))
    return int(fed.outcome != "drained")


def _lines(fed: Run, log: bool) -> Iterator[str]:
    causes = Causes(fed)
    for index in range(len(fed) - 1 if log else 0):
        yield f"{index + 1:>7}  {narration.event(fed, causes, index)}"
    yield f"{text.safe(fed.trace.path)}: {fed.settings}"
    style = "error" if fed.outcome != "drained" else "warning" if fed.never_read else "good"
    yield from (paint(line, style) for line in wrapped(narration.outcome(fed)))
    yield f"At most {text.plural(fed.peak_resident, 'node')} resident."
    for note in fed.records.notes:
        yield from wrapped(note)
    ranked, total = causes.ranked(10)
    if ranked:
        yield f"\n{text.plural(total, 'root cause')}, by the nodes that each blocks:"
    for cause in ranked:
        yield from wrapped(cause.message, f"{cause.blocks:>9,}  ", " " * 11)
