"""A preview of what `fix` would change, and the key that writes it."""

import os
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from chakra_tui import text
from chakra_tui.errors import TraceError
from chakra_tui.present.check import verdicts
from chakra_tui.present.findings import CONSUMER_TITLES
from chakra_tui.present.fix import change_lines
from chakra_tui.rules import RULES
from chakra_tui.rules.attributes import parse_assignment
from chakra_tui.rules.repair import RepairWishes
from chakra_tui.service.fix import Changes, FixRequest, FixResult, fix, preview
from chakra_tui.ui.listing import SEVERITY_STYLES, Entry, Listing, line, paragraph
from chakra_tui.ui.pane import Pane, key
from chakra_tui.ui.prompt import Question, path_completions
from chakra_tui.ui.session import REPORT
from chakra_tui.ui.views.base import View

if TYPE_CHECKING:
    from chakra_tui.ui.browser import Browser


class FixView(View):
    HELP = (
        "What would change in repaired copies of all ranks. Safe fixes keep the meaning; unsafe "
        "ones lose or guess something. The input is never changed."
    )
    TOPICS = (REPORT,)
    BINDINGS = [
        key("s", "save", "Write the repaired files into a folder", "save"),
        key("u", "toggle_unsafe", "Include or leave out unsafe fixes", "unsafe"),
        key("t", "toggle_scope", "Fix this rule only, or all rules", "all rules"),
        key("equals_sign", "assign", "Give a value for a missing attribute", "set"),
    ]

    def __init__(self, browser: "Browser") -> None:
        super().__init__(browser)
        self.preview = self.pane(Pane("Fix", id="fix"))
        self.options = RepairWishes(window=self.session.preferences.setup.window)
        self._rule: str | None = None

    def choose(self, rule: str | None) -> None:
        self._rule, self.options = rule, replace(self.options, rule=rule)
        self.is_stale = True
        if self.display:
            self.catch_up()

    def _change(self, options: RepairWishes) -> None:
        self.options = options
        self.rebuild()

    def _request(self) -> FixRequest:
        remote_memory = self.session.preferences.setup.remote_memory
        return FixRequest([self.session.rank_set], self.options, remote_memory)

    def rebuild(self) -> None:
        options = self.options
        self.wait("Working out the changes.")
        safety = "unsafe too" if options.unsafe else "safe only"
        self.preview.note = f"preview of {options.rule or 'all rules'}, {safety}"
        self.session.jobs.start(
            "fix", partial(preview, self._request()), self._show, "previewing", self._failed
        )

    def _failed(self, error: TraceError) -> None:
        self.preview.say(str(error))

    def _changes(self, changes: Changes, width: int) -> list[Entry]:
        styled = (
            (words, "green" if is_safe else "yellow") for words, is_safe in change_lines(changes)
        )
        return [entry for words, style in styled for entry in paragraph(words, width, style)]

    def _show(self, changes: Changes) -> None:
        options = self.options

        def listing(width: int) -> Listing:
            items = self._changes(changes, width)
            if items:
                items += [
                    line(),
                    line("Press s to write the repaired files into a folder.", "bold"),
                ]
            else:
                more = "" if options.unsafe else " Press u to include unsafe fixes."
                items = paragraph(f"Nothing to change.{more}", width, "bold")
            advice = paragraph(RULES[options.rule].fix, width, "dim") if options.rule else []
            return Listing.of([*items, line(), *advice])

        self.preview.show(listing, 0)

    def action_toggle_unsafe(self) -> None:
        self._change(replace(self.options, unsafe=not self.options.unsafe, assignments={}))

    def action_toggle_scope(self) -> None:
        self._change(replace(self.options, rule=None if self.options.rule else self._rule))

    def action_assign(self) -> None:
        def submit(typed: str) -> None:
            name, _, value = typed.partition("=")
            try:
                added = {name.strip(): parse_assignment(name.strip(), value)}
            except TraceError as error:
                return self.browser.complain(str(error))
            self.browser.close_prompt()
            self._change(
                replace(
                    self.options, unsafe=True, assignments={**self.options.assignments, **added}
                )
            )

        self.browser.ask(Question("set", "NAME=VALUE, as in comm_size=1MiB", submit))

    def action_save(self) -> None:
        request = self._request()

        def submit(typed: str) -> None:
            folder = os.path.expanduser(typed.strip())
            if not folder or (os.path.isdir(folder) and os.listdir(folder)):
                return self.browser.complain("Name a new or empty folder.")
            self.browser.close_prompt()
            self.session.jobs.start(
                "fix", partial(fix, request, folder), self._saved, "fixing", self._failed
            )

        hint = "A new or empty folder for the repaired files."
        self.browser.ask(Question("save to", hint, submit, "fixed", complete=path_completions))

    def _saved(self, result: FixResult) -> None:
        folder, changes, remaining = result.folder, result.changes, result.remaining.findings

        def listing(width: int) -> Listing:
            files = text.plural(len(changes.by_file), "file")
            written = f"Wrote {files} to {folder}. Press o to open it."
            items = [*self._changes(changes, width), line(), *paragraph(written, width, "bold")]
            items.append(line("What remains:" if remaining else "No findings remain."))
            for each in remaining:
                items += paragraph(
                    f"{each.severity} {each.rule}: {each.message}",
                    width,
                    SEVERITY_STYLES[each.severity],
                    2,
                )
            for consumer, verdict in verdicts(result.remaining.reports[0]).items():
                items += paragraph(f"{CONSUMER_TITLES[consumer]}: {verdict}", width)
            return Listing.of(items)

        self.preview.note = "written"
        self.preview.show(listing, 0)
