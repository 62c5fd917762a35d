import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pytest
import zstandard

import chakra_tui
from chakra_tui.errors import LimitError, TraceError
from chakra_tui.reading.containers.discover import ReadOptions, discover
from chakra_tui.reading.load import load
from chakra_tui.schema import messages as m
from chakra_tui.trace.origin import DamageKind
from tests.support import CASES, collective, encode, messages, node, rules, trace_of, write

NODES = [node(1), collective(2, 1), node(3, 2)]
OBJECTS = [
    {"id": "1", "name": "n1", "type": "COMP_NODE", "durationMicros": "1"},
    {
        "id": 2,
        "name": "n2",
        "type": 7,
        "data_deps": [1],
        "duration_micros": 1,
        "attr": [{"name": "comm_type", "int64Val": "0"}, {"name": "comm_size", "int64_val": 4096}],
    },
    {"Id": 3, "Name": "n3", "NodeType": 4, "data_deps": [2], "runtime": 1},
]
WHOLE = json.dumps({"metadata": {"version": "0.0.4"}, "nodes": OBJECTS}, indent=1)
WORKLOAD = (
    "DATA\n2\na -1 10 NONE 0 20 NONE 0 30 ALLREDUCE 64 1\nb -1 11 NONE 0 21 NONE 0 31 NONE 0 1\n"
)


@pytest.mark.parametrize(
    "content",
    [
        WHOLE.encode(),
        WHOLE.replace("\n", "\r\n").encode("utf-16"),
        WHOLE.encode("utf-16-be"),
        WHOLE.encode("utf-8-sig"),
        json.dumps(WHOLE).encode(),
        json.dumps(OBJECTS).encode(),
        json.dumps({"workload_graph": OBJECTS, "ngpus": 8}).encode(),
        "".join(json.dumps(each, indent=2) for each in [{"version": "0.0.4"}, *OBJECTS]).encode(),
        "\n\n".join(map(json.dumps, OBJECTS)).encode(),
        gzip.compress(WHOLE.encode()),
        lzma.compress(encode(NODES)),
        zstandard.compress(encode(NODES)[:20]) + zstandard.compress(encode(NODES)[20:]),
    ],
    ids=range(12),
)
def test_every_form_gives_the_same_nodes(content):
    trace = trace_of(content)
    assert (messages(trace), trace.damage) == (NODES, [])


@pytest.mark.parametrize("encode_again", [str, json.dumps])
def test_json_larger_than_the_buffer_streams(encode_again):
    objects = [{"id": i, "name": f'é"\U0001f600{i}', "type": 4} for i in range(1, 20_001)]
    trace = trace_of(encode_again(json.dumps({"nodes": objects})).encode())
    assert [each.name for each in messages(trace)] == [each["name"] for each in objects]


def test_a_syntax_error_gives_line_and_column_and_keeps_the_nodes_around_it():
    trace = trace_of(WHOLE.replace('"n2",', '"n2" oops').encode())
    assert trace.ids.tolist() == [1, 3]
    [damage] = trace.damage
    assert damage.reason.startswith("line 14, column 17:") and damage.kind is DamageKind.UNDECODABLE
    cut = trace_of(WHOLE[: WHOLE.index('"Name"')].encode())
    assert (cut.ids.tolist(), [damage.kind for damage in cut.damage]) == ([1, 2], [DamageKind.CUT])


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_json_is_refused_by_its_limit(depth):
    with pytest.raises(LimitError, match="100 levels"):
        trace_of(b'{"nodes": [{"id": 1, "x": ' + b"[" * depth + b"]" * depth + b"}]}")


def test_tvm_graphs_open_and_only_the_double_encoding_is_a_finding():
    plain, twice = (
        CASES / "json" / f"tvm_graph{suffix}.json" for suffix in ("", "_double_encoded")
    )
    assert (rules(chakra_tui.check(plain)), rules(chakra_tui.check(twice))) == (
        [],
        ["double-encoded"],
    )
    nodes = list(chakra_tui.open(twice))
    assert [each.data_deps for each in nodes] == [[], [], [0, 1], [2], [3]]
    assert nodes[3].attributes["shape"] == ["[1, 4]", "[1, 4]"]
    assert (nodes[4].attributes["shape"], nodes[4].attributes["dltype"]) == ([1, 4], "float32")


def test_text_workloads_give_upstreams_graph(corpus):
    converted = sorted((corpus / "text-converted").glob("*.et"))
    assert len(converted) == 12
    for path in converted:
        stem, rank, _ = path.name.split(".")
        source = corpus / "text" / (stem.removesuffix("_2pass") + ".txt")
        options = ReadOptions(ranks=4, passes=2 if stem.endswith("_2pass") else 1)
        ours = load(discover([str(source)], options)[0].members[int(rank)])
        theirs = trace_of(path)
        assert (messages(ours), ours.header) == (messages(theirs), theirs.header), path.name
    assert all(len(trace_of(path)) for path in (corpus / "text").iterdir())


