"""What a release offered keeps working, and what it stored keeps opening."""

import gzip
import json
from collections import defaultdict

import pytest

import chakra_tui
from tests.released import surface
from tests.released.corrections import corrected
from tests.released.surface import CASES, EXPORTS, HERE

RELEASES = sorted(path.parent for path in HERE.glob("*/surface.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
# Written for people, and free to improve.
PROSE = {"message", "summary", "verdict", "statement", "text", "assumes", "detail", "description"}
PROSE |= {"what", "why", "fix", "notes", "problems", "skipped", "unreadable", "error", "log"}
# Lists whose order was never promised, with what identifies an element.
UNORDERED = {
    "findings": lambda each: (each["rule"], each["consumers"], each["count"], str(each["places"])),
    "changes": lambda each: (each.get("file", ""), each.get("description", "")),
}


def recorded_answers(release):
    by_command = defaultdict(list)
    for line in gzip.decompress((release / "answers.jsonl.gz").read_bytes()).splitlines():
        answer = json.loads(line)
        first = answer["line"].split()[0]
        by_command[first if first in surface.COMMANDS else ""].append(answer)
    return by_command


def recorded_surface(release):
    return json.loads((release / "surface.json").read_text())


def as_then(then, now, key=""):
    """Today's value without the keys that were added since, and with the wording of then."""
    if key in PROSE:
        is_alike = type(then) is type(now) and bool(then) == bool(now)
        return then if is_alike else now
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: as_then(then[name], now[name], name) for name in then if name in now}
    if not (isinstance(then, list) and isinstance(now, list)):
        return now
    if key == "rules":
        now = [each for each in now if each["rule"] in {old["rule"] for old in then}]
    if key in UNORDERED:
        then.sort(key=UNORDERED[key])
        now.sort(key=UNORDERED[key])
    return [*map(as_then, then, now), *now[len(then) :]]


@each_release
def test_public_signatures(release):
    today = surface.signatures()
    for name, then in recorded_surface(release)["signatures"].items():
        assert name in today
        if then is None:
            continue
        now = today[name]
        by_position = [each for each in then if each[1] != "KEYWORD_ONLY"]
        assert now[: len(by_position)] == by_position, name
        assert all(each in now for each in then), name
        added = [each for each in now if each not in then and each[1] != "VAR_KEYWORD"]
        assert all(default is not None for *_, default in added), name


@each_release
def test_every_flag_is_still_listed_and_has_a_recorded_use(release):
    answers = recorded_answers(release)
    for command, flags in recorded_surface(release)["flags"].items():
        assert set(flags) <= set(surface.flags(command)), command
        used = {word for answer in answers[command] for word in answer["line"].split()}
        assert set(flags) - used == {"-h", "--help"}, command


@pytest.mark.parametrize(
    ("release", "command"),
    [(release, command) for release in RELEASES for command in recorded_surface(release)["flags"]],
    ids=lambda value: getattr(value, "name", value or "app"),
)
def test_json_and_exit_status(release, command, monkeypatch):
    monkeypatch.chdir(CASES)
    for answer in recorded_answers(release)[command]:
        then, now = corrected(answer), {"line": answer["line"]} | surface.answer(answer["line"])
        assert as_then(then, now) == then, answer["line"]


@each_release
@pytest.mark.parametrize("name", EXPORTS.values())
def test_stored_exports_open_whole(release, name, tmp_path):
    chakra_tui.export(release / "stored" / name, tmp_path / "again.et")
    assert (tmp_path / "again.et").read_bytes() == (HERE / "every_field.et").read_bytes()


@each_release
def test_a_stored_groups_file_opens_whole(release):
    folder = CASES / "astra/ok-groups-2x2"
    listed = chakra_tui.traffic(folder, groups=release / "stored/groups.json")["groups"]
    original = json.loads((folder / "groups.json").read_text())
    assert {each["name"]: each["members"] for each in listed if each["listed"]} == original
