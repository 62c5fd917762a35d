"""Where the time goes."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from chakra_tui import text
from chakra_tui.analysis.timeline import Busy, Figures, RankTimes
from chakra_tui.present import Json
from chakra_tui.present.glyphs import sparkline
from chakra_tui.present.notices import notices_json
from chakra_tui.service.timeline import TimelineResult
from chakra_tui.trace.notices import Notice


def describe_figures(figures: Figures) -> str:
    named = {
        "compute": figures.compute_micros,
        "communication": figures.communication_micros,
        "overlap": figures.overlap_micros,
        "exposed": figures.exposed_communication_micros,
    }
    return ", ".join(f"{name} {text.duration(micros)}" for name, micros in named.items())


def busy_glyphs(busy: Busy, start: float, span: float, width: int) -> str:
    """One cell for each slice of time, as high as the slice is busy."""
    return sparkline(busy.fractions(np.linspace(start, start + max(span, 1e-3), width + 1)))


def times_json(times: RankTimes) -> Json:
    return {
        "basis": times.basis.value,
        "statement": times.statement,
        **asdict(times.figures),
        "lanes": [
            {
                "lane": lane.title,
                "kind": lane.kind.value,
                "nodes": lane.nodes,
                "busy_micros": round(lane.busy.total, 3),
            }
            for lane in times.lanes
        ],
    }


def trace_times_json(times: RankTimes, notices: Sequence[Notice]) -> Json:
    return times_json(times) | notices_json(notices)


def timeline_json(result: TimelineResult) -> Json:
    """The first rank's figures, and all ranks' under `ranks`."""
    ranks = [{"rank": each.rank} | times_json(each) for each in result.ranks]
    return ranks[0] | {"ranks": ranks} | notices_json(result.notices)
