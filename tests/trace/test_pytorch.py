import pytest
from hypothesis import given
from hypothesis import strategies as st

import chakra_tui
from chakra_tui.present.names import short_name
from chakra_tui.trace.pytorch.arguments import parameter_names, values_of
from chakra_tui.trace.pytorch.communication import call_at
from chakra_tui.trace.pytorch.literals import parse_list
from tests.pytorch import GEMM, THREAD, Profile, plain, tensor, training
from tests.support import trace_of, write

LITERALS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**64), 2**64)
    | st.floats(allow_nan=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4),
    max_leaves=12,
)


@given(st.lists(LITERALS, max_size=5))
def test_what_python_prints_is_read_back(values):
    assert parse_list(repr(values)) == values


@pytest.mark.parametrize(
    "source",
    [
        "",
        "7",
        "[1 2]",
        "[1,,2]",
        "[1",
        "[1]]",
        "['a]",
        "[__import__('os')]",
        "[1+1]",
        "[" * 99 + "]" * 99,
    ],
)
def test_anything_else_is_not_parsed(source):
    assert parse_list(source) is None


@given(
    *[
        st.lists(
            LITERALS | st.sampled_from(["Tensor(float)", "Tuple[Tensor(int),Int]"]),
            min_size=2,
            max_size=2,
        )
    ]
    * 3
)
def test_any_lists_give_one_value_for_each_argument(values, shapes, types):
    assert len(values_of(repr(values), repr(shapes), repr(types))) == 2


def test_parameters_are_named_past_defaults_and_annotations():
    schema = (
        "aten::f(Tensor(a!) self, SymInt[2] padding=[0, 0], *, Scalar? alpha=1) -> (Tensor, int)"
    )
    assert parameter_names(schema) == ["self", "padding", "alpha"]


@pytest.mark.parametrize(
    ("noted", "expected"),
    [
        ([154, 94594108284448, 0, "allreduce", [], []], (154, None, [])),
        ([9, ["2", "dp"], 0, "allreduce", [], [], 1, 4, 2], (9, "2", [1, 5])),
        ([[9, False], ["2", "dp"], 0, "allreduce", [], [], 0, 1, 2, True], (9, "2", [0, 1])),
        ([9, ["", ""], 0, "wait", [], [], -1, -1, 1], (9, None, [])),
    ],
)
def test_every_layout_of_a_recorded_call(noted, expected):
    profile = Profile()
    profile.add(
        "record_param_comms",
        None,
        inputs=[tensor(4)] * ("wait" not in noted) + list(map(plain, noted)),
    )
    call = call_at(trace_of(profile.nodes), 0)
    assert (call.sequence, call.group, list(call.members)) == expected


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "t.0.et", training())


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("group=3 and type=COLL", ["ncclDevKernel"]),
        ('seq=7 and name~":"', ["c10d::allreduce_", "nccl:allreduce"]),
        ("peer=6 and type=SEND", ["ncclDevKernel"]),
        ("phase=optimizer", ["Optimizer.step#SGD.step"]),
        ("step=1", ["ProfilerStep#1", "aten::linear"]),
        ('shape="bf16[8,768]" and phase=backward', ["aten::linear", GEMM]),
    ],
)
def test_queries_know_what_the_nodes_imply(path, query, names):
    assert [each.name for each in chakra_tui.open(path).nodes(query)] == names


def test_stats_and_traffic_find_groups_and_peers_without_their_attributes(path):
    groups = chakra_tui.stats(path, by="group", where="type=COLL")["groups"]
    assert {each["value"]: each["bytes"] for each in groups} == {"3": 4 << 20, "0": 1024}
    traffic = chakra_tui.traffic(path)
    assert {each["name"]: each["members"] for each in traffic["groups"]} == {
        "3": [2, 6],
        "0": list(range(8)),
    }
    assert traffic["point_to_point"] == [{"src": 0, "dst": 6, "bytes": 64, "messages": 1}]


def test_a_stored_attribute_hides_the_derived_field_of_its_name(tmp_path):
    profile = Profile()
    profile.add("a", None, inputs=[tensor(4)], shape=(29, "round"))
    groups = chakra_tui.stats(write(tmp_path / "a.et", profile.nodes), by="shape")["groups"]
    assert [each["value"] for each in groups] == ["round"]


@pytest.mark.parametrize(
    ("name", "width", "expected"),
    [
        (GEMM, 200, GEMM),
        (GEMM, 30, "cutlass::Kernel<cutlass_80_g…>"),
        (GEMM, 10, "Kernel<…>"),
        (
            "void at::elementwise_kernel<128, at::GeluKernelImpl(It&)::{lambda()#1}>(int)",
            40,
            "elementwise_kernel<GeluKernelImpl>",
        ),
        ("autograd::engine::evaluate_function: AddmmBackward0", 30, "autograd: AddmmBackward0"),
        ("Memcpy DtoD (Device -> Device)", 16, "Memcpy DtoD (De…"),
    ],
)
def test_long_names_lose_their_arguments_first(name, width, expected):
    assert short_name(name, width) == expected


def test_a_thread_that_is_called_from_the_backward_pass_makes_no_loop(tmp_path):
    profile = Profile()
    profile.add("aten::add", 4)
    function = profile.add("autograd::engine::evaluate_function: X", 3)
    profile.add(THREAD, None)
    profile.add(THREAD, function)
    assert chakra_tui.stats(write(tmp_path / "a.et", profile.nodes), by="phase")["nodes"] == 4
