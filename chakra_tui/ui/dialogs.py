"""The questions that any view can ask at the prompt."""

import os
from typing import TYPE_CHECKING

import numpy as np

from chakra_tui import text
from chakra_tui.errors import TraceError
from chakra_tui.progress import Progress
from chakra_tui.trace import scan
from chakra_tui.ui.prompt import Question, path_completions
from chakra_tui.ui.session import Matches
from chakra_tui.writing import OUTPUT_FORMATS

if TYPE_CHECKING:
    from collections.abc import Callable

    from chakra_tui.ui.browser import Browser

_EXAMPLES = "type=COLL and comm_size>1MiB, name~gemm, duration>2ms, finding:attr-type"


def search(browser: "Browser") -> None:
    navigator, session = browser.navigator, browser.session
    start = session.row

    def keep(word: str) -> None:
        browser.close_prompt()
        navigator.remember(start)

    def give_up() -> None:
        session.jobs.cancel("search")
        session.select(start)

    browser.ask(
        Question(
            "/",
            "Part of a name. Case matters only with a capital. Then n and N.",
            keep,
            typed=lambda word: navigator.search(word, 1, start, typing=True),
            cancelled=give_up,
        )
    )


def go_to_id(browser: "Browser") -> None:
    def go(typed: str) -> None:
        browser.close_prompt()
        browser.navigator.go_to_id(typed)

    browser.ask(Question("id", "Go to the node with this id.", go))


def number(
    browser: "Browser", label: str, hint: str, minimum: int, then: "Callable[[int], object]"
) -> None:
    def submit(typed: str) -> None:
        digits = typed.strip().replace(",", "").replace("_", "")
        if not digits.isdecimal() or len(digits) > 20 or int(digits) < minimum:
            return browser.complain(f"Expected a whole number from {minimum} up.")
        browser.close_prompt()
        then(int(digits))

    browser.ask(Question(label, hint, submit))


def query(
    browser: "Browser", label: str, initial: str, then: "Callable[[Matches | None], object]"
) -> None:
    """A query with completion. The prompt stays open on an error, and points at it."""
    from chakra_tui.analysis.query import completions
    from chakra_tui.errors import QueryError

    session, trace = browser.session, browser.session.trace
    if trace is None:
        return

    def failed(error: TraceError) -> None:
        if isinstance(error, QueryError):
            browser.complain(error.reason, error.position)
        else:
            browser.complain(str(error))

    def finish(matches: Matches | None) -> None:
        browser.close_prompt()
        then(matches)

    def submit(typed: str) -> None:
        now = session.trace or trace
        if not typed.strip():
            return finish(None)
        words = f"id={typed}" if label == "break" and typed.strip().isdecimal() else typed
        session.jobs.start(
            "filter", lambda p: session.evaluate(words, now, p), finish, "filtering", failed
        )

    def cancel() -> None:
        session.jobs.cancel("filter", "names")

    hint = f"Tab completes. {_EXAMPLES}"
    browser.ask(
        Question(label, hint, submit, initial, None, cancel, lambda v: completions(trace, v))
    )
    if len(trace) < 200_000:
        # Attribute names for the completion; a large trace is scanned only when asked.
        session.jobs.start("names", lambda progress: scan.census(trace, progress), lambda _: None)


def export(browser: "Browser") -> None:
    session, trace, view = browser.session, browser.session.settled, browser.view
    if trace is None:
        return browser.app.notify("Wait until the trace is read.")
    chosen = view.exported_rows()
    confirmed = ""

    def submit(typed: str) -> None:
        from chakra_tui.service.export import ExportRowsRequest, export_rows
        from chakra_tui.writing.export import format_for

        nonlocal confirmed
        path = os.path.expanduser(typed.strip())
        try:
            format_for(path)
        except TraceError:
            return browser.complain(f"End the name in one of {suffixes}.")
        if os.path.exists(path) and confirmed != path:
            confirmed = path
            return browser.complain("That file exists. Press Enter again to replace it.")
        browser.close_prompt()
        rank, rank_set = session.open_rank(trace), session.rank_set

        def write(progress: Progress) -> str:
            rows = np.arange(len(trace)) if chosen is None else chosen
            result = export_rows(ExportRowsRequest(rank_set, rank, rows, path), progress)
            warnings = "".join(f" {each.text}." for each in result.notices)
            return f"Wrote {text.plural(len(rows), 'node')} to {path}.{warnings}"

        session.jobs.start("export", write, browser.app.notify, "exporting")

    suffixes = " ".join(each.suffixes[0] for each in OUTPUT_FORMATS.values())
    count = text.plural(len(trace) if chosen is None else len(chosen), "node")
    browser.ask(Question(f"export {count} to", suffixes, submit, complete=path_completions))
