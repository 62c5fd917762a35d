"""Predicts whether ASTRA-sim finishes, stalls or aborts, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from chakra_tui import text
from chakra_tui.consumers.astra.diagnosis import Chain, Link, diagnose, link
from chakra_tui.consumers.astra.pairing import Pairing
from chakra_tui.consumers.astra.program import VERSION, Program, Setup
from chakra_tui.consumers.astra.simulator import NETWORK, OTHER_NETWORKS, Abort, Simulation
from chakra_tui.progress import Progress, part, silent
from chakra_tui.trace.finding import Place
from chakra_tui.trace.rankset import RankSet

OUTCOMES = ("finishes", "stalls", "aborts")
STATISTICS_FAULT = (
    "finishes on a send, a receive or at time 0, after running a CPU, INVALID or memory node; "
    "the simulator's statistics then raise an error that nothing catches"
)


@dataclass
class DryRun:
    """`done` and `time_ns` have an entry for each rank, and are None where the run aborts."""

    path: str
    outcome: str
    assumes: str
    nodes: list[int] = field(default_factory=list)
    done: list[int] | None = None
    time_ns: list[int] | None = None
    timing_dependent: bool = False
    message: str = ""  # of an abort: what the simulator's last words contain
    chains: list[Chain] = field(default_factory=list, repr=False)
    notes: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        if self.done is None:
            return f"aborts: {self.chains[0].links[-1]}"
        if self.outcome == "finishes":
            ranks = f" on {len(self.nodes):,} ranks" if len(self.nodes) > 1 else ""
            time = f" at {max(self.time_ns):,} ns" if self.time_ns else ""
            return f"finishes {text.plural(sum(self.nodes), 'node')}{ranks}{time}"
        stalled = [rank for rank, total in enumerate(self.nodes) if self.done[rank] < total]
        where = f" on {text.rank_list(stalled)}" if len(self.nodes) > 1 else ""
        counts = {(self.done[rank], self.nodes[rank]) for rank in stalled}
        if len(counts) == 1:
            done, total = counts.pop()
            return f"stalls{where} after {done:,} of {total:,} nodes"
        done, total = (sum(column[rank] for rank in stalled) for column in (self.done, self.nodes))
        return f"stalls{where} after {done:,} of their {total:,} nodes"

    def rank_rows(self) -> list[tuple[str, str, str, str]]:
        """Ranks, nodes done, nodes and time as text, with like ranks folded."""
        alike: dict[tuple[str, str, str], list[int]] = {}
        for rank, done in enumerate(self.done or ()):
            time = f"{self.time_ns[rank]:,} ns" if self.time_ns else ""
            alike.setdefault((f"{done:,}", f"{self.nodes[rank]:,}", time), []).append(rank)
        return [(text.clip(", ".join(text.spans(r)), 30), *figures) for figures, r in alike.items()]

    def as_json(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "done": self.done,
            "time_ns": self.time_ns,
            "timing_dependent": self.timing_dependent,
            "path": self.path,
            "nodes": self.nodes,
            "summary": self.summary,
            "message": self.message,
            "causes": [
                {
                    "rule": chain.rule,
                    "ranks": chain.ranks,
                    "chain": [
                        {"rank": each.rank, "node": each.place.node, "text": each.text}
                        for each in chain.links
                    ],
                }
                for chain in self.chains
            ],
            "notes": self.notes,
            "assumes": self.assumes,
        }


def assumptions(setup: Setup) -> str:
    mode = "replay mode" if setup.replay else f"a network delay of {NETWORK}"
    memory = "remote memory" if setup.remote_memory else "no remote memory"
    ranks = "every partner found" if setup.ranks is None else text.plural(setup.ranks, "rank")
    return (
        f"ASTRA-sim {VERSION} with its v3 feeder, assertions on, analytical network, "
        f"one dimension, ring collectives, no roofline or rendezvous, {memory}, {ranks}, {mode}"
    )


def groups_refusal(setup: Setup) -> tuple[str, str] | None:
    """What the simulator prints when it refuses the groups file, and the reason."""
    groups = setup.groups
    if groups is None or groups.ignored or setup.ranks is None:
        return None
    if groups.malformed:
        return "json.exception", groups.malformed
    for key in sorted(groups.refused_keys):
        numeric = key.strip().lstrip("+-")[:1].isdigit() and len(key) < 10
        reason = "is below 1" if numeric else "is no number"
        return "assertion" if numeric else "stoi", f'its key "{text.clip(key)}" {reason}'
    return None


def predict(
    rank_set: RankSet,
    setup: Setup,
    pairing: Pairing,
    unusable: Mapping[int, str],
    progress: Progress = silent,
) -> DryRun:
    """`unusable` gives, by rank, why the simulator will not get a trace from its file."""
    programs = list(pairing.programs.values())
    result = DryRun(rank_set.title, "finishes", assumptions(setup), list(map(len, programs)))
    if refusal := _refusal_at_start(rank_set, setup, programs, unusable):
        result.outcome, result.message, result.chains = "aborts", refusal[0], [refusal[1]]
        return result
    if not setup.replay and pairing.proves_finishing():
        result.done = result.nodes
        return result
    racy = not (setup.replay or pairing.is_race_free)
    others = OTHER_NETWORKS if racy and any(len(x.comms.nodes) for x in programs) else ()
    share = 1 / (1 + len(others))
    _record(result, Simulation(programs, setup).run(part(progress, 0, share)), setup)
    for index, network in enumerate(others, 1):
        stage = part(progress, index * share, (index + 1) * share)
        outcome = Simulation(programs, setup, network).run(stage).outcome
        if outcome != result.outcome:
            result.timing_dependent = True
            speed = "a faster" if network.latency_ns < NETWORK.latency_ns else "a slower"
            result.notes.append(f"This depends on timing: on {speed} network the run {outcome}.")
            break
    return result


def _refusal_at_start(
    rank_set: RankSet, setup: Setup, programs: Sequence[Program], unusable: Mapping[int, str]
) -> tuple[str, Chain] | None:
    def refusal(symptom: str, rule: str, culprit: Link) -> tuple[str, Chain]:
        return symptom, Chain(rule, [culprit], [] if culprit.rank is None else [culprit.rank])

    if setup.ranks is not None and setup.ranks < 2:
        culprit = Link(None, Place(rank_set.title), "the network needs at least two ranks")
        return refusal("exit status 255", "missing-rank", culprit)
    for rank, reason in sorted(unusable.items()):
        culprit = Link(rank, Place(rank_set.expected_path(rank)), reason)
        return refusal("does not exist" if "no file" in reason else "", "missing-rank", culprit)
    if setup.groups and (refused := groups_refusal(setup)):
        culprit = Link(None, Place(setup.groups.path), f"the groups file is refused: {refused[1]}")
        return refusal(refused[0], "bad-group", culprit)
    for program in programs:
        if program.refusal:
            symptom, reason, node = program.refusal
            rules = {"": "compressed", "not found in index": "dangling-dep"}
            rule = rules.get(symptom, "cycle" if len(program) else "no-nodes")
            words = reason.split(" ", 2)[2] if node is not None else f"cannot be opened: {reason}"
            return refusal(symptom, rule, link(program, node, words))
    return None


def _record(result: DryRun, simulation: Simulation, setup: Setup) -> None:
    result.outcome = simulation.outcome
    if simulation.abort:
        result.message, chain = _explain_abort(simulation, simulation.abort)
        result.chains = [chain]
        return
    ranks = simulation.ranks.values()
    result.done = [rank.done for rank in ranks]
    result.time_ns = [rank.time for rank in ranks] if setup.replay else None
    if result.outcome == "stalls":
        result.chains = diagnose(simulation)
        result.notes.append("The simulator exits with status 0 all the same.")
        fooled = [r for r in ranks if r.done < len(r.program) and not (r.running or any(r.ready))]
        if fooled:
            who = text.rank_list(rank.number for rank in fooled)
            when = f" at {fooled[0].time:,} ns" if setup.replay and len(fooled) == 1 else ""
            result.notes.append(f"It even prints `finished` for {who}{when}, with nodes left.")


def _explain_abort(simulation: Simulation, abort: Abort) -> tuple[str, Chain]:
    program = simulation.ranks[abort.rank].program
    if abort.node is None:
        chain = Chain("simulator-fault", [link(program, None, STATISTICS_FAULT)], [abort.rank])
        return "Only GPU and COMM", chain
    fault = program.fault(abort.node)
    return fault.symptom, Chain(fault.rule, [link(program, abort.node, fault.reason)], [abort.rank])
