"""One trace."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from chakra_tui import operations
from chakra_tui.analysis import diff as differences
from chakra_tui.analysis import paths, stats
from chakra_tui.analysis.timeline import timeline
from chakra_tui.consumers.feeder import DEFAULT_WINDOW, feeder_named
from chakra_tui.consumers.feeder.by_hand import HandFeeder
from chakra_tui.consumers.feeder.outcome import outcome_of
from chakra_tui.consumers.feeder.run import Run, Settings
from chakra_tui.reading.containers.discover import ReadOptions, discover
from chakra_tui.reading.load import load
from chakra_tui.schema import values
from chakra_tui.schema.bulk import Array
from chakra_tui.schema.messages import Message, type_name
from chakra_tui.trace import scan
from chakra_tui.trace.model import TraceModel
from chakra_tui.writing.selection import Selection

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Node:
    """A node. Of attributes with one name, `attributes` holds the first."""

    id: int
    name: str
    type: str
    start_time_micros: int
    duration_micros: int
    data_deps: list[int]
    ctrl_deps: list[int]
    inputs: dict[str, str]
    outputs: dict[str, str]
    attributes: dict[str, Any]
    attribute_types: dict[str, str]


def _stored(message: Message) -> dict[str, tuple[int, Any]]:
    found: dict[str, tuple[int, Any]] = {}
    for attribute in message.attr:
        found.setdefault(attribute.name, values.stored(attribute))
    return found


def _node(message: Message) -> Node:
    stored = _stored(message)
    inputs, outputs = (
        {f.name: v for f, v in io.ListFields()} for io in (message.inputs, message.outputs)
    )
    return Node(
        message.id,
        message.name,
        type_name(message.type),
        message.start_time_micros,
        message.duration_micros,
        list(message.data_deps),
        list(message.ctrl_deps),
        inputs,
        outputs,
        {name: value for name, (_, value) in stored.items()},
        {name: values.kind_name(kind) for name, (kind, _) in stored.items()},
    )


class Trace:
    """An indexed trace, made by `open`. Nodes are read from the file on demand."""

    def __init__(self, model: TraceModel) -> None:
        self._model = model

    def __len__(self) -> int:
        return len(self._model)

    def __iter__(self) -> Iterator[Node]:
        return self.nodes()

    def __repr__(self) -> str:
        return f"<Trace {self.path!r}: {len(self):,} nodes, schema {self.schema}>"

    @property
    def path(self) -> str:
        return self._model.path

    @property
    def schema(self) -> str:
        """The generation of the file, "0.0.1" to "0.0.4". Its nodes are always given as 0.0.4."""
        return self._model.origin.schema

    @property
    def header(self) -> dict[str, Any] | None:
        """`version` and `attributes`, or None if the file has no header."""
        header = self._model.header
        if header is None:
            return None
        attributes = {name: value for name, (_, value) in _stored(header).items()}
        return {"version": header.version, "attributes": attributes}

    def nodes(self, where: str | None = None) -> Iterator[Node]:
        """The nodes that match a query, or all, in file order."""
        selection = Selection(self._model, operations.rows_matching(self._model, where))
        return (_node(message) for _, message in selection.nodes())

    def node(self, node_id: int) -> Node:
        """The node with this id; of several, the last."""
        return _node(self._model.node(paths.row_of(self._model, node_id)))

    def findings(self) -> list[dict[str, Any]]:
        """What `check` finds in this file, judged by itself."""
        return [each.as_json() for each in operations.findings_of(self._model)]

    def columns(self, where: str | None = None, attributes: Iterable[str] = ()) -> dict[str, Array]:
        """Equally long arrays, for `pandas.DataFrame`. An absent attribute is None."""
        model, rows = self._model, operations.rows_matching(self._model, where)

        def labels(field: str) -> Array:
            distinct, codes = stats.labelled(model, field)
            found: Array = np.array(distinct, object)[codes[rows]]
            return found

        columns = {
            "id": model.ids[rows],
            "name": labels("name"),
            "type": labels("type"),
            "start_time_micros": model.starts[rows],
            "duration_micros": model.durations[rows],
            "is_cpu_op": model.on_cpu[rows],
            "comm_size": model.comm_sizes[rows],
        }
        for name in [attributes] if isinstance(attributes, str) else attributes:
            column = scan.attribute(model, name).first()
            stored, codes = column.distinct()
            full = np.full(len(model), None, object)
            full[column.rows] = np.fromiter(stored, object, len(stored))[codes]
            columns[name] = full[rows]
        return columns

    def feed(
        self,
        *,
        feeder: str = "window",
        window: int = DEFAULT_WINDOW,
        in_flight: int = 1,
        log: bool = False,
    ) -> dict[str, Any]:
        """Run a feeder to its end, as `feed` does."""
        return outcome_of(Run(self._model, Settings(feeder_named(feeder), window, in_flight)), log)

    def timeline(self) -> dict[str, Any]:
        """Compute, communication and their overlap, in all and by lane."""
        return timeline(self._model).as_json()

    def critical_path(self, *, slack: bool = False) -> dict[str, Any]:
        """The longest chain by duration; with `slack`, also every node's slack."""
        return paths.critical_path_json(self._model, slack)

    def why(self, waiter: int, awaited: int) -> dict[str, Any]:
        """The shortest dependency path by which one node waits for another."""
        return paths.why_json(self._model, waiter, awaited)

    def neighbours(self, node_id: int) -> dict[str, Any]:
        """A node's parents and dependents."""
        return paths.neighbours_json(self._model, node_id)


def open(
    path: Path, *, rank: int | None = None, schema: str | None = None, passes: int = 1
) -> Trace:
    """Index a trace in any supported form; of a rank set, the given or first rank.

    Damage does not raise: it is skipped, and listed by `Trace.findings`.
    """
    sets = discover([os.fspath(path)], ReadOptions(schema=schema, passes=passes))
    return Trace(load(operations.member_of(sets, rank)))


def _model(trace: Trace | Path) -> TraceModel:
    return (trace if isinstance(trace, Trace) else open(trace))._model


def diff(a: Trace | Path, b: Trace | Path) -> dict[str, Any]:
    """The nodes added, removed and changed from `a` to `b`."""
    return differences.diff(_model(a), _model(b)).as_json()


class ETFeeder(HandFeeder):
    """One of the three feeders, with the calls of upstream's class, and its faults.

    Where the real feeder would throw, assert or crash, a call raises FeederError.
    """

    def __init__(
        self, trace: Trace | Path, *, feeder: str = "window", window: int = DEFAULT_WINDOW
    ) -> None:
        super().__init__(_model(trace), Settings(feeder_named(feeder), window))
