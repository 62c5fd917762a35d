"""Rules about bytes that hold no node."""

from collections.abc import Iterator

import numpy as np

from chakra_tui import text
from chakra_tui.editing import operations
from chakra_tui.progress import Progress
from chakra_tui.rules.repair import Repair, RepairWishes
from chakra_tui.rules.rule import BOTH, Family, Rule
from chakra_tui.schema.bulk import Array
from chakra_tui.trace.finding import Finding, Place
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.origin import Damage, DamageKind

# A node needs about this many bytes, so less damage cannot have swallowed one.
_SMALLEST_NODE = 4


class _DamageRule(Rule):
    judges_any_graph = True
    kind: DamageKind
    effect: str

    def check_records(self, trace: TraceModel) -> Iterator[Finding]:
        found = self._damage_in(trace)
        if not found:
            return
        places = [Place(trace.path, d.lost_id, d.start, None, _describe(trace, d)) for d in found]
        fault = places[0].detail
        if trace.origin.form.holds_records:
            effect = self.effect_of(found[0])
        else:
            fault, effect = f"{fault}; the nodes around it are kept", ""
        yield self.finding(fault, effect, places, breaks=BOTH)

    def effect_of(self, damage: Damage) -> str:
        return self.effect

    def repair(
        self, trace: TraceModel, wishes: RepairWishes, progress: Progress
    ) -> Iterator[Repair]:
        if found := self._damage_in(trace):
            yield self.dropping(found)

    def dropping(self, found: list[Damage]) -> Repair:
        size = text.plural(sum(each.end - each.start for each in found), "damaged byte")
        return Repair(f"drop {size} ({self.name})", [operations.DropDamage(self.kind)], unsafe=True)

    def _damage_in(self, trace: TraceModel) -> list[Damage]:
        return [damage for damage in trace.damage if damage.kind is self.kind]


class Truncated(_DamageRule):
    name = "truncated"
    family = Family.BYTES
    what = "The file, or its compressed stream, ends inside a record."
    why = (
        "ETFeeder takes the cut for the end of the file, or reads half a node, and reports "
        "nothing. The run ends early and looks successful."
    )
    fix = (
        "Copy or write the file again; check for a full disk or a killed producer. `fix --unsafe` "
        "drops the cut record."
    )
    kind = DamageKind.CUT
    effect = "feeders lose the record, or read part of it, and report nothing"


class Undecodable(_DamageRule):
    name = "undecodable"
    family = Family.BYTES
    what = "A range of bytes is no record. In JSON or a text workload: a syntax error, a bad row."
    why = (
        "ETFeeder takes the first such record for the end of the file. ASTRA-sim makes a node of "
        "whatever fields precede the fault."
    )
    fix = "Get an undamaged copy. `fix --unsafe` drops the bytes and keeps every sound record."
    kind = DamageKind.UNDECODABLE
    effect = "ETFeeder takes this for the end of the file, and ASTRA-sim misreads it"

    def effect_of(self, damage: Damage) -> str:
        if damage.start == 0:
            return "feeders discard the first record unread, if its length is right"
        return self.effect


class EmptyRecord(_DamageRule):
    name = "empty-record"
    family = Family.BYTES
    what = "A record has length zero. A zeroed block is a run of them."
    why = (
        "Every feeder reads each as a node with id 0 and type INVALID_NODE. Upstream's Python "
        "reader stops at the first."
    )
    fix = "Look for padding, a preallocated file or a crashed writer. `fix --unsafe` drops them."
    kind = DamageKind.ZEROS
    effect = "feeders read each zero byte as a node with id 0"


class ExtraHeader(_DamageRule):
    name = "extra-header"
    family = Family.BYTES
    what = "A header stands where a node belongs, as after `cat a.et b.et`."
    why = "Feeders read it as a node with id 0, or stop there."
    fix = "Keep one file for each rank. `fix` drops the extra header."
    kind = DamageKind.EXTRA_HEADER
    effect = "feeders read it as a node with id 0, or stop there"

    def dropping(self, found: list[Damage]) -> Repair:
        headers = text.plural(len(found), "extra header")
        return Repair(f"drop {headers}", [operations.DropDamage(self.kind)])


def _describe(trace: TraceModel, damage: Damage) -> str:
    if not trace.origin.form.holds_records or damage.start == damage.end:
        return damage.reason
    owner = "" if damage.lost_id is None else f" (node {damage.lost_id})"
    words = f"bytes {damage.start:,} to {damage.end - 1:,}{owner}: {damage.reason}"
    if damage.kind is DamageKind.UNDECODABLE:
        if damage.fault != damage.start:
            words += f" at byte {damage.fault:,}"
        if damage.end < trace.origin.source.size:
            words += f"; reading resumed at byte {damage.end:,}"
    return words


def lost_to_damage(trace: TraceModel, missing: Array) -> Array:
    """A mask of the absent ids that may have been in damaged or unread bytes."""
    if not trace.complete:
        return np.ones(len(missing), bool)
    ranges = [span for damage in trace.damage if (span := _ids_within(trace, damage))]
    lows, highs = np.array(ranges, np.uint64).reshape(-1, 2).T
    # An id lies in some range if more ranges begin at or before it than end before it.
    lost: Array = np.sort(lows).searchsorted(missing, "right") > np.sort(highs).searchsorted(
        missing
    )
    return lost


def _ids_within(trace: TraceModel, damage: Damage) -> tuple[int, int] | None:
    """The lowest and the highest id that the damage may have swallowed."""
    if damage.lost_id is not None:
        return damage.lost_id, damage.lost_id
    is_small = damage.end - damage.start < _SMALLEST_NODE
    if damage.kind is DamageKind.EXTRA_HEADER or (is_small and damage.kind is not DamageKind.CUT):
        return None
    # With ids in order, a lost one lies between the neighbours of the damage; else near them.
    in_order = trace.graph.index.ascending
    reach = 1 if in_order else 8
    near = trace.ids[max(damage.row - reach, 0) : damage.row + reach].tolist()
    at_start, at_end = damage.row == 0, damage.row == len(trace)
    low = 0 if at_start or (at_end and not in_order) else min(near)
    high = 2**64 - 1 if at_end or (at_start and not in_order) else max(near)
    return low, high
