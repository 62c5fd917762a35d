"""Dumb terminals, CI, and machines that kill or refuse processes."""

import os
import signal
import struct
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from chakra_tui.errors import TraceError
from chakra_tui.progress import silent
from chakra_tui.service import workers
from chakra_tui.trace.rankset import Member
from tests.support import node, write


def test_github_gets_an_annotation_for_input_that_cannot_be_read(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "good.et", [node(1)])
    (tmp_path / "bad.et").write_text("version https://git-lfs.github.com/spec/v1\n")
    for paths in (["bad.et"], ["good.et", "bad.et"], ["absent.et"]):
        result = cli("check", *paths, "--format", "github")
        assert result.status == 2 and f"::error file={paths[-1]},title=unreadable::" in result.out


@pytest.mark.parametrize("command", ["", "check", "stats", "dry-run", "timeline", "feed"])
def test_a_dumb_terminal_gets_no_escapes(cli, sample, monkeypatch, command):
    folder = sample("faults")
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    monkeypatch.setattr("chakra_tui.cli.terminal._QUIET_SECONDS", 0)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "dumb")
    result = cli(*command.split(), folder)
    assert result.out and "\x1b" not in result.out + result.err
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b" in cli("check", folder).out


def process_id(progress):
    return os.getpid()


def die(progress):
    os.kill(os.getpid(), signal.SIGKILL)


def die_while_sending(progress):
    frame = sys._getframe()
    while "result_queue" not in frame.f_locals:
        frame = frame.f_back
    os.write(frame.f_locals["result_queue"]._writer.fileno(), struct.pack("!i", 10**6))
    die(progress)


def on_a_pool(monkeypatch, *works):
    monkeypatch.setattr(workers, "_workers_worth_starting", lambda members: 2)
    tasks = [(Member("t.et"), work) for work in works]
    return workers.Workers(may_start_pool=True).run(tasks, silent)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("works", [[die] * 2, [die] * 5000, [die_while_sending, process_id]])
def test_a_killed_worker_gives_one_line_whenever_it_dies(monkeypatch, works):
    with pytest.raises(TraceError, match="a worker process died"):
        on_a_pool(monkeypatch, *works)


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (ProcessPoolExecutor, "__init__", NotImplementedError),
        (ProcessPoolExecutor, "__init__", PermissionError),
        (os, "fork", BlockingIOError),
    ],
)
def test_without_a_pool_the_work_is_done_here(monkeypatch, owner, name, error):
    def refuse(*arguments):
        raise error

    monkeypatch.setattr(owner, name, refuse)
    assert on_a_pool(monkeypatch, process_id, process_id) == [os.getpid()] * 2
