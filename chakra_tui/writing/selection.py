"""What an export writes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from chakra_tui.progress import Progress, silent
from chakra_tui.schema.bulk import Array
from chakra_tui.schema.messages import Message, Node
from chakra_tui.trace.finding import Finding
from chakra_tui.trace.model import TraceModel, body


@dataclass(frozen=True)
class Selection:
    trace: TraceModel
    rows: Array
    rank: int = 0
    findings: Sequence[Finding] = ()
    progress: Progress = silent

    def records(self) -> Iterator[tuple[int, bytes]]:
        return self.trace.records(self.rows, self.progress)

    def nodes(self) -> Iterator[tuple[int, Message]]:
        parse = Node.FromString
        return ((row, parse(body(record))) for row, record in self.records())


def encoded(pieces: Iterable[str]) -> Iterator[bytes]:
    """Text as UTF-8, in chunks large enough to write efficiently."""
    remaining = iter(pieces)
    while batch := list(islice(remaining, 256)):
        yield "".join(batch).encode()
