"""Colour, tables and progress bars for the commands."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from chakra_tui import text
from chakra_tui.progress import Progress, silent

_CODES = {
    "error": "1;31",
    "warning": "1;33",
    "note": "1;36",
    "good": "1;32",
    "bold": "1",
    "dim": "2",
}


def has_unicode() -> bool:
    """Python turns the C locale into UTF-8, though the terminal may know only ASCII."""
    names = [os.environ.get(name, "") for name in ("LC_ALL", "LC_CTYPE", "LANG")]
    if sys.flags.utf8_mode and names[1] == "C.UTF-8":
        names[1] = ""
    return "utf" in next((name for name in names if name), "").lower()


def paint(words: str, style: str) -> str:
    plain = (
        os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not sys.stdout.isatty()
    )
    return words if plain else f"\x1b[{_CODES[style]}m{words}\x1b[0m"


def show(lines: Iterable[str]) -> None:
    ascii_only = sys.stdout.isatty() and not has_unicode()
    for line in lines:
        print(text.to_ascii(line) if ascii_only else line)


def wrapped(words: str, first: str = "", rest: str = "") -> list[str]:
    """Wrapped for a terminal, but one line for a pipe, where it will be searched."""
    if not sys.stdout.isatty():
        return [first + text.safe(words)]
    import textwrap

    width = min(shutil.get_terminal_size().columns, 110) - 1
    return textwrap.wrap(
        text.safe(words),
        width,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
    )


def show_json(result: Any) -> None:
    print(json.dumps(result))


def warn(problems: Iterable[str]) -> None:
    for problem in problems:
        print(f"chakra-tui: warning: {text.safe(problem)}", file=sys.stderr)


def table(
    heading: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)
) -> list[str]:
    """Columns are aligned to the right, but for those in `left`."""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        pairs = enumerate(zip(cells, widths, strict=True))
        return "  ".join(c.ljust(w) if i in left else c.rjust(w) for i, (c, w) in pairs).rstrip()

    return [paint(line(heading), "bold"), *map(line, rows)]


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """On stderr, only on a terminal, and only once the work has proved slow."""
    if not sys.stderr.isatty():
        yield silent
        return
    started = time.monotonic()
    due, shown = started + 0.4, False

    def update(fraction: float) -> None:
        nonlocal due, shown
        now = time.monotonic()
        if now >= due:
            due, shown, filled = now + 0.2, True, round(fraction * 20)
            left = text.time_left(now - started, fraction)
            line = f"{label} [{'#' * filled}{'.' * (20 - filled)}] {fraction:4.0%} {left}"
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    try:
        yield update
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
