"""The entry point: picks the command, and turns every failure into one line and a status."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from types import FrameType
from typing import NoReturn

from chakra_tui import __version__, text
from chakra_tui.errors import TraceError

PROGRAM = "chakra-tui"
COMMANDS = {
    "demo": "browse a built-in sample with planted faults",
    "check": "find what is wrong, and say what each consumer will do",
    "feed": "run one of the three feeders to its end",
    "dry-run": "predict whether ASTRA-sim finishes, stalls or aborts",
    "fix": "write repaired copies",
    "explain": "say what a rule finds, why it matters and how to fix it",
    "print": "one line for each node",
    "stats": "counts, time and bytes by any field",
    "timeline": "compute, communication and their overlap",
    "critical-path": "the longest chain by duration",
    "why": "the dependency path by which one node waits for another",
    "neighbours": "a node's parents and dependents",
    "traffic": "who talks to whom",
    "diff": "nodes added, removed and changed between two traces",
    "export": "write .et, JSON, CSV, a drawing or a Perfetto trace",
}


def _parser(command: str | None) -> argparse.ArgumentParser:
    if command:
        description = COMMANDS[command].capitalize().replace("astra", "ASTRA") + "."
        return argparse.ArgumentParser(f"{PROGRAM} {command}", description=description)
    parser = argparse.ArgumentParser(
        PROGRAM,
        usage=f"{PROGRAM} [PATH ...]\n       {PROGRAM} COMMAND ...",
        description="Browse, check and debug MLCommons Chakra execution traces.",
        epilog="commands:\n" + "\n".join(f"  {name:<15}{what}" for name, what in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    return parser


def main(argv: Sequence[str]) -> int:
    command = argv[0] if argv and argv[0] in COMMANDS else None
    module = import_module(f"chakra_tui.cli.{(command or 'browse').replace('-', '_')}")
    parser = _parser(command)
    module.add_arguments(parser)
    arguments = parser.parse_intermixed_args(argv[bool(command) :])
    try:
        status: int = module.run(arguments)
        sys.stdout.flush()
        return status
    except TraceError as error:
        pointed = hasattr(error, "position")  # a query's error shows the place on further lines
        print(f"{PROGRAM}: {error if pointed else text.safe(str(error))}", file=sys.stderr)
    except MemoryError:
        print(f"{PROGRAM}: there is not enough memory for this input", file=sys.stderr)
    except BrokenPipeError:
        _discard_output()
        return 0
    except OSError as error:
        print(
            f"{PROGRAM}: {text.safe(str(error.filename or 'output'))}: {error.strerror}",
            file=sys.stderr,
        )
        _discard_output()
    return 2


def _discard_output() -> None:
    """So that the flush at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _terminate(number: int, frame: FrameType | None) -> NoReturn:
    raise SystemExit(128 + number)


def run() -> NoReturn:
    # Nothing here does linear algebra, and idle BLAS threads cost start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000, 20, 100)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _terminate)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace", write_through=False)  # type: ignore[union-attr]
    try:
        status = main(sys.argv[1:])
        gc.freeze()  # the last collection would only free what the exit frees anyway
        sys.exit(status)
    except KeyboardInterrupt:
        sys.exit(130)
