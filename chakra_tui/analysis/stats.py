"""Counts, time and bytes by any field, and the sizes of messages."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chakra_tui import text
from chakra_tui.progress import Progress, silent
from chakra_tui.schema import messages as m
from chakra_tui.schema import values
from chakra_tui.schema.bulk import Array
from chakra_tui.trace import scan
from chakra_tui.trace.model import TraceModel

GROUPINGS = ("type", "name", "collective", "group", "stream")
MEASURES = ("nodes", "duration_micros", "bytes")
ABSENT = "(none)"
_ATTRIBUTES = {"collective": "comm_type", "group": "pg_name"}


def labelled(
    trace: TraceModel, field: str, progress: Progress = silent
) -> tuple[Sequence[str], Array]:
    """The distinct values of a field as text, and each row's index among them."""
    if field == "name":
        return scan.names(trace, progress)
    if field == "type" and len(trace) and trace.types.min() >= 0 and trace.types.max() <= m.COLL:
        return m.NODE_TYPES, trace.types
    own = {"type": trace.types, "id": trace.ids, "duration": trace.durations, "start": trace.starts}
    if field in own:
        distinct, codes = np.unique(own[field], return_inverse=True)
        return list(map(m.type_name if field == "type" else str, distinct.tolist())), codes
    name = _ATTRIBUTES.get(field, field)
    column = scan.attribute(trace, name, progress).first()
    stored, found = column.distinct()
    numbers = {ABSENT: 0}  # one value may be stored in several types
    merged = [numbers.setdefault(_label(name, value), len(numbers)) for value in stored]
    codes = np.zeros(len(trace), np.int32)
    codes[column.rows] = np.array(merged, np.int32)[found]
    return list(numbers), codes


def _label(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    meant = values.meaning(name, value) if name == "comm_type" else ""
    return meant or values.literal(value) or "(no value)"


def sums(codes: Array, amounts: Array, count: int) -> Array:
    """Exact totals by code, as Python integers where 64 bits might overflow."""
    fits = int(amounts.max(initial=0)) * len(amounts) < 2**63
    totals = np.zeros(count, np.int64 if fits else object)
    np.add.at(totals, codes, amounts.astype(totals.dtype))
    return totals


@dataclass
class Table:
    labels: Sequence[str]
    codes: Array  # by row; -1 for a row that is left out
    measures: dict[str, Array]

    def order(self, measure: str) -> Array:
        """The groups that have nodes, the largest first."""
        used = self.measures["nodes"].nonzero()[0]
        if measure not in self.measures:
            return np.array(sorted(used.tolist(), key=self.labels.__getitem__), np.int64)
        found: Array = used[np.argsort(-self.measures[measure][used], kind="stable")]
        return found


def table(
    trace: TraceModel, field: str, mask: Array | None = None, progress: Progress = silent
) -> Table:
    labels, codes = labelled(trace, field, progress)
    chosen = slice(None) if mask is None else mask
    measures = {
        "nodes": np.bincount(codes[chosen], minlength=len(labels)),
        "duration_micros": sums(codes[chosen], trace.durations[chosen], len(labels)),
        "bytes": sums(codes[chosen], trace.comm_sizes[chosen], len(labels)),
    }
    return Table(labels, codes if mask is None else np.where(mask, codes, -1), measures)


def size_classes(trace: TraceModel, mask: Array | None = None) -> Array:
    """By row, the bit length of a message's size; -1 for a row without one, or left out."""
    column = trace.attributes["comm_size"].first()
    rows = column.rows[column.is_integer & (column.raw >= 0)]
    rows = rows if mask is None else rows[mask[rows]]
    classes = np.full(len(trace), -1, np.int8)
    classes[rows] = (1 << np.arange(63)).searchsorted(trace.comm_sizes[rows], "right")
    return classes


def size_class_label(bits: int) -> str:
    return f"< {text.size(1 << bits)}" if bits > 1 else f"{bits} B"


@dataclass
class Totals:
    """Statistics of one trace or many, small enough to pass between processes."""

    by_type: Counter[str]
    groups: dict[str, list[int]]
    sizes: Counter[int]
    census: Counter[tuple[str, int]]
    dependencies: Counter[str]

    def add(self, other: "Totals") -> "Totals":
        for name in ("by_type", "sizes", "census", "dependencies"):
            getattr(self, name).update(getattr(other, name))
        for label, figures in other.groups.items():
            mine = self.groups.get(label, [0] * len(figures))
            self.groups[label] = [a + b for a, b in zip(mine, figures, strict=True)]
        return self

    def as_json(self, field: str, sort: str = "nodes") -> dict[str, Any]:
        rows = [{"value": k, **dict(zip(MEASURES, v, strict=True))} for k, v in self.groups.items()]
        result = {
            "nodes": sum(self.by_type.values()),
            "by_type": dict(self.by_type.most_common()),
            **self.dependencies,
            **{
                name: sum(v[MEASURES.index(name)] for v in self.groups.values())
                for name in MEASURES[1:]
            },
            "by": field,
            "groups": sorted(rows, key=lambda row: row[sort], reverse=sort != "value"),  # type: ignore[arg-type,return-value,unused-ignore]
            "message_sizes": [
                {"below": 1 << bits, "nodes": count} for bits, count in sorted(self.sizes.items())
            ],
        }
        return result | ({"attributes": census_rows(self.census)} if self.census else {})


def totals(
    trace: TraceModel, field: str, mask: Array | None, census: bool, progress: Progress = silent
) -> Totals:
    def figures(found: Table) -> dict[str, list[int]]:
        used = found.measures["nodes"].nonzero()[0]
        columns = [found.measures[name][used].tolist() for name in MEASURES]
        return {found.labels[i]: row for i, *row in zip(used.tolist(), *columns, strict=True)}

    by_type = figures(table(trace, "type", mask))
    groups = by_type if field == "type" else figures(table(trace, field, mask, progress))
    classes = np.bincount(size_classes(trace, mask) + 1)[1:]
    rows = None if mask is None else mask.nonzero()[0]
    chosen = slice(None) if mask is None else mask
    lists = {"data_deps": trace.data_deps, "ctrl_deps": trace.ctrl_deps}
    return Totals(
        Counter({label: row[0] for label, row in by_type.items()}),
        groups,
        Counter({bits: count for bits, count in enumerate(classes.tolist()) if count}),
        Counter(scan.census(trace, progress, rows)) if census else Counter(),
        Counter({name: int(np.diff(deps.bounds)[chosen].sum()) for name, deps in lists.items()}),
    )


def census_entries(census: Counter[tuple[str, int]]) -> Iterable[tuple[str, int, int, bool]]:
    """Name, kind, count, and whether the name is mostly stored in another kind. Odd ones lead."""
    usual: dict[str, int] = {}
    for (name, kind), _ in census.most_common():
        usual.setdefault(name, kind)
    mixed = {name for name, kind in census if kind != usual[name]}
    ordered = sorted(census, key=lambda key: (key[0] not in mixed, key[0], -census[key]))
    return [(name, kind, census[name, kind], kind != usual[name]) for name, kind in ordered]


def census_rows(census: Counter[tuple[str, int]]) -> list[dict[str, Any]]:
    return [
        {"name": name, "type": values.kind_name(kind), "count": count, "odd": odd}
        for name, kind, count, odd in census_entries(census)
    ]
