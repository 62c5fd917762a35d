from collections.abc import Iterator

from chakra_tui import text
from chakra_tui.cli import options as common
from chakra_tui.cli.command import command
from chakra_tui.cli.options import WORKERS
from chakra_tui.cli.tables import table
from chakra_tui.cli.terminal import (
    BOLD,
    paint,
    progress_bar,
    room_for,
    show,
    show_json,
    warn,
    wrapped,
)
from chakra_tui.present.timeline import busy_glyphs, describe_figures, timeline_json
from chakra_tui.service.opening import OpenRequest, only_set
from chakra_tui.service.timeline import TimelineRequest, TimelineResult, timeline


@command("timeline", "timeline a.0.et", "timeline traces/ --format json")
@common.sets(groups=False)
@common.output_format()
def run(inputs: OpenRequest, form: str) -> int:
    """Show compute, communication and their overlap."""
    request = TimelineRequest(only_set(common.sets_in(inputs)))
    with progress_bar("scheduling") as progress:
        result = timeline(request, progress, WORKERS)
    if form == "json":
        show_json(timeline_json(result))
    else:
        show(_lines(result))
    return int(warn(result.notices))


def _lines(result: TimelineResult) -> Iterator[str]:
    width = room_for(48, beside=28)
    for times in result.ranks:
        length = times.figures.length_micros
        label = f"rank {times.rank}: " if len(result.ranks) > 1 else ""
        yield paint(label + text.duration(length), BOLD)
        rows = [
            (lane.title, text.duration(lane.busy.total), busy_glyphs(lane.busy, 0, length, width))
            for lane in times.lanes
        ]
        yield from table(("lane", "busy", ""), rows, left=(0, 2))
        yield from wrapped(describe_figures(times.figures))
        yield ""
    yield from wrapped(result.ranks[0].statement)
