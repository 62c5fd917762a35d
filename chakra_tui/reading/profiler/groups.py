"""What a profile says of its run: its rank, and the process groups that it is in."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from chakra_tui.trace.pytorch.communication import listed_groups
from chakra_tui.trace.rankset import MAX_RANKS

DEFAULT_GROUP = "0"
# PyTorch counts its groups from 0, and never gets this far.
_FIRST_FREE = 1_000_000


@dataclass
class Run:
    rank: int | None = None
    world_size: int | None = None
    groups: dict[str, Sequence[int]] = field(default_factory=dict)  # by PyTorch's names
    has_subgroups: bool = False

    @staticmethod
    def of(header: Mapping[str, Any]) -> "Run":
        info = header.get("distributedInfo")
        if not isinstance(info, dict):
            return Run()
        groups = listed_groups(info.get("pg_config"))
        has_subgroups = max(len(groups), _count(info.get("pg_count")) or 0) > 1
        return Run(_count(info.get("rank")), _count(info.get("world_size")), groups, has_subgroups)

    def number_of(self, name: str) -> str:
        """The simulator wants numbers, and every rank must arrive at the same by itself.

        It miscounts the collectives of its group 0 among others, so that one is then listed too.
        """
        if name == DEFAULT_GROUP:
            return str(_FIRST_FREE) if self.has_subgroups and name in self.groups else name
        if name.isascii() and name.isdecimal() and len(name) < 7:
            return name
        return str(_FIRST_FREE + 1 + zlib.crc32(name.encode(errors="replace")) % 2**30)

    def numbered(self) -> dict[str, Sequence[int]]:
        """What a groups file must list."""
        numbered = {self.number_of(name): members for name, members in self.groups.items()}
        return {number: members for number, members in numbered.items() if number != DEFAULT_GROUP}


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < MAX_RANKS else None
