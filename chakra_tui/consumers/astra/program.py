"""One rank as the simulator sees it: what issuing each node will do."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from chakra_tui.consumers.contract import NEEDED, OPTIONAL
from chakra_tui.consumers.feeder.v3 import refusal_of
from chakra_tui.consumers.roles import SIMULATOR_FEEDER
from chakra_tui.schema import messages as m
from chakra_tui.schema import values
from chakra_tui.schema.bulk import Array
from chakra_tui.trace.attributes import AttributeColumn
from chakra_tui.trace.edges import Edges
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.rankset import Groups, leading_integer

VERSION = "version 518bd51"
SUPPORTED_COLLECTIVES = (m.ALL_REDUCE, m.ALL_GATHER, m.ALL_TO_ALL, m.REDUCE_SCATTER, m.BROADCAST)
TAG_MODULUS = 500_000_000
DEFAULT_GROUP = 0

CPU_SLOT, COMPUTE_SLOT, COMM_SLOT, NO_SLOT, UNREADABLE = range(5)
SLOT_NAMES = ("cpu", "compute", "comm")
# An ERROR is swallowed or fatal, depending on what triggered the pass. A HANG never completes.
TIMER, COLLECTIVE, SEND, RECV, SKIP, HANG, ERROR, FATAL = range(8)


@dataclass(frozen=True)
class Setup:
    """The run that is assumed. With `ranks` None, one file is taken to find its partners."""

    ranks: int | None = None
    groups: Groups | None = None
    replay: bool = False
    remote_memory: bool = False

    @property
    def brief(self) -> str:
        ranks = "partners assumed" if self.ranks is None else f"{self.ranks:,} ranks"
        mode = "replay" if self.replay else "analytical network"
        return f"{VERSION}, {mode}, {ranks}, {'' if self.remote_memory else 'no '}remote memory"

    def listed_groups(self) -> dict[int, list[int]]:
        if self.groups is None or self.groups.ignored or self.ranks is None:
            return {}
        everyone = list(range(self.ranks))
        listed = self.groups.numbered()
        return {n: everyone if len(ranks) == self.ranks else ranks for n, ranks in listed.items()}


class Fault(NamedTuple):
    rule: str
    reason: str  # follows "node 12 "
    symptom: str  # what the simulator prints
    attribute: str = ""  # that holds the offending value


class Violation(NamedTuple):
    """All rows of a trace that fail one check, whether or not an earlier check stops them."""

    fault: Fault
    action: int
    rows: Array


@dataclass
class Comms:
    """The communication nodes of a rank, ascending by node."""

    nodes: Array
    types: Array
    collectives: Array
    sizes: Array
    peers: Array  # of a collective, its group
    tags: Array
    known: Array  # false where a fault hides the node's partner

    def find(self, node: int) -> int:
        return int(self.nodes.searchsorted(node))


@dataclass
class Program:
    """Nodes are numbered by ascending id, and repeated ids are merged."""

    path: str
    rank: int
    ids: Array
    rows: Array  # in the trace; -1 for a node made of damaged bytes
    offsets: Array
    parents: Edges
    slots: Array
    actions: Array
    durations: Array  # microseconds
    fault_codes: Array  # 0 for none, else an index into `faults`
    upsets_statistics: Array
    comms: Comms
    faults: list[Fault] = field(default_factory=list)
    refusal: tuple[str, str, int | None] | None = None  # symptom, reason and node

    def __len__(self) -> int:
        return len(self.ids)

    def fault(self, node: int) -> Fault:
        return self.faults[int(self.fault_codes[node])]


def compile_rank(trace: TraceModel, rank: int, setup: Setup) -> tuple[Program, list[Violation]]:
    records = SIMULATOR_FEEDER.records(trace)
    graph, faults = records.graph, [Fault("", "", "")]
    compiled = [_Compiler(each, rank, setup, faults) for each in records.traces]

    def by_node(columns: list[Array]) -> Array:
        gathered = records.gather(columns)
        return gathered if graph.index.ascending else gathered[graph.index.rows]

    def column(name: str) -> Array:
        return by_node([getattr(each, name) for each in compiled])

    rows, types = records.rows[graph.index.rows], column("types")
    nodes = ((types >= m.SEND) & (types <= m.COLL)).nonzero()[0].astype(np.int32)
    details = ("types", "collectives", "sizes", "peers", "tags", "known")
    refusal = None
    if why := refusal_of(records):
        node = None if why.node_id is None else graph.index.key_of(why.node_id)
        refusal = (why.symptom, str(why), node)
    program = Program(
        trace.path,
        rank,
        graph.index.ids,
        np.where(rows < len(trace), rows, -1).astype(np.int32),
        by_node([each.input_offsets for each in records.traces]),
        Edges(graph.by_key.bounds, graph.by_key.targets),
        column("slots"),
        column("actions"),
        by_node([each.durations for each in records.traces]),
        column("fault_codes"),
        column("upsets_statistics"),
        Comms(nodes, *(column(name)[nodes] for name in details)),
        faults,
        refusal,
    )
    return program, compiled[0].violations


def timers_only(trace: TraceModel, rows: Array, parents: Edges) -> Program:
    """A replay of these rows in which nothing can fail, for drawing a schedule."""
    zeros, none = np.zeros(len(rows), np.uint8), np.zeros(0, np.int32)
    return Program(
        trace.path,
        0,
        trace.ids[rows],
        rows,
        trace.input_offsets[rows],
        parents,
        _slots(trace)[rows],
        actions=zeros,
        durations=trace.durations[rows],
        fault_codes=zeros,
        upsets_statistics=zeros,
        comms=Comms(*[none] * 7),
    )


def _slots(trace: TraceModel) -> Array:
    slots = np.full(len(trace), COMM_SLOT, np.uint8)
    slots[trace.types == m.RECV] = NO_SLOT
    slots[trace.types == m.COMP] = COMPUTE_SLOT
    slots[trace.on_cpu] = CPU_SLOT
    return slots


class _Compiler:
    """Applies the simulator's checks in its own order; the first that a node fails decides."""

    def __init__(self, trace: TraceModel, rank: int, setup: Setup, faults: list[Fault]) -> None:
        self._trace, self._rank, self._setup, self._faults = trace, rank, setup, faults
        self.violations: list[Violation] = []
        self.types = types = trace.types
        count, on_cpu = len(trace), trace.on_cpu
        self.slots = _slots(trace)
        self.actions, self.fault_codes = np.zeros(count, np.uint8), np.zeros(count, np.uint16)
        memory = (types == m.MEM_LOAD) | (types == m.MEM_STORE)
        self.upsets_statistics = memory | (types == m.INVALID) | (on_cpu & (types == m.COMP))
        self.sizes = self._column("comm_size").dense(count).view(np.uint64)
        self.collectives, self.tags = self._int32("comm_type"), self._int32("comm_tag")
        self.peers = np.where(types == m.SEND, self._int32("comm_dst"), self._int32("comm_src"))
        self.peers[types == m.COLL] = DEFAULT_GROUP
        self._check_type("is_cpu_op", np.ones(count, bool))
        self.slots[self.actions == ERROR] = UNREADABLE
        self._fail(
            types == m.METADATA, FATAL, "unsupported-node", "is a METADATA_NODE", "assertion"
        )
        odd = (types < 0) | (types > m.COLL)
        self._fail(odd, FATAL, "unknown-node-type", "has a type outside the schema", "assertion")
        if not setup.replay:
            self._normal_mode(memory)
        self.known = self.actions < ERROR

    def _column(self, name: str) -> AttributeColumn:
        return self._trace.attributes[name].first()

    def _int32(self, name: str) -> Array:
        column = self._column(name)
        if not len(column):
            return np.zeros(len(self._trace), np.int32)
        return column.dense(len(self._trace)).astype(np.int32)

    def _mask(self, rows: Array) -> Array:
        mask = np.zeros(len(self._trace), bool)
        mask[rows] = True
        return mask

    def _has(self, name: str) -> Array:
        """A mask of the rows in which an integer attribute can be read."""
        column = self._column(name)
        return self._mask(column.rows[column.is_integer])

    def _fail(self, mask: Array, action: int, *description: str) -> None:
        rows = mask.nonzero()[0]
        if len(rows):
            fault = Fault(*description)
            self.violations.append(Violation(fault, action, rows))
            rows = rows[self.fault_codes[rows] == 0]
            self.actions[rows], self.fault_codes[rows] = action, len(self._faults)
            self._faults.append(fault)

    def _check_type(self, name: str, mask: Array) -> None:
        column = self._column(name)
        accepted = values.TEXT_KINDS if name == "pg_name" else values.INTEGER_KINDS
        for kind in np.bincount(column.kinds).nonzero()[0].tolist():
            if kind not in accepted:
                wrong = self._mask(column.rows[column.kinds == kind]) & mask
                symptom = "list types" if values.is_list(kind) else "bad_cast"
                reason = f"stores `{name}` as {values.kind_name(kind)}"
                self._fail(wrong, ERROR, "attr-type", reason, symptom)

    def _check_attributes(self, node_type: int) -> Array:
        mask: Array = self.types == node_type
        if mask.any():
            for name in NEEDED[node_type]:
                absent = mask & ~self._mask(self._column(name).rows)
                self._fail(absent, ERROR, "attr-missing", f"lacks `{name}`", "not found in node")
                self._check_type(name, mask)
            for name in OPTIONAL.get(node_type, ()):
                self._check_type(name, mask)
        return mask

    def _normal_mode(self, memory: Array) -> None:
        types = self.types
        for node_type, action in {m.COLL: COLLECTIVE, m.SEND: SEND, m.RECV: RECV}.items():
            self.actions[(types == node_type) & (self.fault_codes == 0)] = action
        self.actions[(types == m.INVALID) & (self.fault_codes == 0)] = SKIP
        on_cpu = self._trace.on_cpu & (types >= m.SEND) & (types <= m.COLL)
        self._fail(
            on_cpu, ERROR, "comm-on-cpu", "is a communication node with `is_cpu_op` true", "on CPU"
        )
        if memory.any():
            self._check_attributes(m.MEM_LOAD)
            self._check_attributes(m.MEM_STORE)
            if not self._setup.remote_memory:
                reason = "is a memory node, and no remote memory is configured"
                self._fail(memory, FATAL, "unsupported-node", reason, "NO_MEMORY_EXPANSION")
        self._collectives(types == m.COLL)
        self._point_to_point(m.SEND, "comm_src", "sender")
        self._point_to_point(m.RECV, "comm_dst", "receiver")

    def _collectives(self, mask: Array) -> None:
        if not mask.any():
            return
        dims = self._column("involved_dim")
        wrong = mask & self._mask(dims.rows[dims.kinds != values.BOOL_LIST])
        reason = "stores `involved_dim` as something else than a bool list"
        self._fail(wrong, FATAL, "attr-type", reason, "bool_list", "involved_dim")
        self._check_type("pg_name", mask)
        listed, lone = self._setup.listed_groups(), self._setup.ranks is None
        named = self._read_groups(mask)
        if not lone:
            unknown = named & ~np.isin(self.peers, list(listed))
            reason = "names a group that " + (
                "the groups file lacks" if listed else "no file lists"
            )
            self._fail(unknown, FATAL, "unknown-group", reason, "communicator group", "pg_name")
        self._check_attributes(m.COLL)
        mask = mask & self._has("comm_type")
        unsupported = mask & ~np.isin(self.collectives, SUPPORTED_COLLECTIVES)
        reason = "is a collective that the simulator lacks"
        self._fail(
            unsupported,
            ERROR,
            "unsupported-collective",
            reason,
            "Unsupported collective",
            "comm_type",
        )
        broadcast = mask & (self.collectives == m.BROADCAST)
        self.actions[broadcast & (self.fault_codes == 0)] = TIMER
        mask, named = mask & ~broadcast, named & ~broadcast
        used = {n: listed[n] for n in np.unique(self.peers[named]).tolist() if n in listed}
        outside = named & np.isin(self.peers, [n for n in used if self._rank not in used[n]])
        reason = "uses a group that does not list its rank"
        self._fail(outside, FATAL, "unknown-group", reason, "index_in_ring", "pg_name")
        alone = named & np.isin(self.peers, [n for n in used if len(used[n]) == 1])
        self._fail(alone, HANG, "bad-group", "is a collective on a one-member group", "", "pg_name")
        tiny = mask & (self.collectives == m.ALL_GATHER) & (self.sizes < 4) & self._has("comm_size")
        self._fail(
            tiny, HANG, "attr-value", "is an ALL_GATHER of fewer than 4 bytes", "", "comm_size"
        )
        idle = mask & ~named & self._mask(starting_false(dims))
        self._fail(idle, HANG, "attr-value", "has an `involved_dim` that starts with false", "")

    def _read_groups(self, mask: Array) -> Array:
        """Put each collective's group into `peers`; returns a mask of those that name one."""
        column = self._column("pg_name")
        column = column.take(mask[column.rows] & np.isin(column.kinds, values.TEXT_KINDS))
        names, codes = group_names(column)
        numbers = [leading_integer(name) for name in names]
        named = np.array([name not in ("", "0") for name in names], bool)[codes]
        wordy = np.array([number is None for number in numbers], bool)[codes] & named
        reason = "has a `pg_name` that is no number"
        self._fail(self._mask(column.rows[wordy]), ERROR, "attr-value", reason, "stoi", "pg_name")
        self.peers[column.rows] = np.array([number or 0 for number in numbers], np.int32)[codes]
        return self._mask(column.rows[named & ~wordy])

    def _point_to_point(self, node_type: int, own: str, role: str) -> None:
        mask, ranks = self.types == node_type, self._setup.ranks
        if not mask.any():
            return
        self._check_type(own, mask)
        if ranks is not None:
            elsewhere = mask & self._has(own) & (self._int32(own) != self._rank)
            self._fail(
                elsewhere, ERROR, "attr-value", f"names another rank as its {role}", role, own
            )
        self._check_attributes(node_type)
        peer = NEEDED[node_type][0]
        wrong = [
            ("comm_size", "is a message of no bytes", self.sizes == 0),
            ("comm_tag", "has a negative tag", self.tags < 0),
            (peer, "has a negative peer", self.peers < 0),
        ]
        if ranks is not None and node_type == m.SEND:
            wrong.append((peer, "sends to its own rank", self.peers == self._rank))
            wrong.append((peer, f"sends beyond rank {ranks - 1}, the last", self.peers >= ranks))
        for name, reason, failing in wrong:
            self._fail(
                mask & failing & self._has(name), FATAL, "attr-value", reason, "assertion", name
            )


def group_names(column: AttributeColumn) -> tuple[list[str], Array]:
    """The distinct `pg_name` values of a column of strings, and each occurrence's index."""
    used, codes = np.unique(column.raw, return_inverse=True)
    return [column.table[index].decode(errors="replace") for index in used.tolist()], codes


def starting_false(dims: AttributeColumn) -> Array:
    """The rows whose `involved_dim` is a bool list that starts with false."""
    dims = dims.take(dims.kinds == values.BOOL_LIST)
    lists, codes = dims.distinct()
    found: Array = dims.rows[np.array([each[:1] == [False] for each in lists], bool)[codes]]
    return found
