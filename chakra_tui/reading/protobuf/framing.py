"""Cuts a source into valid node records: a chunk at a time while all is well, else one by one."""

from collections.abc import Iterator

import numpy as np

from chakra_tui.progress import Progress
from chakra_tui.reading.blocks import Block
from chakra_tui.reading.protobuf.records import CURRENT, Dialect, Judge, Record
from chakra_tui.reading.protobuf.recovery import Recovery
from chakra_tui.schema import wire
from chakra_tui.schema.messages import PARSE_ERRORS, NodeBatch
from chakra_tui.schema.tags import CTRL_DEPS_TAG, DATA_DEPS_TAG, ID_TAG, NAME_TAG, TYPE_TAG
from chakra_tui.trace.origin import Damage, DamageKind
from chakra_tui.trace.source import Source, zero_run

_FIRST_CHUNK = 1 << 16
# Chunks hold about this many records, within the bounds after it.
_CHUNK_RECORDS = 8192
_CHUNK_BYTES = (1 << 16, 1 << 22)
_NAME_OR_DEPS = (NAME_TAG, CTRL_DEPS_TAG, DATA_DEPS_TAG)


def split(data: bytes) -> list[int]:
    """The bounds of the whole records at the start of `data`, trusting their lengths."""
    bounds = [0]
    append, offset = bounds.append, 0
    try:
        while True:
            low = data[offset]
            if low < 128:
                offset += low + 1
            elif (high := data[offset + 1]) < 128:
                offset += low - 126 + (high << 7)  # two bytes, less the first one's top bit
            else:
                offset = sum(wire.read_varint(data, offset, len(data)))
            append(offset)
    except (IndexError, wire.WireError):
        return bounds if bounds[-1] <= len(data) else bounds[:-1]


