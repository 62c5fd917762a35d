"""The commands that take rank sets. Each `paths` is one path or several, as on the command line."""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from chakra_tui import operations
from chakra_tui.api.traces import Path
from chakra_tui.checks.report import Filter, check_sets
from chakra_tui.checks.rules import RULES, require_known
from chakra_tui.consumers.feeder import DEFAULT_WINDOW
from chakra_tui.fixing import edits
from chakra_tui.fixing.fix import fix as fix_sets
from chakra_tui.reading.containers.discover import ReadOptions, discover
from chakra_tui.trace.rankset import RankSet

Paths = Path | Iterable[Path]


def _sets(
    paths: Paths, ranks: int | None, groups: Path | None, schema: str | None, passes: int
) -> list[RankSet]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    options = ReadOptions(ranks, None if groups is None else os.fspath(groups), schema, passes)
    return discover([os.fspath(path) for path in listed], options)


def check(
    paths: Paths,
    *,
    consumer: str | None = None,
    groups: Path | None = None,
    ranks: int | None = None,
    window: int = DEFAULT_WINDOW,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    strict: bool = False,
    remote_memory: bool = False,
    schema: str | None = None,
    passes: int = 1,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """Files, findings and verdicts. `executor`, such as a process pool, reads ranks in parallel."""
    shown, sets = (
        Filter(consumer, select, ignore, strict),
        _sets(paths, ranks, groups, schema, passes),
    )
    return check_sets(sets, executor, window=window, remote_memory=remote_memory).as_json(shown)


def dry_run(
    paths: Paths,
    *,
    groups: Path | None = None,
    ranks: int | None = None,
    replay: bool = False,
    remote_memory: bool = False,
    schema: str | None = None,
    passes: int = 1,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """Whether ASTRA-sim finishes, stalls or aborts, and why."""
    sets = _sets(paths, ranks, groups, schema, passes)
    found = check_sets(sets, executor, replay=replay, remote_memory=remote_memory, rules=False)
    return found.runs_as_json()


def fix(
    paths: Paths,
    output: Path,
    *,
    consumer: str | None = None,
    groups: Path | None = None,
    ranks: int | None = None,
    window: int = DEFAULT_WINDOW,
    unsafe: bool = False,
    set_missing: Mapping[str, Any] | None = None,
    remote_memory: bool = False,
    schema: str | None = None,
    passes: int = 1,
) -> dict[str, Any]:
    """Write repaired copies into the folder `output`, and check them."""
    shown = Filter(consumer)
    options = edits.Options(consumer, unsafe, edits.parse_assignments(set_missing or {}), window)
    repair = fix_sets(_sets(paths, ranks, groups, schema, passes), os.fspath(output), options)
    remaining = check_sets(repair.sets, window=window, remote_memory=remote_memory)
    return repair.as_json() | {"remaining": remaining.as_json(shown)}


def stats(
    paths: Paths,
    *,
    by: str = "type",
    where: str | None = None,
    attributes: bool = False,
    ranks: int | None = None,
    schema: str | None = None,
    passes: int = 1,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """Counts, time and bytes by a field; with `attributes`, also the attribute census."""
    sets = _sets(paths, ranks, None, schema, passes)
    found = operations.statistics(sets, by, where, attributes, executor)
    return found.value.as_json(by) | {"problems": found.problems}


def traffic(
    paths: Paths,
    *,
    groups: Path | None = None,
    ranks: int | None = None,
    schema: str | None = None,
    passes: int = 1,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """Point-to-point bytes between ranks, and each group's collective volume."""
    found = operations.traffic(
        operations.only_set(_sets(paths, ranks, groups, schema, passes)), executor
    )
    return found.value.as_json() | {"problems": found.problems}


def export(
    path: Path,
    output: Path,
    *,
    to: str | None = None,
    where: str | None = None,
    around: int | None = None,
    depth: int = 2,
    ranks: int | None = None,
    schema: str | None = None,
    passes: int = 1,
) -> dict[str, Any]:
    """Write a trace in another format. The result's `written` lists the files."""
    request = operations.ExportRequest(os.fspath(output), to, where, around, depth)
    found = operations.export_set(
        operations.only_set(_sets(path, ranks, None, schema, passes)), request
    )
    return {"written": found.value, "problems": found.problems}


def explain(rule: str) -> dict[str, str]:
    """A rule's `what`, `why` and `fix`."""
    require_known([rule])
    return {"rule": rule, **RULES[rule]._asdict()}
