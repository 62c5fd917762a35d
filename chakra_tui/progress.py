"""How long work reports progress and gets cancelled."""

from collections.abc import Callable

# Called with the fraction done. It cancels the work by raising Cancelled.
Progress = Callable[[float], None]


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


def silent(fraction: float) -> None:
    """The callback for work that nobody watches."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """A callback for one stage, which covers `start` to `end` of the whole."""
    return lambda fraction: progress(start + (end - start) * fraction)


def share(progress: Progress, index: int, count: int) -> Progress:
    """A callback for one of `count` equal stages."""
    return part(progress, index / count, (index + 1) / count)
