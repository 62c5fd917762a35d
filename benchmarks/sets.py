"""The commands on many ranks."""

import statistics

from benchmarks import shapes
from benchmarks.processes import peak_of_all_processes
from benchmarks.terminal import APP

RANKS = 1024


def _given(options, fate=None):
    name = "-".join(filter(None, [f"ranks-{RANKS}", fate]))
    folder = shapes.rank_set(options.data / name, RANKS, fate=fate)
    return [folder, "--groups", folder / "groups.json"]


def ranks(options):
    yield f"{RANKS:,} ranks of 10,000 nodes", "time", "of the first", "memory, all processes"
    system, network = shapes.ring_configuration(options.data, RANKS)
    sound = _given(options)
    runs = {
        "`check`, sound": ["check", *sound],
        "the same with `--jobs 1`": ["check", *sound, "--jobs", 1],
        "`check`, stalling at its very end": ["check", *_given(options, "stall")],
        "`check`, with an order that timing decides": ["check", *_given(options, "race")],
        "`dry-run` with times, sound": [
            "dry-run",
            *sound,
            "--system",
            system,
            "--network",
            network,
        ],
    }
    rounds = [
        [peak_of_all_processes([*APP, *words]) for words in runs.values()]
        for _ in range(options.repeats)
    ]
    first = statistics.median(costs[0].seconds for costs in rounds)
    for title, costs in zip(runs, zip(*rounds, strict=True), strict=True):
        seconds, memory = (
            statistics.median(x.seconds for x in costs),
            max(x.megabytes for x in costs),
        )
        yield title, f"{seconds:.1f} s", f"{seconds / first:.2f}x", f"{memory:,.0f} MB"
