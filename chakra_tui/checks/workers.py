"""Maps per-rank work over an executor, and makes the process pool that the tool itself uses."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from chakra_tui.errors import TraceError
from chakra_tui.progress import Progress, part
from chakra_tui.trace.rankset import Member, RankSet

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")
_MAX_WORKERS = 16
# Below this much input, starting processes costs more than it saves.
_WORTH_A_POOL = 8 << 20
_COST_OF_A_FILE = 64 << 10


def map_ranks(
    work: Callable[..., T],
    members: Sequence[Member],
    argument: Any,
    executor: "Executor | None",
    progress: Progress,
) -> list[T]:
    """`work(member, argument)` for each member; run here, it also gets a progress callback."""
    count = len(members)
    if executor is None or count == 1 or any(member.opener for member in members):
        stages = (part(progress, index / count, (index + 1) / count) for index in range(count))
        return [
            work(member, argument, stage) for member, stage in zip(members, stages, strict=True)
        ]
    from concurrent.futures import BrokenExecutor, TimeoutError

    futures = [executor.submit(work, member, argument) for member in members]
    results: list[T] = []
    try:
        while len(results) < count:
            progress(len(results) / count)
            with suppress(TimeoutError):
                results.append(futures[len(results)].result(timeout=0.1))
    except BrokenExecutor:
        path = members[len(results)].path
        raise TraceError(f"{path}: a worker process died, perhaps for lack of memory") from None
    finally:
        for future in futures[len(results) :]:
            future.cancel()
    return results


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _follow_parent() -> None:
    """A worker leaves signals to its parent, and never outlives it."""
    import multiprocessing
    import signal
    import threading

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def process_pool(sets: Sequence[RankSet], threaded: bool = False) -> Iterator["Executor | None"]:
    """None where a pool would not pay. Pass `threaded` if other threads run, which bars forking."""
    paths = [m.path for each in sets if len(each.members) > 1 for m in each.members]
    weight = sum(os.path.getsize(path) + _COST_OF_A_FILE for path in paths if os.path.isfile(path))
    workers = min(_cores(), _MAX_WORKERS, len(paths))
    if workers < 2 or weight < _WORTH_A_POOL:
        yield None
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context(
        "spawn" if threaded or sys.platform != "linux" else "fork"
    )
    # The resource tracker inherits stderr's descriptor, which a captured stderr lacks.
    with redirect_stderr(sys.__stderr__):
        pool = ProcessPoolExecutor(workers, context, _follow_parent)
    others = set(multiprocessing.active_children())
    try:
        yield pool
    except BaseException:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
