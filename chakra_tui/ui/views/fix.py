"""A preview of what `fix` would change, and the key that writes it."""

import os
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from chakra_tui import text
from chakra_tui.checks.report import Check, Filter, check_sets
from chakra_tui.checks.rules import RULES
from chakra_tui.errors import TraceError
from chakra_tui.fixing.edits import Options, parse_assignments
from chakra_tui.fixing.fix import Repair, fix
from chakra_tui.progress import Progress, part
from chakra_tui.trace.finding import CONSUMER_TITLES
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
        self.options = Options(window=self.session.preferences.window)
        self._rule: str | None = None

    def choose(self, rule: str | None) -> None:
        self._rule, self.options = rule, replace(self.options, rule=rule)
        self.is_stale = True
        if self.display:
            self.catch_up()

    def _change(self, options: Options) -> None:
        self.options = options
        self.rebuild()

    def rebuild(self) -> None:
        options, sets = self.options, [self.session.rank_set]
        self.wait("Working out the changes.")
        safety = "unsafe too" if options.unsafe else "safe only"
        self.preview.note = f"preview of {options.rule or 'all rules'}, {safety}"
        self.session.jobs.start(
            "fix", partial(fix, sets, None, options), self._show, "previewing", self._failed
        )

    def _failed(self, error: TraceError) -> None:
        self.preview.say(str(error))

    def _changes(self, repair: Repair, width: int) -> list[Entry]:
        styled = (
            (words, "green" if words.startswith("safe") else "yellow") for words in repair.lines()
        )
        return [entry for words, style in styled for entry in paragraph(words, width, style)]

    def _show(self, repair: Repair) -> None:
        options = self.options

        def listing(width: int) -> Listing:
            items = self._changes(repair, width)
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
                added = parse_assignments({name.strip(): value})
            except TraceError as error:
                return self.browser.complain(str(error).removeprefix("--set "))
            self.browser.close_prompt()
            self._change(
                replace(
                    self.options, unsafe=True, assignments={**self.options.assignments, **added}
                )
            )

        self.browser.ask(Question("set", "NAME=VALUE, as in comm_size=1MiB", submit))

    def action_save(self) -> None:
        options, sets, chosen = self.options, [self.session.rank_set], self.session.preferences

        def write(folder: str, progress: Progress) -> tuple[str, Repair, Check]:
            repair = fix(sets, folder, options, part(progress, 0, 0.7))
            assumed = {"window": chosen.window, "remote_memory": chosen.remote_memory}
            return folder, repair, check_sets(repair.sets, None, part(progress, 0.7, 1), **assumed)

        def submit(typed: str) -> None:
            folder = os.path.expanduser(typed.strip())
            if not folder or (os.path.isdir(folder) and os.listdir(folder)):
                return self.browser.complain("Name a new or empty folder.")
            self.browser.close_prompt()
            self.session.jobs.start(
                "fix", partial(write, folder), lambda r: self._saved(*r), "fixing", self._failed
            )

        hint = "A new or empty folder for the repaired files."
        self.browser.ask(Question("save to", hint, submit, "fixed", complete=path_completions))

    def _saved(self, folder: str, repair: Repair, check: Check) -> None:
        remaining = check.findings(Filter())

        def listing(width: int) -> Listing:
            written = (
                f"Wrote {text.plural(len(repair.changes), 'file')} to {folder}. Press o to open it."
            )
            items = [*self._changes(repair, width), line(), *paragraph(written, width, "bold")]
            items.append(line("What remains:" if remaining else "No findings remain."))
            for each in remaining:
                items += paragraph(
                    f"{each.severity} {each.rule}: {each.message}",
                    width,
                    SEVERITY_STYLES[each.severity],
                    2,
                )
            for consumer, verdict in check.reports[0].verdicts.items():
                items += paragraph(f"{CONSUMER_TITLES[consumer]}: {verdict}", width)
            return Listing.of(items)

        self.preview.note = "written"
        self.preview.show(listing, 0)
