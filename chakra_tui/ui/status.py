"""The status line: progress, a notice, or where the selection is."""

import os
import time

from chakra_tui import text
from chakra_tui.errors import TraceError
from chakra_tui.present.findings import tally
from chakra_tui.present.glyphs import bar, time_left
from chakra_tui.ui.jobs import Job
from chakra_tui.ui.listing import Entry, line
from chakra_tui.ui.session import Session

# Quicker jobs would only make the line flicker.
_SHOWN_AFTER = 0.2


def progress_line(session: Session, name: str, job: Job) -> Entry | None:
    elapsed = time.monotonic() - job.started
    if elapsed < _SHOWN_AFTER:
        return None
    facts = [f"{job.fraction:.0%}"] if job.fraction > 0 else []
    if name == "load" and (trace := session.trace) is not None and len(trace):
        rate = text.size(int(trace.offsets[-1]) / elapsed)
        facts += [text.plural(len(trace), "node"), f"{rate}/s"]
    facts.append(time_left(elapsed, job.fraction))
    filled = bar(job.fraction, 10)
    parts = [(f" {job.label} ", "bold"), (filled, "cyan"), ("·" * (10 - len(filled)), "dim")]
    return Entry([*parts, (" " + ", ".join(filter(None, facts)), "")], [("Esc stops ", "dim")])


def resting_line(session: Session, change: str, name_node: bool) -> Entry:
    rank_set, trace = session.rank_set, session.trace
    name = os.path.basename(session.member.path) if session.member.path != "-" else "stdin"
    if change:
        return line(f" {name} {change}. Press R to reload.", "bold yellow")
    parts = [(f" {name}", "bold")]
    if not rank_set.is_lone:
        parts.append((f"  rank {session.member.rank} of {rank_set.ranks:,}", ""))
    if trace is not None:
        parts.append((f"  {text.plural(len(trace), 'node')}", ""))
        if session.is_settled and not trace.complete:
            parts.append((f" (partly read: {session.error or 'R reloads'})", "bold yellow"))
    if rank_set.groups_beside and not rank_set.is_lone:
        parts.append((f"  U uses {os.path.basename(rank_set.groups_beside)}", "bold cyan"))
    if name_node and trace is not None and (row := session.selected) is not None:
        try:
            parts.append((f"  › {trace.ids[row]} {trace.name(row)}", "dim"))
        except TraceError:
            parts.append(("", ""))
    return Entry(parts, [(tally(session.findings) + " ", "") if name_node else ("", "")])
