"""`fix --unsafe` on what upstream's converter writes."""

import json

import pytest

import chakra_tui
from chakra_tui.schema import messages as m
from tests.support import FAULTS, collective, node, write


def fixed(path, folder):
    """The rules of the findings that remain."""
    found = chakra_tui.fix(path, folder, unsafe=True, consumer="astra-sim")["remaining"]
    assert found["verdicts"][-1]["outcome"] == "finishes"
    return {each["rule"] for each in found["findings"]}


@pytest.mark.parametrize("name", ["pytorch-modern", "profiler/gloo-ddp", "profiler/dlrm-converted"])
def test_public_conversions_finish(corpus, tmp_path, name):
    assert "gpu-leaves" not in fixed(corpus / name, tmp_path)


def test_gloo_calls_become_the_communication_that_the_profile_has(corpus, tmp_path):
    def transfers(path):
        nodes = chakra_tui.open(path, rank=0).nodes("type=SEND or type=RECV")
        return [[x.attributes[y] for y in ("comm_dst", "comm_tag", "comm_size")] for x in nodes]

    fixed(corpus / "profiler/gloo-p2p", tmp_path)
    assert (
        transfers(tmp_path) == transfers(corpus / "profiler/gloo-p2p/*.json.gz") == [[1, 7, 4000]]
    )


def test_groups_are_written_from_the_ranks_records(tmp_path):
    assert not fixed(FAULTS / "groups-inside-the-trace", tmp_path)
    assert json.loads((tmp_path / "run.groups.json").read_text()) == {"1": [0, 1], "2": [2, 3]}


def test_peers_are_taken_from_the_launchers(tmp_path):
    assert not fixed(FAULTS / "converted-pipeline", tmp_path)
    assert chakra_tui.open(tmp_path, rank=1).node(4).attributes["comm_dst"] == 0


def test_kernels_are_chained_once(tmp_path):
    assert not fixed(FAULTS / "unordered-kernels", tmp_path / "a")
    assert not chakra_tui.fix(tmp_path / "a", tmp_path / "b", unsafe=True)["changes"]


def test_a_record_gives_group_kind_and_size_and_the_sizes_are_evened(tmp_path):
    for rank in range(4):
        tensor, first = [1, 2, 0, 10 + rank, 4, "cuda:0"], rank // 2 * 2
        record = node(1, name="record_param_comms", is_cpu_op=True)
        group = [f"hash{first}", "tp"]
        record.inputs.values = str([tensor, 5, group, rank % 2, "all_to_all", [], [], first, 1, 2])
        record.inputs.shapes = str([[10 + rank], *[[]] * 9])
        record.inputs.types = str(["Tensor(float)", *["Int"] * 9])
        kernel = collective(2, 1, ctrl=[1], name="ncclDevKernel_Generic", comm_size=999)
        write(tmp_path / f"t.{rank}.et", [record, kernel])
    fixed(tmp_path, tmp_path / "out")
    groups = json.loads((tmp_path / "out/t.groups.json").read_text())
    found = [chakra_tui.open(tmp_path / "out", rank=x).node(2).attributes for x in (0, 2)]
    assert [(groups[x["pg_name"]], x["comm_type"], x["comm_size"]) for x in found] == [
        ([0, 1], m.ALL_TO_ALL, 44),
        ([2, 3], m.ALL_TO_ALL, 52),
    ]


def test_memory_nodes_stay_where_there_is_remote_memory(tmp_path):
    path = write(tmp_path / "t.et", [node(1, type=m.MEM_LOAD, tensor_size=8)])
    assert not chakra_tui.fix(path, tmp_path / "out", unsafe=True, remote_memory=True)["changes"]


def test_the_records_of_copied_ranks_make_no_groups_file(tmp_path):
    fixed(FAULTS / "groups-inside-the-trace", tmp_path / "a")
    chakra_tui.edit(tmp_path / "a", tmp_path / "b", resize=8)
    written = chakra_tui.fix(tmp_path / "b", tmp_path / "c", unsafe=True)["written"]
    assert [each for each in written if each.endswith(".json")] == []


@pytest.mark.parametrize(("stored", "size"), [(120, 40), (240, 240)])
def test_only_the_converters_own_size_is_overruled(tmp_path, stored, size):
    sent, received = ([1, 2, 0, count, 4, "cuda:0"] for count in (10, 20))
    record = node(1, name="record_param_comms", is_cpu_op=True)
    kernel = collective(2, 1, ctrl=[1], name="ncclKernel_AllReduce", comm_size=stored)
    for each, tensors in ((record, [sent]), (kernel, [received, sent])):
        each.inputs.values, each.inputs.shapes = str(tensors), str([[x[3]] for x in tensors])
        each.inputs.types = str(["Tensor(float)"] * len(tensors))
    fixed(write(tmp_path / "t.et", [record, kernel]), tmp_path / "out")
    assert chakra_tui.open(tmp_path / "out/t.et").node(2).attributes["comm_size"] == size
