"""A node's or the header's fields and attributes, as lines for the inspector."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from chakra_tui import text
from chakra_tui.consumers import contract
from chakra_tui.consumers.feeder import FEEDERS
from chakra_tui.consumers.roles import SIMULATOR_FEEDER, UPSTREAM_FEEDER
from chakra_tui.rules import RULES
from chakra_tui.schema import messages as m
from chakra_tui.schema import storage, values
from chakra_tui.schema.bulk import Array
from chakra_tui.schema.messages import Message
from chakra_tui.trace.finding import rows_in
from chakra_tui.trace.graph import Dependency
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui.listing import SEVERITY_STYLES, Entry, Listing, Part, line, paragraph
from chakra_tui.ui.node_line import node_entry
from chakra_tui.ui.session import Session

Item = Entry | Listing
_LABEL = 11


def _long_text(value: str, width: int) -> Listing:
    """Megabytes of it scroll at once, because a line is cut only when it is shown."""
    lines = [text.safe(each.expandtabs(4)) for each in value.split("\n")]
    steps = [max(width - 2, 2) // (1 if each.isascii() else 2) for each in lines]
    ends = list(
        accumulate(max(-(-len(x) // step), 1) for x, step in zip(lines, steps, strict=True))
    )

    def entry(index: int) -> Entry:
        at = bisect_right(ends, index)
        start = (index - (ends[at - 1] if at else 0)) * steps[at]
        return Entry([("  " + lines[at][start : start + steps[at]], "")], copy=value)

    return Listing(ends[-1], entry)


def _field(
    name: str, kind: str, value: Any, width: int, meaning: str = "", warning: str = ""
) -> Iterator[Item]:
    whole = value if isinstance(value, str) else values.literal(value, 10**9 if value else 9)
    shown = values.literal(value, width) if kind else text.clip(whole, width)
    head: list[Part] = [
        (f"{text.clip(name, 40):<{max(len(name) + 2, _LABEL)}}", "cyan"),
        (kind and kind + " ", "dim"),
    ]
    room = width - sum(len(words) for words, _ in head) - len(meaning) - 1
    right, is_long = [(meaning, "dim")], len(shown) > room
    beside = bool(warning) and not is_long and len(shown) + len(warning) + 2 <= room
    parts = [
        *head,
        ("" if is_long else shown, ""),
        (f"  {warning}" if beside else "", "bold yellow"),
    ]
    yield Entry(parts, right, copy=whole)
    if is_long and isinstance(value, list):
        yield Listing(
            len(value),
            lambda i: Entry(
                [(f"  {i}: ", "dim"), (values.literal(value[i], 500), "")], copy=str(value[i])
            ),
        )
    elif is_long:
        yield _long_text(whole, width)
    if not beside:
        yield from paragraph(warning, width, "bold yellow", 2)


def _misreadings(attribute: Message, node: Message) -> str:
    name, value = attribute.name, values.stored(attribute)[1]
    if name not in contract.GETTERS:
        return ""
    meant = value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
    results = ((each, each.reads(name, node.attr)) for each in (UPSTREAM_FEEDER, SIMULATOR_FEEDER))
    return "; ".join(
        f"{feeder.title} {contract.describe(name, result)}"
        for feeder, result in results
        if result != meant and not (name == "is_cpu_op" and result is True and meant)
    )


def _attributes(message: Message, width: int, is_node: bool) -> Iterator[Item]:
    checked = is_node and len(message.attr) < 1000
    warnings = [_misreadings(each, message) if checked else "" for each in message.attr]
    # What a feeder misreads comes first, then what it reads: a small pane shows only the top.
    order = sorted(
        range(len(warnings)),
        key=lambda i: (not warnings[i], message.attr[i].name not in contract.GETTERS),
    )
    for index in order:
        attribute = message.attr[index]
        kind, value = values.stored(attribute)
        meaning = values.meaning(attribute.name, value)
        yield from _field(
            attribute.name, values.kind_name(kind), value, width, meaning, warnings[index]
        )
        if attribute.doc_string:
            yield Entry([("  # " + attribute.doc_string, "dim")], copy=attribute.doc_string)


def _absent(node: Message, names: list[str], width: int, style: str) -> Iterator[Item]:
    present = {attribute.name for attribute in node.attr}
    for name in (name for name in names if name not in present):
        readers: dict[str, list[str]] = {}
        for feeder in FEEDERS.values():
            result = feeder.read_absent(name)
            words = contract.briefly(name, result)
            readers.setdefault(words, []).append(feeder.title)
        fallbacks = "; ".join(f"{', '.join(who)}: {words}" for words, who in readers.items())
        head = [(f"{name:<{max(len(name) + 2, _LABEL)}}", "cyan"), ("absent  ", style)]
        if len(name) + len(fallbacks) + 12 <= width:
            yield Entry([*head, (fallbacks, "dim")])
        else:
            yield from (Entry(head), *paragraph(fallbacks, width, "dim", 2))


def _links(
    session: Session, trace: TraceModel, title: str, rows: Array | None, ids: Array
) -> Iterator[Item]:
    def entry(index: int) -> Entry:
        if rows is not None and rows[index] >= 0:
            return node_entry(session, trace, int(rows[index]))
        missing = rows is not None and trace.complete
        return Entry([(f"  {ids[index]} ", ""), ("not in the file" if missing else "", "bold red")])

    if len(ids):
        yield line(f"{title} ({len(ids):,})", "bold")
        yield Listing(len(ids), entry)


def node_details(session: Session, trace: TraceModel, row: int, width: int) -> Listing:
    node, judged = trace.node(row), trace.origin.form.is_for_consumers
    items: list[Item] = list(_field("name", "", node.name, width))
    for each in session.findings:
        if (rows_in([each], trace.path, len(trace)) == row).any():
            label = (f"{each.severity:<{_LABEL}}", SEVERITY_STYLES[each.severity])
            items.append(Entry([label, (f"{each.rule}: {RULES[each.rule].what}", "")]))
    for path, value in storage.values_of(node).items():
        items += _field(path, "", str(value), width, values.meaning(path, value))
    needed = list(contract.NEEDED.get(node.type, ())) if judged else []
    items += [*_absent(node, needed, width, "bold red"), *_attributes(node, width, judged)]
    for name, micros in (("duration", node.duration_micros), ("start", node.start_time_micros)):
        items += _field(name, "uint64", micros, width, text.duration(micros))
    if session.critical is not None and len(session.critical.slack):
        items += _field("slack", "", text.duration(int(session.critical.slack[row])), width)
    graph = trace.graph if session.is_settled else None
    for dependency in Dependency:
        rows = graph.edges(dependency)[row] if graph else None
        ids = trace.deps(dependency).of(row)
        items += _links(session, trace, f"Parents in {dependency}", rows, ids)
    if graph:
        dependents = graph.dependents(row)
        items += _links(session, trace, "Dependents", dependents, dependents)
    for side, info in (("inputs", node.inputs), ("outputs", node.outputs)):
        for field, value in info.ListFields():
            items += _field(f"{side}.{field.name}", "string", value, width)
    optional = ["is_cpu_op", *contract.OPTIONAL.get(node.type, ())]
    if node.type == m.COMP:
        optional += ["num_ops", "tensor_size"]
    if judged:
        items += _absent(node, optional, width, "dim")
    offset = int(trace.input_offsets[row])
    where = f" at byte {offset:,}" if offset >= 0 else ""
    items.append(line(f"node {row + 1:,} of the file, {trace.sizes[row]:,} bytes{where}", "dim"))
    return Listing.of(items)


def header_details(trace: TraceModel, width: int) -> Listing:
    origin = trace.origin
    form = ", ".join(
        filter(None, [origin.form.name, f"schema {origin.schema}", origin.source.compression])
    )
    items = [*_field("file", "", trace.path, width), *_field("form", "", form, width)]
    if trace.header is None:
        return Listing.of([*items, line("The file has no header.", "bold")])
    items += _field("version", "string", trace.header.version, width)
    return Listing.of([*items, *_attributes(trace.header, width, False)])
