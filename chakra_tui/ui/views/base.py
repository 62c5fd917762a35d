"""What all views share."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from textual.containers import Container
from textual.widget import Widget

from chakra_tui.progress import Progress
from chakra_tui.schema.bulk import Array
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui.pane import Pane

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser

T = TypeVar("T")


class View(Container):
    """A view rebuilds when one of its TOPICS changes, or, if hidden then, when it is next shown."""

    HELP = ""
    TOPICS: tuple[int, ...] = ()

    def __init__(self, browser: "Browser") -> None:
        super().__init__()
        self.browser, self.session = browser, browser.session
        self.panes: list[Pane] = []
        self.is_stale = True

    def pane(self, pane: Pane) -> Pane:
        pane.on_row, pane.on_open = self.session.select, self.browser.navigator.show_node
        self.panes.append(pane)
        return pane

    def compose(self) -> Iterator[Widget]:
        yield from self.panes

    def shows(self, pane: Pane) -> bool:
        """Whether a pane has a place on the screen now."""
        return True

    def changed(self, topic: int) -> None:
        self.is_stale |= topic in self.TOPICS
        if self.display:
            self.catch_up()

    def catch_up(self) -> None:
        if self.is_stale:
            self.is_stale = False
            self.rebuild()
        self.follow()

    def rebuild(self) -> None:
        raise NotImplementedError

    def follow(self) -> None:
        """Show the selection and the marks as they are now."""
        for pane in self.panes:
            pane.repaint()

    def wait(self, words: str = "") -> None:
        for pane in self.panes:
            pane.note = ""
            pane.say(words or self.session.error or "Waiting for the trace to be read.")

    def compute(
        self,
        name: str,
        label: str,
        work: Callable[[TraceModel, Progress], T],
        done: Callable[[T], object],
    ) -> None:
        """Work on the settled trace in the background; until there is one, say so."""
        trace = self.session.settled
        if trace is None:
            return self.wait()
        self.session.jobs.start(name, lambda progress: work(trace, progress), done, label)

    def exported_rows(self) -> Array | None:
        """The rows that the view is about, or None for all."""
        chosen = self.session.filter
        return None if chosen is None else chosen.mask.nonzero()[0]
