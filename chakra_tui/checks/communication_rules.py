"""Rules about single communication nodes, and whatever else ASTRA-sim refuses at issue."""

from collections.abc import Iterator

import numpy as np

from chakra_tui import text
from chakra_tui.checks.attribute_rules import ASTRA_ERROR
from chakra_tui.consumers.astra import program as p
from chakra_tui.schema import messages as m
from chakra_tui.schema import values
from chakra_tui.trace.finding import ASTRA_SIM, CONSUMERS, Finding, finding
from chakra_tui.trace.model import NCCL_KERNEL, NCCL_LAUNCHER, TraceModel

_EFFECTS = {p.HANG: "never completes it", p.ERROR: ASTRA_ERROR, p.FATAL: "aborts"}
_LAUNCHERS = {"send": m.SEND, "recv": m.RECV, "all_to_all": m.COLL, "alltoall": m.COLL}


def check_communication(trace: TraceModel, violations: list[p.Violation]) -> Iterator[Finding]:
    for violation in violations:
        yield from _violation(trace, *violation)
    invalid = (trace.types == m.INVALID).nonzero()[0]
    if len(invalid):
        message = (
            f"node {trace.ids[invalid[0]]} is an INVALID_NODE; ASTRA-sim skips it, and its "
            "dependents start only when some other node completes"
        )
        places = trace.places(invalid)
        yield finding("unsupported-node", message, places, doubts=[ASTRA_SIM], variant="invalid")
    yield from _mistyped(trace)


def _violation(
    trace: TraceModel, fault: p.Fault, action: int, rows: np.ndarray
) -> Iterator[Finding]:
    # These concern ETFeeder too, and have rules of their own.
    if fault.rule in ("attr-type", "attr-missing", "unknown-node-type") and not fault.attribute:
        return
    if fault.attribute:
        rows = rows[~trace.on_cpu[rows]]
    if not len(rows):
        return
    message = f"node {trace.ids[rows[0]]} {fault.reason}"
    if fault.attribute:
        value = trace.attributes[fault.attribute].of(int(rows[0]))
        shown = values.meaning(fault.attribute, value) or values.literal(value, 40)
        message += f" (`{fault.attribute}` is {shown or 'without a value'})"
    message += f"; ASTRA-sim {_EFFECTS[action]}" + (
        f" (`{fault.symptom}`)" if fault.symptom else ""
    )
    yield finding(fault.rule, message, trace.places(rows), breaks=[ASTRA_SIM], variant=fault.reason)


def _mistyped(trace: TraceModel) -> Iterator[Finding]:
    def doubt(rows: np.ndarray | list[int], words: str, variant: str) -> Finding:
        row = int(rows[0])
        message = f'node {trace.ids[row]} ("{text.clip(trace.name(row), 40)}") {words}'
        return finding(
            "mistyped-comm", message, trace.places(rows), doubts=CONSUMERS, variant=variant
        )

    communicates = (trace.types >= m.SEND) & (trace.types <= m.COLL)
    kernels = (trace.flags & NCCL_KERNEL != 0) & ~trace.on_cpu
    launchers = ((trace.flags & NCCL_LAUNCHER != 0) & trace.on_cpu).nonzero()[0]
    if len(as_compute := (kernels & (trace.types == m.COMP)).nonzero()[0]):
        words = "is an NCCL kernel typed COMP_NODE; it is simulated as compute, off the network"
        yield doubt(as_compute, words, "kernel")
    elif len(launchers) and trace.complete and not communicates.any():
        words = "launches communication, but the file has no COMM_* node; none is simulated"
        yield doubt(launchers, words, "launcher")
    contradicted = [
        (row, launcher)
        for row, record in trace.records((kernels & communicates).nonzero()[0])
        if b"SendRecv" in record
        and "SendRecv" in trace.name(row)
        and (launcher := _contradicting_launcher(trace, row))
    ]
    if contradicted:
        row, launcher = contradicted[0]
        words = (
            f'is a {m.type_name(int(trace.types[row]))}, but "{text.clip(launcher, 40)}" launched '
            "it; the wrong operation is simulated"
        )
        yield doubt([row for row, _ in contradicted], words, "direction")


def _contradicting_launcher(trace: TraceModel, kernel: int) -> str:
    row = kernel
    for _ in range(4):
        parents = trace.graph.ctrl[row]
        if not len(parents) or parents[0] < 0:
            break
        row = int(parents[0])
        name = trace.name(row)
        if not name.startswith("record_param_comms"):
            meant = {kind for word, kind in _LAUNCHERS.items() if word in name.lower()}
            return name if len(meant) == 1 and trace.types[kernel] not in meant else ""
    return ""
