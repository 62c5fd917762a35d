"""Whole processes, timed beside upstream's."""

import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

from benchmarks import shapes
from benchmarks.terminal import APP

MILLION = 1_000_000
BARE_LOOP = """
import sys
from chakra.schema.protobuf.et_def_pb2 import GlobalMetadata, Node
from chakra.src.third_party.utils.protolib import decodeMessage
with open(sys.argv[1], "rb") as file:
    decodeMessage(file, GlobalMetadata())
    while decodeMessage(file, Node()):
        pass
"""
# A child's peak memory starts at its parent's, so a small parent stands in between.
LAUNCHER = """
import os, sys, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def once(command, cores=2):
    words = [sys.executable, "-S", "-c", LAUNCHER, str(cores), *map(str, command)]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    seconds, megabytes, status = map(float, result.stdout.split())
    if status not in (0, 1) or "Traceback" in result.stderr:
        raise RuntimeError(f"{command} failed: {result.stderr}")
    return Cost(seconds, megabytes)


def medians(commands, repeats):
    """In turns, so that a slow spell of the machine falls on all of them."""
    rounds = [[once(command) for command in commands] for _ in range(repeats)]
    return [
        Cost(*map(statistics.median, zip(*costs, strict=True)))
        for costs in zip(*rounds, strict=True)
    ]


def _generators(corpus):
    found = {name: getattr(shapes, name) for name in ("dense", "pytorch", "synthetic")}
    for name, file in {
        "pytorch-upstream": "chakra.0.et",
        "pytorch-modern": "chakra_trace.0.et",
    }.items():
        if corpus and (path := corpus / name / file).exists():
            found[f"{name} tiled"] = lambda count, path=path: shapes.tiling(path, count)
    return found


def _file(options, name, generator, count):
    return shapes.write(options.data / f"{name.replace(' ', '-')}-{count}.et", generator(count))


def commands(options):
    yield (
        "shape",
        "nodes",
        "MB",
        "bare loop",
        "`stats`",
        "`check`",
        "`feed`",
        "`check` memory (allowed)",
    )
    for name, generator in _generators(options.corpus).items():
        counts = [MILLION] if "tiled" in name else [MILLION // 10, MILLION]
        for count in counts + [10 * MILLION] * (name == "synthetic"):
            path = _file(options, name, generator, count)
            ours = [[*APP, command, path] for command in ("stats", "check", "feed")]
            repeats = 1 if count > MILLION else options.repeats
            bare, *costs = medians([[sys.executable, "-c", BARE_LOOP, path], *ours], repeats)
            said = subprocess.run(
                ours[0], capture_output=True, text=True, check=True
            ).stdout.split()
            nodes, data, ctrl = (int(said[index].replace(",", "")) for index in (0, 2, 5))
            allowed = 150 + (120 * nodes + 24 * (data + ctrl)) / 1e6
            times = [f"{cost.seconds:.2f} s, {cost.seconds / bare.seconds:.1f}x" for cost in costs]
            memory = f"{costs[1].megabytes:,.0f} MB ({allowed:,.0f})"
            yield (
                name,
                f"{nodes:,}",
                f"{path.stat().st_size / 1e6:,.0f}",
                f"{bare.seconds:.2f} s",
                *times,
                memory,
            )


def export(options):
    yield "shape, 100,000 nodes", "upstream's jsonizer", "`export` to .json", "times as fast"
    output = options.data / "exported.json"
    for name, generator in _generators(None).items():
        path = _file(options, name, generator, MILLION // 10)
        jsonizer = [sys.executable, "-m", "chakra.src.jsonizer.jsonizer", "--input_filename", path]
        both = [[*jsonizer, "--output_filename", output], [*APP, "export", path, "-o", output]]
        theirs, ours = (cost.seconds for cost in medians(both, options.repeats))
        yield name, f"{theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.1f}"


def scaling(options):
    yield "`check` of", "100,000 records", "1,000,000 records", "ratio"
    for name in ("chain", "fan", "high_ids", "faulty", "damage"):
        paths = [_file(options, name, getattr(shapes, name), n) for n in (MILLION // 10, MILLION)]
        small, large = (
            c.seconds for c in medians([[*APP, "check", p] for p in paths], options.repeats)
        )
        yield name.replace("_", " "), f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}"


def _peak_of_all_processes(command):
    def resident(pid):
        try:
            with (
                open(f"/proc/{pid}/statm") as sizes,
                open(f"/proc/{pid}/task/{pid}/children") as children,
            ):
                return int(sizes.read().split()[1]) + sum(map(resident, children.read().split()))
        except OSError:
            return 0

    peak, start = 0, time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return Cost(time.perf_counter() - start, peak * os.sysconf("SC_PAGE_SIZE") / 1e6)


def ranks(options):
    yield "ranks of 10,000 nodes", "one core", "two cores", "speed-up", "memory, all processes"
    for count in (104, 1024):
        folder = shapes.rank_set(options.data / f"ranks-{count}", count)
        command = [*APP, "check", folder, "--groups", folder / "groups.json", "--strict"]
        pinned = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
        rounds = [
            (once(command, 1), _peak_of_all_processes(pinned + command))
            for _ in range(options.repeats)
        ]
        one, two = (statistics.median(pair[side].seconds for pair in rounds) for side in (0, 1))
        memory = max(pair[1].megabytes for pair in rounds)
        yield f"{count:,}", f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}", f"{memory:,.0f} MB"


def editing(options):
    edits = {
        "one node": ["--where", "id=500000", "--set", "duration=1ms"],
        "all nodes": ["--set", "duration*=2"],
        "drop a tenth": ["--where", "id>100000 and id<=200000", "--drop"],
    }
    yield "`edit` of a million nodes", "`check`", *edits
    for name in ("synthetic", "pytorch"):
        path = _file(options, name, getattr(shapes, name), MILLION)
        runs = [[*APP, "edit", path, "-o", options.data / "edited", *x] for x in edits.values()]
        plain, *costs = (
            x.seconds for x in medians([[*APP, "check", path], *runs], options.repeats)
        )
        yield name, f"{plain:.1f} s", *(f"{each:.1f} s, {each / plain:.1f}x" for each in costs)


def simulation(options):
    yield "ranks of 10,000 nodes", "`check`", "timed `dry-run`", "ratio", "memory, all processes"
    for count in (104, 1024):
        folder = shapes.rank_set(options.data / f"ranks-{count}", count)
        system, network = shapes.ring_configuration(options.data, count)
        given = [folder, "--groups", folder / "groups.json"]
        timed = [*APP, "dry-run", *given, "--system", system, "--network", network]
        rounds = [
            (once([*APP, "check", *given]), _peak_of_all_processes(timed))
            for _ in range(options.repeats)
        ]
        plain, run = (statistics.median(pair[side].seconds for pair in rounds) for side in (0, 1))
        memory = f"{max(pair[1].megabytes for pair in rounds):,.0f} MB"
        yield f"{count:,}", f"{plain:.1f} s", f"{run:.1f} s", f"{run / plain:.2f}", memory


def feeders(options):
    yield "`feed` of a million synthetic nodes", "`window`", "`batch`", "`v3`"
    path = _file(options, "synthetic", shapes.synthetic, MILLION)
    runs = [[*APP, "feed", path, "--feeder", feeder] for feeder in ("window", "batch", "v3")]
    for window in (1 << 20, 4096):
        costs = medians([[*run, "--window", window] for run in runs], options.repeats)
        yield (
            f"window {window:,}",
            *(f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in costs),
        )
