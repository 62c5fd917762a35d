"""The timeline: the lanes of one rank, or all ranks together."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from textual import events

from chakra_tui import text
from chakra_tui.analysis import timeline as times
from chakra_tui.analysis.timeline import Basis, Busy, Figures, LaneKind, RankTimes, Timeline
from chakra_tui.present.glyphs import to_ascii
from chakra_tui.present.timeline import busy_glyphs, describe_figures
from chakra_tui.progress import Progress
from chakra_tui.schema.bulk import Array
from chakra_tui.service import timeline as service
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui.inputs import Inputs
from chakra_tui.ui.keys import key
from chakra_tui.ui.state.environment import WORKERS
from chakra_tui.ui.state.workspace import Workspace
from chakra_tui.ui.targets import ToNode, ToView
from chakra_tui.ui.themes import Ink
from chakra_tui.ui.views.base import View
from chakra_tui.ui.widgets.listing import Entry, Listing, Part, paragraph
from chakra_tui.ui.widgets.pane import Pane

_LABEL, _TICK = 16, 14
_INKS = {LaneKind.CPU: Ink.CPU, LaneKind.COMPUTE: Ink.COMPUTE, LaneKind.COMMUNICATION: Ink.NETWORK}


class _Lanes(Pane):
    def __init__(self, view: "_TimeView") -> None:
        super().__init__(id="lanes")
        self._view, self.has_cursor = view, False

    def action_move(self, by: int) -> None:
        self._view.pick(self._view.lane + by)

    def action_page(self, by: int) -> None:
        self.action_move(by * max(self.page // 2, 1))

    def action_edge(self, last: bool) -> None:
        self._view.pick(10**9 if last else 0)

    def action_activate(self) -> None:
        self._view.open_lane()

    def clicked(self, index: int, x: int, is_double: bool) -> None:
        self._view.pick(index // self._view.lines_per_lane, self._view.time_at(x))
        if is_double:
            self.action_activate()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, -1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, 1)

    def _wheel(self, event: events.MouseEvent, direction: int) -> None:
        event.prevent_default().stop()
        self._view.action_magnify(direction, self._view.time_at(event.x - self.gutter.left - 1))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and event.delta_x:
            self._view.action_pan(-event.delta_x / self._view.cells)


class _TimeView(View):
    """Zooming and panning."""

    lines_per_lane = 1
    BINDINGS = [
        key("plus", "magnify(1)", "Zoom in", "zoom in"),
        key("minus", "magnify(-1)", "Zoom out", "out"),
        key("right_parenthesis,shift+right", "pan(0.25)", "Pan to later times", "pan"),
        key("left_parenthesis,shift+left", "pan(-0.25)", "Pan to earlier times"),
        key("equals_sign", "fit", "Show the whole run"),
    ]

    def __init__(self, workspace: Workspace, page: str) -> None:
        super().__init__(workspace, page)
        self.lanes, self.totals = self.pane(_Lanes(self)), Pane("Totals", id="totals")
        self.totals.can_focus = self.totals.has_cursor = False
        self.start, self.span, self.length, self.lane = 0.0, 1.0, 1.0, 0

    def compose(self) -> Iterator[Pane]:
        yield from (self.lanes, self.totals)

    def forget(self) -> None:
        super().forget()
        self.totals.set_note("")
        self.totals.say("")

    def pick(self, lane: int, time: float | None = None) -> None:
        raise NotImplementedError

    def open_lane(self) -> None:
        raise NotImplementedError

    def draw(self) -> None:
        raise NotImplementedError

    def focus_time(self) -> float:
        return self.start + self.span / 2

    @property
    def cells(self) -> int:
        return max(self.lanes.text_width - _LABEL, 4)

    def time_at(self, x: int) -> float:
        return self.start + self.span * min(max((x - _LABEL + 0.5) / self.cells, 0), 1)

    def ruler(self) -> list[Part]:
        cells = self.cells
        scale, unit = (1e3, "ms") if self.start + self.span >= 1e4 else (1, "us")
        places = max(0, 1 - int(np.floor(np.log10(self.span / cells * _TICK / scale))))
        moments = ((self.start + self.span * x / cells) / scale for x in range(0, cells - 6, _TICK))
        ticks = "".join(f"│{moment:,.{places}f}"[:_TICK].ljust(_TICK) for moment in moments)
        return [(f"{unit:>{_LABEL - 1}} {ticks.rstrip()}", Ink.MUTED)]

    def lane_entry(self, index: int, title: str, glyphs: str, kind: LaneKind) -> Entry:
        label = f"{text.clip(title, _LABEL - 1):<{_LABEL - 1}}"
        return Entry(
            [
                (label, Ink.CHOSEN if index == self.lane else Ink.PLAIN),
                (" ", Ink.PLAIN),
                (glyphs, _INKS[kind]),
            ]
        )

    def show_totals(self, note: str, figures: Figures, statement: str) -> None:
        def layout(width: int) -> Listing:
            lines = [
                *paragraph(describe_figures(figures), width),
                *paragraph(statement, width, Ink.MUTED),
            ]
            self.totals.styles.height = min(len(lines), 5) + 2
            return Listing.of(lines)

        self.totals.set_note(note)
        self.totals.show(layout)

    def _look_at(self, start: float, span: float) -> None:
        self.span = min(max(span, 0.001, self.length * 1e-12), self.length)
        self.start = min(max(start, 0.0), self.length - self.span)
        self.draw()

    def action_magnify(self, direction: int, around: float | None = None) -> None:
        span, time = self.span * 0.5**direction, self.focus_time() if around is None else around
        share = 0.5 if around is None else (time - self.start) / self.span
        self._look_at(time - span * share, span)

    def action_pan(self, share: float) -> None:
        self._look_at(self.start + self.span * share, self.span)

    def action_fit(self) -> None:
        self._look_at(0.0, self.length)


class _Schedule(NamedTuple):
    timeline: Timeline
    # By row: its lane or -1, and its place in that lane.
    lanes: Array
    places: Array


def _schedule(trace: TraceModel, progress: Progress) -> _Schedule:
    timeline = times.timeline(trace, progress)
    lanes, places = np.full(len(trace), -1, np.int32), np.zeros(len(trace), np.int32)
    for index, lane in enumerate(timeline.lanes):
        lanes[lane.rows], places[lane.rows] = index, np.arange(len(lane.rows))
    timeline.figures  # noqa: B018
    return _Schedule(timeline, lanes, places)


def _critical_intervals(timeline: Timeline, mask: Array, progress: Progress) -> list[Busy]:
    rows = (lane.rows[mask[lane.rows]] for lane in timeline.lanes)
    return [Busy(timeline.starts[some], timeline.ends[some]) for some in rows]


class TimelineView(_TimeView):
    HELP = (
        "When nodes run. A bar is as high as its slice of time is busy; under it, ▲ marks the "
        "selection and * the critical path. Click selects, the wheel zooms and dragging pans."
    )
    has_inspector = True
    lines_per_lane = 2
    BINDINGS = [
        key("right,l", "neighbour(1)", "Select the next node in the lane", "select", "←→"),
        key("left,h", "neighbour(-1)", "Select the node before"),
    ]

    def __init__(self, workspace: Workspace, page: str) -> None:
        super().__init__(workspace, page)
        self.schedule: _Schedule | None = None
        self._critical: list[Busy] = []
        self._path, self._selection = Inputs(), Inputs()

    def forget(self) -> None:
        self.schedule, self._critical, self.lane = None, [], 0
        super().forget()

    def rebuild(self) -> None:
        def scheduled(schedule: _Schedule) -> None:
            self.schedule, self.length = schedule, max(schedule.timeline.length, 0.001)
            self.action_fit()
            self.workspace.find_critical_path()
            self.follow()

        if (trace := self.workspace.rank.settled) is not None:
            self.wait("Scheduling…")
            self.compute("timeline", partial(_schedule, trace), scheduled, "scheduling")

    def follow(self) -> None:
        schedule, critical, row = (
            self.schedule,
            self.workspace.rank.critical,
            self.workspace.selected,
        )
        if schedule is None:
            return
        timeline = schedule.timeline
        if critical and self._path.changed(schedule, critical):
            self.jobs.start(
                "critical", partial(_critical_intervals, timeline, critical.mask), self._mark
            )
        if self._selection.changed(schedule, self.workspace.selection):
            if row is not None and schedule.lanes[row] >= 0:
                self.lane = int(schedule.lanes[row])
                if timeline.ends[row] < self.start or timeline.starts[row] > self.start + self.span:
                    self.start = max(float(timeline.starts[row]) - self.span / 2, 0.0)
            self.draw()

    def _mark(self, critical: list[Busy]) -> None:
        self._critical = critical
        self.draw()

    def draw(self) -> None:
        if (schedule := self.schedule) is None:
            return
        timeline = schedule.timeline

        def layout(width: int) -> Listing:
            self.lanes.heading = self.ruler()
            return Listing(2 * len(timeline.lanes), partial(self._entry, schedule))

        self.lanes.set_note(f"{timeline.basis} times")
        if timeline.lanes:
            self.lanes.show(layout, 2 * self.lane)
        else:
            self.lanes.say("No node runs.")
        self.show_totals(
            f"{text.duration(timeline.length)} in all", timeline.figures, timeline.statement
        )

    def _entry(self, schedule: _Schedule, index: int) -> Entry:
        number, is_legend = divmod(index, 2)
        if is_legend:
            return Entry(
                [(" " * _LABEL, Ink.PLAIN), *self._legend(schedule, number)], continues=True
            )
        lane = schedule.timeline.lanes[number]
        return self.lane_entry(
            number, lane.title, busy_glyphs(lane.busy, self.start, self.span, self.cells), lane.kind
        )

    def _legend(self, schedule: _Schedule, number: int) -> Iterator[Part]:
        timeline, lane = schedule.timeline, schedule.timeline.lanes[number]
        cells, trace, row = self.cells, self.workspace.rank.trace, self.workspace.selected
        marks = [(" ", Ink.PLAIN)] * cells

        def cell(time: float) -> int:
            return int(min(max((time - self.start) / self.span * cells, 0), cells - 1))

        if self._critical:
            edges = np.linspace(self.start, self.start + self.span, cells + 1)
            on_path = self._critical[number].fractions(edges) > 1e-9
            marks = [("*" if is_on else " ", Ink.PLAIN) for is_on in on_path]
        low, high = lane.starts.searchsorted([self.start, self.start + self.span])
        for each in lane.rows[max(low - 1, 0) : high].tolist() if high - low < cells else []:
            first, last = cell(timeline.starts[each]), cell(timeline.ends[each])
            if last - first >= 5 and trace:
                # The first cell keeps its mark, and the name takes the rest of the node's width.
                room = last - first - 1
                name = to_ascii(text.safe(trace.name(each)[:room]))[:room].ljust(room)
                marks[first + 1 : last] = [(character, Ink.MUTED) for character in name]
        if row is not None and schedule.lanes[row] == number:
            first, last = timeline.starts[row], timeline.ends[row]
            if last >= self.start and first <= self.start + self.span:
                marks[cell(first)] = marks[cell(last)] = ("▲", Ink.KEY)
        for ink, run in groupby(marks, key=lambda mark: mark[1]):
            yield "".join(glyph for glyph, _ in run), ink

    def focus_time(self) -> float:
        if self.schedule and (row := self.workspace.selected) is not None:
            middle = (
                float(self.schedule.timeline.starts[row] + self.schedule.timeline.ends[row]) / 2
            )
            if self.start <= middle <= self.start + self.span:
                return middle
        return super().focus_time()

    def pick(self, lane: int, time: float | None = None) -> None:
        """Go to a lane, and select its node at that time."""
        if self.schedule is None or not (lanes := self.schedule.timeline.lanes):
            return
        timeline, time = self.schedule.timeline, self.focus_time() if time is None else time
        chosen = lanes[max(0, min(lane, len(lanes) - 1))]
        after = int(chosen.starts.searchsorted(time, "right"))
        near = chosen.rows[max(after - 1, 0) : after + 1].tolist()
        self.workspace.select(
            min(
                near, key=lambda row: max(timeline.starts[row] - time, time - timeline.ends[row], 0)
            )
        )

    def open_lane(self) -> None:
        self.go_to(ToNode(None))

    def action_neighbour(self, direction: int) -> None:
        schedule, row = self.schedule, self.workspace.selected
        if schedule is None or row is None or schedule.lanes[row] != self.lane:
            return self.pick(self.lane)
        rows = schedule.timeline.lanes[self.lane].rows
        self.workspace.select(
            int(rows[max(0, min(schedule.places[row] + direction, len(rows) - 1))])
        )


class _RankLane(NamedTuple):
    times: RankTimes
    kind: LaneKind
    busy: Busy
    shift: float  # from the earliest rank's origin to this one's


class AllRanksView(_TimeView):
    HELP = "When each rank is busy. Enter opens the rank's own timeline."
    BINDINGS = [
        key("right,l", "pan(0.25)", "Pan to later times"),
        key("left,h", "pan(-0.25)", "Pan to earlier times"),
    ]

    def __init__(self, workspace: Workspace, page: str) -> None:
        super().__init__(workspace, page)
        self._lanes: list[_RankLane] = []

    def inputs(self) -> tuple[object, ...]:
        return (self.workspace.report,)

    def forget(self) -> None:
        self._lanes, self.lane = [], 0
        self.wait("Waiting for the ranks to be checked.")

    def rebuild(self) -> None:
        request = service.TimelineRequest(self.workspace.rank_set)

        def gather(progress: Progress) -> list[_RankLane]:
            ranks = service.timeline(request, progress, WORKERS).ranks
            origin = min((rank.origin for rank in ranks if rank.basis is Basis.RECORDED), default=0)
            return [
                _RankLane(
                    rank,
                    kind,
                    Busy.merged(some),
                    rank.origin - origin if rank.basis is Basis.RECORDED else 0,
                )
                for rank in ranks
                for kind in LaneKind
                if (some := [lane.busy for lane in rank.lanes if lane.kind is kind])
            ]

        def gathered(lanes: list[_RankLane]) -> None:
            self._lanes = lanes
            self.length = max(
                [0.001, *(each.shift + each.times.figures.length_micros for each in lanes)]
            )
            self.wait("No node runs.")
            self.action_fit()

        if self.workspace.report:
            self.wait("Scheduling all ranks…")
            self.compute("timelines", gather, gathered, "scheduling all ranks")

    def draw(self) -> None:
        if not (lanes := self._lanes):
            return

        def entry(index: int) -> Entry:
            rank, kind, busy, shift = lanes[index]
            title = f"rank {rank.rank} {'comm' if kind is LaneKind.COMMUNICATION else kind}"
            return self.lane_entry(
                index, title, busy_glyphs(busy, self.start - shift, self.span, self.cells), kind
            )

        def layout(width: int) -> Listing:
            self.lanes.heading = self.ruler()
            return Listing(len(lanes), entry)

        rank = lanes[self.lane].times
        self.lanes.set_note(f"{rank.basis} times")
        self.lanes.show(layout, self.lane)
        self.show_totals(f"rank {rank.rank}", rank.figures, rank.statement)

    def pick(self, lane: int, time: float | None = None) -> None:
        self.lane = max(0, min(lane, len(self._lanes) - 1))
        self.draw()

    def open_lane(self) -> None:
        if self._lanes:
            self.go_to(ToView("time", self._lanes[self.lane].times.rank))
