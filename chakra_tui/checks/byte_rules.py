"""Rules about a file's bytes."""

import os
from collections.abc import Iterator

import numpy as np

from chakra_tui import text
from chakra_tui.schema import wire
from chakra_tui.schema.bulk import Array
from chakra_tui.schema.messages import COLL, Header
from chakra_tui.trace.finding import (
    ASTRA_SIM,
    CONSUMERS,
    ERROR,
    NOTE,
    Finding,
    NodePlaces,
    Place,
    finding,
)
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.origin import Damage, DamageKind, Oddity

_KNOWN_VERSIONS = ("", "0.0.1", "0.0.2", "0.0.3", "0.0.4", "1.0.0")
_CONSEQUENCES = {
    "truncated": "feeders lose the record, or read part of it, and report nothing",
    "undecodable": "ETFeeder takes this for the end of the file, and ASTRA-sim misreads it",
    "empty-record": "feeders read each zero byte as a node with id 0",
    "extra-header": "feeders read it as a node with id 0, or stop there",
}
DAMAGE_RULES = dict(zip(DamageKind, _CONSEQUENCES, strict=True))
_ODDITIES = {
    Oddity.OLD_SCHEMA: ("old-schema", "", CONSUMERS, ()),
    Oddity.SHIFTED_TYPES: (
        "unknown-node-type",
        "; consumers take every compute node for a send",
        CONSUMERS,
        (),
    ),
    Oddity.DOUBLE_ENCODED: (
        "double-encoded",
        "; a JSON reader gets a string where it expects an object",
        (),
        (),
    ),
    Oddity.NOT_UTF8: ("undecodable", "", (), ()),
    Oddity.UNKNOWN_PARALLELISM: (
        "bad-workload",
        "; every column is taken as it stands",
        (),
        CONSUMERS,
    ),
    Oddity.WRONG_LAYER_COUNT: ("bad-workload", "; all are read", (), CONSUMERS),
}
# A node needs about this many bytes, so less damage cannot have swallowed one.
_SMALLEST_NODE = 4


def check_bytes(trace: TraceModel) -> Iterator[Finding]:
    for oddity, evidence, offset in trace.origin.remarks:
        rule, effect, breaks, doubts = _ODDITIES[oddity]
        severity = None if breaks or doubts else "warning"
        place = [Place(trace.path, offset=offset)]
        yield finding(
            rule,
            evidence + effect,
            place,
            breaks=breaks,
            doubts=doubts,
            severity=severity,
            variant=oddity.name + trace.origin.schema,
        )
    yield from _damage(trace)
    yield from _unknown_fields(trace)
    if trace.origin.form.name != "tvm":
        yield from _file(trace)
        yield from _header(trace)
        odd = ((trace.types < 0) | (trace.types > COLL)).nonzero()[0]
        if len(odd):
            message = (
                f"node {trace.ids[odd[0]]} has type {trace.types[odd[0]]}, where the schema has "
                "0 to 7; ASTRA-sim aborts when it issues the node"
            )
            yield finding("unknown-node-type", message, trace.places(odd), breaks=[ASTRA_SIM])


def _describe(trace: TraceModel, damage: Damage) -> str:
    if trace.origin.form.name != "et" or damage.start == damage.end:
        return damage.reason
    owner = "" if damage.lost_id is None else f" (node {damage.lost_id})"
    words = f"bytes {damage.start:,} to {damage.end - 1:,}{owner}: {damage.reason}"
    if DAMAGE_RULES[damage.kind] == "undecodable":
        words += f" at byte {damage.fault:,}" if damage.fault != damage.start else ""
        resumed = damage.end < trace.origin.source.size
        words += f"; reading resumed at byte {damage.end:,}" if resumed else ""
    return words


def _damage(trace: TraceModel) -> Iterator[Finding]:
    for rule, consequence in _CONSEQUENCES.items():
        found = [damage for damage in trace.damage if DAMAGE_RULES[damage.kind] == rule]
        if not found:
            continue
        places = [Place(trace.path, d.lost_id, d.start, None, _describe(trace, d)) for d in found]
        if trace.origin.form.name != "et":
            consequence = "the nodes around it are kept"
        elif found[0].start == 0 and rule == "undecodable":
            consequence = "feeders discard the first record unread, if its length is right"
        affected = () if trace.origin.form.name == "tvm" else CONSUMERS
        message = f"{places[0].detail}; {consequence}"
        yield finding(rule, message, places, breaks=affected, severity=ERROR)


