"""More cores, or more machines, for the calls inside a `with` block."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace

from chakra_tui.errors import TraceError
from chakra_tui.workers.budget import Budget, current, using


@contextmanager
def parallel(jobs: int | None = None, *, scheduler: str | None = None) -> Iterator[None]:
    """Calls inside the block may use `jobs` processes; by default, as many as the commands do.

    With the address of a Dask `scheduler`, the work on each rank runs on its cluster.
    """
    if jobs is not None and jobs < 1:
        raise TraceError("jobs must be at least 1")
    with ExitStack() as stack:
        cluster = None
        if scheduler is not None:
            from chakra_tui.workers.cluster import connected

            cluster = stack.enter_context(connected(scheduler))
        with using(Budget(jobs, cluster=cluster)):
            yield


def spread_over(executor: Executor | None) -> AbstractContextManager[None]:
    return using(replace(current(), executor=executor, cluster=None) if executor else current())
