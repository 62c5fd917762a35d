"""The feeder debugger. The whole run is recorded first, so every step is only a look-up."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from textual.containers import Container
from textual.timer import Timer
from textual.widget import Widget

from chakra_tui import text
from chakra_tui.consumers.feeder import FEEDERS
from chakra_tui.consumers.feeder.run import IN_FLIGHT, TAKE, Settings
from chakra_tui.progress import Progress
from chakra_tui.schema.bulk import Array
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui import dialogs
from chakra_tui.ui.listing import Listing
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.session import FEEDER, TRACE, Matches
from chakra_tui.ui.views import feeder_panes as content
from chakra_tui.ui.views.base import View
from chakra_tui.ui.views.feeder_panes import Recording

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser

SPEEDS = (1, 2, 5, 10, 50, 200, 1000, 10_000, 100_000)  # events a second
_FRAMES = 10
_TALL = 34


class FeederView(View):
    HELP = (
        "Steps a feeder through the trace, both ways. The bar is the whole file: done █, "
        "resident ▒, unread ·, with the read position under it. The tree shows each node's state "
        "too, and . and , step from there. A breakpoint is an id or a query, such as name~gemm."
    )
    TOPICS = (TRACE,)
    BINDINGS = [
        key("right,l", "step(1)", "One event forward", "step"),
        key("left,h", "step(-1)", "One event back", "back"),
        key("c", "resume", "Run to the next breakpoint, or to the end", "run"),
        key("space", "play", "Play or pause", "play"),
        key("a", "why", "Ask why the selected node is blocked", "why"),
        key("F", "feeder", "Next feeder: window, batch, v3", "feeder"),
        key("equals_sign", "window", "Set the window size", "window"),
        key("i", "in_flight", "Set how many nodes may be in flight"),
        key("t", "lower", "Show the log, the causes or the three feeders compared", "compare"),
        key("plus", "speed(1)", "Play faster"),
        key("minus", "speed(-1)", "Play slower"),
        key("u", "refill", "Run until the next refill"),
        key("C", "to_cursor", "Run until the selected node is taken"),
        key("exclamation_mark", "to_end", "Run to the stall or the end, past all breakpoints"),
        key("number_sign", "go_to_step", "Go to step N"),
        key("backspace", "restart", "Restart, forgetting what was finished by hand"),
        key("d", "finish", "Finish the selected in-flight node by hand"),
        key("b", "add_breakpoint", "Add a breakpoint: an id or a query", "break"),
        key("B", "clear_breakpoints", "Clear all breakpoints"),
    ]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.gauges = Pane("Feeder", id="gauges")
        self.gauges.can_focus = self.gauges.has_cursor = False
        self.log_pane = self.pane(Pane("Log", id="log"))
        self.lists = [self.pane(Pane(title)) for title in content.LIST_TITLES]
        self.why, self.compared = (
            self.pane(Pane("Why", id="why")),
            self.pane(Pane("Compared", id="compared")),
        )
        self._lower = self.log_pane
        self.settings = Settings(window=self.session.preferences.setup.window)
        self.recording: Recording | None = None
        self.breakpoints: list[Matches] = []
        self._stops: Array = np.zeros(0, np.int64)
        self._speed = 2
        self._player: Timer | None = None
        self._asked: int | None = None  # the row that the why pane is about
        self._pending: Callable[[], object] | None = None

    def compose(self) -> Iterator[Widget]:
        yield self.gauges
        yield Container(*self.lists, classes="columns")
        yield from (self.log_pane, self.why, self.compared)

    def shows(self, pane: Pane) -> bool:
        lower = (self.log_pane, self.why, self.compared)
        if self.browser.active in lower:
            self._lower = self.browser.active
        self.gauges.display = not self.browser.is_zoomed and self.browser.size.height >= 16
        if pane in lower and self.browser.size.height >= _TALL:
            return pane is self.log_pane or pane is (
                self.compared if self._lower is self.compared else self.why
            )
        return pane not in lower or pane is self._lower

    def changed(self, topic: int) -> None:
        if topic == TRACE:
            self._pause()
            self.breakpoints, self.recording, self._asked = [], None, None
        super().changed(topic)

    def rebuild(self) -> None:
        self._record(replace(self.settings, by_hand={}), 1)

    def _record(self, settings: Settings, step: int) -> None:
        self._pause()
        self.settings = settings
        if self.recording is None:
            self.gauges.show(Listing())
            self.wait("Recording the run." if self.session.settled else "")

        def recorded(recording: Recording) -> None:
            self.recording, self.session.run = recording, recording.run
            self._find_stops()
            self.go(step, select=False)
            self.compared.say("Press t to run all three feeders with these settings.")
            if self._lower is self.compared:
                self._compare()
            pending, self._pending = self._pending, None
            if pending:
                pending()

        self.compute(
            "feed", "feeding", lambda trace, p: content.record(trace, settings, p), recorded
        )

    def go(self, step: int, select: bool = True) -> None:
        if self.recording is None:
            return
        run, session = self.recording.run, self.session
        session.step = step = max(0, min(step, len(run)))
        event = step - 1
        if select and step and run.kinds[event] == TAKE:
            row = run.records.row(int(run.subjects[event]))
            session.select(session.row if row is None else row)
        if step == len(run):
            self._pause()
        self._draw()
        session.announce(FEEDER)

    def _draw(self) -> None:
        recording, session, step = self.recording, self.session, self.session.step
        if recording is None:
            return
        states = recording.run.states(step)
        notes = [f"step {step:,} of {len(recording.run):,}"]
        if self._player:
            notes.append(f"playing {SPEEDS[self._speed]:,}/s")
        if self.breakpoints:
            notes.append(text.plural(len(self.breakpoints), "breakpoint"))
        self.gauges.note = ", ".join([*notes, str(self.settings)])
        self.gauges.show(lambda width: content.gauges(recording, states, step, width))
        for pane, listing in zip(
            self.lists, content.lists(session, recording, states, step), strict=True
        ):
            pane.note = f"{listing.count:,}"
            pane.show(listing)
        self.log_pane.show(content.log(recording, step, self.go), step - 1)
        self._explain()

    def follow(self) -> None:
        super().follow()
        if self.browser.active is not self.why and self._asked not in (None, self.session.row):
            self._asked = self.session.row
            self._explain()

    def _explain(self) -> None:
        recording, session, step, row = self.recording, self.session, self.session.step, self._asked
        if recording is None:
            return
        self.why.note = "" if row is None else f"node {recording.run.trace.ids[row]}"
        if row is None and step < len(recording.run):
            session.jobs.cancel("why")
            return self.why.say(
                "Press a to ask why the selected node is blocked, or ! to run to the end."
            )
        session.jobs.start(
            "why", lambda _: content.why(session, recording, row, step), self.why.show, delay=0.05
        )

    def _show_lower(self, pane: Pane) -> None:
        self._lower = pane
        if self.display:
            self.browser.focus_pane(pane)

    def _stop_at_end(self) -> None:
        if (
            self.recording
            and self.session.step == len(self.recording.run)
            and self.recording.ranked
        ):
            self._asked = None
            self._explain()
            self._show_lower(self.why)

    def _next(self, steps: Array, direction: int = 1) -> int | None:
        at = int(steps.searchsorted(self.session.step, "right" if direction > 0 else "left"))
        if direction < 0:
            at -= 1
        return int(steps[at]) if 0 <= at < len(steps) else None

    def action_step(self, by: int) -> None:
        self._pause()
        self.go(self.session.step + by)

    def action_step_node(self, direction: int) -> None:
        if self.is_stale or self.recording is None:
            self._pending = lambda: self.action_step_node(direction)
            return self.catch_up()
        self._pause()
        step = self._next(self.recording.take_steps, direction)
        self.go(step or (len(self.recording.run) if direction > 0 else 0))
        if not self.display and self.session.step:
            self.app.notify(
                f"Feeder, step {self.session.step:,}: {self.recording.event(self.session.step - 1)}"
            )

    def _run_to(self, target: int | None, breaking: bool = True) -> None:
        if self.recording:
            target = target or len(self.recording.run)
            stop = self._next(self._stops) if breaking else None
            if stop is not None and stop <= target:
                self._pause()
                self.app.notify("Stopped at a breakpoint.")
            self.go(min(stop or target, target))
            self._stop_at_end()

    def action_resume(self) -> None:
        self._run_to(None)

    def action_to_end(self) -> None:
        self._run_to(None, breaking=False)

    def action_refill(self) -> None:
        if self.recording:
            self._run_to(self._next(self.recording.fill_steps))

    def action_to_cursor(self) -> None:
        if self.recording and (row := self.session.selected) is not None:
            run = self.recording.run
            record = run.records.of_rows[row]
            if record < 0 or run.milestones.taken[record] > len(run):
                self.action_to_end()
                self.app.notify("The feeder never takes that node.")
                return self.action_why()
            self._run_to(int(run.milestones.taken[record]))

    def action_go_to_step(self) -> None:
        dialogs.number(self.browser, "step", "Go to this step; 0 is before opening.", 0, self.go)

    def action_restart(self) -> None:
        if self.settings.by_hand:
            self._record(replace(self.settings, by_hand={}), 1)
        else:
            self._pause()
            self.go(1)

    def _pause(self) -> None:
        if self._player:
            self._player.stop()
            self._player = None

    def action_play(self) -> None:
        if self._player:
            self._pause()
        elif self.recording:
            rate = min(SPEEDS[self._speed], _FRAMES)
            self._player = self.set_interval(1 / rate, self.advance)
        self._draw()

    def advance(self) -> None:
        self._run_to(self.session.step + max(SPEEDS[self._speed] // _FRAMES, 1))

    def action_speed(self, by: int) -> None:
        self._speed = max(0, min(self._speed + by, len(SPEEDS) - 1))
        self.app.notify(f"Playing at {text.plural(SPEEDS[self._speed], 'event')} a second.")
        if self._player:
            self._pause()
            self.action_play()

    def _change(self, **changes: Any) -> None:
        self._record(replace(self.settings, by_hand={}, **changes), 1)

    def action_feeder(self) -> None:
        feeders = list(FEEDERS.values())
        self._change(feeder=feeders[(feeders.index(self.settings.feeder) + 1) % len(feeders)])

    def action_window(self) -> None:
        hint = f"Records that a fill reads; now {self.settings.window:,}."
        dialogs.number(self.browser, "window", hint, 1, lambda size: self._change(window=size))

    def action_in_flight(self) -> None:
        hint = f"Nodes that run at once; now {self.settings.in_flight:,}."
        dialogs.number(
            self.browser, "in flight", hint, 1, lambda count: self._change(in_flight=count)
        )

    def action_finish(self) -> None:
        session, step = self.session, self.session.step
        if self.recording is None or session.selected is None:
            return
        run, flying = self.recording.run, self.lists[content.LIST_TITLES.index("In flight")]
        row = flying.current.row if self.browser.active is flying else session.row
        record = -1 if row is None else int(run.records.of_rows[row])
        if record < 0 or run.state(step, record) != IN_FLIGHT:
            return self.app.notify("Select a node that is in flight.")
        # A refill belongs to the finish before it, and cannot be overtaken.
        step += int(step + 1 in self.recording.fill_steps)
        chosen = {at: each for at, each in self.settings.by_hand.items() if at < step}
        self._record(replace(self.settings, by_hand={**chosen, step: record}), step + 1)

    def action_add_breakpoint(self) -> None:
        def add(matches: Matches | None) -> None:
            if matches:
                self.breakpoints.append(matches)
                self._find_stops()
                self._draw()
                self.app.notify(
                    f"Breaking at {text.plural(matches.total, 'node')}: {matches.label}"
                )

        if self.recording:
            dialogs.query(self.browser, "break", "", add)

    def action_clear_breakpoints(self) -> None:
        self.breakpoints = []
        self._find_stops()
        self._draw()

    def _find_stops(self) -> None:
        self._stops = np.zeros(0, np.int64)
        if self.recording and self.breakpoints:
            run = self.recording.run
            chosen = np.append(
                np.logical_or.reduce([each.mask for each in self.breakpoints]), False
            )
            hits = chosen.take(run.records.rows[run.subjects[run.takes]], mode="clip")
            self._stops = self.recording.take_steps[hits]

    def action_why(self) -> None:
        self._asked = self.session.selected
        self.why.cursor = 0
        self._explain()
        self._show_lower(self.why)

    def action_lower(self) -> None:
        order = [self.log_pane, self.compared, self.why]
        self._show_lower(order[(order.index(self._lower) + 1) % len(order)])
        if self._lower is self.compared:
            self._compare()

    def _compare(self) -> None:
        settings = replace(self.settings, by_hand={})

        def compare(trace: TraceModel, progress: Progress) -> Any:
            return content.comparison(self.session, trace, settings, progress)

        self.compared.say("Running all three feeders.")
        self.compute("compare", "comparing feeders", compare, self.compared.show)
