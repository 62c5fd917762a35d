"""A run's result as data, for `feed` and the Python API."""

from typing import Any

import numpy as np

from chakra_tui.consumers.feeder import narration
from chakra_tui.consumers.feeder.causes import Causes
from chakra_tui.consumers.feeder.run import Run


def outcome_of(run: Run, log: bool = False) -> dict[str, Any]:
    causes, settings = Causes(run), run.settings
    ranked, total = causes.ranked()
    v3 = not settings.feeder.has_window
    result = {
        "outcome": run.outcome.value,
        # v3 promises no order.
        "issued": (np.sort(run.issued) if v3 else run.issued).tolist(),
        "path": run.trace.path,
        "feeder": settings.feeder.name,
        "window": None if v3 else settings.window,
        "in_flight": settings.in_flight,
        "nodes": len(run.trace),
        "never_read": run.never_read,
        "peak_resident": run.peak_resident,
        "summary": narration.outcome(run),
        "notes": run.records.notes,
        "cause_count": total,
        "causes": [
            {
                "kind": c.kind,
                "node": c.node,
                "parent": c.parent,
                "blocks": c.blocks,
                "message": c.message,
            }
            for c in ranked
        ],
    }
    if log:
        result["log"] = [narration.event(run, causes, index) for index in range(len(run))]
    return result