def _unknown_fields(trace: TraceModel) -> Iterator[Finding]:
    rows, offsets, codes, descriptions = trace.unknown
    order = np.lexsort((rows, codes))
    starts = np.diff(codes[order], prepend=-1).nonzero()[0]
    # Garbage can hold any number of different tags; the rare ones share a finding.
    for index, which in enumerate(np.split(order, starts[1:20]) if len(order) else ()):
        description, here = descriptions[codes[which[0]]], rows[which]
        at = offsets[which] if trace.origin.is_native else trace.input_offsets[here]
        places = NodePlaces(trace.path, here, trace.ids[here], at)
        message = f"node {trace.ids[here[0]]} has {description}; consumers skip it"
        variant = description if index < 19 else ""
        yield finding("unknown-field", message, places, doubts=CONSUMERS, variant=variant)


def _file(trace: TraceModel) -> Iterator[Finding]:
    origin, whole = trace.origin, [Place(trace.path, offset=0)]
    if trace.complete and not len(trace) and not trace.damage:
        what = "holds no nodes" if origin.source.size else "is empty"
        message = f"the file {what}; ASTRA-sim aborts on opening it, and ETFeeder has nothing to do"
        yield finding("no-nodes", message, whole, breaks=[ASTRA_SIM])
    if origin.form.name != "et":
        return
    if compression := origin.source.compression:
        readers = [ASTRA_SIM] if compression == "gzip" else CONSUMERS
        who = "ASTRA-sim reads" if compression == "gzip" else "consumers read"
        message = f"the file is compressed with {compression}; {who} those bytes as records"
        yield finding("compressed", message, whole, breaks=readers, variant=compression)
    if os.path.isfile(trace.path) and not os.access(trace.path, os.W_OK):
        message = "you cannot write this file; ASTRA-sim opens it for writing, and aborts"
        yield finding("read-only", message, whole, doubts=[ASTRA_SIM], severity=NOTE)


def _header(trace: TraceModel) -> Iterator[Finding]:
    if trace.origin.is_native and len(trace) and trace.offsets[0] == 0:
        message = f"the first record is node {trace.ids[0]}, not a header; every feeder discards it"
        yield finding("missing-header", message, trace.places([0]), breaks=CONSUMERS)
    if trace.header is None or trace.header_bytes is None:
        return
    start = [Place(trace.path, offset=0)]
    if trace.header.version not in _KNOWN_VERSIONS:
        version = text.clip(trace.header.version, 30)
        message = f'the header claims version "{version}"; it is read as 0.0.4, as consumers do'
        yield finding("unknown-version", message, start, doubts=CONSUMERS, variant=version)
    for tag in sorted({field.tag for field in wire.fields(trace.header_bytes)})[:20]:
        if wire.declared_field(Header.DESCRIPTOR, tag) is None:
            description = wire.describe_unknown(Header.DESCRIPTOR, tag)
            message = f"the header has {description}; feeders never read the header"
            yield finding("unknown-field", message, start, variant=description)


def lost_to_damage(trace: TraceModel, missing: Array) -> Array:
    """A mask of the absent ids that may have been in damaged or unread bytes."""
    if not trace.complete:
        return np.ones(len(missing), bool)
    # With ids in order, a lost one lies between the neighbours of the damage; else near them.
    reach = 1 if trace.graph.index.ascending else 8
    lows, highs = [], []
    for damage in trace.damage:
        if damage.lost_id is not None:
            low = high = damage.lost_id
        elif DAMAGE_RULES[damage.kind] == "truncated" or (
            DAMAGE_RULES[damage.kind] != "extra-header"
            and damage.end - damage.start >= _SMALLEST_NODE
        ):
            near = trace.ids[max(damage.row - reach, 0) : damage.row + reach].tolist()
            at_end = damage.row == len(trace)
            low = 0 if damage.row == 0 or (at_end and reach > 1) else min(near)
            high = 2**64 - 1 if at_end or (damage.row == 0 and reach > 1) else max(near)
        else:
            continue
        lows.append(low)
        highs.append(high)
    opened = np.sort(np.array(lows, np.uint64)).searchsorted(missing, "right")
    lost: Array = opened > np.sort(np.array(highs, np.uint64)).searchsorted(missing)
    return lost
