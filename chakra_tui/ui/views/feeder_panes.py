"""What the feeder debugger's panes show at one step of a recorded run."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from chakra_tui import text
from chakra_tui.consumers.feeder import FEEDERS, narration
from chakra_tui.consumers.feeder import run as r
from chakra_tui.consumers.feeder.causes import CAUSE_NAMES, Cause, Causes
from chakra_tui.consumers.feeder.run import FeedOutcome, Run, Settings
from chakra_tui.present.glyphs import sparkline
from chakra_tui.progress import Progress, part, share
from chakra_tui.schema.bulk import Array
from chakra_tui.service.feed import FeedRequest, feed
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui.listing import Entry, Listing, Part, line, paragraph
from chakra_tui.ui.node_line import STATE_STYLES, node_entry
from chakra_tui.ui.session import Session

LIST_TITLES = ("Blocked", "Ready", "In flight", "Unresolved")
_SPARK_POINTS = 2048
Layout = Callable[[int], Listing]


@dataclass
class Recording:
    run: Run
    causes: Causes
    ranked: list[Cause]
    cause_count: int
    take_steps: Array
    fill_steps: Array
    series: dict[str, Array]  # the most nodes in a state, in each slice of the run

    def event(self, index: int) -> str:
        return narration.event(self.run, self.causes, index)


def _peaks(counts: Array, points: int) -> Array:
    """Stretched or squeezed to `points` values, keeping every peak."""
    found: Array = np.maximum.reduceat(counts, np.arange(points) * len(counts) // points)
    return found


def record(trace: TraceModel, settings: Settings, progress: Progress) -> Recording:
    fed = feed(FeedRequest(trace, settings), part(progress, 0, 0.8))
    run, causes = fed.run, fed.causes
    series = {"resident": run.resident_counts(), "ready": run.ready_counts()}
    progress(0.9)
    # Made here, so that no key has to wait for them.
    causes.faults, run.records.of_rows, run.peak_resident, run.never_read  # noqa: B018
    peaks = {name: _peaks(counts, _SPARK_POINTS) for name, counts in series.items()}
    return Recording(run, causes, fed.ranked, fed.cause_count, run.takes + 1, run.fills + 1, peaks)


def gauges(recording: Recording, states: Array, step: int, width: int) -> Listing:
    run, cells = recording.run, max(width - 9, 4)
    position, count = run.position_at(step), max(len(states), 1)
    resident = (states != r.UNREAD) & (states < r.DONE)
    starts = np.arange(cells) * count // cells
    busy = _peaks(resident, cells) if len(states) else np.zeros(cells, bool)
    bar = [
        ("▒", "yellow") if live else ("█", "green") if start < position else ("·", "dim")
        for live, start in zip(busy.tolist(), starts.tolist(), strict=True)
    ]
    at, label = min(position * cells // count, cells - 1), f"read {position:,} of {len(states):,}"
    pointer = f"{label} ▲".rjust(at + 1) if at > len(label) else f"{'▲':>{at + 1}} {label}"
    counts: list[Part] = []
    for state, name in enumerate(r.STATE_NAMES):
        total = np.count_nonzero(states == state)
        if total or state != r.REPLACED:
            counts.append((f"{total:,} {name}  ", STATE_STYLES[state]))
    entries = [Entry([("file     ", "dim"), *bar]), line(" " * 9 + pointer, "dim"), Entry(counts)]
    window = f" of window {run.settings.window:,}" if run.settings.feeder.has_window else ""
    peaks = {"resident": f"peak {run.peak_resident:,}{window}"}
    peaks["ready"] = f"peak {recording.series['ready'].max():,}"
    points = max(cells - len(peaks["resident"]) - 1, 4)
    now = -(-step * points // len(run))
    for name, series in recording.series.items():
        sparks = sparkline(_peaks(series, points) / max(series.max(), 1))
        parts = [(f"{name:<9}", "dim"), (sparks[:now], "cyan"), (sparks[now:], "dim")]
        entries.append(Entry([*parts, (f" {peaks[name]}", "")]))
    return Listing.of(entries)


def _brief(run: Run, record: int) -> Entry:
    row = run.records.row(record)
    name = "(damaged bytes)" if row is None else run.trace.name(row)
    return Entry([(f"{run.records.ids[record]} ", ""), (name, "dim")], [(" ", "")], row)


def lists(session: Session, recording: Recording, states: Array, step: int) -> list[Listing]:
    run, faults = recording.run, recording.causes.faults

    def of_state(state: int) -> Listing:
        records = (states == state).nonzero()[0]
        if state == r.READY and not run.records.graph.index.ascending and len(records) < 100_000:
            records = records[np.argsort(run.records.ids[records], kind="stable")]
        return Listing(len(records), lambda index: _brief(run, int(records[index])))

    def unresolved(index: int) -> Entry:
        record, kind, parent = (int(column[waiting[index]]) for column in faults)
        words = f" {CAUSE_NAMES[kind]}, for {run.records.ids[record]}"
        return Entry([(str(parent), "red"), (words, "dim")], row=run.records.row(record))

    waiting = recording.causes.unresolved(step)
    return [*map(of_state, (r.BLOCKED, r.READY, r.IN_FLIGHT)), Listing(len(waiting), unresolved)]


def log(recording: Recording, step: int, go: Callable[[int], None]) -> Listing:
    run = recording.run

    def entry(index: int) -> Entry:
        kind = run.kinds[index]
        row = run.records.row(int(run.subjects[index])) if kind in (r.TAKE, r.FINISH) else None
        ending = "bold green" if run.outcome is FeedOutcome.DRAINED else "bold red"
        style = {r.FILL: "cyan", r.STOP: ending}.get(kind, "")
        name = "" if row is None or kind != r.TAKE else f"  {run.trace.name(row)}"
        number = (f"{index + 1:>{len(str(len(run)))}}  ", "dim")
        parts = [number, (recording.event(index), style), (name, "dim")]
        return Entry(parts, row=row, action=partial(go, index + 1))

    return Listing(step, entry) if step else Listing.of([line("Not opened yet.", "dim")])


def why(session: Session, recording: Recording, row: int | None, step: int) -> Layout:
    """The chain from a row to its root cause; without one, the outcome and its root causes."""
    run = recording.run

    def outcome(width: int) -> Listing:
        items = paragraph(narration.outcome(run), width, "bold")
        items += [each for note in run.records.notes for each in paragraph(note, width, "dim")]
        if recording.ranked:
            causes = text.plural(recording.cause_count, "root cause")
            items.append(line(f"{causes}, by the nodes that each blocks:", "dim"))
        for cause in recording.ranked:
            like = Entry(row=run.records.row(cause.record))
            first, *rest = paragraph(cause.message, width, "", 9, like)
            head = [(f"{cause.blocks:>7,}  ", "bold red"), (first.parts[0][0].strip(), "")]
            items += [first._replace(parts=head), *rest]
        return Listing.of(items)

    if row is None:
        return outcome
    record = int(run.records.of_rows[row])
    if record < 0:
        words = " ".join(["The feeder never reads this node.", *run.records.notes])
        return lambda width: Listing.of(paragraph(words, width))
    chain = recording.causes.why(record, step)

    def link(index: int) -> Entry:
        record = chain.records[index]
        found = run.records.row(record)
        entry = _brief(run, record) if found is None else node_entry(session, run.trace, found)
        return entry._replace(parts=[("waits for " if index else " " * 10, "dim"), *entry.parts])

    root = Entry(row=run.records.row(chain.records[-1]))
    links = Listing(len(chain.records), link)
    return lambda width: Listing.of(
        [*paragraph(f"Root: {chain.ending}.", width, "bold", 0, root), links]
    )


def comparison(
    session: Session, trace: TraceModel, settings: Settings, progress: Progress
) -> Layout:
    runs = [
        Run(trace, replace(settings, feeder=feeder), share(progress, index, len(FEEDERS)))
        for index, feeder in enumerate(FEEDERS.values())
    ]
    alike = narration.first_difference(runs)
    outcomes = [narration.outcome(run) for run in runs]
    nexts = []
    for feeder, run in zip(FEEDERS, runs, strict=True):
        if alike is not None and alike < len(run.takes):
            entry = _brief(run, int(run.subjects[run.takes[alike]]))
            nexts.append(entry._replace(parts=[(f"  {feeder:<7}takes ", ""), *entry.parts]))
        elif alike is not None:
            nexts.append(line(f"  {feeder:<7}has {run.outcome}"))

    def layout(width: int) -> Listing:
        items = []
        for feeder, run, words in zip(FEEDERS, runs, outcomes, strict=True):
            first, *rest = paragraph(
                words, width, "green" if run.outcome is FeedOutcome.DRAINED else "red", 7
            )
            items += [
                Entry([(f"{feeder:<7}", "bold"), (first.parts[0][0].strip(), first.parts[0][1])]),
                *rest,
            ]
        if alike is None:
            return Listing.of(
                [*items, line("All three issue the same nodes in the same order.", "bold")]
            )
        return Listing.of(
            [*items, line(f"They first part after {text.plural(alike, 'node')}:", "bold"), *nexts]
        )

    return layout
