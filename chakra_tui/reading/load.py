"""One input, in whatever form, as a Trace."""

from collections import deque
from collections.abc import Iterator

from chakra_tui.errors import TraceError, naming
from chakra_tui.progress import Progress, silent
from chakra_tui.reading import sniff, streams
from chakra_tui.reading.binary import read_binary
from chakra_tui.reading.workload import read_workload
from chakra_tui.trace.rankset import Member
from chakra_tui.trace.source import Source
from chakra_tui.trace.trace import Trace


def open_source(member: Member, progress: Progress = silent) -> Source:
    source = member.opener() if member.opener else streams.open_path(member.path)
    return streams.decompressed(source, lambda: progress(0.0))


def snapshots(member: Member, progress: Progress = silent) -> Iterator[Trace]:
    """Ever longer snapshots of the trace; the last is complete."""
    fraction = 0.0

    def report(done: float) -> None:
        nonlocal fraction
        fraction = max(fraction, done)
        progress(fraction)

    with naming(member.path):
        source = open_source(member, report)
        kind = sniff.format_of(source)
        if kind == "et":
            yield from read_binary(source, member.schema, report)
        elif kind == "workload":
            yield from read_workload(source, member.rank, member.passes, report)
        elif kind == "json":
            from chakra_tui.reading.json_forms import read_json

            yield from read_json(source, report)
        else:
            raise TraceError(f"{member.path}: an archive inside an archive or a rank set")


def load(member: Member, progress: Progress = silent) -> Trace:
    return deque(snapshots(member, progress), maxlen=1).pop()
