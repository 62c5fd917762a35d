"""Findings: what is wrong, where, and for whom."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np

from chakra_tui.schema.bulk import Array

ETFEEDER, ASTRA_SIM = CONSUMERS = ("etfeeder", "astra-sim")
CONSUMER_TITLES = {ETFEEDER: "ETFeeder", ASTRA_SIM: "ASTRA-sim"}
ERROR, WARNING, NOTE = SEVERITIES = ("error", "warning", "note")
LISTED_PLACES = 100


class Place(NamedTuple):
    file: str
    node: int | None = None
    offset: int | None = None
    row: int | None = None
    detail: str = ""


@dataclass(frozen=True)
class NodePlaces:
    """Many places in one file, without an object for each."""

    file: str
    rows: Array
    ids: Array
    offsets: Array
    details: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Place:
        offset = int(self.offsets[index])
        detail = self.details[index] if index < len(self.details) else ""
        node, row = int(self.ids[index]), int(self.rows[index])
        return Place(self.file, node, offset if offset >= 0 else None, row, detail)


class Places:
    """A read-only sequence of Place."""

    def __init__(self, *parts: NodePlaces | list[Place]) -> None:
        self.parts = parts
        self._ends = list(accumulate(map(len, parts)))

    def __len__(self) -> int:
        return self._ends[-1] if self._ends else 0

    def __getitem__(self, index: int) -> Place:
        index = range(len(self))[index]
        part = bisect_right(self._ends, index)
        return self.parts[part][index - (self._ends[part - 1] if part else 0)]

    def __iter__(self) -> Iterator[Place]:
        return (part[index] for part in self.parts for index in range(len(part)))


@dataclass(frozen=True)
class Finding:
    """Like faults, folded. The message describes the first of them."""

    rule: str
    message: str
    places: Places
    count: int
    severity: str
    breaks: frozenset[str] = frozenset()
    doubts: frozenset[str] = frozenset()
    variant: str = field(default="", repr=False)  # findings fold only within a variant

    @property
    def consumers(self) -> list[str]:
        return [name for name in CONSUMERS if name in self.breaks | self.doubts]

    def as_json(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "severity": self.severity,
            "consumers": self.consumers,
            "count": self.count,
            "message": self.message,
            "places": [
                {"file": place.file, "node": place.node, "offset": place.offset}
                | ({"detail": place.detail} if place.detail else {})
                for place in islice(self.places, LISTED_PLACES)
            ],
        }


def finding(
    rule: str,
    message: str,
    places: NodePlaces | list[Place] | Places,
    *,
    breaks: Iterable[str] = (),
    doubts: Iterable[str] = (),
    severity: str | None = None,
    count: int | None = None,
    variant: str = "",
) -> Finding:
    """A finding whose severity, unless given, follows from whom it affects."""
    broken, doubted = frozenset(breaks), frozenset(doubts)
    if severity is None:
        severity = ERROR if len(broken) == len(CONSUMERS) else WARNING if broken | doubted else NOTE
    joined = places if isinstance(places, Places) else Places(places)
    total = len(joined) if count is None else count
    return Finding(rule, message, joined, total, severity, broken, doubted, variant)


def fold(findings: Iterable[Finding]) -> list[Finding]:
    """Merge like findings, and put the worst first."""
    alike: dict[object, list[Finding]] = {}
    for item in findings:
        key = (item.rule, item.variant, item.severity, item.breaks, item.doubts)
        alike.setdefault(key, []).append(item)
    merged = [
        replace(
            group[0],
            count=sum(item.count for item in group),
            places=Places(*(part for item in group for part in item.places.parts)),
        )
        for group in alike.values()
    ]
    return sorted(merged, key=lambda item: SEVERITIES.index(item.severity))


def for_consumer(findings: Iterable[Finding], consumer: str | None) -> list[Finding]:
    """What breaks `consumer` becomes an error; what concerns only the other is hidden."""
    return fold(
        replace(item, severity=ERROR) if consumer in item.breaks else item
        for item in findings
        if consumer is None or consumer in item.consumers or not item.consumers
    )


def rows_in(findings: Iterable[Finding], path: str, count: int) -> Array:
    """The rows of one file, which has `count` of them, at which the findings have places."""
    rows = [np.zeros(0, np.int32)]
    for part in (part for item in findings for part in item.places.parts):
        if not isinstance(part, NodePlaces):
            rows.append(
                np.array([p.row for p in part if p.file == path and p.row is not None], int)
            )
        elif part.file == path:
            rows.append(part.rows)
    joined = np.concatenate(rows)
    found: Array = joined[(joined >= 0) & (joined < count)]
    return found


def severities_by_row(findings: Sequence[Finding], path: str, count: int) -> Array:
    """For each row, the index in SEVERITIES of its worst finding; their number if it has none."""
    worst = np.full(count, len(SEVERITIES), np.uint8)
    for level, severity in reversed(list(enumerate(SEVERITIES))):
        worst[rows_in((each for each in findings if each.severity == severity), path, count)] = (
            level
        )
    return worst
