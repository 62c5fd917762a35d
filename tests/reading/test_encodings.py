import json

import pytest

import chakra_tui
from tests.support import collective, rules, trace_of, write_ranks

NAMES = ["é" * 40, "café", "naïve"]
TEXT = json.dumps(
    [{"id": i, "name": name, "type": 4, "runtime": 1} for i, name in enumerate(NAMES)],
    ensure_ascii=False,
    indent=1,
)
ROWS = "DATA\n2\ncafé -1 1 NONE 0 1 NONE 0 1 ALLREDUCE 64 1\nb -1 1 NONE 0 1 NONE 0 1 NONE 0 1\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]


@pytest.mark.parametrize("encoding", [*UNICODE, "latin-1"])
def test_damage_is_placed_at_its_true_byte(encoding):
    for broken, start in (
        (TEXT.replace('"id": 2,', '"id": 2 oops'), "oops"),
        (ROWS.replace("b -1 1", "b -1 x"), "b -1 x"),
    ):
        [damage] = trace_of(broken.encode(encoding)).damage
        assert damage.fault == len(broken[: broken.index(start)].encode(encoding))


@pytest.mark.parametrize("encoding", UNICODE)
def test_every_unicode_encoding_gives_the_same_names(encoding):
    assert trace_of(TEXT.encode(encoding)).name(1) == "café"
    assert trace_of(ROWS.encode(encoding)).name(0) == "COMP_NODE_café_FWD"


@pytest.mark.parametrize(("content", "line"), [(TEXT, 4), (ROWS, 3)], ids=["json", "workload"])
def test_latin_1_keeps_every_node_and_is_named(cli, tmp_path, content, line):
    (tmp_path / "a").write_bytes(content.encode("latin-1"))
    [finding] = chakra_tui.check(tmp_path / "a")["findings"]
    assert finding["rule"] == "bad-encoding" and finding["message"].startswith(f"line {line}:")
    assert finding["places"][0]["offset"] == content.index("é")
    result = cli("print", tmp_path / "a")
    assert result.status == 0 and r"caf\xe9" in result.out and "not UTF-8" in result.err
    assert result.out.count("\n") == len(trace_of(content.encode()))


def test_a_groups_file_that_is_no_utf8_is_a_finding(tmp_path):
    prefix = write_ranks(tmp_path, *[[collective(1, pg_name="1")]] * 2)
    (tmp_path / "g").write_bytes('{"1_données": [0, 1]}'.encode("latin-1"))
    result = chakra_tui.check(prefix, groups=tmp_path / "g")
    assert rules(result) == ["bad-group"] and "not UTF-8" in result["findings"][0]["message"]
    assert result["verdicts"][1]["outcome"] == "aborts"
