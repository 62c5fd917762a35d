"""Where the work on each rank runs: here, on the caller's executor, or on a pool of our own."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from chakra_tui.errors import TraceError
from chakra_tui.progress import Progress, share, silent
from chakra_tui.trace.rankset import Member

if TYPE_CHECKING:
    from concurrent.futures import Executor, ProcessPoolExecutor
    from multiprocessing.process import BaseProcess

T = TypeVar("T")
# The rank's file, and the work on it. The work must pickle, unless the file has an opener.
RankTask = tuple[Member, Callable[[Progress], T]]

_MAX_WORKERS = 16
# Below this much input, starting processes costs more than it saves.
_WORTH_A_POOL = 8 << 20
_COST_OF_A_FILE = 64 << 10


@dataclass(frozen=True)
class Workers:
    """By default, all work is done in this thread."""

    executor: "Executor | None" = None
    may_start_pool: bool = False
    has_threads: bool = False  # which bars forking

    def run(self, tasks: Sequence[RankTask[T]], progress: Progress) -> list[T]:
        members = [member for member, _ in tasks]
        can_leave = len(tasks) > 1 and not any(
            member.opener or (member.host and member.host.opener) for member in members
        )
        if can_leave and self.executor:
            return _run_on(self.executor, tasks, progress)
        if can_leave and self.may_start_pool and (count := _workers_worth_starting(members)) > 1:
            with suppress(_NoPool), _process_pool(count, self.has_threads) as (pool, has_lost_one):
                return _run_on(pool, tasks, progress, has_lost_one)
        return [work(share(progress, index, len(tasks))) for index, (_, work) in enumerate(tasks)]


SERIAL = Workers()


class _NoPool(Exception):
    """This system has no semaphores, or allows no more processes or threads."""


def _run_on(
    executor: "Executor",
    tasks: Sequence[RankTask[T]],
    progress: Progress,
    has_lost_one: Callable[[], bool] = lambda: False,
) -> list[T]:
    from concurrent.futures import BrokenExecutor, Future, wait

    futures: list[Future[T]] = []
    results: list[T] = []
    try:
        for _, work in tasks:
            futures.append(executor.submit(work, silent))
        for future in futures:
            progress(len(results) / len(tasks))
            while not wait([future], timeout=0.1).done:
                progress(len(results) / len(tasks))
                if has_lost_one():
                    raise BrokenExecutor
            results.append(future.result())
    except BrokenExecutor:
        member, _ = tasks[len(results)]
        reason = "a worker process died, perhaps for lack of memory"
        raise TraceError(f"{member.path}: {reason}") from None
    except BaseException:
        for future in futures:
            future.cancel()
        raise
    return results


def _workers_worth_starting(members: Sequence[Member]) -> int:
    paths = [member.path for member in members if os.path.isfile(member.path)]
    weight = sum(os.path.getsize(path) + _COST_OF_A_FILE for path in paths)
    return min(_cores(), _MAX_WORKERS, len(paths)) if weight >= _WORTH_A_POOL else 1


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
def _process_pool(
    workers: int, has_threads: bool
) -> Iterator[tuple["Executor", Callable[[], bool]]]:
    """With a test for a dead worker: the pool misses one that dies while it sends a result."""
    import multiprocessing

    others = set(multiprocessing.active_children())

    def own_processes() -> set["BaseProcess"]:
        return set(multiprocessing.active_children()) - others

    pool = None
    try:
        pool = _started_pool(workers, has_threads)
        started = own_processes()
        yield pool, lambda: any(each.exitcode is not None for each in started)
    except BaseException:
        for process in own_processes():
            process.kill()
        if pool:
            # Its reader may wait for the rest of a result, for as long as any writer is left.
            pool._result_queue._writer.close()  # type: ignore[attr-defined]
        raise
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _started_pool(workers: int, has_threads: bool) -> "ProcessPoolExecutor":
    import multiprocessing
    from concurrent.futures import BrokenExecutor

    can_fork = sys.platform == "linux" and not has_threads
    try:
        from concurrent.futures import ProcessPoolExecutor

        context = multiprocessing.get_context("fork" if can_fork else "spawn")
        # The resource tracker inherits stderr's descriptor, which a captured stderr lacks.
        with redirect_stderr(sys.__stderr__):
            pool = ProcessPoolExecutor(workers, context, _follow_parent)
        # Processes and threads start with the first tasks, and only then show whether they can.
        for _ in range(workers):
            pool.submit(int)
    except BrokenExecutor:
        return pool  # the next task meets the same, and tells of it
    except (OSError, ImportError, RuntimeError) as error:
        raise _NoPool from error
    return pool
