"""ASTRA-sim's text workloads: one layer a line, expanded into a graph."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from chakra_tui import text
from chakra_tui.errors import LimitError, TraceError
from chakra_tui.progress import Progress
from chakra_tui.reading import workload_graphs
from chakra_tui.reading.indexing import Converter
from chakra_tui.reading.plaintext import TextInput
from chakra_tui.reading.workload_graphs import COLLECTIVE_WORDS, KINDS, Layer, Phase
from chakra_tui.schema import values, wire
from chakra_tui.schema.messages import Header
from chakra_tui.trace.finding import CONSUMERS, Finding, Place, finding
from chakra_tui.trace.source import Source
from chakra_tui.trace.trace import Damage, Origin, Trace

_COLUMNS = 12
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
    offset = reader.mark if reader else 0
    for number, match in enumerate(_LINE.finditer(content), 1):
        end = offset + (reader.byte_length(match[0]) if reader else 0)
        words = match[0].replace("\x1a", "").split()
        if words and not words[0].startswith("#"):
            yield _Line(number, offset, end, words)
        offset = end


def looks_like_workload(head: str) -> bool:
    lines = [line.words for line in _lines(head)][:3]
    if len(lines) > 1 and lines[0][0].upper() in KINDS:
        return lines[1][0].isdigit() or len(lines[1]) >= _COLUMNS
    return len(lines) == 3 and lines[1][0].isdigit() and len(lines[2]) >= _COLUMNS


def read_workload(source: Source, rank: int, passes: int, progress: Progress) -> Iterator[Trace]:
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
                Damage("undecodable", line.offset, line.end, line.offset, reason, 0)
            )
    if converter.damage and not layers:
        raise TraceError(f"{source.label}: {converter.damage[0].reason}")
    header = Header()
    values.add_attribute(header, "schema", "1.0.2-chakra.1.0.0", values.STRING)
    values.add_attribute(header, "input_file", content.replace("\r\n", "\n"), values.STRING)
    converter.header = header.SerializeToString()
    doubts = _doubts(source.label, heading, counting, len(layers) + len(converter.damage))
    origin = replace(Origin(source, "workload", has_header=True), findings=tuple(doubts))
    kind = heading.words[0].upper()
    bottom = _bottom_layer(source.label, heading) if "DLRM" in kind and kind in KINDS else 0
    for done, node in workload_graphs.nodes(kind, layers, bottom, passes, rank):
        if converter.add(node):
            yield converter.snapshot(origin, done)
            progress(done)
    yield converter.snapshot(origin, 1.0, complete=True)


def _bottom_layer(path: str, heading: _Line) -> int:
    try:
        return _integer([*heading.words, ""], 2, "the index of the last bottom-MLP layer")
    except _BadRow as error:
        raise TraceError(f"{path}: line {heading.number}, {error}") from None


def _doubts(path: str, heading: _Line, counting: _Line, rows: int) -> Iterator[Finding]:
    def doubt(line: _Line, reason: str) -> Finding:
        message, place = f"line {line.number}, column 1: {reason}", Place(path, offset=line.offset)
        return finding("bad-workload", message, [place], doubts=CONSUMERS, variant=str(line.number))

    if heading.words[0].upper() not in KINDS:
        kind = text.clip(heading.words[0])
        yield doubt(heading, f"{kind} is no known kind; every column is taken as it stands")
    if counting.words[0].lstrip("0") != str(rows).lstrip("0"):
        count = text.clip(counting.words[0])
        yield doubt(counting, f"the layer count is {count}, but {rows:,} follow; all are read")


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
