"""The timeline: lanes of one rank, or all ranks together."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
from textual import events

from chakra_tui import text
from chakra_tui.analysis import timeline as times
from chakra_tui.analysis.timeline import Basis, Busy, Lane, LaneKind, RankTimes, Timeline
from chakra_tui.present.glyphs import to_ascii
from chakra_tui.present.timeline import busy_glyphs, describe_figures
from chakra_tui.progress import Progress
from chakra_tui.service import timeline as service
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui.listing import Entry, Listing, Part, line, paragraph
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.session import CRITICAL, TRACE, WORKERS
from chakra_tui.ui.views.base import View

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser

_LABEL = 16
_STYLES = {LaneKind.CPU: "blue", LaneKind.COMPUTE: "cyan", LaneKind.COMMUNICATION: "yellow"}


class _Lanes(Pane):
    def __init__(self, view: "TimelineView") -> None:
        super().__init__("Timeline", id="lanes")
        self._view, self.has_cursor = view, False

    def action_move(self, by: int) -> None:
        self._view.pick(self._view.lane + by)

    def action_page(self, by: int) -> None:
        self.action_move(by * max(self.page // 2, 1))

    def action_edge(self, last: bool) -> None:
        self._view.pick(10**9 if last else 0)

    def action_activate(self) -> None:
        self._view.open_lane()

    def wheel(self, direction: int, x: int) -> None:
        self._view.action_magnify(-direction, self._view.time_at(x))

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        if (index := self.index_at(event.y)) is not None:
            self._view.pick(index // self._view.lines_per_lane, self._view.time_at(event.x))
            if event.chain > 1:
                self.action_activate()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and event.delta_x:
            self._view.action_pan(-event.delta_x / self._view.cells)


class TimelineView(View):
    HELP = (
        "When nodes run. A bar is as high as its slice of time is busy; under it, ▲ marks the "
        "selection and * the critical path. Click selects, the wheel zooms and dragging pans."
    )
    TOPICS = (TRACE,)
    BINDINGS = [
        key("right,l", "neighbour(1)", "Select the next node in the lane", "select", "←→"),
        key("left,h", "neighbour(-1)", "Select the node before"),
        key("plus", "magnify(1)", "Zoom in on the selection", "zoom in"),
        key("minus", "magnify(-1)", "Zoom out", "out"),
        key("right_parenthesis,shift+right", "pan(0.25)", "Pan to later times", "pan"),
        key("left_parenthesis,shift+left", "pan(-0.25)", "Pan to earlier times"),
        key("equals_sign", "fit", "Show the whole run"),
        key("t", "toggle_ranks", "Switch between this rank and all ranks", "all ranks"),
    ]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.lanes = self.pane(_Lanes(self))
        self.figures = Pane("Totals", id="totals")
        self.figures.can_focus = self.figures.has_cursor = False
        self.timeline: Timeline | None = None
        self.across = False
        self.start, self.span, self.lane = 0.0, 1.0, 0
        self._ranks: list[tuple[RankTimes, LaneKind, Busy]] = []
        self._lane_of = np.zeros(0, np.int32)
        self._critical: list[Busy] = []
        self._followed: int | None = None
        self._origin = 0

    def compose(self) -> Iterator[Pane]:
        yield from (self.lanes, self.figures)

    def shows(self, pane: Pane) -> bool:
        self.figures.display = not self.browser.is_zoomed and self.browser.size.height >= 16
        return True

    @property
    def cells(self) -> int:
        return max(self.lanes.text_width - _LABEL, 4)

    @property
    def lines_per_lane(self) -> int:
        return 1 if self.across else 2

    def time_at(self, x: int) -> float:
        return self.start + self.span * min(max((x - 1 - _LABEL + 0.5) / self.cells, 0), 1)

    def _length(self) -> float:
        if self.across:
            ends = (self._shift(each) + each.figures.length_micros for each, _, _ in self._ranks)
            return float(max([0.001, *ends]))
        return max(self.timeline.length, 0.001) if self.timeline else 1.0

    def _shift(self, rank: RankTimes) -> float:
        return float(rank.origin - self._origin) if rank.basis is Basis.RECORDED else 0.0

    def rebuild(self) -> None:
        self.timeline, self._critical, self._followed, self.across = None, [], None, False
        self.wait("Scheduling." if self.session.settled else "")

        def scheduled(found: tuple[Timeline, np.ndarray]) -> None:
            self.timeline, self._lane_of = found
            self.action_fit()
            self.session.find_critical_path()
            self.changed(CRITICAL)

        def schedule(trace: TraceModel, progress: Progress) -> tuple[Timeline, np.ndarray]:
            found, lane_of = times.timeline(trace, progress), np.full(len(trace), -1, np.int32)
            for index, lane in enumerate(found.lanes):
                lane_of[lane.rows] = index
            found.figures  # noqa: B018
            return found, lane_of

        self.compute("timeline", "scheduling", schedule, scheduled)

    def changed(self, topic: int) -> None:
        if topic == TRACE:
            self.timeline = None
        timeline, mask = self.timeline, self.session.critical_mask
        if topic == CRITICAL and timeline and mask is not None:

            def intervals(progress: Progress) -> list[Busy]:
                rows = (lane.rows[mask[lane.rows]] for lane in timeline.lanes)
                return [Busy(timeline.starts[some], timeline.ends[some]) for some in rows]

            def found(critical: list[Busy]) -> None:
                self._critical = critical
                self.follow()

            self.session.jobs.start("critical-lanes", intervals, found)
        super().changed(topic)

    def follow(self) -> None:
        timeline, row = self.timeline, self.session.selected
        if timeline is None:
            return
        if (
            not self.across
            and row is not None
            and row != self._followed
            and self._lane_of[row] >= 0
        ):
            self._followed, self.lane = row, int(self._lane_of[row])
            if timeline.ends[row] < self.start or timeline.starts[row] > self.start + self.span:
                self.start = max(float(timeline.starts[row]) - self.span / 2, 0.0)
        self.lanes.note = "all ranks" if self.across else f"{timeline.basis} times"
        self.lanes.show(self._listing, self.lane * self.lines_per_lane)
        facts, statement = timeline.figures, timeline.statement
        if self.across and self._ranks:
            facts = self._ranks[self.lane][0].figures
            self.figures.note = f"rank {self._ranks[self.lane][0].rank}"
        else:
            self.figures.note = f"{text.duration(timeline.length)} in all"
        words = describe_figures(facts)
        self.figures.show(
            lambda w: Listing.of([*paragraph(words, w), *paragraph(statement, w, "dim")])
        )

    def _listing(self, width: int) -> Listing:
        cells, timeline = self.cells, self.timeline
        scale, unit = (1e3, "ms") if self.start + self.span >= 1e4 else (1, "us")
        places = max(0, 1 - int(np.floor(np.log10(self.span / cells * 14 / scale))))
        ticks = (
            f"│{(self.start + self.span * x / cells) / scale:,.{places}f}"[:14]
            for x in range(0, cells - 6, 14)
        )
        self.lanes.heading = line(
            f"{unit:>{_LABEL - 1}} " + "".join(f"{tick:<14}" for tick in ticks).rstrip()
        )
        if self.across:
            return Listing(len(self._ranks), self._rank_entry)
        if timeline is None or not timeline.lanes:
            return Listing.of([line("No node runs.", "dim")])
        return Listing(2 * len(timeline.lanes), lambda index: self._lane_entry(timeline, index))

    def _label(self, index: int, title: str) -> Part:
        return (
            f"{text.clip(title, _LABEL - 1):<{_LABEL - 1}}",
            "bold reverse" if index == self.lane else "",
        )

    def _rank_entry(self, index: int) -> Entry:
        rank, kind, busy = self._ranks[index]
        glyphs = busy_glyphs(busy, self.start - self._shift(rank), self.span, self.cells)
        title = f"rank {rank.rank} {'comm' if kind == LaneKind.COMMUNICATION else kind}"
        return Entry([self._label(index, title), (" ", ""), (glyphs, _STYLES[kind])])

    def _lane_entry(self, timeline: Timeline, index: int) -> Entry:
        number, is_legend = divmod(index, 2)
        lane = timeline.lanes[number]
        if is_legend:
            return Entry([(" " * _LABEL, ""), *self._legend(timeline, number, lane)])
        glyphs = busy_glyphs(lane.busy, self.start, self.span, self.cells)
        return Entry([self._label(number, lane.title), (" ", ""), (glyphs, _STYLES[lane.kind])])

    def _legend(self, timeline: Timeline, number: int, lane: Lane) -> Iterator[Part]:
        cells, trace, row = self.cells, self.session.trace, self.session.selected
        marks = [(" ", "")] * cells

        def cell(time: float) -> int:
            return int(min(max((time - self.start) / self.span * cells, 0), cells - 1))

        if self._critical:
            edges = np.linspace(self.start, self.start + self.span, cells + 1)
            marks = [
                ("*", "magenta") if busy else (" ", "")
                for busy in self._critical[number].fractions(edges) > 1e-9
            ]
        low, high = lane.starts.searchsorted([self.start, self.start + self.span])
        named = lane.rows[max(low - 1, 0) : high].tolist() if high - low < cells else []
        for each in named:
            first, last = cell(timeline.starts[each]), cell(timeline.ends[each])
            if last - first >= 5 and trace:
                # The first cell keeps its mark, and the name takes the rest of the node's width.
                room = last - first - 1
                name = to_ascii(text.safe(trace.name(each)[:room]))[:room].ljust(room)
                marks[first + 1 : last] = [(c, "dim") for c in name]
        if row is not None and self._lane_of[row] == number:
            first, last = timeline.starts[row], timeline.ends[row]
            if last >= self.start and first <= self.start + self.span:
                marks[cell(first)] = marks[cell(last)] = ("▲", "bold")
        for style, run in groupby(marks, key=lambda mark: mark[1]):
            yield "".join(glyph for glyph, _ in run), style

    def _focus_time(self) -> float:
        row, timeline = self.session.selected, self.timeline
        if not self.across and timeline and row is not None:
            middle = float(timeline.starts[row] + timeline.ends[row]) / 2
            if self.start <= middle <= self.start + self.span:
                return middle
        return self.start + self.span / 2

    def pick(self, lane: int, time: float | None = None) -> None:
        """Go to a lane, and select its node at that time."""
        timeline = self.timeline
        count = len(self._ranks) if self.across else len(timeline.lanes) if timeline else 0
        if not count or timeline is None:
            return
        time, self.lane = self._focus_time() if time is None else time, max(0, min(lane, count - 1))
        if not self.across:
            rows, starts = timeline.lanes[self.lane].rows, timeline.lanes[self.lane].starts
            after = int(starts.searchsorted(time, "right"))
            near = rows[max(after - 1, 0) : after + 1].tolist()
            gaps = [
                max(timeline.starts[each] - time, time - timeline.ends[each], 0) for each in near
            ]
            self.session.select(near[gaps.index(min(gaps))])
        self.follow()

    def open_lane(self) -> None:
        if self.across and self._ranks:
            navigator = self.browser.navigator
            member = navigator.member_for(self._ranks[self.lane][0].rank)
            self.action_toggle_ranks() if member is self.session.member else navigator.jump(
                self.session.row, member
            )
        elif self.session.selected is not None:
            self.browser.navigator.show_node(self.session.row)

    def action_neighbour(self, direction: int) -> None:
        timeline, row = self.timeline, self.session.selected
        if self.across or timeline is None or row is None:
            return self.action_pan(direction / 4)
        if self._lane_of[row] != self.lane:
            return self.pick(self.lane)
        lane = timeline.lanes[self.lane]
        first = int(lane.starts.searchsorted(timeline.starts[row]))
        stop = int(lane.starts.searchsorted(timeline.starts[row], "right"))
        at = first + int((lane.rows[first:stop] == row).argmax()) + direction
        self.session.select(int(lane.rows[max(0, min(at, len(lane.rows) - 1))]))

    def _view(self, start: float, span: float) -> None:
        length = self._length()
        self.span = min(max(span, 0.001, length * 1e-12), length)
        self.start = min(max(start, 0.0), length - self.span)
        self.follow()

    def action_magnify(self, direction: int, around: float | None = None) -> None:
        span, time = self.span * 0.5**direction, self._focus_time() if around is None else around
        share = 0.5 if around is None else (time - self.start) / self.span
        self._view(time - span * share, span)

    def action_pan(self, share: float) -> None:
        self._view(self.start + self.span * share, self.span)

    def action_fit(self) -> None:
        self._view(0.0, self._length())

    def action_toggle_ranks(self) -> None:
        rank_set = self.session.rank_set

        def gather(progress: Progress) -> list[tuple[RankTimes, LaneKind, Busy]]:
            found = service.timeline(service.TimelineRequest(rank_set), progress, WORKERS).ranks
            return [
                (rank, kind, Busy.merged([lane.busy for lane in rank.lanes if lane.kind is kind]))
                for rank in found
                for kind in LaneKind
                if any(lane.kind is kind for lane in rank.lanes)
            ]

        def gathered(ranks: list[tuple[RankTimes, LaneKind, Busy]]) -> None:
            self._ranks, self.across, self.lane = ranks, True, 0
            recorded = (rank for rank, _, _ in ranks if rank.basis is Basis.RECORDED)
            self._origin = min((rank.origin for rank in recorded), default=0)
            self.action_fit()

        if self.across:
            self.across, self._followed, self.lane = False, None, 0
            self.action_fit()
        elif self._ranks:
            gathered(self._ranks)
        else:
            self.session.jobs.start("timelines", gather, gathered, "scheduling all ranks")
