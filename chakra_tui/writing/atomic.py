"""Output that appears whole or not at all, and never in place of an input."""

import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from types import TracebackType

from chakra_tui.errors import TraceError, naming
from chakra_tui.trace.rankset import RankSet
from chakra_tui.trace.source import identity_of

STDOUT = "-"


class Outputs:
    """Files are written under hidden names, and renamed together when the block ends well.

    Every output passes through here, so this alone decides what may be replaced.
    """

    def __init__(self, sets: Iterable[RankSet]) -> None:
        self._inputs = {identity for rank_set in sets for identity in rank_set.inputs}
        self._staged: dict[str, str] = {}
        self._folders: list[str] = []
        self.paths: list[str] = []

    def __enter__(self) -> "Outputs":
        return self

    def make_folder(self, folder: str) -> None:
        if folder and not os.path.isdir(folder):
            self.make_folder(os.path.dirname(folder.rstrip(os.sep)))
            with naming(folder):
                os.mkdir(folder)
            self._folders.append(folder)

    def write(self, path: str, chunks: Iterable[bytes]) -> None:
        # The system finds nothing at `absent/../a.et` or `a.et/`, yet they resolve to a file.
        files: list[str | int] = [1] if path == STDOUT else [path, os.path.realpath(path)]
        if any(identity_of(file) in self._inputs for file in files):
            name = "stdout" if path == STDOUT else path
            raise TraceError(f"{name}: it belongs to the input, and inputs are never changed")
        self.paths.append(path)
        if path == STDOUT:
            sys.stdout.buffer.writelines(chunks)
            return
        if os.path.isdir(path):
            raise TraceError(f"{path}: it is a folder")
        destination = path
        if os.path.isfile(path) or not os.path.exists(path):
            target = os.path.realpath(path)
            if target in self._staged:
                raise TraceError(f"{path}: two inputs would be written to this one name")
            hidden = f".chakra-tui-{os.urandom(6).hex()}.part"
            destination = self._staged[target] = os.path.join(os.path.dirname(target), hidden)
        with naming(path), open(destination, "wb") as file:
            file.writelines(chunks)

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        before = signal.pthread_sigmask(
            signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        )
        try:
            if kind is None:
                for target, staged in self._staged.items():
                    with naming(target):
                        os.replace(staged, target)
        finally:
            for staged in self._staged.values():
                with suppress(OSError):
                    os.unlink(staged)
            for folder in reversed(self._folders):
                with suppress(OSError):
                    os.rmdir(folder)  # only if nothing was put there
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
