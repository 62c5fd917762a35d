"""No command replaces a file that came with its input."""

import shutil
import subprocess

import pytest

from benchmarks.terminal import APP
from tests.support import contents


@pytest.mark.parametrize(
    "words",
    [
        "export . --rank 0 -o train.1.et",
        "export train --rank 0 -o train.7.et",
        "export train.*.et --rank 0 -o link.csv",
        "export . --ranks 2 --rank 0 -o train.5.et",
        "export train.0.et --ranks 4 --rank 0 -o train.3.et",
        "export . -o train.et",
        "export . -o absent/../train.et",
        "export . --rank 0 --to et -o train.1.et/",
        "export train.0.et -o train.1.et",
        "export . --rank 0 -o comm_groups.json",
        "export train.0.et -o comm_groups.json",
        "export . --to perfetto -o other.json",
        "export set.tar --rank 0 --to et -o set.tar",
        "fix . -o .",
        "fix set.tar --groups other.json -o .",
    ],
)
def test_a_file_of_the_set_is_never_replaced(cli, sample, monkeypatch, words):
    folder = sample("sound")
    monkeypatch.chdir(folder)
    shutil.copy("comm_groups.json", "other.json")
    shutil.move(shutil.make_archive(folder.parent / "set", "tar", folder), folder)
    if "link.csv" in words:
        (folder / "link.csv").symlink_to("train.4.et")
    before = contents(folder)
    result = cli(*words.split())
    assert result.status == 2 and "inputs are never changed" in result.err
    assert contents(folder) == before


@pytest.mark.parametrize(
    "words",
    ["export - -o demo.0.et < demo.0.et", "export demo.0.et --to et -o - >> demo.0.et"],
)
def test_nor_is_the_file_behind_a_redirection(sample, words):
    folder = sample("faults")
    before = contents(folder)
    command = ["sh", "-c", f'"$@" {words}', "sh", *APP]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 2 and "inputs are never changed" in result.stderr
    assert contents(folder) == before


def test_an_earlier_export_beside_the_trace_is_replaced(cli, sample):
    folder = sample("sound")
    for rank in (0, 1):
        assert cli("export", folder / f"train.{rank}.et", "-o", folder / "train.json").status == 0
    assert cli("diff", folder / "train.1.et", folder / "train.json").status == 0
