"""The app: which screen is up, how it draws, and how it ends."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from rich.cells import cell_len
from rich.segment import Segment
from textual import events
from textual.app import App
from textual.binding import Binding
from textual.color import Color
from textual.filter import LineFilter, NoColor

from chakra_tui.errors import TraceError
from chakra_tui.present.glyphs import to_ascii
from chakra_tui.service.opening import OpenRequest, Reading, find_sets
from chakra_tui.trace.rankset import RankSet
from chakra_tui.ui.browser import Browser
from chakra_tui.ui.jobs import Jobs
from chakra_tui.ui.session import Preferences, Session

_NO_COLOUR = NoColor()


class _Ascii(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        def plain(words: str) -> str:
            return "".join(to_ascii(c) * cell_len(c) for c in words)

        return [s if s.text.isascii() else s._replace(text=plain(s.text)) for s in segments]


def _palette() -> Any:
    from chakra_tui.ui.palette import Palette

    return Palette


class ChakraApp(App[None]):
    CSS_PATH = "app.tcss"
    COMMANDS = {_palette}
    BINDINGS = [
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding(
            "ctrl+p", "command_palette", show=False, priority=True, tooltip="Find a command by name"
        ),
    ]

    def __init__(
        self,
        sets: Sequence[RankSet] = (),
        preferences: Preferences | None = None,
        begun: Reading | None = None,
    ) -> None:
        """`begun` is the reading of the only file of the only set, if it has started."""
        self._begun = begun
        self.preferences = preferences or Preferences()
        self._ascii = [_Ascii()] if self.preferences.ascii_only else []
        super().__init__()
        # The terminal's own sixteen colours: readable on any background, and short to send.
        self.theme, self.animation_level = "ansi-dark", "none"
        self.jobs, self._sets = Jobs(self), sets
        self.browser: Browser | None = None
        self._owns_terminal = False

    def run_in_terminal(self) -> None:
        # A busy worker otherwise holds the interpreter long enough for keys to lag.
        sys.setswitchinterval(0.0002)
        self._owns_terminal = True
        self.run()

    def on_mount(self) -> None:
        if self._owns_terminal:
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self._terminate, number)
        if len(self._sets) == 1:
            self.browse(self._sets[0])
        else:
            self.action_open_loader(self._sets)

    def _terminate(self, number: int) -> None:
        # With the terminal gone, an orderly exit can block on writing to it.
        last_resort = threading.Timer(3.0, os._exit, [128 + number])
        last_resort.daemon = True
        last_resort.start()
        self.exit(return_code=128 + number)

    def on_unmount(self) -> None:
        self.jobs.shut_down()

    def get_line_filters(self) -> Sequence[LineFilter]:
        # For NO_COLOR, Textual would send shades of grey.
        return [*([_NO_COLOUR] if self.no_color else super().get_line_filters()), *self._ascii]

    def notify(self, message: str, *, severity: str = "information", **_: Any) -> None:
        """In the status line: a toast would cover the trace, and read its names as markup."""
        screen = next((each for each in self.screen_stack[::-1] if hasattr(each, "tell")), None)
        if screen is not None:
            screen.tell(message, severity == "error")

    async def on_event(self, event: events.Event) -> None:
        is_key = isinstance(event, events.Key) and not event.is_forwarded
        if is_key and self.screen_stack and (browser := self.browser) is self.screen:
            # Over a slow link keys arrive in bursts. Textual would hand all of a burst to the
            # widget that has the focus now, though the first may open a prompt or another view.
            await browser.press(cast(events.Key, event))
        else:
            await super().on_event(event)

    def _close_screens(self) -> None:
        self.jobs.cancel(*self.jobs.running)
        self.jobs.on_change, self.browser = lambda: None, None
        while len(self.screen_stack) > 1:
            self.pop_screen()

    def browse(self, rank_set: RankSet, rank: int | None = None, row: int = 0) -> None:
        self._close_screens()
        session = Session(rank_set, self.preferences, self.jobs, self._begun)
        self._begun = None
        session.member = next((m for m in rank_set.members if m.rank == rank), session.member)
        session.row = row
        session.on_unreadable = lambda error: self._unreadable(error, session.member.path)
        self.browser = Browser(session)
        self.push_screen(self.browser)

    def _unreadable(self, error: TraceError, path: str) -> None:
        self._close_screens()
        self.action_open_loader(folder=os.path.dirname(path), message=str(error))

    def action_open_loader(
        self, sets: Sequence[RankSet] = (), folder: str = "", message: str = ""
    ) -> None:
        from chakra_tui.ui.loader import Loader

        if self.browser:
            folder = os.path.dirname(self.browser.session.member.path)
        # The flags were about the first trace, and may not suit the next.
        options = (
            replace(self.preferences.options, ranks=None, groups=None)
            if self._sets
            else self.preferences.options
        )
        folder = folder if os.path.isdir(folder) else ""
        self.push_screen(Loader(self.jobs, options, self.browse, folder, sets, message))

    def action_reload(self) -> None:
        if self.browser is None:
            return
        session = self.browser.session
        old, rank, row = session.rank_set, session.member.rank, session.row
        if old.members[0].opener:
            return self.browse(old, rank, row)
        paths = list(
            dict.fromkeys([*(m.path for m in old.members), *map(old.expected_path, old.missing)])
        )
        options = replace(
            self.preferences.options,
            ranks=old.ranks,
            groups=old.groups.path if old.groups else None,
        )

        def find(progress: Any) -> list[RankSet]:
            present = [path for path in paths if os.path.exists(path)]
            return find_sets(OpenRequest(present or paths[:1], options), progress)

        self.jobs.start("reload", find, lambda sets: self.browse(sets[0], rank, row), "reloading")

    def action_help(self) -> None:
        from chakra_tui.ui.keys import Help

        self.push_screen(Help(self.screen))
