"""The attribute inspector: the selected node, the header, their bytes, or damaged bytes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual import events

from chakra_tui.progress import Progress
from chakra_tui.schema import wire
from chakra_tui.schema.messages import NODE_SCHEMA, Header, type_name
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui.listing import Listing, Part
from chakra_tui.ui.pane import Pane
from chakra_tui.ui.session import CRITICAL, FINDINGS, SELECTION, TRACE

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser

NODE, HEADER, DAMAGE = range(3)
# Longer than a key's repeat interval, so that holding one does not redraw this pane.
SETTLE_SECONDS = 0.08


class Inspector(Pane):
    HELP = (
        "Every field and attribute of the selected node, with its stored type. Where a feeder "
        "reads something else, that follows the value: ETFeeder is the window feeder, and "
        "ASTRA-sim uses v3. Enter follows a parent or a dependent."
    )

    def __init__(self, browser: "Browser") -> None:
        super().__init__("Inspector", id="inspector")
        self.session = browser.session
        self.subject, self.is_raw = NODE, False
        self.on_open = browser.navigator.jump
        self._offset = self._drawn_width = 0

    def changed(self, topic: int) -> None:
        if topic == SELECTION:
            self.subject = NODE
            self.rebuild(0, SETTLE_SECONDS)
        elif topic in (TRACE, FINDINGS, CRITICAL) and self.subject == NODE:
            self.rebuild(None, SETTLE_SECONDS)

    def inspect(self, subject: int, is_raw: bool | None = None, offset: int = 0) -> None:
        self.subject, self._offset = subject, offset
        self.is_raw = self.is_raw if is_raw is None else is_raw
        self.rebuild(0)

    def title_parts(self) -> Sequence[Part]:
        tab = " [raw] " if self.is_raw else " [fields] "
        return [*super().title_parts(), *([] if self.subject == DAMAGE else [(tab, "dim")])]

    def on_resize(self, event: events.Resize) -> None:  # type: ignore[override]
        if self.size.width and self._drawn_width != self.text_width:
            self.rebuild(None)

    def rebuild(self, cursor: int | None, delay: float = 0.0) -> None:
        session, trace, row = self.session, self.session.trace, self.session.selected
        if trace is None:
            self.note = ""
            return self.say("")
        width = self._drawn_width = self.text_width
        subject = HEADER if row is None and self.subject == NODE else self.subject

        def build(progress: Progress) -> tuple[str, Listing, int | None]:
            if subject == DAMAGE:
                return self._damage(trace, width)
            return *self._message(trace, None if subject == HEADER else row, width), cursor

        def built(result: tuple[str, Listing, int | None]) -> None:
            self.note = result[0]
            self.show(result[1], result[2])

        session.jobs.start("inspect", build, built, failed=lambda e: self.say(str(e)), delay=delay)

    def _message(self, trace: TraceModel, row: int | None, width: int) -> tuple[str, Listing]:
        from chakra_tui.ui import details, raw_bytes

        if row is None:
            if self.is_raw and trace.header_bytes is not None:
                return "header", raw_bytes.annotated(
                    wire.frame(trace.header_bytes), 0, Header.DESCRIPTOR
                )
            return "header", details.header_details(trace, width)
        note = f"node {trace.ids[row]}, {type_name(int(trace.types[row]))}"
        if not self.is_raw:
            return note, details.node_details(self.session, trace, row, width)
        native = trace.origin.is_native
        listing = raw_bytes.annotated(
            trace.record(row), int(trace.offsets[row]) if native else 0, NODE_SCHEMA
        )
        return note if native else f"{note}, as converted", listing

    def _damage(self, trace: TraceModel, width: int) -> tuple[str, Listing, int]:
        from chakra_tui.ui import raw_bytes

        found = next((each for each in trace.damage if each.start == self._offset), None)
        fault = found.fault if found else self._offset
        damaged = range(found.start, found.end) if found else range(0)
        note = f"byte {fault:,}" + (f": {found.reason}" if found else "")
        listing = raw_bytes.hex_dump(trace.origin.source, damaged, fault, width)
        return note, listing, fault // raw_bytes.bytes_per_line(width)
