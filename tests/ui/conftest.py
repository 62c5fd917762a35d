from contextlib import asynccontextmanager

import pytest

from chakra_tui import demo
from chakra_tui.reading.containers.discover import discover
from chakra_tui.ui.app import ChakraApp
from tools.screenshots import settle


class User:
    """Types into the real app, and waits for its workers after each key."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def press(self, keys):
        for key in keys.split():
            await self.pilot.press(key)
            await settle(self.pilot)

    async def enter(self, key, words):
        await self.press(key)
        await self.pilot.press(*words)
        await self.press("enter")

    @property
    def browser(self):
        return self.app.browser

    @property
    def session(self):
        return self.browser.session

    @property
    def selected(self):
        return int(self.session.trace.ids[self.session.row])

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())


@pytest.fixture
def browse():
    @asynccontextmanager
    async def run(what=None, size=(80, 24), preferences=None, wait=True):
        """`what` is a path, the name of a sample, a list of sets, or None for the loader."""
        if isinstance(what, str):
            what = [demo.rank_set(what)]
        sets = what if isinstance(what, list) else discover([str(what)]) if what else []
        app = ChakraApp(sets, preferences)
        async with app.run_test(size=size) as pilot:
            if wait:
                await settle(pilot)
            yield User(pilot)
        if app.jobs.crashes:
            raise app.jobs.crashes[0]

    return run
