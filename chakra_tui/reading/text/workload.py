"""ASTRA-sim's text workloads: one layer a line, expanded into a graph."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from chakra_tui import text
from chakra_tui.errors import LimitError, TraceError
from chakra_tui.progress import Progress
from chakra_tui.reading.converter import Converter
from chakra_tui.reading.decoding import TextInput, spelled_out
from chakra_tui.reading.input_format import Head, InputFormat
from chakra_tui.reading.text import graphs
from chakra_tui.reading.text.graphs import COLLECTIVE_WORDS, KINDS, Layer, Phase
from chakra_tui.schema import values, wire
from chakra_tui.schema.messages import Header
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.origin import Damage, DamageKind, Form, Oddity, Origin, Remark
from chakra_tui.trace.rankset import Member
from chakra_tui.trace.source import Source

_COLUMNS = 12
# A layer makes up to six nodes in each pass.
_MAX_LAYER_PASSES = 5_000_000
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")


class _Line(NamedTuple):
    number: int
    offset: int
    end: int
    words: list[str]


class _BadRow(Exception):
    def __init__(self, column: int, reason: str) -> None:
        super().__init__(f"column {column}: {reason}")


def _lines(content: str, reader: TextInput | None = None) -> Iterator[_Line]:
    offset = reader.mark_length if reader else 0
    for number, match in enumerate(_LINE.finditer(content), 1):
        end = offset + (reader.byte_length(match[0]) if reader else 0)
        words = spelled_out(match[0]).replace("\x1a", "").split()
        if words and not words[0].startswith("#"):
            yield _Line(number, offset, end, words)
        offset = end


def _recognises(head: Head) -> bool:
    if not head.starts_as_text:
        return False
    lines = [line.words for line in islice(_lines(head.text), 3)]
    if len(lines) > 1 and lines[0][0].upper() in KINDS:
        return lines[1][0].isdigit() or len(lines[1]) >= _COLUMNS
    return len(lines) == 3 and lines[1][0].isdigit() and len(lines[2]) >= _COLUMNS


def _read(source: Source, member: Member, progress: Progress) -> Iterator[TraceModel]:
    if source.read(wire.MAX_RECORD - 1024, 1):
        raise LimitError(f"{source.label}: a text workload is past the limit of 64 MiB")
    reader, converter = TextInput(source), Converter(source.label)
    content = "".join(reader.chunks())
    lines = _lines(content, reader)
    heading, counting = next(lines), next(lines)
    if len(counting.words) >= _COLUMNS:
        raise TraceError(
            f"{source.label}: line {counting.number}, column 1: expected a layer count"
        )
    layers = []
    for line in lines:
        try:
            layers.append(_layer(line.words))
        except _BadRow as error:
            reason = f"line {line.number}, {error}"
            converter.damage.append(
                Damage(DamageKind.UNDECODABLE, line.offset, line.end, line.offset, reason, 0)
            )
    if converter.damage and not layers:
        raise TraceError(f"{source.label}: {converter.damage[0].reason}")
    if len(layers) * member.passes > _MAX_LAYER_PASSES:
        raise LimitError(
            f"{source.label}: {len(layers):,} layers times {member.passes:,} passes is past the "
            f"limit of {_MAX_LAYER_PASSES:,}"
        )
    header = Header()
    values.add_attribute(header, "schema", "1.0.2-chakra.1.0.0", values.STRING)
    whole_text = spelled_out(content).replace("\r\n", "\n")
    values.add_attribute(header, "input_file", whole_text, values.STRING)
    converter.header = header.SerializeToString()
    remarks = _remarks(heading, counting, len(layers) + len(converter.damage))
    origin = Origin(source, WORKLOAD.form, has_header=True, remarks=(*remarks, *reader.remarks))
    kind = heading.words[0].upper()
    bottom = _bottom_layer(source.label, heading) if "DLRM" in kind and kind in KINDS else 0
    for done, node in graphs.nodes(kind, layers, bottom, member.passes, member.rank):
        if converter.add(node):
            yield converter.snapshot(origin, done)
            progress(done)
    yield converter.snapshot(origin, 1.0, complete=True)


def _bottom_layer(path: str, heading: _Line) -> int:
    try:
        return _integer([*heading.words, ""], 2, "the index of the last bottom-MLP layer")
    except _BadRow as error:
        raise TraceError(f"{path}: line {heading.number}, {error}") from None


def _remarks(heading: _Line, counting: _Line, rows: int) -> Iterator[Remark]:
    def remark(oddity: Oddity, line: _Line, evidence: str) -> Remark:
        return Remark(oddity, f"line {line.number}, column 1: {evidence}", line.offset)

    if heading.words[0].upper() not in KINDS:
        evidence = f"{text.clip(heading.words[0])} is no known kind"
        yield remark(Oddity.UNKNOWN_PARALLELISM, heading, evidence)
    if counting.words[0].lstrip("0") != str(rows).lstrip("0"):
        evidence = f"the layer count is {text.clip(counting.words[0])}, but {rows:,} follow"
        yield remark(Oddity.WRONG_LAYER_COUNT, counting, evidence)


def _integer(words: list[str], column: int, what: str) -> int:
    word = words[column - 1]
    if not re.fullmatch(r"\+?[0-9]{1,19}(\.0*)?", word) or int(word.partition(".")[0]) >> 63:
        raise _BadRow(column, f'expected {what} as a whole number, found "{text.clip(word)}"')
    return int(word.partition(".")[0])


def _layer(words: list[str]) -> Layer:
    if len(words) < _COLUMNS:
        raise _BadRow(len(words) + 1, f"the row ends after {len(words)} of {_COLUMNS} columns")
    phases = []
    for column in (3, 6, 9):
        cycles = _integer(words, column, "compute cycles")
        word = words[column].upper().replace("_", "").replace("-", "")
        if word != "NONE" and word not in COLLECTIVE_WORDS:
            expected = ", ".join(COLLECTIVE_WORDS)
            found = text.clip(words[column])
            raise _BadRow(column + 1, f'expected {expected} or NONE, found "{found}"')
        phases.append(Phase(cycles, word, _integer(words, column + 2, "bytes")))
    return Layer(words[0], *phases)


WORKLOAD = InputFormat(Form("workload", describes_every_rank=True), _recognises, _read)
