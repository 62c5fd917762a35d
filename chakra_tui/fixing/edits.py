"""The edits that repair one trace's nodes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from chakra_tui import text
from chakra_tui.analysis.syntax import SIZE_UNITS, quantity
from chakra_tui.checks.attribute_rules import check_attributes
from chakra_tui.checks.graph_rules import unbacked_control_edges
from chakra_tui.consumers.contract import NEEDED
from chakra_tui.consumers.feeder import DEFAULT_WINDOW
from chakra_tui.errors import TraceError
from chakra_tui.schema import messages as m
from chakra_tui.schema import values
from chakra_tui.schema.bulk import Array
from chakra_tui.schema.messages import Message
from chakra_tui.trace.finding import ASTRA_SIM, ETFEEDER, for_consumer, rows_in
from chakra_tui.trace.model import TraceModel

# The node types to which `--set` adds each attribute.
_SETTABLE = {
    name: [node_type for node_type in NEEDED if name in NEEDED[node_type]]
    for names in NEEDED.values()
    for name in names
} | {
    "pg_name": [m.COLL],
    "comm_priority": [m.COLL],
    "num_ops": [m.COMP],
    "is_cpu_op": list(range(8)),
}


@dataclass(frozen=True)
class Options:
    consumer: str | None = None
    unsafe: bool = False
    assignments: Mapping[str, Any] = field(default_factory=dict)
    window: int = DEFAULT_WINDOW
    rule: str | None = None  # fix only what this rule finds

    def wants(self, rule: str, only_for: str | None = None, unsafe: bool = False) -> bool:
        concerned = only_for is None or self.consumer in (None, only_for)
        return concerned and self.rule in (None, rule) and (self.unsafe or not unsafe)


class Edit(NamedTuple):
    description: str
    rows: Array
    apply: Callable[[Message, int], None]  # to a node and its row
    unsafe: bool = False


def converted(name: str, value: Any) -> Any:
    """A value in the type that consumers accept for `name`. Raises ValueError if any is lost."""
    kind = values.ACCEPTED_KINDS[name]
    value = value.decode() if isinstance(value, bytes) else value
    if kind == values.STRING and isinstance(value, str):
        return value
    if isinstance(value, str):
        word = value.strip().upper().replace("_", "")
        words = m.COLLECTIVES if name == "comm_type" else ("FALSE", "TRUE") * (kind == values.BOOL)
        numbers = {each.replace("_", ""): number for number, each in enumerate(words)}
        parsed = quantity(value.strip())
        if word in numbers:
            value = numbers[word]
        elif parsed and (not parsed[1] or (name.endswith("_size") and parsed[1] in SIZE_UNITS)):
            value = parsed[0] * SIZE_UNITS.get(parsed[1], 1)
    try:
        if isinstance(value, str) or value != int(value):
            raise ValueError(value)
    except (TypeError, OverflowError):
        raise ValueError(value) from None
    result = {values.STRING: str(int(value)), values.BOOL: bool(value)}.get(kind, int(value))
    values.store(m.Attribute(), kind, result)
    return result


def parse_assignments(pairs: Mapping[str, Any]) -> dict[str, Any]:
    parsed = {}
    for name, value in pairs.items():
        if name not in _SETTABLE:
            raise TraceError(f"--set {text.clip(name)}: choose one of {', '.join(_SETTABLE)}")
        try:
            parsed[name] = converted(name, value)
        except ValueError:
            kind = values.kind_name(values.ACCEPTED_KINDS[name])
            raise TraceError(f'--set {name}: "{text.clip(str(value))}" is no {kind}') from None
    return parsed


def edits_for(trace: TraceModel, options: Options, renamed: Mapping[str, str]) -> list[Edit]:
    found = [
        *_retyping(trace, options),
        *_renaming(trace, renamed),
        *_dependencies(trace, options),
        *_launchers(trace, options),
        *_assigning(trace, options),
    ]
    return [edit for edit in found if len(edit.rows)]


def _retyping(trace: TraceModel, options: Options) -> Iterator[Edit]:
    if not options.wants("attr-type"):
        return
    found = for_consumer(check_attributes(trace, None), options.consumer)
    for name, kind in values.ACCEPTED_KINDS.items():
        mine = [f for f in found if f.rule == "attr-type" and f.variant.split()[0] == name]
        column = trace.attributes[name]
        flagged = np.isin(column.rows, rows_in(mine, trace.path, len(trace)))
        column = column.take(flagged & (column.kinds != kind))
        stored, codes = column.distinct()
        convertible = np.array([_is_convertible(name, value) for value in stored], bool)

        def retype(node: Message, row: int, name: str = name, kind: int = kind) -> None:
            for attribute in (each for each in node.attr if each.name == name):
                with suppress(ValueError):
                    values.store(attribute, kind, converted(name, values.stored(attribute)[1]))

        rows = np.unique(column.rows[convertible[codes]])
        yield Edit(f"store `{name}` as {values.kind_name(kind)}", rows, retype)
    dims = trace.attributes["involved_dim"]
    integer_lists = [kind + 1 for kind in values.INTEGER_KINDS if kind != values.BOOL]

    def as_bools(node: Message, row: int) -> None:
        for attribute in node.attr:
            kind, value = values.stored(attribute)
            if attribute.name == "involved_dim" and kind in integer_lists:
                values.store(attribute, values.BOOL_LIST, list(map(bool, value)))

    if options.wants("attr-type", ASTRA_SIM):
        rows = np.unique(dims.rows[np.isin(dims.kinds, integer_lists)])
        yield Edit("store `involved_dim` as bool[]", rows[trace.types[rows] == m.COLL], as_bools)


def _is_convertible(name: str, value: Any) -> bool:
    try:
        converted(name, value)
    except ValueError:
        return False
    return True


def group_names_in(trace: TraceModel) -> list[str]:
    stored = trace.attributes["pg_name"].distinct()[0]
    return [converted("pg_name", value) for value in stored if _is_convertible("pg_name", value)]


def _renaming(trace: TraceModel, renamed: Mapping[str, str]) -> Iterator[Edit]:
    def new_name(value: Any) -> str | None:
        known = _is_convertible("pg_name", value)
        return renamed.get(converted("pg_name", value)) if known else None

    def rename(node: Message, row: int) -> None:
        for attribute in node.attr:
            if attribute.name == "pg_name" and (name := new_name(values.stored(attribute)[1])):
                attribute.string_val = name

    column = trace.attributes["pg_name"]
    stored, codes = column.distinct()
    affected = np.array([new_name(value) is not None for value in stored], bool)[codes]
    yield Edit("give `pg_name` the group's new number", np.unique(column.rows[affected]), rename)


def _dropping(description: str, name: str, rows: Array, parents: Array) -> Edit:
    order = np.argsort(rows, kind="stable")
    rows, parents = rows[order].astype(np.int64), parents[order]

    def drop(node: Message, row: int) -> None:
        unwanted = set(parents[slice(*rows.searchsorted([row, row + 1]))].tolist())
        getattr(node, name)[:] = [each for each in getattr(node, name) if each not in unwanted]

    return Edit(description, np.unique(rows), drop, unsafe=True)


def _closing_control_edges(trace: TraceModel) -> Array:
    """A mask over the control edges: those on a cycle that go against the order of the data."""
    graph = trace.graph
    sources, targets = graph.ctrl.sources, graph.ctrl.targets
    if graph.essential.points_backwards:
        return np.zeros(len(targets), bool)
    labels, order = graph.essential.components(), graph.data.pruned.topological_order()
    places = np.arange(len(trace)) + len(trace)
    places[order] = np.arange(len(order))
    closing: Array = (labels[sources] == labels[targets]) & (places[targets] >= places[sources])
    return closing & (targets >= 0)


def _dependencies(trace: TraceModel, options: Options) -> Iterator[Edit]:
    graph = trace.graph

    def drop_repeats(node: Message, row: int) -> None:
        node.data_deps[:] = list(dict.fromkeys(node.data_deps))

    if options.wants("duplicate-dep", ETFEEDER):
        yield Edit(
            "drop repeated data dependencies", np.unique(graph.data.repeats[0]), drop_repeats
        )
    for name, edges, only_for in (
        ("data_deps", graph.data, None),
        ("ctrl_deps", graph.ctrl, ASTRA_SIM),
    ):
        if options.wants("dangling-dep", only_for, unsafe=True):
            parents = getattr(trace, name).ids[edges.absent]
            description = f"drop `{name}` on ids that are not in the file"
            yield _dropping(description, name, edges.source_of(edges.absent), parents)
    if not options.unsafe:
        return
    closing = _closing_control_edges(trace)
    if options.wants("cycle", ASTRA_SIM):
        rows, parents = graph.ctrl.sources[closing], trace.ctrl_deps.ids[closing]
        yield _dropping("drop control dependencies that close a cycle", "ctrl_deps", rows, parents)
    if options.wants("ctrl-only", ETFEEDER) and len(unbacked_control_edges(trace)[0]):
        sound = graph.ctrl.select(~closing).present

        def copy(node: Message, row: int) -> None:
            parents = dict.fromkeys(trace.ids[sound[row]].tolist())
            known = set(node.data_deps)
            node.data_deps.extend(each for each in parents if each not in known)

        rows = np.unique(unbacked_control_edges(trace)[0])
        rows = rows[[not set(sound[r].tolist()) <= set(graph.data[r].tolist()) for r in rows]]
        yield Edit("copy control dependencies into `data_deps`", rows, copy, unsafe=True)


def _cpu_communication(trace: TraceModel) -> Array:
    found: Array = trace.on_cpu & (trace.types >= m.SEND) & (trace.types <= m.COLL)
    return found


def _launchers(trace: TraceModel, options: Options) -> Iterator[Edit]:
    def as_compute(node: Message, row: int) -> None:
        node.type = m.COMP

    if options.wants("comm-on-cpu", ASTRA_SIM, unsafe=True):
        rows = _cpu_communication(trace).nonzero()[0]
        yield Edit("retype communication on the CPU as compute", rows, as_compute, unsafe=True)


def _assigning(trace: TraceModel, options: Options) -> Iterator[Edit]:
    for name, value in options.assignments.items():
        lacking = np.isin(trace.types, _SETTABLE[name]) & ~_cpu_communication(trace)
        lacking[trace.attributes[name].rows] = False

        def assign(node: Message, row: int, name: str = name, value: Any = value) -> None:
            values.add_attribute(node, name, value)

        description = f"set the missing `{name}` to {values.literal(value)}"
        yield Edit(description, lacking.nonzero()[0], assign, unsafe=True)
