"""Builders for the PyTorch profiler's files."""

import json

START = 1_700_000_000_000_000
PID, MAIN, BACKWARD, COMPUTE, NETWORK = 41, 41, 77, 7, 20


def event(cat, name, start, length, tid=MAIN, pid=PID, **args):
    named = {key.replace("__", " "): value for key, value in args.items()}
    place = {"pid": pid, "tid": tid, "ts": START + start, "dur": length}
    return {"ph": "X", "cat": cat, "name": name, **place, "args": named}


def op(name, start, length, tid=MAIN, **args):
    return event("cpu_op", name, start, length, tid, **args)


def annotation(name, start, length, tid=MAIN, **args):
    return event("user_annotation", name, start, length, tid, **args)


def call(name, start, length, correlation, tid=MAIN):
    return event("cuda_runtime", name, start, length, tid, correlation=correlation)


def kernel(name, start, length, correlation, stream=COMPUTE, cat="kernel", **args):
    return event(
        cat, name, start, length, stream, 0, correlation=correlation, stream=stream, **args
    )


def all_reduce(start, length, correlation, **more):
    described = {"Collective__name": "allreduce", "In__msg__nelems": 1024, "dtype": "Float"}
    described |= {"Process__Group__Name": "0"}
    name = "ncclDevKernel_Generic(ncclDevComm*)"
    return kernel(name, start, length, correlation, NETWORK, **described | more)


def step(network=300):
    """1,000 us with the usual network: 300 of compute, and 100 of the 300 behind some of it."""
    late = network - 300
    return [
        annotation("ProfilerStep#3", 0, 1000 + late),
        op("aten::mm", 10, 40, Record__function__id=2, Input__Dims=[[8, 4]], Input__type=["float"]),
        call("cudaLaunchKernel", 30, 10, 1),
        kernel("gemm", 50, 150, 1),
        annotation("## backward ##", 100, 300),
        op("autograd::engine::evaluate_function: MmBackward0", 110, 280, BACKWARD),
        op("record_param_comms", 150, 50, BACKWARD),
        call("cudaLaunchKernel", 180, 10, 2, BACKWARD),
        all_reduce(200, network, 2),
        op("aten::mul", 210, 40, BACKWARD),
        call("cudaLaunchKernel", 230, 10, 3, BACKWARD),
        kernel("mul", 250, 100, 3),
        call("cudaStreamWaitEvent", 300, 2, 4, BACKWARD),
        op("aten::add_", 410, 30),
        call("cudaLaunchKernel", 420, 10, 5),
        kernel("update", 500 + late, 50, 5),
        op("aten::item", 450, 110 + late),
        call("cudaStreamSynchronize", 455, 100 + late, 6),
        event("gpu_user_annotation", "## backward ##", 200, 300, COMPUTE, 0),
        event("python_function", "train.py(1): main", 0, 1000),
        {"ph": "M", "name": "process_name", "pid": PID, "args": {"name": "python"}},
    ]


def kineto(events, rank=None, ranks=2, groups=None):
    content = {"schemaVersion": 1, "traceEvents": events}
    if rank is not None:
        listed = {"0": list(range(ranks))} if groups is None else groups
        config = [{"pg_name": name, "ranks": members} for name, members in listed.items()]
        info = {"rank": rank, "world_size": ranks, "pg_count": len(config), "pg_config": config}
        content["distributedInfo"] = info
    return json.dumps(content, indent=1)


def host(nodes, pid=PID):
    """Each node is a name, a record id and the values of its inputs, all floats of 8 by 4."""
    listed = [
        {
            "id": index + 1,
            "name": name,
            "ctrl_deps": 1,
            "inputs": {"values": values, "shapes": [[8, 4]], "types": ["Tensor(float)"]},
            "attrs": [{"name": "rf_id", "type": "uint64", "value": record_id}],
        }
        for index, (name, record_id, values) in enumerate(nodes)
    ]
    return json.dumps({"schema": "1.1.1-chakra.0.0.4", "pid": pid, "nodes": listed}, indent=1)


def saved(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def two_ranks(folder):
    """Rank 1 comes 200 us late to the all-reduce. The names say the opposite of the content."""
    saved(folder / "worker0.json", kineto(step(300), rank=1))
    saved(folder / "worker1.json", kineto(step(500), rank=0))
    return folder
