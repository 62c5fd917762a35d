"""Completion, in the real shells."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.terminal import Terminal

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
TYPED = {
    "crit": "critical-path",
    "check --select cycle,window-s": "cycle,window-stall",
    "explain unmatched-r": "unmatched-recv",
    "export --to graphm": "--to graphml",
    "check --format git": "--format github",
    "check --format=git": "--format=github",
    "feed trai": "training.0.et",
    "trai": "chakra-tui training.0.et",
    "training.0.et --asc": "--ascii",
}
SHELLS = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(chakra-tui completion bash)"'),
    "zsh": (
        ["zsh", "-f"],
        'eval "$(chakra-tui completion zsh)"',
    ),
}


def need(shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(shell, tmp_path):
    need(shell)
    (tmp_path / "training.0.et").touch()
    command, setup = SHELLS[shell]
    with Terminal(command, (200, 50), PATH=PATH, HOME=str(tmp_path), PS1="$ ") as terminal:
        terminal.send(f"cd; {setup}; echo $((6 * 7))\r")
        terminal.shows("\n42")
        for typed, completed in TYPED.items():
            terminal.send(f"chakra-tui {typed}\t")
            terminal.shows(completed, timeout=30)
            terminal.send("\x15")
            terminal.until(lambda: completed not in terminal.text)  # noqa: B023


def test_fish_completes(tmp_path):
    need("fish")
    (tmp_path / "training.0.et").touch()
    for typed, completed in TYPED.items():
        script = f"chakra-tui completion fish | source; complete -C 'chakra-tui {typed}'"
        environment = os.environ | {"PATH": PATH, "HOME": str(tmp_path)}
        offered = subprocess.run(
            ["fish", "-N", "-c", script], cwd=tmp_path, env=environment, capture_output=True
        )
        assert completed.split()[-1].encode() in offered.stdout.split(), typed
