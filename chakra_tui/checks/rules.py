"""One text for each rule, shared by `explain`, the app and docs/rules.md."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple

from chakra_tui import text
from chakra_tui.errors import TraceError


class Rule(NamedTuple):
    section: str
    what: str
    why: str
    fix: str


_SECTIONS = {
    "Bytes": {
        "truncated": (
            "The file, or its compressed stream, ends inside a record.",
            "ETFeeder takes the cut for the end of the file, or reads half a node, and reports "
            "nothing. The run ends early and looks successful.",
            "Copy or write the file again; check for a full disk or a killed producer. "
            "`fix --unsafe` drops the cut record.",
        ),
        "undecodable": (
            "A range of bytes is no record. In JSON or a text workload: a syntax error, a bad row.",
            "ETFeeder takes the first such record for the end of the file. ASTRA-sim makes a node "
            "of whatever fields precede the fault.",
            "Get an undamaged copy. `fix --unsafe` drops the bytes and keeps every sound record.",
        ),
        "empty-record": (
            "A record has length zero. A zeroed block is a run of them.",
            "Every feeder reads each as a node with id 0 and type INVALID_NODE. Upstream's Python "
            "reader stops at the first.",
            "Look for padding, a preallocated file or a crashed writer. `fix --unsafe` drops them.",
        ),
        "missing-header": (
            "The first record is a node, not a GlobalMetadata header.",
            "Every feeder discards the first record unread, so the node is lost and its dependents "
            "never run.",
            "Write a header first. `fix` adds one.",
        ),
        "extra-header": (
            "A header stands where a node belongs, as after `cat a.et b.et`.",
            "Feeders read it as a node with id 0, or stop there.",
            "Keep one file for each rank. `fix` drops the extra header.",
        ),
        "unknown-field": (
            "A field has a number or a wire type that schema 0.0.4 lacks.",
            "Consumers skip it silently. If it was meant as a known field, they read that one as "
            "absent.",
            "Build the producer with schema 0.0.4. If the field is your own extension, pass "
            "`--ignore unknown-field`.",
        ),
        "unknown-node-type": (
            "A node type lies outside the schema, or follows LLMServingSim's shifted numbering.",
            "ASTRA-sim aborts on an unknown type, and takes a shifted one for its neighbour.",
            "Use the types of schema 0.0.4. `fix` renumbers those of the fork.",
        ),
        "unknown-version": (
            "The header claims a schema version that this program does not know.",
            "The file is read as 0.0.4, as consumers do. A later schema may mean something else by "
            "the same fields.",
            "Check that types and dependencies look right, or name the schema with `--schema`.",
        ),
        "old-schema": (
            "The file uses schema 0.0.1, 0.0.2 or 0.0.3.",
            "Most such files still parse as 0.0.4, wrongly: types shift, attributes vanish and "
            "parents turn into control dependencies.",
            "`fix` writes the trace in schema 0.0.4.",
        ),
        "no-nodes": (
            "The file is empty, or holds only a header.",
            "ASTRA-sim aborts on opening it. ETFeeder drains at once.",
            "Run the producer again. ASTRA-sim's feeder creates a missing file empty, "
            "so check the path too.",
        ),
        "compressed": (
            "The file is compressed.",
            "ASTRA-sim's feeder reads the compressed bytes as records. ETFeeder undoes gzip, but "
            "not xz or zstd.",
            "`fix` decompresses it.",
        ),
        "read-only": (
            "You cannot write the file.",
            "ASTRA-sim's feeder opens traces for writing, and aborts with `Failed to open`.",
            "Run `chmod u+w`, or simulate a copy.",
        ),
        "double-encoded": (
            "The JSON file is one string that holds JSON.",
            "Readers get a string where they expect an object.",
            "Dump the object, not the result of `dumps`. `export -o FILE.json` writes plain JSON.",
        ),
        "bad-workload": (
            "A text workload has an unknown parallelism kind, or a wrong layer count.",
            "Upstream's converter rejects the first, and crashes or builds another graph on the "
            "second.",
            "Correct line 1 or line 2.",
        ),
    },
    "Attributes": {
        "attr-type": (
            "An attribute is stored in a type that a consumer misreads or refuses.",
            "ETFeeder accepts one type for each name and silently reads any other as 0, false or "
            "empty. ASTRA-sim accepts all integers, and raises an error on the rest.",
            "Store `comm_size`, `comm_type` and `num_ops` as int64, `tensor_size` as uint64, other "
            "`comm_*` as int32, `is_cpu_op` as bool and `pg_name` as string. `fix` retypes them.",
        ),
        "attr-missing": (
            "A node lacks an attribute that its type needs.",
            "ETFeeder returns uninitialised memory. ASTRA-sim aborts, or swallows the error, "
            "leaves the node unfinished and exits with status 0.",
            "Write the attribute in the producer, or run `fix --unsafe --set NAME=VALUE`.",
        ),
        "attr-value": (
            "A value cannot be meant: a negative or wrapping number, size 0, a peer outside the "
            "ranks, a `pg_name` that is no number.",
            "Sizes wrap to huge values. ASTRA-sim aborts on most of the rest, or waits forever.",
            "Correct the producer. `fix --groups FILE` renumbers group names.",
        ),
        "attr-repeated": (
            "A node has one attribute name twice, with different values.",
            "ETFeeder reads the last and ASTRA-sim the first.",
            "Replace the attribute in the producer instead of appending another.",
        ),
    },
    "Graph": {
        "duplicate-id": (
            "Two records have the same id.",
            "In ETFeeder the second replaces the first, whose dependents then wait forever, or the "
            "id is issued twice and the feeder crashes. ASTRA-sim runs only the last record.",
            "Number the nodes from one counter. If two files were joined, split them.",
        ),
        "duplicate-dep": (
            "A node lists one parent twice in `data_deps`.",
            "ETFeeder clears one entry when the parent finishes, so the node is never issued.",
            "`fix` drops the repeats.",
        ),
        "dangling-dep": (
            "A node depends on an id that is not in the file.",
            "ASTRA-sim aborts on opening the file. With a data dependency, ETFeeder reads the "
            "whole file and then stalls.",
            "Write the parent, or leave the dependency out. `fix --unsafe` drops it.",
        ),
        "cycle": (
            "Nodes depend on each other, or a node on itself.",
            "They never run, nor does anything after them. ASTRA-sim still prints `finished`, with "
            "too short a time.",
            "Remove one edge of the loop. `fix --unsafe` drops control edges that close a cycle.",
        ),
        "window-stall": (
            "The trace is sound, but ETFeeder stalls on it at this window size.",
            "The feeder forgets a node once it is finished. A dependent that is read later waits "
            "for it forever. A larger window can stall where a smaller one drains.",
            "Use the window size in the message. `fix` orders the records so that any size drains.",
        ),
        "ctrl-only": (
            "Some order between nodes is given by `ctrl_deps` alone.",
            "ETFeeder follows only `data_deps`, so it issues these nodes too early.",
            "List the parents in `data_deps`. `fix --unsafe` copies them there.",
        ),
        "gpu-leaves": (
            "A stream has several kernels, yet no node depends on any kernel.",
            "Nothing keeps the kernels in stream order or makes the CPU wait for them, so "
            "communication and compute overlap more than they did.",
            "Link and convert the trace again with tools that record stream order and "
            "synchronisation.",
        ),
        "no-work": (
            "No node has a duration, `num_ops` or a size.",
            "A run reports next to 0 cycles.",
            "For PyTorch, link the host trace with the device trace before converting it.",
        ),
    },
    "Communication": {
        "comm-on-cpu": (
            "A communication node has `is_cpu_op` true.",
            "ASTRA-sim raises an error when it issues the node, and aborts or stalls.",
            "Type the CPU launcher as COMP_NODE, and only its kernel as communication. "
            "`fix --unsafe` does so.",
        ),
        "mistyped-comm": (
            "A node's name says communication, and its type says something else.",
            "The transfer is simulated as compute, or as the wrong operation, so the network has "
            "no effect on the result.",
            "Convert the trace again, with its device trace and a current converter.",
        ),
        "unsupported-node": (
            "A node has a type that ASTRA-sim cannot run.",
            "It aborts on METADATA_NODE, and on memory nodes unless remote memory is configured. "
            "An INVALID_NODE can strand its dependents.",
            "Leave such nodes out, or make them COMP_NODE. With remote memory, pass "
            "`--remote-memory`.",
        ),
        "unsupported-collective": (
            "A collective is none of ALL_REDUCE, ALL_GATHER, ALL_TO_ALL, REDUCE_SCATTER and "
            "BROADCAST.",
            "ASTRA-sim raises an error when it issues the node, and aborts or stalls.",
            "Use the nearest of the five, such as a small ALL_REDUCE for a BARRIER.",
        ),
    },
    "Ranks": {
        "missing-rank": (
            "A rank has no usable file under the name PREFIX.RANK.et, or there are fewer than two "
            "ranks.",
            "ASTRA-sim opens exactly PREFIX.0.et to PREFIX.(N-1).et, and exits if one is missing.",
            "Add the file, or correct `--ranks`. `fix` gives files the expected names.",
        ),
        "unknown-group": (
            "A collective names a group that the groups file lacks, or one without its rank.",
            "ASTRA-sim exits when it issues the node.",
            "Pass the right file with `--groups`, or add the group or the rank to it.",
        ),
        "bad-group": (
            "The groups file is malformed or has a key that ASTRA-sim refuses, or a group in use "
            "has one member or absent ones.",
            "ASTRA-sim wants UTF-8 JSON whose keys start with an integer from 1 up, and ignores a "
            "path that contains `empty`. A collective on a one-member group never completes.",
            "`fix --groups FILE` rewrites the file and renumbers groups. Leave out collectives on "
            "one-member groups.",
        ),
        "collective-mismatch": (
            "The ranks of a group differ in the number, type or size of their collectives.",
            "Collectives pair by their order on each rank, never by id or name. At the first "
            "difference all members wait forever, and the simulator exits with status 0.",
            "Give every member the same collectives, chained by dependencies in the same order.",
        ),
        "unmatched-send": (
            "A send has no receive with the same ranks, tag and size.",
            "The send completes anyway, so nothing waits for its data.",
            "Add the receive, or correct the field that differs.",
        ),
        "unmatched-recv": (
            "A receive has no send with the same ranks, tag and size.",
            "It waits forever. The simulator exits with status 0 and logs nothing.",
            "Add the send, or correct the field that differs.",
        ),
        "deadlock": (
            "Ranks wait for each other in a loop.",
            "A rank has one slot for sends and collectives, and gives it to the lowest ready id. "
            "The simulator exits with status 0.",
            "Order the nodes of the loop alike on all ranks: send before receiving, and chain "
            "collectives by dependencies.",
        ),
        "simulator-fault": (
            "The trace is sound, but a fault of ASTRA-sim stops it, or network timing decides.",
            "The simulator counts default-group collectives across all groups, and its statistics "
            "fail on a rank with CPU nodes that ends on a send or a receive.",
            "List a group of all ranks and name it in `pg_name`; end such a rank with a compute "
            "node; chain communication by dependencies.",
        ),
    },
}

RULES = {
    name: Rule(section, *texts)
    for section, rules in _SECTIONS.items()
    for name, texts in rules.items()
}


def require_known(names: Iterable[str]) -> None:
    for name in names:
        if name not in RULES:
            close = difflib.get_close_matches(name, RULES, 1)
            hint = f"did you mean {close[0]}?" if close else "`chakra-tui explain` lists them"
            raise TraceError(f"there is no rule {text.clip(name)}; {hint}")
