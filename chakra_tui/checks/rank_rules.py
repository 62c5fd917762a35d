"""Rules that compare ranks with each other and with their groups."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from chakra_tui import text
from chakra_tui.checks.file_check import Summary
from chakra_tui.consumers.astra.diagnosis import describe_collective, group_title, link
from chakra_tui.consumers.astra.dry_run import DryRun, groups_refusal
from chakra_tui.consumers.astra.pairing import Pairing
from chakra_tui.consumers.astra.program import TAG_MODULUS, Setup
from chakra_tui.schema import messages as m
from chakra_tui.schema.bulk import Array
from chakra_tui.trace.finding import (
    ASTRA_SIM,
    CONSUMERS,
    Finding,
    NodePlaces,
    Place,
    Places,
    finding,
)
from chakra_tui.trace.rankset import Groups, RankSet, leading_integer

_ASTRA = [ASTRA_SIM]


def unusable_ranks(rank_set: RankSet, summaries: Sequence[Summary]) -> dict[int, str]:
    """Why ASTRA-sim will get no trace for a rank, as the end of a sentence about the rank."""
    reasons = {rank: f"has no file {rank_set.expected_path(rank)}" for rank in rank_set.missing}
    for summary in summaries if not rank_set.is_lone else ():
        member = summary.member
        if summary.error:
            reasons[member.rank] = f"cannot be read: {summary.error}"
        elif summary.is_native and not rank_set.is_well_named(member):
            expected = os.path.basename(rank_set.expected_path(member.rank))
            reasons[member.rank] = f"has no file {expected}, only {os.path.basename(member.path)}"
    return reasons


def check_files(rank_set: RankSet, summaries: Sequence[Summary]) -> Iterator[Finding]:
    if rank_set.ranks is not None and rank_set.ranks < 2:
        message = f"the run has {text.plural(rank_set.ranks, 'rank')}; ASTRA-sim needs at least two"
        yield finding("missing-rank", message, [Place(rank_set.title)], breaks=_ASTRA)
    paths = {summary.member.rank: summary.member.path for summary in summaries}
    unreadable = {summary.member.rank for summary in summaries if summary.error}
    for rank, reason in sorted(unusable_ranks(rank_set, summaries).items()):
        place = Place(
            paths.get(rank) or rank_set.expected_path(rank), detail=f"rank {rank} {reason}"
        )
        yield finding(
            "missing-rank",
            f"{place.detail}; ASTRA-sim exits at the start",
            [place],
            breaks=CONSUMERS if rank in unreadable else _ASTRA,
            variant="named" if rank in paths else "absent",
        )


def check_groups(groups: Groups, setup: Setup, pairing: Pairing) -> Iterator[Finding]:
    place = [Place(groups.path)]
    if groups.ignored:
        message = "the path of the groups file contains `empty`, so ASTRA-sim ignores the file"
        yield finding("bad-group", message, place, doubts=_ASTRA, variant="ignored")
    if refusal := groups_refusal(setup):
        message = f"ASTRA-sim refuses the groups file and aborts (`{refusal[0]}`): {refusal[1]}"
        count = 1 if groups.malformed else len(groups.refused_keys)
        yield finding("bad-group", message, place, breaks=_ASTRA, count=count, variant="refused")
    for number, keys in colliding_keys(groups).items():
        names = text.listing([f'"{text.clip(key)}"' for key in keys])
        message = f"ASTRA-sim reads the keys {names} as the same group, {number}"
        yield finding("bad-group", message, place, doubts=_ASTRA, variant="collision")
    for group in pairing.by_group:
        beyond = [rank for rank in pairing.members(group) if not 0 <= rank < (setup.ranks or 0)]
        if beyond:
            message = (
                f"group {group} lists {text.rank_list(beyond)}, but the run has {setup.ranks}; "
                "its collectives never complete"
            )
            yield finding("bad-group", message, place, breaks=_ASTRA, variant="beyond")


def colliding_keys(groups: Groups) -> dict[int, list[str]]:
    keys: dict[int, list[str]] = {}
    for key in groups.members:
        keys.setdefault(leading_integer(key) or 0, []).append(key)
    return {number: each for number, each in keys.items() if number > 0 and len(each) > 1}


def _places(pairing: Pairing, ops: Array) -> Places:
    parts = []
    ranks, starts = np.unique(pairing.ranks[ops], return_index=True)
    for rank, some in zip(ranks.tolist(), np.split(ops, starts[1:]), strict=False):
        program, nodes = pairing.programs[rank], pairing.nodes[some]
        columns = (program.rows[nodes], program.ids[nodes], program.offsets[nodes])
        parts.append(NodePlaces(program.path, *columns))
    return Places(*parts)


def _who(pairing: Pairing, op: int) -> str:
    rank = int(pairing.ranks[op])
    return f"rank {rank} node {pairing.programs[rank].ids[pairing.nodes[op]]}"


def check_pairs(pairing: Pairing, trusted: set[int], finishes: bool) -> Iterator[Finding]:
    """`trusted` ranks have an undamaged file. A fault on another is no news about its peers."""

    def clear(types: Sequence[int]) -> set[int]:
        hidden = ~pairing.known & np.isin(pairing.types, types)
        return trusted - set(np.unique(pairing.ranks[hidden]).tolist())

    yield from _unmatched(pairing, m.RECV, clear([m.SEND]), trusted)
    yield from _unmatched(pairing, m.SEND, clear([m.RECV]), trusted)
    reliable = clear([m.COLL])
    for group in pairing.by_group if not finishes else ():
        members = pairing.members(group)
        turn = pairing.first_mismatch(group) if members and reliable >= set(members) else None
        if turn is not None:
            yield from _mismatch(pairing, group, turn)


def _unmatched(
    pairing: Pairing, side: int, partners: set[int], trusted: set[int]
) -> Iterator[Finding]:
    alone = (pairing.types != m.COLL) & pairing.known & (pairing.partners < 0)
    mine = alone & (pairing.types == side) & np.isin(pairing.ranks, list(trusted))
    ops = (mine & np.isin(pairing.peers, list(partners))).nonzero()[0]
    if not len(ops):
        return
    op, sends = int(ops[0]), side == m.SEND
    verb, other = ("sends {} to", "receive") if sends else ("receives {} from", "send")
    what = verb.format(f"{pairing.sizes[op]:,} bytes with tag {pairing.tags[op]}")
    message = f"{_who(pairing, op)} {what} rank {pairing.peers[op]}, but no {other} matches"
    message += _nearest_miss(pairing, op, (alone & (pairing.types != side)).nonzero()[0])
    if sends:
        message += "; ASTRA-sim completes it all the same"
        yield finding("unmatched-send", message, _places(pairing, ops), doubts=_ASTRA)
    else:
        message += "; in ASTRA-sim it waits forever"
        yield finding("unmatched-recv", message, _places(pairing, ops), breaks=_ASTRA)


def _nearest_miss(pairing: Pairing, op: int, others: Array) -> str:
    peer = "comm_src" if pairing.types[op] == m.SEND else "comm_dst"
    wrong = {
        "comm_tag": pairing.tags[others] % TAG_MODULUS != pairing.tags[op] % TAG_MODULUS,
        "comm_size": pairing.sizes[others] != pairing.sizes[op],
        peer: pairing.peers[others] != pairing.ranks[op],
        "rank": pairing.ranks[others] != pairing.peers[op],
    }
    misses = np.sum(list(wrong.values()), axis=0)
    if not len(others) or misses.min() > 2:
        return ""
    best = int(misses.argmin())
    columns = (pairing.tags, pairing.sizes, pairing.peers, pairing.ranks)
    fields = [
        "is on another rank" if name == "rank" else f"has `{name}` {column[others[best]]}"
        for (name, differs), column in zip(wrong.items(), columns, strict=True)
        if differs[best]
    ]
    return f" (the nearest, {_who(pairing, int(others[best]))}, {' and '.join(fields)})"


def _mismatch(pairing: Pairing, group: int, turn: int) -> Iterator[Finding]:
    sequences = pairing.sequences(group)

    def shapes(ops: Array) -> list[tuple[int, int]]:
        return list(
            zip(pairing.collectives[ops].tolist(), pairing.sizes[ops].tolist(), strict=True)
        )

    if not all(pairing.orders[rank].forced for rank in sequences):
        # The order is a guess. If the ranks agree but for order, the simulation must tell.
        first, *others = (Counter(shapes(ops)) for ops in sequences.values())
        if all(other == first for other in others):
            return
    ranks_by_shape: dict[str, list[int]] = {}
    for rank, ops in sequences.items():
        shape = describe_collective(*shapes(ops[turn : turn + 1])[0]) if turn < len(ops) else "none"
        ranks_by_shape.setdefault(shape, []).append(rank)
    odd_first = sorted(ranks_by_shape.items(), key=lambda item: len(item[1]))
    words = text.listing([f"{shape} on {text.rank_list(ranks)}" for shape, ranks in odd_first], 3)
    message = f"collective {turn + 1:,} of {group_title(group)} is {words}; its ranks wait forever"
    places = [
        link(pairing.programs[rank], int(pairing.nodes[sequences[rank][turn]]), "").place._replace(
            detail=shape
        )
        for shape, ranks in odd_first
        for rank in ranks
        if shape != "none"
    ]
    yield finding("collective-mismatch", message, places, breaks=_ASTRA, count=1)


_WAYS_AROUND = {
    "counts collectives": "name a listed group of all ranks instead of the default group",
    "statistics": "end the rank with a compute node",
}


def check_run(run: DryRun, known: Sequence[Finding], damaged: bool) -> Iterator[Finding]:
    """What only the simulation shows. A run that fails always leaves a finding that breaks it."""
    explained = {each.rule for each in known if ASTRA_SIM in each.breaks}
    chains = [chain for chain in run.chains if chain.rule not in explained]
    if explained and (damaged or run.outcome == "aborts"):
        chains = [chain for chain in chains if chain.rule == "simulator-fault" and not damaged]
    for chain in chains:
        links = chain.links[chain.loop_start :] if chain.rule == "deadlock" else chain.links[-1:]
        message = "; ".join(map(str, links[:6])) + ("; …" if len(links) > 6 else "")
        if chain.rule == "deadlock":
            message = f"ranks wait in a loop: {message}"
        message += "".join(
            f". Way around: {way}" for k, way in _WAYS_AROUND.items() if k in message
        )
        places = [each.place._replace(detail=str(each)) for each in links]
        yield finding(chain.rule, message, places, breaks=_ASTRA, count=1, variant="run")
    if run.timing_dependent:
        message = f"under the assumed delay the run {run.outcome}. {run.notes[-1]}"
        yield finding(
            "simulator-fault", message, [Place(run.path)], doubts=_ASTRA, variant="timing"
        )
