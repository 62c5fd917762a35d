"""Checks one rank's file. `summarise` is a pure function, to be mapped over an executor."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from chakra_tui.checks.attribute_rules import check_attributes
from chakra_tui.checks.byte_rules import check_bytes
from chakra_tui.checks.communication_rules import check_communication
from chakra_tui.checks.graph_rules import check_meaning, check_structure
from chakra_tui.consumers.astra.pairing import Order, order_of
from chakra_tui.consumers.astra.program import Program, Setup, compile_rank
from chakra_tui.consumers.feeder import DEFAULT_WINDOW, narration
from chakra_tui.consumers.feeder.causes import Causes
from chakra_tui.consumers.feeder.run import Run, Settings, draining_window
from chakra_tui.errors import LimitError, TraceError, naming
from chakra_tui.progress import Progress, part, silent
from chakra_tui.reading.load import load
from chakra_tui.schema import messages as m
from chakra_tui.trace.finding import ETFEEDER, Finding, Place, finding
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.rankset import Member


@dataclass(frozen=True)
class Job:
    """What to assume, and whether to apply the rules or only prepare a dry run."""

    setup: Setup
    window: int = DEFAULT_WINDOW
    rules: bool = True


@dataclass
class Summary:
    member: Member
    error: str = ""  # why the file could not be read
    form: str = "et"
    schema: str = ""
    is_native: bool = True
    has_header: bool = False
    is_damaged: bool = False
    nodes: int = 0
    data_deps: int = 0
    ctrl_deps: int = 0
    bytes_sent: int = 0
    shape: int = 0  # equal for ranks with the same types, edges and sizes
    findings: list[Finding] = field(default_factory=list)
    feeder_words: str = ""
    program: Program | None = None
    order: Order | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "path": self.member.path,
            "schema": self.schema or None,
            "header": self.has_header,
            "nodes": self.nodes,
            "data_deps": self.data_deps,
            "ctrl_deps": self.ctrl_deps,
            "rank": self.member.rank,
            "format": None if self.error else self.form,
        } | ({"error": self.error} if self.error else {})


def summarise(member: Member, job: Job, progress: Progress = silent) -> Summary:
    try:
        with naming(member.path):
            trace = load(member, part(progress, 0, 0.6))
            return summarise_trace(trace, member, job, part(progress, 0.6, 1))
    except LimitError:
        raise
    except TraceError as error:
        return Summary(member, str(error))


def early_findings(trace: TraceModel) -> list[Finding]:
    """Those that need no graph, and so hold for any part of a file."""
    findings = list(check_bytes(trace))
    return (
        findings
        if trace.origin.form.name == "tvm"
        else findings + list(check_attributes(trace, None))
    )


def summarise_trace(
    trace: TraceModel, member: Member, job: Job, progress: Progress = silent
) -> Summary:
    origin = trace.origin
    summary = Summary(
        member,
        form=origin.form.name,
        schema=origin.schema,
        is_native=origin.is_native,
        has_header=origin.has_header,
        is_damaged=bool(trace.damage) or (origin.is_native and not origin.has_header),
        nodes=len(trace),
        data_deps=len(trace.data_deps.ids),
        ctrl_deps=len(trace.ctrl_deps.ids),
    )
    summary.program, violations = compile_rank(trace, member.rank, job.setup)
    progress(0.3)
    summary.order = order_of(summary.program, alone=job.setup.ranks is None or job.setup.replay)
    sending = (trace.types == m.SEND) | (trace.types == m.COLL)
    sizes = trace.attributes["comm_size"].first()
    summary.bytes_sent = int(np.nansum(np.maximum(sizes.numbers(), 0)[sending[sizes.rows]]))
    if job.setup.ranks is not None:
        for column in (trace.types, trace.graph.essential.targets, trace.comm_sizes):
            summary.shape = zlib.crc32(np.ascontiguousarray(column).data, summary.shape)
    if not job.rules:
        return summary
    summary.findings = list(check_bytes(trace))
    structure = list(check_structure(trace))
    progress(0.6)
    if origin.form.name == "tvm":
        none = frozenset[str]()
        summary.findings += [
            replace(each, breaks=none, doubts=none, message=each.message.split("; ")[0])
            for each in structure
        ]
        return summary
    summary.findings += [
        *check_attributes(trace, job.setup.ranks),
        *structure,
        *check_meaning(trace),
        *check_communication(trace, violations),
    ]
    sound = not summary.is_damaged and not any(ETFEEDER in each.breaks for each in structure)
    if trace.complete and not (sound and len(trace) < job.window):
        _feed(trace, summary, job.window, sound, part(progress, 0.7, 1))
    return summary


def _feed(
    trace: TraceModel, summary: Summary, window: int, sound: bool, progress: Progress
) -> None:
    run = Run(trace, Settings(window=window), progress)
    if run.outcome != "drained" or len(run.takes) != len(trace) or summary.is_damaged:
        summary.feeder_words = narration.outcome(run)
    if sound and run.outcome == "stalled":
        cause = Causes(run).ranked(1)[0][0]
        row = run.records.row(cause.record)
        message = (
            f"with a window of {window:,}, ETFeeder {summary.feeder_words}: {cause.message}; "
            f"a window of {draining_window(trace, window, progress)} drains it"
        )
        places = [Place(trace.path)] if row is None else trace.places([row])
        summary.findings.append(finding("window-stall", message, places, breaks=[ETFEEDER]))
