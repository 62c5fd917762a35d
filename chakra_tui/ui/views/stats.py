"""Statistics: a table by any field, message sizes, and the attribute census."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from textual.containers import Container
from textual.widget import Widget

from chakra_tui import text
from chakra_tui.analysis import stats
from chakra_tui.present import glyphs
from chakra_tui.present.stats import size_class_label
from chakra_tui.progress import Progress
from chakra_tui.schema import values
from chakra_tui.schema.bulk import Array
from chakra_tui.trace import scan
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui.listing import Entry, Listing, line
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.prompt import Question
from chakra_tui.ui.session import FILTER, TRACE, Matches
from chakra_tui.ui.views.base import View

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser


class StatsView(View):
    HELP = (
        "Counts, time and bytes of this rank's nodes, or of the filter's matches. The census lists "
        "every attribute with each type that it is stored in, odd ones first. Enter opens the "
        "nodes behind a figure."
    )
    TOPICS = (TRACE, FILTER)
    BINDINGS = [
        key("t", "by(1)", f"Group by {', '.join(stats.GROUPINGS)}", "by"),
        key("T", "by(-1)", "The grouping before"),
        key("F", "by_attribute", "Group by any attribute", "attribute"),
        key("s", "sort", "Sort by nodes, time, bytes or value", "sort"),
    ]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.table = self.pane(Pane("Statistics", id="table"))
        self.sizes = self.pane(Pane("Message sizes", id="sizes"))
        self.census = self.pane(Pane("Attributes", id="census"))
        self.by, self.sort = "type", stats.SortBy.NODES

    def compose(self) -> Iterator[Widget]:
        yield from (self.table, Container(self.sizes, self.census, classes="columns"))

    @property
    def _mask(self) -> Array | None:
        chosen, trace = self.session.filter, self.session.trace
        return chosen and np.append(
            chosen.mask, np.zeros(len(trace or ()) - len(chosen.mask), bool)
        )

    def rebuild(self) -> None:
        mask = self._mask
        rows = None if mask is None else mask.nonzero()[0]
        self.wait("Counting." if self.session.settled else "")
        self.compute(
            "census", "listing attributes", lambda t, p: scan.census(t, p, rows), self._show_census
        )
        self.compute(
            "sizes", "", lambda trace, _: stats.size_classes(trace, mask), self._show_sizes
        )
        self._tabulate()

    def _open(self, label: str, find: Callable[[TraceModel, Progress], Array]) -> None:
        within = self._mask

        def matches(trace: TraceModel, progress: Progress) -> Matches:
            mask = find(trace, progress) if within is None else find(trace, progress) & within
            return Matches(label, mask, int(mask.sum()))

        def found(chosen: Matches) -> None:
            self.browser.show_view("nodes")
            self.browser.show_matches(chosen)

        self.compute("filter", "filtering", matches, found)

    def _tabulate(self) -> None:
        by, sort, mask, rank = self.by, self.sort, self._mask, self.session.member.rank

        def count(trace: TraceModel, progress: Progress) -> tuple[stats.Table, Array]:
            table = stats.table(trace, by, mask, progress, rank)
            return table, table.order(sort)

        self.compute("table", "counting", count, lambda found: self._show_table(*found))

    def _show_table(self, table: stats.Table, order: Array) -> None:
        by, chosen, shown = self.by, self.session.filter, table.measure(self.sort)
        largest = max(shown.max(initial=0), 1)

        def figures(nodes: str, time: str, size: str, bar: str) -> list[tuple[str, str]]:
            wide = self.table.text_width > 70
            return [(f"{nodes:>9} {time:>9} {size:>9} ", ""), (f"{bar:<9}" if wide else "", "cyan")]

        def entry(index: int) -> Entry:
            code = int(order[index])
            label, nodes, time, size, *_ = table.group(code)
            bar = glyphs.bar(shown[code] / largest, 9)
            right = figures(f"{nodes:,}", text.duration(time), text.size(size), bar)
            action = partial(
                self._open, f"{by} {text.clip(label, 40)}", lambda t, p: table.codes == code
            )
            return Entry([(label, "")], right, action=action)

        within = f", of {chosen.label}" if chosen else ""
        self.table.note = f"by {by}, sorted by {self.sort}{within}"
        self.table.heading = line(by)._replace(right=figures("nodes", "time", "bytes", ""))
        self.table.show(Listing(len(order), entry), 0)

    def _show_sizes(self, classes: Array) -> None:
        counts = np.bincount(classes + 1)[1:]
        if not counts.any():
            return self.sizes.say("No node has a `comm_size`.")

        def entry(bits: int, width: int) -> Entry:
            label, bar = (
                size_class_label(bits),
                glyphs.bar(counts[bits] / counts.max(), max(width - 20, 1)),
            )
            action = partial(self._open, f"message size {label}", lambda t, p: classes == bits)
            return Entry([(f"{label:>10}{counts[bits]:>8,} ", ""), (bar, "cyan")], action=action)

        used = counts.nonzero()[0].tolist()
        self.sizes.show(lambda width: Listing.of(entry(bits, width) for bits in used), 0)

    def _show_census(self, census: Counter[tuple[str, int]]) -> None:
        entries = list(stats.census_entries(census))

        def holders(name: str, kind: int, trace: TraceModel, progress: Progress) -> Array:
            column, mask = scan.attribute(trace, name, progress), np.zeros(len(trace), bool)
            mask[column.rows[column.kinds == kind]] = True
            return mask

        def entry(index: int) -> Entry:
            name, kind, count, odd = entries[index]
            style, stored = "bold yellow" if odd else "", values.kind_name(kind)
            action = partial(
                self._open, f"{text.clip(name)} as {stored}", partial(holders, name, kind)
            )
            right = [(f"{'odd ' if odd else ''}{stored:<9}{count:>9,} ", style)]
            return Entry([(name, style)], right, action=action)

        self.census.show(Listing(len(entries), entry), 0) if entries else self.census.say("None.")

    def action_by(self, step: int) -> None:
        at = stats.GROUPINGS.index(self.by) if self.by in stats.GROUPINGS else -1
        self.by = stats.GROUPINGS[(at + step) % len(stats.GROUPINGS)]
        self._tabulate()

    def action_sort(self) -> None:
        names = list(stats.SortBy)
        self.sort = names[(names.index(self.sort) + 1) % len(names)]
        self._tabulate()

    def action_by_attribute(self) -> None:
        def submit(name: str) -> None:
            self.browser.close_prompt()
            self.by = name.strip() or self.by
            self._tabulate()

        def complete(typed: str) -> list[str]:
            trace = self.session.trace
            census = trace.scanned.census if trace is not None else None
            names = {name for name, _ in census or ()}
            return sorted(name for name in names if name.startswith(typed) and name.isprintable())

        self.browser.ask(
            Question("by", "An attribute's name; Tab completes.", submit, complete=complete)
        )
