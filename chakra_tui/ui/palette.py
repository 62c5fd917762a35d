"""The command palette: every key that applies now, searchable by what it does."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from textual.command import DiscoveryHit, Hit, Provider
from textual.content import Content

from chakra_tui.ui.keys import commands


class Palette(Provider):
    def _choices(self) -> Iterator[tuple[str, Any]]:
        for command in self._commands:
            run = partial(self.app.run_action, command.binding.action, command.node)
            yield f"{command.binding.tooltip} ({command.keys[0]})", run

    async def startup(self) -> None:
        self._commands = commands(self.screen)

    async def discover(self) -> AsyncIterator[DiscoveryHit]:
        for name, run in self._choices():
            yield DiscoveryHit(Content(name), run, name)

    async def search(self, query: str) -> AsyncIterator[Hit]:
        matcher = self.matcher(query)
        for name, run in self._choices():
            if score := matcher.match(name):
                yield Hit(score, Content(name), run, name)
