"""A reader that leaves, or a stream that is closed, changes no exit status."""

import os
import subprocess

import pytest

from benchmarks.terminal import APP
from tests.support import encode, node


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipes")
    content = encode(node(i) for i in range(1, 20_000))
    (folder / "sound.et").write_bytes(content)
    (folder / "cut.et").write_bytes(content[:-3])
    (folder / "other.et").write_bytes(encode(node(i, micros=2) for i in range(1, 20_000)))
    (folder / "set").mkdir()
    (folder / "set/t.0.et").write_bytes(content)
    (folder / "set/t.1.et").write_bytes(content[:-3])
    return folder


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("diff sound.et other.et", 1),
        ("check cut.et", 1),
        ("check cut.et --format json", 1),
        ("print cut.et", 1),
        ("print sound.et", 0),
        ("export set --to perfetto -o -", 1),
        ("export sound.et --to jsonl -o -", 0),
        ("stats absent.et", 2),
        ("check --help", 0),
    ],
)
def test_a_pipe_without_a_reader(folder, words, status):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*APP, *words.split()]
    result = subprocess.run(command, cwd=folder, stdout=writing, stderr=subprocess.PIPE)
    both = subprocess.run(command, cwd=folder, stdout=writing, stderr=writing)
    os.close(writing)
    assert (result.returncode, both.returncode) == (status, status)
    assert all(line.startswith(b"chakra-tui: ") for line in result.stderr.splitlines())


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&- >&- 2>&-", "2>/dev/full"])
@pytest.mark.parametrize(("words", "status"), [("stats cut.et", 1), ("print absent.et", 2)])
def test_closed_streams(folder, closing, words, status):
    command = ["sh", "-c", f'"$@" {words} {closing}', "sh", *APP]
    result = subprocess.run(command, cwd=folder, capture_output=True)
    assert result.returncode == status and b"Traceback" not in result.stdout + result.stderr


def test_output_that_is_lost_to_a_full_disk_is_a_failure(folder):
    command = ["sh", "-c", '"$@" stats sound.et >/dev/full', "sh", *APP]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        "chakra-tui: output: No space left on device\n",
    )
