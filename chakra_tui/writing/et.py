"""Schema 0.0.4 records."""

from collections.abc import Iterator

from chakra_tui.schema import wire
from chakra_tui.schema.messages import CURRENT_SCHEMA, Header
from chakra_tui.trace.model import TraceModel
from chakra_tui.writing.selection import Selection


def header_record(trace: TraceModel) -> bytes:
    """The trace's header, or a new one: feeders discard the first record, whatever it is."""
    own = trace.header_bytes
    if not own and trace.origin.form.name != "et":
        own = None  # JSON says `{}` for none, and upstream's reader stops at an empty record
    return wire.frame(Header(version=CURRENT_SCHEMA).SerializeToString() if own is None else own)


def write_et(selection: Selection) -> Iterator[bytes]:
    yield header_record(selection.trace)
    yield from (record for _, record in selection.records())
