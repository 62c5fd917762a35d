"""The decode-error panel: findings folded by rule, each with its places, consequence and fix."""

import os
from functools import partial
from typing import TYPE_CHECKING

from chakra_tui.present.findings import CONSUMER_TITLES, position, tally
from chakra_tui.rules import RULES
from chakra_tui.trace.finding import Finding, Place, Severity
from chakra_tui.ui.listing import SEVERITY_STYLES, Entry, Listing, line, paragraph
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.session import FINDINGS, REPORT

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser


class FindingsPanel(Pane):
    HELP = (
        "What is wrong, the worst first; in a rank set, on all ranks. Open a finding for its "
        "consequence, its fix and all its places. Enter goes to the node, or to the damaged bytes."
    )
    BINDINGS = [
        key("space", "toggle_fold", "Open or close a finding", "details"),
        key("right,l", "toggle_fold(True)", "Open a finding"),
        key("left,h", "toggle_fold(False)", "Close a finding"),
        key("f", "fix", "Preview a fix for this finding", "fix"),
    ]

    def __init__(self, browser: "Browser") -> None:
        super().__init__("Findings", id="findings")
        self._browser, self.session = browser, browser.session
        self._opened: int | None = None
        self._detail_lines = self._place_lines = 0
        self._walked: tuple[int, int] | None = None  # finding and place

    def changed(self, topic: int) -> None:
        if topic in (FINDINGS, REPORT):
            if self._walked and self._walked[0] >= len(self.session.findings):
                self._walked = None
            self.rebuild()

    def rebuild(self, cursor: int | None = None) -> None:
        self.note = tally(self.session.findings)
        self.show(self._listing, cursor)

    def _listing(self, width: int) -> Listing:
        findings, report = self.session.findings, self.session.report
        items: list[Entry | Listing] = []
        self._detail_lines = self._place_lines = 0
        for index, finding in enumerate(findings):
            items.append(self._summary(index, finding))
            if index == self._opened:
                details = self._details(index, finding, width)
                self._detail_lines, self._place_lines = len(details), len(finding.places)
                items += [
                    *details,
                    Listing(len(finding.places), partial(self._place, index, finding)),
                ]
        if not findings:
            items.append(line("None." if report else "None so far.", "green" if report else "dim"))
        if report:
            from chakra_tui.present.check import verdicts

            for consumer, verdict in verdicts(report).items():
                items += paragraph(f"{CONSUMER_TITLES[consumer]}: {verdict}", width, "dim")
        return Listing.of(items)

    def _summary(self, index: int, finding: Finding) -> Entry:
        style, opened = SEVERITY_STYLES[finding.severity], index == self._opened
        count = f" x{finding.count:,}" if finding.count > 1 else ""
        parts = [
            (finding.severity[0].upper(), style),
            (" ▾ " if opened else " ▸ ", "dim"),
            (f"{finding.rule}{count}  ", style),
            ("" if opened else finding.message, ""),
        ]
        return Entry(parts, action=partial(self.visit, index, 0), copy=finding.message)

    def _details(self, index: int, finding: Finding, width: int) -> list[Entry]:
        rule, like = RULES[finding.rule], Entry(action=partial(self.visit, index, 0))
        return [
            *paragraph(finding.message, width, "", 4, like),
            *paragraph(f"Why it matters: {rule.why}", width, "dim", 4, like),
            *paragraph(f"Fix: {finding.advice}", width, "green", 4, like),
        ]

    def _where(self, place: Place) -> str:
        words = position(place)
        if not self.session.rank_set.is_lone:
            words.insert(0, os.path.basename(place.file))
        return ", ".join(words) or os.path.basename(place.file)

    def _place(self, index: int, finding: Finding, number: int) -> Entry:
        place = finding.places[number]
        parts = [(f"    → {self._where(place)}  ", "cyan"), (place.detail, "dim")]
        return Entry(parts, action=partial(self.visit, index, number))

    @property
    def _at_cursor(self) -> int | None:
        """The finding that the cursor is on or in."""
        index, opened = self.cursor, self._opened
        if opened is not None and index > opened:
            index = max(opened, index - self._detail_lines - self._place_lines)
        return index if index < len(self.session.findings) else None

    def action_toggle_fold(self, opened: bool | None = None) -> None:
        if (index := self._at_cursor) is not None:
            self._opened = index if (self._opened != index if opened is None else opened) else None
            self.top = index if self._opened is not None else self.top
            self.rebuild(index)

    def action_fix(self) -> None:
        index = self._at_cursor
        self._browser.preview_fix(None if index is None else self.session.findings[index].rule)

    def visit(self, index: int, number: int) -> None:
        finding = self.session.findings[index]
        self._walked = index, number
        self._browser.navigator.go_to(finding.places[number])
        place = finding.places[number]
        words = place.detail or (finding.message if number == 0 else self._where(place))
        self.app.notify(f"{finding.rule} {number + 1:,}/{len(finding.places):,}: {words}")

    def walk(self, direction: int, severity: Severity | None = None) -> None:
        """Go to the next place of this finding, or else to the next finding; wrap at the end."""
        findings = self.session.findings
        chosen = [i for i, each in enumerate(findings) if severity in (None, each.severity)]
        if not chosen:
            return self.app.notify(f"No {severity or 'finding'}s.")
        index, number = self._walked or (-1, 0)
        number += direction
        if index not in chosen or not 0 <= number < len(findings[index].places):
            ahead = [i for i in chosen[::direction] if (i - index) * direction > 0]
            index = (ahead or chosen[::direction])[0]
            number = 0 if direction > 0 else len(findings[index].places) - 1
        self._opened = None
        self.rebuild(index)
        self.visit(index, number)
