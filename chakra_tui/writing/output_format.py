"""What an export needs to know of a format."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from chakra_tui.writing.selection import Selection


@dataclass(frozen=True, kw_only=True)
class OutputFormat:
    """It has one of the two writers: for a file of each rank, or for one file of all."""

    suffixes: tuple[str, ...]  # the usual one first
    write: Callable[[Selection], Iterator[bytes]] | None = None
    write_set: Callable[[Iterable[Selection]], Iterator[bytes]] | None = None
    marks_findings: bool = False
    lists_parents: bool = False  # by their ids, whether or not they are written too
    is_for_simulator: bool = False  # which wants PREFIX.RANK for every rank, however alike or few
    has_times: bool = False  # under a time model
