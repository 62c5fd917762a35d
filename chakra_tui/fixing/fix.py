"""Repairs whole rank sets: their files' names, their groups, and each trace."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from chakra_tui import text
from chakra_tui.checks.rank_rules import colliding_keys
from chakra_tui.errors import LimitError, TraceError
from chakra_tui.fixing.edits import Options, group_names_in
from chakra_tui.fixing.rewrite import Change, repaired
from chakra_tui.progress import Progress, part, silent
from chakra_tui.reading.containers.discover import family_of
from chakra_tui.reading.json.groups import read_groups
from chakra_tui.reading.load import load
from chakra_tui.trace.finding import ASTRA_SIM
from chakra_tui.trace.rankset import Groups, Member, RankSet, leading_integer
from chakra_tui.writing.atomic import Outputs


@dataclass
class Repair:
    """The changes, by the name of the file written, and the sets as they now lie on disk."""

    changes: dict[str, list[Change]] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    sets: list[RankSet] = field(default_factory=list)

    def lines(self) -> list[str]:
        """Each change once, with the files and nodes that it touches."""
        alike: dict[tuple[str, bool], list[tuple[str, Change]]] = {}
        for path, changes in self.changes.items():
            for change in changes:
                alike.setdefault((change.description, change.unsafe), []).append((path, change))
        lines = []
        for (description, unsafe), found in alike.items():
            path, first = found[0]
            files = os.path.basename(path) if len(found) == 1 else f"{len(found):,} files"
            nodes = sum(change.nodes for _, change in found)
            scope = f"{text.plural(nodes, 'node')} in {files}" if nodes else files
            example = "" if first.first_node is None else f", first node {first.first_node}"
            lines.append(f"{'unsafe' if unsafe else 'safe  '}  {description}: {scope}{example}")
        return [text.safe(line) for line in lines + [f"skipped {each}" for each in self.skipped]]

    def as_json(self) -> dict[str, Any]:
        changes = [{"file": p, **c._asdict()} for p, some in self.changes.items() for c in some]
        return {"written": list(self.changes), "changes": changes, "skipped": self.skipped}


def fix(
    sets: Sequence[RankSet], folder: str | None, options: Options, progress: Progress = silent
) -> Repair:
    """With no folder, nothing is written: a preview."""
    if options.assignments and not options.unsafe:
        raise TraceError("--set guesses a value, so it needs --unsafe")
    repair, groups = Repair(), sets[0].groups
    inputs = [member.path for each in sets for member in each.members]
    renamed = {}
    if groups and options.wants("bad-group", ASTRA_SIM):
        renamed = _new_names(groups, sets)
    with Outputs(sets) as outputs:
        outputs.make_folder(folder or "")
        done = 0
        for rank_set in sets:
            members = []
            for member in rank_set.members:
                stage = part(progress, done / len(inputs), (done + 1) / len(inputs))
                done += 1
                try:
                    trace = load(member, part(stage, 0, 0.3))
                except TraceError as error:
                    if isinstance(error, LimitError) or len(repair.skipped) + 1 == len(inputs):
                        raise
                    repair.skipped.append(str(error))
                    continue
                name = _name(rank_set, member)
                changes, chunks = repaired(trace, options, renamed, part(stage, 0.3, 1))
                if name != os.path.basename(member.path):
                    changes.append(Change("use the name that ASTRA-sim expects"))
                members.append(Member(os.path.join(folder or "", name), member.rank))
                repair.changes[members[-1].path] = changes
                if folder is not None:
                    outputs.write(members[-1].path, chunks)
            prefix = os.path.join(folder or "", os.path.basename(rank_set.prefix))
            repair.sets += [RankSet(prefix, tuple(members), rank_set.ranks)] if members else []
        if groups and groups.readable:
            path = _write_groups(groups, renamed, repair, outputs, folder)
        elif groups:
            repair.skipped.append(f"{groups.path}: {groups.malformed}")
    if groups and folder is not None:
        written = read_groups(path) if groups.readable else groups
        repair.sets = [replace(each, groups=written) for each in repair.sets]
    return repair


def _name(rank_set: RankSet, member: Member) -> str:
    if rank_set.is_lone and family_of(member.path) is None:
        return os.path.basename(rank_set.prefix) + ".et"
    rank = family[2] if rank_set.is_lone and (family := family_of(member.path)) else member.rank
    prefix = family[0] if rank_set.is_lone and family else rank_set.prefix
    return f"{os.path.basename(prefix)}.{rank}.et"


def _new_names(groups: Groups, sets: Sequence[RankSet]) -> dict[str, str]:
    """For the keys that ASTRA-sim refuses or confuses, and the names that mean them."""
    keys = groups.refused_keys + [k for some in colliding_keys(groups).values() for k in some[1:]]
    if not keys:
        return {}
    used: set[str] = set()
    for member in (member for each in sets for member in each.members):
        with suppress(TraceError):
            used.update(group_names_in(load(member)))
    taken = {leading_integer(name) for name in (*groups.members, *used)}
    free = (number for number in count(1) if number not in taken)
    renamed = {key: str(number) for key, number in zip(keys, free, strict=False)}
    meant = {name: groups.key_for(name) for name in sorted(used)}
    return renamed | {name: renamed[key] for name, key in meant.items() if key in renamed}


def _write_groups(
    groups: Groups, renamed: dict[str, str], repair: Repair, outputs: Outputs, folder: str | None
) -> str:
    name = os.path.basename(groups.path)
    path = os.path.join(folder or "", "comm_groups.json" if "empty" in name else name)
    changes = repair.changes[path] = [
        Change(f'renumber group "{text.clip(key)}" as "{number}"')
        for key, number in renamed.items()
        if key in groups.members
    ]
    if groups.malformed:
        changes.append(Change("write the groups as plain UTF-8 JSON"))
    entries = (f"  {json.dumps(renamed.get(k, k))}: {ranks}" for k, ranks in groups.members.items())
    if folder is not None:
        outputs.write(path, [("{\n" + ",\n".join(entries) + "\n}\n").encode()])
    return path
