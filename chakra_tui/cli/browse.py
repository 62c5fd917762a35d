import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from chakra_tui import text
from chakra_tui.cli import arguments as common
from chakra_tui.cli.terminal import has_unicode, progress_bar, show, warn
from chakra_tui.errors import TraceError
from chakra_tui.reading.containers.discover import ReadOptions, discover
from chakra_tui.reading.load import snapshots
from chakra_tui.trace.rankset import RankSet


def add_display(parser: ArgumentParser) -> None:
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")
    common.add_window(parser)
    common.add_remote_memory(parser)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help=common.PATH_HELP)
    common.add_reading(parser, groups=True)
    add_display(parser)


def run(arguments: Namespace) -> int:
    options = common.read_options(arguments)
    try:
        with progress_bar("opening") as progress:
            sets = discover(arguments.paths, options, progress) if arguments.paths else []
    except TraceError as error:
        raise _with_command_hint(error, arguments.paths[0]) from None
    if len(sets) == 1 == len(sets[0].members):
        # A file that is no trace should fail here, in one line, not after the screen has flashed.
        with progress_bar("opening") as progress:
            any(len(trace) for trace in snapshots(sets[0].members[0], progress))
    return browse(sets, arguments, options)


def _with_command_hint(error: TraceError, word: str) -> TraceError:
    import difflib

    from chakra_tui.cli.main import COMMANDS

    close = [] if os.path.exists(word) else difflib.get_close_matches(word, COMMANDS, 1, 0.75)
    return TraceError(f"{error}; did you mean the command {close[0]}?") if close else error


def browse(
    sets: Sequence[RankSet], arguments: Namespace, options: ReadOptions | None = None
) -> int:
    if not (sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and _attach_keyboard()):
        return _summarise(sets)
    from chakra_tui.ui.app import ChakraApp
    from chakra_tui.ui.session import Preferences

    ascii_only = arguments.ascii or not has_unicode()
    preferences = Preferences(
        options or ReadOptions(), arguments.window, arguments.remote_memory, ascii_only
    )
    app = ChakraApp(sets, preferences)
    app.run_in_terminal()
    return app.return_code or 0


def _attach_keyboard() -> bool:
    """When a trace comes through stdin, keys must come from the terminal itself."""
    if os.isatty(0):
        return True
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY)
    except OSError:
        return False
    os.dup2(terminal, 0)
    os.close(terminal)
    return True


def _summarise(sets: Sequence[RankSet]) -> int:
    from chakra_tui import operations
    from chakra_tui.cli.stats import stats_lines

    if not sets:
        raise TraceError("browsing needs a terminal; `chakra-tui --help` lists the commands")
    found = operations.statistics(sets, "type", None, False)
    show([text.safe(text.listing([each.title for each in sets]))])
    show(stats_lines(found.value.as_json("type"), "nodes", 30))
    show(
        ["", "There is no terminal to browse in. Try the commands: chakra-tui check, print, stats,"]
    )
    show(["feed, dry-run or export; `chakra-tui --help` lists them all."])
    warn(found.problems)
    return 0
