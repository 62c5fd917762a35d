"""A dry run: its outcome, its causes and what it assumes."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from chakra_tui import text
from chakra_tui.consumers.astra.configuration import VERSION, Configuration
from chakra_tui.consumers.astra.diagnosis import Chain, Link
from chakra_tui.consumers.astra.dry_run import DryRun
from chakra_tui.consumers.astra.simulator import RunOutcome
from chakra_tui.consumers.roles import SIMULATOR_FEEDER
from chakra_tui.consumers.troubles import Trouble
from chakra_tui.present import Json
from chakra_tui.present.notices import notices_json
from chakra_tui.rules.judging import SetReport, explanation_of
from chakra_tui.service.check import DryRunResult


class NoteKind(Enum):
    REMARK = auto()
    UNUSED_GROUPS = auto()
    RACE = auto()


class Note(NamedTuple):
    text: str
    kind: NoteKind = NoteKind.REMARK


def summary(run: DryRun) -> str:
    """It follows "ASTRA-sim "."""
    if run.done is None:
        return f"aborts: {run.chains[0].links[-1]}"
    if run.outcome is RunOutcome.FINISHES:
        ranks = f" on {len(run.nodes):,} ranks" if len(run.nodes) > 1 else ""
        time = f" at {run.length_ns:,} ns" if run.length_ns is not None else ""
        return f"finishes {text.plural(sum(run.nodes), 'node')}{ranks}{time}"
    stalled = [rank for rank, total in enumerate(run.nodes) if run.done[rank] < total]
    where = f" on {text.rank_list(stalled)}" if len(run.nodes) > 1 else ""
    counts = {(run.done[rank], run.nodes[rank]) for rank in stalled}
    if len(counts) == 1:
        done, total = counts.pop()
        return f"stalls{where} after {done:,} of {total:,} nodes"
    done, total = (sum(column[rank] for rank in stalled) for column in (run.done, run.nodes))
    return f"stalls{where} after {done:,} of their {total:,} nodes"


def conversion(report: SetReport) -> str:
    """What precedes a verdict that holds only for the converted trace; else ""."""
    for rank in report.ranks:
        if not rank.is_native:
            if rank.form.holds_records:
                return "misreads this schema; after `fix` it "
            return "cannot read this form; exported as .et, it "
    return ""


def notes(report: SetReport) -> Iterator[Note]:
    run, beside = report.run, report.rank_set.groups_beside
    if beside and not report.rank_set.is_lone and not run.configuration.replay:
        words = f"A groups file lies beside the traces: --groups {beside}"
        yield Note(words, NoteKind.UNUSED_GROUPS)
    if report.rank_set.is_sole_rank:
        yield Note("ASTRA-sim needs two ranks or more. This is the only one, and was judged alone.")
    if absent := report.named_but_absent:
        yield Note(f"Nodes or groups name {text.rank_list(absent)}, which the run does not have.")
    if before := conversion(report):
        yield Note(f"ASTRA-sim {before}behaves as shown.")
    if run.outcome is RunOutcome.STALLS:
        yield Note("The simulator exits with status 0 all the same.")
    if run.falsely_finished:
        who = text.rank_list(run.falsely_finished)
        time, *other_times = run.falsely_finished.values()
        when = f" at {time:,} ns" if run.configuration.replay and not other_times else ""
        yield Note(f"It even prints `finished` for {who}{when}, with nodes left.")
    if run.race:
        yield Note(str(run.race), NoteKind.RACE)


def _memory(configuration: Configuration) -> str:
    return "remote memory" if configuration.remote_memory else "no remote memory"


def assumptions(configuration: Configuration) -> str:
    latency, bandwidth = configuration.network
    mode = f"a network delay of {latency:,} ns plus the size at {bandwidth:,} GB/s"
    if configuration.replay:
        mode = "replay mode"
    ranks = "every partner found"
    if configuration.ranks is not None:
        ranks = text.plural(configuration.ranks, "rank")
    return (
        f"ASTRA-sim {VERSION} with its {SIMULATOR_FEEDER.name} feeder, assertions on, analytical "
        "network, one dimension, ring collectives, no roofline or rendezvous, "
        f"{_memory(configuration)}, {ranks}, {mode}"
    )


def brief_assumptions(configuration: Configuration) -> str:
    ranks = "partners assumed" if configuration.ranks is None else f"{configuration.ranks:,} ranks"
    mode = "replay" if configuration.replay else "analytical network"
    return f"{VERSION}, {mode}, {ranks}, {_memory(configuration)}"


def rank_rows(run: DryRun) -> list[tuple[str, str, str, str]]:
    """Ranks, nodes done, nodes and time as text, with like ranks folded."""
    alike: dict[tuple[str, str, str], list[int]] = {}
    for rank, done in enumerate(run.done or ()):
        time = f"{run.time_ns[rank]:,} ns" if run.time_ns else ""
        alike.setdefault((f"{done:,}", f"{run.nodes[rank]:,}", time), []).append(rank)
    return [(text.clip(", ".join(text.spans(r)), 30), *figures) for figures, r in alike.items()]


def chain_title(chain: Chain) -> str:
    rule, _ = explanation_of(chain.trouble)
    return f"{rule.name}, which stalls {text.rank_list(chain.ranks)}"


def chain_advice(chain: Chain) -> str:
    _, variant = explanation_of(chain.trouble)
    return variant.advice_on("")


def chain_lines(chain: Chain, limit: int) -> list[tuple[Link, str]]:
    """Each line with the link that it leads to."""
    first, *rest = chain.links
    lines = [(first, str(first)), *((each, f"→ {each}") for each in rest)]
    if len(lines) > limit:
        lines[limit - 2 : -1] = [(lines[limit - 2][0], f"… {len(lines) - limit + 1:,} more")]
    if chain.trouble is Trouble.DEADLOCK:
        start = chain.links[chain.loop_start]
        lines.append((start, f"→ back to rank {start.rank} node {start.place.node}"))
    return lines


def dry_run_json(result: DryRunResult) -> Json:
    """The worst run; if there are several sets, all of them under `sets`."""
    found = _run_json(result.worst)
    if len(result.reports) > 1:
        found["sets"] = [_run_json(report) for report in result.reports]
    return found | notices_json(result.notices)


def _run_json(report: SetReport) -> Json:
    run = report.run
    return {
        "outcome": run.outcome.value,
        "done": run.done,
        "time_ns": run.time_ns,
        "timing_dependent": run.race is not None,
        "path": run.path,
        "nodes": run.nodes,
        "summary": summary(run),
        "message": run.symptom,
        "causes": [_chain_json(chain) for chain in run.chains],
        "notes": [note.text for note in notes(report)],
        "assumes": assumptions(run.configuration),
    }


def _chain_json(chain: Chain) -> Json:
    rule, _ = explanation_of(chain.trouble)
    return {
        "rule": rule.name,
        "ranks": chain.ranks,
        "chain": [
            {"rank": each.rank, "node": each.place.node, "text": each.text} for each in chain.links
        ],
        "fix": chain_advice(chain),
    }
