"""The edits that are not saved yet."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from chakra_tui.trace.rankset import RankSet

if TYPE_CHECKING:
    from chakra_tui.editing.script import Edit
    from chakra_tui.service.edit import Edited


@dataclass(frozen=True, eq=False)
class Pending:
    base: RankSet  # without any edit
    edits: "tuple[Edit, ...]" = ()
    results: "tuple[Edited, ...]" = ()  # after each edit, as far as they have been applied
    undone: "tuple[Edit, ...]" = ()  # the next to redo comes first
    unfit: "tuple[Edit, ...]" = ()  # that could not be made anew; reloading tries again

    @property
    def unsaved(self) -> "tuple[Edit, ...]":
        return *self.edits, *self.unfit

    @property
    def is_applied(self) -> bool:
        return len(self.results) == len(self.edits)

    @property
    def latest(self) -> "Edited | None":
        return self.results[-1] if self.results else None
