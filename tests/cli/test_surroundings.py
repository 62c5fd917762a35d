"""Dumb terminals and CI."""

import sys

import pytest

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
