"""The pending changes: a preview of what `fix` would do, and the key that writes it."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from chakra_tui import text
from chakra_tui.errors import TraceError, naming
from chakra_tui.present.findings import CONSUMER_TITLES, counted_rule
from chakra_tui.present.fix import change_lines
from chakra_tui.present.verdict import brief_verdicts
from chakra_tui.reading.containers.discover import ReadOptions
from chakra_tui.rules.attributes import parse_assignment
from chakra_tui.rules.repair import RepairWishes
from chakra_tui.service.fix import Changes, FixRequest, FixResult, fix, preview
from chakra_tui.trace.finding import Finding, Mend
from chakra_tui.ui.keys import key
from chakra_tui.ui.state.address import Address
from chakra_tui.ui.state.environment import Open
from chakra_tui.ui.state.workspace import Workspace
from chakra_tui.ui.themes import SEVERITY_INKS, Ink
from chakra_tui.ui.views.base import View
from chakra_tui.ui.widgets.listing import Entry, Listing, line, paragraph, wrapped
from chakra_tui.ui.widgets.pane import Pane
from chakra_tui.ui.widgets.prompt import Question, path_completions


class FixView(View):
    HELP = (
        "What would change in repaired copies of all ranks. Safe fixes keep the meaning; unsafe "
        "ones lose or guess something. The input is never changed."
    )
    BINDINGS = [
        key("o", "open_written", "Open the repaired files", "open repaired"),
        key("s", "save", "Write the repaired files into a folder", "save"),
        key("u", "toggle_unsafe", "Include or leave out unsafe fixes", "unsafe"),
        key("equals_sign", "assign", "Give a value for a missing attribute", "set"),
    ]

    def __init__(self, workspace: Workspace, page: str) -> None:
        super().__init__(workspace, page)
        self.preview = self.pane(Pane("Fix", id="fix"))
        self._wishes = RepairWishes()
        self._wants_unsafe = False  # for all findings; one that needs it gets it anyway
        self._finding: Finding | None = None
        self._written: FixResult | None = None

    def tabs(self) -> tuple[list[str], int]:
        if self._finding is None:
            return ["Fix"], 0
        return [f"Fix {self._finding.rule}", "Fix all"], int(self._wishes.rule is None)

    def choose_tab(self, index: int) -> None:
        finding = None if index else self._finding
        self._wish(
            rule=finding and finding.rule, unsafe=self._wants_unsafe or _needs_unsafe(finding)
        )

    def choose(self, finding: Finding | None) -> None:
        """None is for all findings."""
        self._finding = finding
        self.choose_tab(0)

    def _wish(self, **changes: object) -> None:
        self._wishes = replace(self._wishes, **changes)  # type: ignore[arg-type]
        self.preview.set_tabs(*self.tabs())
        self.rebuild()

    def _request(self) -> FixRequest:
        setup = self.workspace.setup
        return FixRequest(
            [self.workspace.rank_set],
            replace(self._wishes, window=setup.window),
            setup,
        )

    def inputs(self) -> tuple[object, ...]:
        return (self.workspace.report,)

    def forget(self) -> None:
        self._finding = None
        self._wishes = replace(self._wishes, rule=None, unsafe=self._wants_unsafe)
        self.preview.set_tabs(*self.tabs())
        self.wait("Waiting for the trace to be read and checked.")

    def rebuild(self) -> None:
        if self.workspace.report:
            self.wait("Working out the changes…")
            self.preview.set_note(
                "preview, " + ("unsafe too" if self._wishes.unsafe else "safe only")
            )
            self.compute(
                "preview", partial(preview, self._request()), self._show, "previewing", self._failed
            )

    def _failed(self, error: TraceError) -> None:
        self.preview.say(str(error))

    def _show(self, changes: Changes) -> None:
        findings = self.workspace.findings if self._wishes.rule is None else [self._finding]

        def listing(width: int) -> Listing:
            items = _change_entries(changes, width) or [line("Nothing to change.", Ink.STRONG)]
            items.append(line())
            if change_lines(changes):
                items += _offer(
                    "s", "writes the repaired files into a folder.", width, self.action_save
                )
            if self._written:
                words = f"opens what was written to {self._written.folder}."
                items += _offer("o", words, width, self.action_open_written)
            needs = {each.mend for each in findings if each}
            if Mend.UNSAFE in needs and not self._wishes.unsafe:
                items += _offer(
                    "u",
                    "includes the unsafe fixes, which lose or guess something.",
                    width,
                    self.action_toggle_unsafe,
                )
            if Mend.WITH_VALUE in needs:
                items += _offer(
                    "=", "gives a value for a missing attribute.", width, self.action_assign
                )
            for each in {each.advice: each for each in findings if each}.values():
                if each is self._finding or each.mend is not Mend.SAFE:
                    head = f"{each.rule} ", SEVERITY_INKS[each.severity]
                    items += [line(), *wrapped([head, (each.advice, Ink.MUTED)], width)]
            return Listing.of(items)

        self.preview.show(listing, 0)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "open_written":
            return self._written is not None
        return super().check_action(action, parameters)

    def action_toggle_unsafe(self) -> None:
        self._wants_unsafe = not self._wishes.unsafe
        self._wish(unsafe=self._wants_unsafe, assignments={})

    def action_assign(self) -> None:
        def submit(typed: str) -> None:
            name, _, value = typed.partition("=")
            added = {name.strip(): parse_assignment(name.strip(), value)}
            self._wants_unsafe = True
            self._wish(unsafe=True, assignments={**self._wishes.assignments, **added})

        self.ask(Question("set", "NAME=VALUE, as in comm_size=1MiB", submit))

    def action_save(self) -> None:
        if self.workspace.report is None or self.jobs.is_running("save"):
            return self.notify("Wait until the trace is checked and the last save has ended.")

        def submit(typed: str) -> None:
            folder = os.path.expanduser(typed.strip())
            with naming(folder):
                if not folder or (os.path.isdir(folder) and os.listdir(folder)):
                    raise TraceError("Name a new or empty folder.")
            self.jobs.start(
                "save",
                partial(fix, self._request(), folder),
                self._saved,
                "fixing",
                is_kept=True,
                holds_keys=True,
            )

        hint = "A new or empty folder for the repaired files."
        self.ask(Question("save to", hint, submit, "fixed", complete=path_completions))

    def _saved(self, result: FixResult) -> None:
        changes, report = result.changes, result.remaining.reports[0]
        written = f"Wrote {text.plural(len(changes.by_file), 'file')} to {result.folder}."

        def listing(width: int) -> Listing:
            items = [
                *paragraph(written, width, Ink.STRONG),
                *_offer("o", "opens them.", width, self.action_open_written),
            ]
            for verdict in brief_verdicts(report):
                head = (
                    f"{verdict.sign} {CONSUMER_TITLES[verdict.consumer]} ",
                    SEVERITY_INKS[verdict.severity],
                )
                items += wrapped([head, (verdict.words, Ink.PLAIN)], width)
            items += [line(), *_change_entries(changes, width), line()]
            items.append(
                line("What remains:") if report.findings else line("No findings remain.", Ink.GOOD)
            )
            for each in report.findings:
                items += wrapped(
                    [
                        (f"{counted_rule(each)} ", SEVERITY_INKS[each.severity]),
                        (each.message, Ink.PLAIN),
                    ],
                    width,
                )
            return Listing.of(items)

        self.jobs.cancel("preview")
        self._written = result
        self.preview.set_note("written")
        self.preview.show(listing, 1)
        self.notify(written)

    def action_open_written(self) -> None:
        if self._written:
            rank_set = self._written.remaining.reports[0].rank_set
            options = ReadOptions(
                self.workspace.address.options.ranks,
                rank_set.groups.path if rank_set.groups else None,
            )
            self.post_message(Open(Address.of(rank_set, options)))


def _needs_unsafe(finding: Finding | None) -> bool:
    return finding is not None and finding.mend in (Mend.UNSAFE, Mend.WITH_VALUE)


def _change_entries(changes: Changes, width: int) -> list[Entry]:
    lines = (
        [(words, Ink.GOOD if is_safe else Ink.WARNING)] for words, is_safe in change_lines(changes)
    )
    return [entry for parts in lines for entry in wrapped(parts, width, 8)]


def _offer(shown_key: str, words: str, width: int, action: Callable[[], None]) -> list[Entry]:
    return wrapped(
        [(f"{shown_key} ", Ink.KEY), (words, Ink.PLAIN)], width, like=Entry(action=action)
    )