@pytest.mark.parametrize(
    "spelling", [str, str.lower, lambda t: "\ufeff" + t.replace("\n", "\t\r\n\r\n")]
)
def test_none_is_no_collective_and_its_dependents_wait_for_its_parent(tmp_path, spelling):
    (tmp_path / "w").write_text(spelling(WORKLOAD), encoding="utf-8")
    nodes = list(chakra_tui.open(tmp_path / "w", passes=2))
    assert [each.duration_micros for each in nodes[:6]] == [10, 11, 31, 21, 30, 0]
    assert [each.data_deps for each in nodes[6:8]] == [[5], [6, 2]]


def test_schema_001_is_mapped_and_is_one_finding(tmp_path):
    old = m.message_class("chakra_tui.Node001")
    nodes = [
        old(id=0, name=b"a", type=3, simulated_run_time=9),
        old(id=1, name=b"b", type=6, parent=[0], comm_type=2, comm_size=64, involved_dim=[True]),
    ]
    path = write(tmp_path / "old.eg", nodes, b"")
    first, second = chakra_tui.open(path)
    assert (first.type, first.duration_micros, second.type, second.data_deps) == (
        "COMP_NODE",
        9,
        "COMM_COLL_NODE",
        [0],
    )
    assert second.attributes == {"comm_type": m.ALL_TO_ALL, "involved_dim": [True], "comm_size": 64}
    [finding] = chakra_tui.check(path)["findings"]
    assert (
        finding["rule"] == "old-schema" and "read COMP_NODE as MEM_STORE_NODE" in finding["message"]
    )
    assert chakra_tui.open(path, schema="0.0.4").node(0).type == "MEM_STORE_NODE"


def test_old_generations_give_the_graph_of_the_current_converter(corpus):
    def outline(path):
        return [
            (n.type, n.duration_micros, n.attributes.get("comm_type"))
            for n in chakra_tui.open(path)
        ]

    current = outline(corpus / "text-converted/MLP_ModelParallel.0.et")
    for folder in ("v002-mlp", "v003a-mlp"):
        assert outline(corpus / folder / "MLP_ModelParallel.0.eg") == current


def test_the_forks_types_are_shifted_back(tmp_path):
    path = write(tmp_path / "f.et", [node(1, type=5, name="COMP_NODE_x"), collective(2, 1, type=8)])
    assert [each.type for each in chakra_tui.open(path)] == ["COMP_NODE", "COMM_COLL_NODE"]
    assert rules(chakra_tui.check(path)) == ["unknown-node-type"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"schema": "1.0.2-chakra.0.0.4", "pid": 1, "nodes": []}', "PyTorch host trace"),
        (b'{"schemaVersion": 1, "traceEvents": []}', "Kineto"),
        (b'{"1": [0, 1]}', "--groups"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (encode(NODES).replace(b"\n", b"\r\n"), "text-mode copy"),
        (encode(NODES).decode(errors="replace").encode(), "text-mode copy"),
        (encode(NODES).decode("latin-1").encode("utf-16"), "text-mode copy"),
        (b"hello\nworld\n", "it is text"),
        (b'{"a": {"b": 1}}', "not a Chakra trace"),
    ],
    ids=range(9),
)
def test_files_opened_by_mistake_are_named(content, words):
    with pytest.raises(TraceError, match=words):
        trace_of(content)


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_an_archive_opens_as_a_set_and_unpacks_nothing(tmp_path, kind):
    files = {f"../../run/t.{rank}.et": encode([collective(1, pg_name="1")]) for rank in (0, 1)}
    files |= {"run/comm_groups.json": b'{"1": [0, 1]}', "run/README": b"hello"}
    path = tmp_path / "set.bin"
    with zipfile.ZipFile(path, "w") if kind == "zip" else tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.writestr(name, content) if kind == "zip" else archive.addfile(
                entry, io.BytesIO(content)
            )
    assert chakra_tui.check(path)["groups_beside"] == [f"{path}/run/comm_groups.json"]
    assert chakra_tui.dry_run(path, groups="comm_groups.json")["done"] == [1, 1]
    assert list(tmp_path.iterdir()) == [path]


def test_a_declared_size_past_the_limit_is_refused_before_anything_is_unpacked():
    frame = b"\x28\xb5\x2f\xfd\xc0\x00" + (65 << 30).to_bytes(8, "little") + bytes(20)
    with pytest.raises(LimitError, match="64 GiB"):
        trace_of(frame)


def test_ranks_sort_as_numbers_and_sets_stay_apart(tmp_path):
    for name in [*(f"a.b.{rank}.et" for rank in range(11)), "c.0.et", "run1.et", "run2.et"]:
        write(tmp_path / name, NODES)
    (tmp_path / "notes.0.txt").write_text("not a trace")
    sets = discover([str(tmp_path)])
    assert [(len(each.members), each.ranks) for each in sets] == [(11, 11), *[(1, None)] * 3]
    assert [member.rank for member in sets[0].members] == list(range(11))
    assert discover([str(tmp_path / "a.b")]) == discover([str(tmp_path / "a.*.et")]) == sets[:1]
    write(tmp_path / "c.70000.et", NODES)
    with pytest.raises(LimitError, match="65,536"):
        discover([str(tmp_path / "c")])
