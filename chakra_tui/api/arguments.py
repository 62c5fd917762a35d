"""Plain Python arguments as the values that requests hold."""

import os
from collections.abc import Iterable
from typing import TypeVar

from chakra_tui.analysis.basis import Basis
from chakra_tui.errors import TraceError
from chakra_tui.reading.containers.discover import ReadOptions
from chakra_tui.service.opening import OpenRequest, find_sets
from chakra_tui.trace.rankset import RankSet
from chakra_tui.words import Word

Path = str | os.PathLike[str]
W = TypeVar("W", bound=Word)


def sets_of(
    paths: Path | Iterable[Path],
    ranks: int | None = None,
    groups: Path | None = None,
    schema: str | None = None,
    passes: int = 1,
) -> list[RankSet]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    options = ReadOptions(ranks, None if groups is None else os.fspath(groups), schema, passes)
    return find_sets(OpenRequest([os.fspath(path) for path in listed], options))


def basis_of(time: str | None) -> Basis | None:
    return None if time is None else word_of(Basis, time, "time")


def word_of(words: type[W], given: str, what: str) -> W:
    try:
        return words(given)
    except ValueError:
        raise TraceError(f"{what} must be {' or '.join(each.value for each in words)}") from None
