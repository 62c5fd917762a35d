"""Safe fixes never change who communicates with whom, how much, or what depends on what."""

import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path

from hypothesis import example, given
from hypothesis import strategies as st

import chakra_tui
from chakra_tui.schema import values as v
from tests.support import CASES, HEADER, collective, node, receive, send, write

GROUP_NAMES = st.sampled_from(["0", "1", "2", "3", "01", "1_tp", "1_dp", "2_x", "dp", "-1"])


def test_group_0_gets_a_number_that_no_node_uses(tmp_path):
    folder = CASES / "faults/group-zero-and-one"
    result = chakra_tui.fix(folder, tmp_path, groups=folder / "g.json")
    assert json.loads((tmp_path / "g.json").read_text()) == {"2": [0, 1]}
    collectives = chakra_tui.open(tmp_path, rank=0).nodes("type=coll")
    assert [each.attributes["pg_name"] for each in collectives] == ["2", "1"]
    assert [each["rule"] for each in result["remaining"]["findings"]] == ["unknown-group"]


def stored_anyhow(number):
    kinds = [v.INT64, v.UINT64, v.INT32, v.SINT64, v.DOUBLE]
    return st.sampled_from([*((kind, number) for kind in kinds), (v.STRING, str(number))])


@st.composite
def rank_nodes(draw):
    nodes = []
    for id in range(1, draw(st.integers(1, 6)) + 1):
        parents = draw(st.lists(st.integers(1, 7), max_size=3))
        more = {"ctrl": draw(st.lists(st.integers(1, 7), max_size=1))}
        make = draw(st.sampled_from([node, collective, collective, send, receive]))
        if make is not node:
            more["comm_size"] = draw(stored_anyhow(draw(st.sampled_from([64, 4096]))))
        if make is collective:
            name = draw(GROUP_NAMES)
            spellings = [name, (v.BYTES, name.encode())]
            if name in ("0", "1", "2", "3"):
                spellings.append((v.INT64, int(name)))
            more["pg_name"] = draw(st.sampled_from(spellings))
        elif make is not node:
            more["to" if make is send else "source"] = draw(stored_anyhow(draw(st.integers(0, 2))))
        nodes.append(make(id, *parents, **more))
    return nodes


def leading_number(name):
    match = re.match(r"-?\d+", name)
    return int(match[0]) if match else None


def group_meant(stored, groups):
    """A listed key; else the key with its number that the simulator takes; else just a name."""
    name = stored.decode() if isinstance(stored, bytes) else str(stored)
    number = leading_number(name)
    if name in groups or number is None or number < 1:
        return name
    return max((key for key in groups if leading_number(key) == number), default=number)


def meaning(folder):
    groups = json.loads((folder / "g.json").read_text())
    facts, users = {}, defaultdict(set)
    for rank in range(3):
        for each in chakra_tui.open(folder / f"t.{rank}.et"):
            amounts = {k: float(x) for k, x in each.attributes.items() if k != "pg_name"}
            facts[rank, each.id] = each.type, set(each.data_deps), set(each.ctrl_deps), amounts
            if "pg_name" in each.attributes:
                users[group_meant(each.attributes["pg_name"], groups)].add((rank, each.id))
    return facts, {frozenset(nodes): groups.get(group) for group, nodes in users.items()}


@given(
    ranks=st.lists(rank_nodes(), min_size=3, max_size=3),
    groups=st.dictionaries(GROUP_NAMES, st.lists(st.integers(0, 2), unique=True), max_size=4),
    header=st.sampled_from([HEADER, b""]),
)
@example([[collective(1, pg_name=name)] for name in ("0", "1", "0")], {"0": [0, 2]}, HEADER)
@example([[collective(1, pg_name="1")]] * 3, {"1_dp": [0], "1_tp": [0, 1, 2]}, HEADER)
def test_safe_fixes_keep_the_meaning(ranks, groups, header):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for rank, nodes in enumerate(ranks):
            write(folder / f"t.{rank}.et", nodes, header)
        (folder / "g.json").write_text(json.dumps(groups))
        chakra_tui.fix(folder / "t", folder / "out", groups=folder / "g.json", window=1)
        assert meaning(folder / "out") == meaning(folder)


def test_of_two_keys_with_one_number_the_simulators_choice_keeps_it(tmp_path):
    for rank in range(2):
        write(
            tmp_path / f"t.{rank}.et", [collective(1, pg_name="1"), collective(2, pg_name="1_dp")]
        )
    (tmp_path / "g.json").write_text('{"1_dp": [0, 1], "1_tp": [1, 0]}')
    chakra_tui.fix(tmp_path / "t", tmp_path / "out", groups=tmp_path / "g.json")
    assert json.loads((tmp_path / "out/g.json").read_text()) == {"2": [0, 1], "1_tp": [1, 0]}
    assert [each.attributes["pg_name"] for each in chakra_tui.open(tmp_path / "out")] == ["1", "2"]
