"""What a script can see of the product. Run as a module, it records that for a release.

python -m tests.released.surface RELEASE    writes tests/released/RELEASE/
"""

import dataclasses
import gzip
import inspect
import io
import json
import os
import re
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import chakra_tui
from chakra_tui.cli.main import COMMANDS, main

HERE = Path(__file__).parent
CASES = HERE.parent / "cases"
EXPORTS = {"et": "t.et", "json": "t.json", "jsonl": "t.jsonl", "jsonizer": "t.jsonizer"}


def parameters(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def signatures():
    """By public name: its parameters, or None for a value."""
    found = {}
    feeder_node = chakra_tui.ETFeeder(CASES / "feeder/chain.et").get_next_issuable_node()
    public = {name: getattr(chakra_tui, name) for name in chakra_tui.__all__}
    for name, value in (public | {"(a feeder's node)": type(feeder_node)}).items():
        found[name] = parameters(value) if inspect.isfunction(value) else None
        if not inspect.isclass(value):
            continue
        if name in ("ETFeeder", "FeederError", "Node"):
            found[name] = parameters(value)
        members = [each for each in dir(value) if not hasattr(Exception, each)]
        if dataclasses.is_dataclass(value):
            members += [field.name for field in dataclasses.fields(value)]
        for member in members:
            if not member.startswith("_") or member in ("__len__", "__iter__"):
                held = getattr(value, member, None)
                found[f"{name}.{member}"] = parameters(held) if inspect.isfunction(held) else None
    return found


def run(words):
    """The status and stdout of a command."""
    out = io.StringIO()
    with redirect_stdout(out), redirect_stderr(io.StringIO()):
        try:
            status = main(words)
        except SystemExit as ending:
            status = ending.code
    return status, out.getvalue()


def flags(command):
    """Those that a command's help lists. The command "" opens the app."""
    listed = run([*command.split(), "--help"])[1]
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", listed)))


def answer(line):
    """Runs a line in the folder of the cases. OUT stands for an empty folder."""
    with tempfile.TemporaryDirectory() as scratch:
        status, out = run(line.replace("OUT", scratch).split())
    if "--format json" not in line:
        return {"status": status}
    objects = [json.loads(each) for each in out.replace(scratch, "OUT").splitlines()]
    return {"status": status, "json": objects}


def _lines_on_every_case():
    files = sorted([*CASES.glob("feeder/*.et"), *CASES.glob("json/*.json")])
    inputs = [(str(path.relative_to(CASES)), "") for path in files]
    for recorded in json.loads((CASES / "astra/expected.json").read_text()):
        folder = f"astra/{recorded['set']}"
        groups = f" --groups {folder}/{recorded['groups']}" if recorded["groups"] else ""
        inputs.append((f"{folder}/trace --ranks {recorded['ranks']}", groups))
    for path, groups in dict.fromkeys(inputs):
        for command in ("check", "dry-run", "traffic", "fix -o OUT", "fix -o OUT --unsafe"):
            yield f"{command} {path}{groups}"
        for command in ("feed", "print", "stats", "timeline", "critical-path"):
            yield f"{command} {path}"
        yield f"export {path} -o OUT/t.et"
    for path in files:
        yield f"diff feeder/diamond.et {path.relative_to(CASES)}"


def lines():
    with_flags = (HERE / "flags.txt").read_text().splitlines()
    return [f"{line} --format json" for line in _lines_on_every_case()] + with_flags


def record(folder):
    (folder / "stored").mkdir(parents=True)
    surface = {
        "signatures": signatures(),
        "flags": {command: flags(command) for command in ("", *COMMANDS)},
    }
    (folder / "surface.json").write_text(json.dumps(surface, indent=1) + "\n")
    os.chdir(CASES)
    answers = "".join(json.dumps({"line": line} | answer(line)) + "\n" for line in lines())
    (folder / "answers.jsonl.gz").write_bytes(gzip.compress(answers.encode(), mtime=0))
    for form, name in EXPORTS.items():
        chakra_tui.export(HERE / "every_field.et", folder / "stored" / name, to=form)
    with tempfile.TemporaryDirectory() as scratch:
        chakra_tui.fix("astra/ok-groups-2x2", scratch, groups="astra/ok-groups-2x2/groups.json")
        (folder / "stored/groups.json").write_bytes(Path(scratch, "groups.json").read_bytes())


if __name__ == "__main__":
    record(HERE.resolve() / sys.argv[1])
