"""Turns paths, folders, prefixes, globs and archives into rank sets."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from chakra_tui.errors import LimitError, TraceError, naming
from chakra_tui.progress import Cancelled, Progress, silent
from chakra_tui.reading.containers import streams
from chakra_tui.reading.formats import format_of
from chakra_tui.reading.load import open_source, snapshots
from chakra_tui.reading.protobuf.generations import SCHEMAS
from chakra_tui.trace.rankset import MAX_PASSES, MAX_RANKS, Groups, Member, RankSet
from chakra_tui.trace.source import FileIdentity, Source, identity_of

_SUFFIXES = r"(?P<suffix>(?:\.[A-Za-z]\w{0,5}){1,2})"
_RANKED = re.compile(r"(?P<prefix>.+)\.(?P<rank>[0-9]{1,18})" + _SUFFIXES, re.S)
_LOOSELY_RANKED = re.compile(r"(?P<prefix>.*?)[_-]?(?P<rank>[0-9]{1,5})" + _SUFFIXES, re.S)
_GROUPS_NAMES = ("comm_group.json", "comm_groups.json", "groups.json")
_TRACE_NAME = re.compile(r"\.e[tg](\.(gz|xz|zst))?\Z", re.I)


@dataclass(frozen=True)
class ReadOptions:
    ranks: int | None = None
    groups: str | None = None
    schema: str | None = None
    passes: int = 1

    def __post_init__(self) -> None:
        if self.schema not in (None, *SCHEMAS):
            raise TraceError(f"the schema must be one of {', '.join(SCHEMAS)}")
        if not 1 <= self.passes <= MAX_PASSES:
            raise TraceError(f"the number of passes must be from 1 to {MAX_PASSES:,}")
        if self.ranks is not None and self.ranks < 1:
            raise TraceError("the number of ranks must be at least 1")
        if self.ranks is not None and self.ranks > MAX_RANKS:
            raise LimitError(f"{self.ranks:,} ranks are past the limit of {MAX_RANKS:,}")


def family_of(path: str) -> tuple[str, str, int] | None:
    """Prefix, suffix and rank of a name such as `PREFIX.3.et`."""
    match = _RANKED.fullmatch(os.path.basename(path))
    if not match:
        return None
    prefix = os.path.join(os.path.dirname(path), match["prefix"])
    return prefix, match["suffix"], int(match["rank"])


def discover(
    paths: Sequence[str],
    options: ReadOptions = ReadOptions(),
    progress: Progress = silent,
) -> list[RankSet]:
    if not paths:
        raise TraceError("no path was given")
    finder = _Finder(options, progress, alone=len(paths) == 1)
    for path in paths:
        finder.add(os.fspath(path))
    groups = finder.read_groups(options.groups) if options.groups else None
    sets = finder.sets()
    inputs = finder.inputs(sets)
    return [
        replace(
            found,
            groups=groups,
            groups_beside=None if groups else finder.beside(found),
            inputs=inputs,
        )
        for found in sets
    ]


def groups_of(rank_set: RankSet, path: str) -> Groups:
    """The groups file at `path`, which may lie in the same archive as the set."""
    from chakra_tui.reading.json.groups import read_groups

    opener = rank_set.archived.get(path)
    return read_groups(path, opener() if opener else None)


class _Finder:
    def __init__(self, options: ReadOptions, progress: Progress, alone: bool) -> None:
        self._options, self._progress, self._alone = options, progress, alone
        self._members: dict[str, Member] = {}
        self._archived: dict[str, Member] = {}
        self._for_every_rank: set[str] = set()  # files that each describe a whole run
        self._named: list[str] = [options.groups] if options.groups else []
        self._passed_over: list[str] = []  # files beside the traces that are none

    def _member(self, path: str) -> Member:
        return Member(path, schema=self._options.schema, passes=self._options.passes)

    def add(self, path: str) -> None:
        self._named.append(path)
        if os.path.isdir(path):
            self._add_traces(map(self._member, _files_in(path)), path)
        elif path == streams.STDIN or os.path.exists(path):
            self._add_file(path)
        elif ranked := _with_prefix(path):
            self._add_traces(map(self._member, ranked), path)
        elif matches := sorted(glob.glob(path)):
            self._add_traces((self._member(m) for m in matches if os.path.isfile(m)), path)
        elif self._alone or family_of(path) is None:
            raise TraceError(f"{path}: no such file, folder or rank prefix")
        else:
            self._members[path] = self._member(path)

    def _add_traces(self, members: Iterable[Member], where: str) -> None:
        found = []
        for member in members:
            if self._is_trace(member):
                found.append(member)
            else:
                self._passed_over.append(member.path)
        if not found:
            raise TraceError(f"{where}: it holds no Chakra trace")
        self._members.update({member.path: member for member in found})

    def _is_trace(self, member: Member) -> bool:
        """A file named like a trace is kept even if it is none, so that its error is seen."""
        if os.path.basename(member.path).startswith("."):
            return False
        if _TRACE_NAME.search(member.path):
            return True
        calls = 0

        def impatient(fraction: float) -> None:
            nonlocal calls
            self._progress(0.0)
            if (calls := calls + 1) > 200:
                raise Cancelled

        try:
            first = next(snapshots(member, impatient))
        except TraceError:
            return False
        except Cancelled:
            self._progress(0.0)
            return False
        return len(first) > 0

    def _add_file(self, path: str) -> None:
        member = self._member(path)
        is_pipe = path == streams.STDIN or not os.path.isfile(path)
        # Among many, a file named like a trace is first opened when it is read.
        if is_pipe or self._alone or not _TRACE_NAME.search(path):
            try:
                source = open_source(member, self._progress)
                archive = streams.archive_kind(source)
                if not archive and format_of(source).form.describes_every_rank:
                    self._for_every_rank.add(path)
            except TraceError:
                if self._alone or is_pipe:
                    raise
            else:
                if archive:
                    return self._add_archive(path, source, archive)
                if is_pipe:
                    member = replace(member, opener=partial(_same, source))
        self._members[path] = member
        family = family_of(path)
        if family and self._alone and self._options.ranks and path not in self._for_every_rank:
            # The simulator would find the file's siblings, so they are not missing.
            prefix, suffix, _ = family
            for sibling in _ranks_of(prefix, suffix):
                self._members.setdefault(sibling, self._member(sibling))

    def _add_archive(self, path: str, source: Source, kind: streams.ArchiveKind) -> None:
        from chakra_tui.reading.containers import archives

        inside = {
            name: replace(self._member(name), opener=opener)
            for name, opener in archives.members(source, kind).items()
        }
        self._archived.update(inside)
        self._add_traces(inside.values(), path)

    def sets(self) -> list[RankSet]:
        families: dict[tuple[str, str], list[Member]] = {}
        for prefix, suffix, member in self._ranked():
            siblings = families.setdefault((prefix, suffix), [])
            siblings.append(member)
        return [self._set(prefix, members) for (prefix, _), members in sorted(families.items())]

    def _ranked(self) -> Iterable[tuple[str, str, Member]]:
        loose: dict[tuple[str, str], dict[int, Member]] = {}
        seen = set()
        for path, member in self._members.items():
            family = None if path in self._for_every_rank else family_of(path)
            match = _LOOSELY_RANKED.fullmatch(os.path.basename(path))
            if family and family not in seen:
                seen.add(family)
                yield family[0], family[1], replace(member, rank=family[2])
                continue
            if match and not family and path not in self._for_every_rank:
                prefix = os.path.join(os.path.dirname(path), match["prefix"] or "trace")
                siblings = loose.setdefault((prefix, match["suffix"]), {})
                if siblings.setdefault(int(match["rank"]), member) is member:
                    continue
            yield _stem(path), path, member
        for (prefix, suffix), siblings in loose.items():
            for rank, member in siblings.items():
                # `run1.et` beside `run2.et` is no rank set; with a rank 0 it is one, misnamed.
                if 0 in siblings and len(siblings) > 1:
                    yield prefix, suffix, replace(member, rank=rank)
                else:
                    yield _stem(member.path), member.path, member

    def _set(self, prefix: str, members: list[Member]) -> RankSet:
        members.sort(key=lambda member: member.rank)
        ranks = self._options.ranks
        if ranks is None and len(members) > 1:
            ranks = members[-1].rank + 1
            if ranks > MAX_RANKS:
                raise LimitError(f"{members[-1].path}: past the limit of {MAX_RANKS:,} ranks")
        elif ranks is not None and members[0].path in self._for_every_rank:
            members = [replace(members[0], rank=rank) for rank in range(ranks)]
        elif ranks is not None:
            members = [member for member in members if member.rank < ranks] or members[:1]
        archived = {path: m.opener for path, m in self._archived.items() if m.opener}
        first = members[0].path
        is_sole_rank = ranks is None and first not in self._named and bool(family_of(first))
        return RankSet(prefix, tuple(members), ranks, is_sole_rank=is_sole_rank, archived=archived)

    def read_groups(self, path: str) -> Groups:
        from chakra_tui.reading.json.groups import read_groups

        for name, member in self._archived.items():
            if not os.path.exists(path) and (name == path or name.endswith("/" + path)):
                return read_groups(name, open_source(member))
        return read_groups(path)

    def beside(self, found: RankSet) -> str | None:
        return next(filter(self._holds_groups, _usual_groups_paths(found)), None)

    def _holds_groups(self, path: str) -> bool:
        if path not in self._archived and not os.path.isfile(path):
            return False
        from chakra_tui.reading.json.groups import holds_groups

        try:
            return holds_groups(open_source(self._archived.get(path) or Member(path)))
        except TraceError:
            return False

    def inputs(self, sets: Sequence[RankSet]) -> frozenset[FileIdentity]:
        """What was named, every rank of its set, and every groups file that lies with them."""
        paths = [*self._named, *self._members]
        families = {family[:2] for path in self._named if (family := family_of(path))}
        for prefix, suffix in families:
            # A folder that cannot be listed hides the other ranks, but not the one that was named.
            with suppress(TraceError):
                paths += _ranks_of(prefix, suffix)
        nearby = {path for found in sets for path in _usual_groups_paths(found)}
        nearby.update(path for path in self._passed_over if path.endswith(".json"))
        for path in nearby:
            # Under such a name even a malformed file is meant to hold the groups.
            if os.path.basename(path) in _GROUPS_NAMES or self._holds_groups(path):
                paths.append(path)
        identities = (identity_of(0 if path == streams.STDIN else path) for path in paths)
        return frozenset(identity for identity in identities if identity)


def _usual_groups_paths(found: RankSet) -> list[str]:
    folder = os.path.dirname(found.prefix)
    return [found.prefix + ".json", *(os.path.join(folder, name) for name in _GROUPS_NAMES)]


def _same(source: Source) -> Source:
    return source


def _stem(path: str) -> str:
    if path == streams.STDIN:
        return "stdin"
    return os.path.splitext(re.sub(r"\.(gz|xz|zst)\Z", "", path))[0]


def _files_in(folder: str) -> list[str]:
    with naming(folder), os.scandir(folder or ".") as entries:
        names = [e.name for e in entries if e.is_file() or (e.is_symlink() and not e.is_dir())]
    return [os.path.join(folder, name) for name in sorted(names)]


def _with_prefix(prefix: str) -> list[str]:
    folder = os.path.dirname(prefix)
    if not os.path.isdir(folder or "."):
        return []
    wanted = os.path.basename(prefix).removesuffix(".")
    return [
        path
        for path in _files_in(folder)
        if (family := family_of(path)) and os.path.basename(family[0]) == wanted
    ]


def _ranks_of(prefix: str, suffix: str) -> list[str]:
    return [path for path in _with_prefix(prefix) if path.endswith(suffix)]
