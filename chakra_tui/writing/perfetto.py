"""Trace Event JSON, for Perfetto: a process for each rank and a track for each lane."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from chakra_tui.analysis.timeline import Lane, Timeline, timeline
from chakra_tui.progress import part
from chakra_tui.schema.messages import type_name
from chakra_tui.writing.lines import particulars
from chakra_tui.writing.output_format import OutputFormat
from chakra_tui.writing.selection import Selection, encoded

_MAX_TRACKS = 64


def write_perfetto(selections: Iterable[Selection]) -> Iterator[bytes]:
    yield b'{"displayTimeUnit": "ns", "traceEvents": ['
    events = (",\n" + json.dumps(event) for each in selections for event in _events(each))
    for index, chunk in enumerate(encoded(events)):
        yield chunk if index else chunk[1:]
    yield b"\n]}\n"


def _tracks(times: Timeline, rows: np.ndarray) -> list[int]:
    """Slices on one track must nest or follow each other, so overlapping ones move down."""
    stacks: list[list[float]] = []
    tracks = []
    for start, end in zip(times.starts[rows].tolist(), times.ends[rows].tolist(), strict=True):
        for track, stack in enumerate(stacks):
            while stack and stack[-1] <= start + 1e-4:
                stack.pop()
            if not stack or end <= stack[-1] or track == _MAX_TRACKS:
                break
        else:
            track = len(stacks)
            stacks.append([])
        stacks[track].append(end)
        tracks.append(track)
    return tracks


def _events(selection: Selection) -> Iterator[dict[str, Any]]:
    trace, rank = selection.trace, selection.rank
    times = timeline(trace, part(selection.progress, 0, 0.1))
    yield {"ph": "M", "name": "process_name", "pid": rank, "args": {"name": f"rank {rank}"}}
    yield {"ph": "M", "name": "process_labels", "pid": rank, "args": {"labels": times.statement}}
    chosen, threads = np.zeros(len(trace), bool), np.zeros(len(trace), np.int64)
    chosen[selection.rows] = True
    first = 1
    for lane in times.lanes:
        rows = lane.rows[chosen[lane.rows]]
        rows = rows[np.lexsort((-times.ends[rows], times.starts[rows]))]
        tracks = _tracks(times, rows)
        threads[rows] = np.array(tracks, np.int64) + first
        for track in range(max(tracks, default=-1) + 1):
            yield _thread_name(rank, first + track, lane, track)
        first += max(tracks, default=-1) + 1
    for row, node in selection.nodes():
        if threads[row]:
            start, end = float(times.starts[row]), float(times.ends[row])
            yield {
                "ph": "X",
                "name": node.name,
                "cat": type_name(node.type),
                "pid": rank,
                "tid": int(threads[row]),
                "ts": times.origin + round(start, 3),
                "dur": round(end - start, 3),
                "args": {"id": node.id, "details": " ".join(particulars(node))},
            }


def _thread_name(rank: int, thread: int, lane: Lane, track: int) -> dict[str, Any]:
    name = lane.title + (f" ({track + 1})" if track else "")
    return {"ph": "M", "name": "thread_name", "pid": rank, "tid": thread, "args": {"name": name}}


PERFETTO = OutputFormat(suffixes=(".perfetto.json", ".perfetto"), write_set=write_perfetto)
