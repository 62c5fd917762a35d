"""Threads, for work that spends its time in NumPy, which lets others run meanwhile."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from chakra_tui.workers import budget

T = TypeVar("T")
Result = TypeVar("Result")

# With fewer items, starting threads costs more than it saves.
_WORTH_THREADS = 64
# More would only wait for the interpreter, which each needs between its calls.
_MOST_THREADS = 4


def map_in_threads(work: Callable[[T], Result], items: Iterable[T]) -> list[Result]:
    """The threads are gone by the end, so they bar no later fork."""
    listed = list(items)
    if len(listed) >= _WORTH_THREADS and (count := budget.current().workers()) > 1:
        from concurrent.futures import ThreadPoolExecutor

        # RuntimeError: the system allows no more threads.
        with suppress(RuntimeError), ThreadPoolExecutor(min(count, _MOST_THREADS)) as threads:
            return list(threads.map(work, listed))
    return list(map(work, listed))