class Scanner:
    def __init__(self, source: Source, dialect: Dialect, progress: Progress) -> None:
        self.header: bytes | None = None
        self.damage: list[Damage] = []
        self.offset = self.rows = 0
        self._source, self._judge = source, Judge(source, dialect)
        self._recovery = Recovery(self._judge, progress)
        self._accepted: list[Record] = []

    @property
    def found_records(self) -> bool:
        return self._recovery.convincing

    def blocks(self) -> Iterator[Block]:
        self._read_header()
        size = _FIRST_CHUNK
        while data := self._source.read(self.offset, size):
            block = self._quickly(data, last=len(data) < size)
            if block is None:
                block = self._carefully(self.offset + min(len(data), 1 << 18))
            self.rows += len(block)
            if len(block):
                low, high = _CHUNK_BYTES
                size = min(max(int(block.sizes.mean() * _CHUNK_RECORDS), low), high, size * 4)
            yield block
        self._note_stream_fault()

    def _read_header(self) -> None:
        record = self._judge.parse(0)
        if record and record.is_header:
            self.header, self.offset, self._recovery.convincing = record.body, record.end, True
        elif self._judge.read(0, 1) == b"\0" and self._recovery.is_boundary(1):
            self.header, self.offset = b"", 1

    def _quickly(self, data: bytes, last: bool) -> Block | None:
        """The chunk's records, if none of them gives any cause for doubt."""
        if self._judge.dialect is not CURRENT:
            return None
        bounds = split(data)
        if not last:
            # What follows a record may show that it is damaged, so the last one waits.
            bounds.pop()
        if len(bounds) < 2 or (last and bounds[-1] != len(data)):
            return None
        try:
            # With a tag before each, the records are one message, which one call validates.
            records = map(data.__getitem__, map(slice, bounds, bounds[1:]))
            NodeBatch.FromString(b"\n".join([b"", *records]))
        except PARSE_ERRORS:
            return None
        at = np.array(bounds[:-1])
        block = Block.of(data, at, at + self.offset)
        fields = block.fields
        # Each tag with the one before it, as an index into the table of usual pairs.
        pairs = np.minimum(fields.previous, 255) << 8 | np.minimum(fields.tag, 255)
        if not self._judge.usual_pairs.take(pairs).all():
            return None
        # A node has an id or a type, and usually two of id, type and name.
        marks = [fields.owner[fields.where(tag)] for tag in (ID_TAG, TYPE_TAG, NAME_TAG)]
        identified, evidence = np.zeros(len(block), bool), np.zeros(len(block), np.int8)
        for owners in marks:
            evidence[owners] += 1
        identified[marks[0]] = identified[marks[1]] = True
        if not identified.all() or (evidence.min() < 2 and not self._judge.bare_is_usual):
            return None
        self._recovery.id_zero_seen |= len(marks[0]) < len(block)
        self._recovery.convincing |= bool(evidence.max() > 1)
        self.offset += bounds[-1]
        return block

    def _carefully(self, stop: int) -> Block:
        judge, recovery = self._judge, self._recovery
        accepted = self._accepted = []
        while not judge.at_end(self.offset):
            record = judge.parse(self.offset)
            usual = judge.is_usual(record)
            if self.offset >= stop and (usual or self.offset >= stop + (1 << 18)):
                break
            if record and record.is_header:
                self._skip(DamageKind.EXTRA_HEADER, record.offset, record.end, "a second header")
            elif record and (usual or recovery.is_believable(record)) and not self._zeroed(record):
                if not usual:
                    judge.learn(record)
                accepted.append(record)
                recovery.id_zero_seen |= not record.has(ID_TAG)
                self._recovery.convincing = self._recovery.convincing or not record.is_bare
                self.offset = record.end
            elif judge.read(self.offset, 1) == b"\0":
                self._skip_zeros()
            else:
                self._skip_damage()
        offsets = np.array([record.offset for record in accepted], np.int64)
        return Block.joined([record.raw for record in accepted], offsets)

    def _zeroed(self, record: Record) -> bool:
        """Whether a zeroed block begins in the record's last field, where zeros still parse."""
        return (
            record.raw.endswith(b"\0\0")
            and record.fields[-1].tag in _NAME_OR_DEPS
            and self._judge.read(record.end, 1) == b"\0"
        )

    def _skip_zeros(self) -> None:
        start = end = self.offset
        for end in zero_run(self._judge.read, start):
            self._recovery.searched_to(end)
        reason = "a zero byte" if end == start + 1 else f"{end - start:,} zero bytes"
        record = self._judge.parse(end)
        tail_as_node = record and not record.is_header and not record.has(ID_TAG)
        if not self._recovery.is_boundary(end) or (tail_as_node and self._recovery.id_zero_seen):
            end = self._recovery.resume(end - 1)
            reason += ", and the rest of the record in which the run ends"
        self._skip(DamageKind.ZEROS, start, end, reason)

    def _skip_damage(self) -> None:
        recovery, start = self._recovery, self.offset
        previous = self._accepted[-1] if self._accepted else None
        if previous and previous.end != start:
            previous = None
        # A wrong length can leave a record that parses, and put the blame on the bytes after it.
        end = recovery.overrun(previous) if previous else None
        blame_previous = end is not None
        if end is None:
            end = recovery.resume(start)
            blame_previous = previous is not None and self._continues(previous, end)
        if blame_previous:
            start = self._accepted.pop().offset
        kind, fault, reason = recovery.diagnose(start, end)
        self._skip(kind, start, end, reason, fault, recovery.lost_id(start, end, fault))

    def _continues(self, record: Record, end: int) -> bool:
        """Whether the bytes from `record` to `end` are more of its fields."""
        if end - record.end > wire.MAX_RECORD:
            return False
        body = record.body + self._judge.read(record.end, end - record.end)
        return self._judge.is_usual(self._judge.judge(record.offset, record.raw, body))

    def _skip(
        self,
        kind: DamageKind,
        start: int,
        end: int,
        reason: str,
        fault: int | None = None,
        lost_id: int | None = None,
    ) -> None:
        row = self.rows + len(self._accepted)
        fault = start if fault is None else fault
        self.damage.append(Damage(kind, start, end, fault, reason, row, lost_id))
        self.offset = end

    def _note_stream_fault(self) -> None:
        if (fault := self._source.fault) is None:
            return
        damage = Damage.of_stream(fault, self.offset, self.offset, self.rows)
        if self.damage and self.damage[-1].kind is DamageKind.CUT:
            cut = self.damage.pop()
            reason = f"{fault.reason}, so {cut.reason}"
            damage = damage._replace(start=cut.start, fault=cut.start, reason=reason)
        self.damage.append(damage)
        self._recovery.convincing = True
