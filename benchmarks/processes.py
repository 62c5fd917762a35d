"""Times whole processes, on two cores."""

import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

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


def peak_of_all_processes(command):
    """Sampled, so it may miss a short peak. Pages that processes share count for each."""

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
    pinned = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
    with subprocess.Popen([*pinned, *map(str, command)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.02)
    if process.returncode not in (0, 1):
        raise RuntimeError(f"{command} failed")
    return Cost(time.perf_counter() - start, peak * os.sysconf("SC_PAGE_SIZE") / 1e6)
