"""A small trace in the form that PyTorch's converter writes."""

import json

from chakra_tui.schema import messages as m
from chakra_tui.schema import values as v
from tests.support import node

THREAD = "[pytorch|profiler|execution_trace|thread]"
LINEAR = "aten::linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor"
GEMM = "void cutlass::Kernel<cutlass_80_gemm<bf16, 128, 64>, cutlass::Layout<4>>(Params, int)"


def tensor(*shape, dtype="c10::BFloat16", width=2):
    """Its value, its shape and its type."""
    elements = 1
    for size in shape:
        elements *= size
    return [1, 2, 0, elements, width, "cuda:0"], list(shape), f"Tensor({dtype})"


def plain(value):
    return value, [], type(value).__name__.title()


class Profile:
    def __init__(self):
        self.nodes = []

    def add(self, name, caller, micros=0, inputs=(), on_cpu=True, **more):
        number = len(self.nodes) + 1
        made = node(number, *[number - 1][: number - 1], name=name, micros=micros, **more)
        made.ctrl_deps.extend([caller] if caller else [])
        v.add_attribute(made, "is_cpu_op", on_cpu)
        v.add_attribute(made, "rf_id", number, v.INT64)
        columns = [[each[index] for each in inputs] for index in range(3)]
        made.inputs.values, made.inputs.shapes, made.inputs.types = map(repr, columns)
        self.nodes.append(made)
        return number

    def groups(self, caller, **members):
        listed = [
            {"pg_name": name.strip("g"), "ranks": ranks, "group_size": len(ranks) or 8}
            for name, ranks in members.items()
        ]
        self.add("## process_group:init ##", caller, inputs=[plain(json.dumps(listed))])

    def linear(self, caller, timed=True):
        inputs = [tensor(8, 768), tensor(768, 3072), ("<None>", [], "None")]
        operator = self.add(
            "aten::linear", caller, 10 * timed, inputs, op_schema=(v.STRING, LINEAR)
        )
        if timed:
            self.add(GEMM, operator, 100, inputs, on_cpu=False)

    def communicate(self, caller, operation, group, sequence, elements, peer=0, **kernel):
        data = tensor(elements, dtype="float", width=4)
        operator = self.add(f"c10d::{operation}_", caller, 5, [data])
        noted = [[sequence, False], [group, "undefined"], peer, operation, [], [], -1, -1, 2]
        record = self.add("record_param_comms", operator, 3, [data, *map(plain, noted)])
        launcher = self.add(f"nccl:{operation}", record, 2, [data])
        kernel = kernel or {"type": m.COLL, "comm_type": 0}
        self.add("ncclDevKernel", launcher, 400, [data], False, comm_size=4 * elements, **kernel)


def training():
    """An untimed step, and a timed one whose backward pass runs on a second thread."""
    profile = Profile()
    main, autograd = profile.add(THREAD, None), profile.add(THREAD, None)
    profile.groups(main, g0=[], g3=[2, 6])
    profile.linear(profile.add("ProfilerStep#1", main), timed=False)
    step = profile.add("ProfilerStep#2", main)
    for _ in range(4):
        profile.linear(step)
    profile.communicate(step, "send", "3", 6, 16, peer=1, type=m.SEND)
    profile.add("## backward ##", step, 5000)
    function = profile.add("autograd::engine::evaluate_function: AddmmBackward0", autograd, 20)
    profile.linear(function)
    profile.communicate(function, "allreduce", "3", 7, 1 << 20)
    profile.communicate(function, "allreduce", "0", 1, 256)
    profile.add("Optimizer.step#SGD.step", step, 7)
    return profile.nodes
