"""Making, undoing and keeping edits. They are applied in the background, to temporary copies."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from chakra_tui import text
from chakra_tui.editing.script import Edit, parse_script, script_text
from chakra_tui.errors import TraceError
from chakra_tui.progress import Progress, part, share
from chakra_tui.reading.load import load
from chakra_tui.schema.bulk import Array
from chakra_tui.service.edit import Edited, with_edit
from chakra_tui.service.opening import ConsumerSetup
from chakra_tui.trace.model import TraceModel
from chakra_tui.trace.rankset import RankSet
from chakra_tui.ui.state import loading
from chakra_tui.ui.state.pending import Pending
from chakra_tui.ui.state.rank import RankState
from chakra_tui.ui.state.workspace import QUICK_NODES, Workspace
from chakra_tui.ui.widgets.chooser import Choice, Chooser


class _Applied(NamedTuple):
    results: tuple[Edited, ...]
    error: TraceError | None  # of the edit after those
    shown: RankState | None  # the open rank, read anew


def words_of(edit: Edit) -> str:
    return text.safe(shlex.join(edit.flags()))


def make(workspace: Workspace, edit: Edit, rows: Array | None = None) -> None:
    """`rows` of the open rank are marked at once."""
    pending, rank = workspace.pending, workspace.rank
    _apply(workspace, replace(pending, edits=(*pending.edits, edit.check()), undone=()))
    if rows is not None and rank.trace is not None:
        workspace.rank = replace(rank, edited=(*rank.edited, _ascending(rank.trace.ids[rows])))
    workspace.notify(f"Edit {len(pending.edits) + 1}: {words_of(edit)}. Ctrl+Z undoes it; f saves.")


def _ascending(ids: Array) -> Array:
    return ids if (ids[1:] > ids[:-1]).all() else np.sort(ids)


def undo(workspace: Workspace) -> None:
    pending = workspace.pending
    if not pending.edits:
        return workspace.notify("There is no edit to undo.")
    _apply(workspace, _cut(pending, len(pending.edits) - 1))
    workspace.notify(f"Undone: {words_of(pending.edits[-1])}. Ctrl+Y redoes it.")


def redo(workspace: Workspace) -> None:
    pending = workspace.pending
    if not pending.undone:
        return workspace.notify("There is no edit to redo.")
    first, *rest = pending.undone
    _apply(workspace, replace(pending, edits=(*pending.edits, first), undone=tuple(rest)))
    workspace.notify(f"Redone: {words_of(first)}.")


def rebase(workspace: Workspace, rank_set: RankSet) -> None:
    """The same edits on files that were read anew, or under other groups."""
    pending = workspace.pending
    _apply(workspace, Pending(rank_set, pending.unsaved, (), pending.undone), is_anew=True)


def _cut(pending: Pending, count: int, is_anew: bool = False) -> Pending:
    """Edits that the user once had, and has not undone, stay unsaved work."""
    kept = replace(pending, edits=pending.edits[:count], results=pending.results[:count])
    if is_anew:
        return replace(kept, unfit=pending.edits[count:])
    return replace(kept, undone=(*pending.edits[count:], *pending.undone))


def _apply(workspace: Workspace, pending: Pending, is_anew: bool = False) -> None:
    workspace.pending, rank = pending, workspace.rank
    _keep(workspace, pending.unsaved)
    workspace.edit_jobs.start(
        "edit",
        partial(_applied, pending, workspace.setup, rank),
        partial(_show, workspace, is_anew),
        "editing",
        stopped=partial(_stopped, workspace, is_anew),
        holds_keys=len(rank.trace or ()) * len(pending.base.members) <= QUICK_NODES,
    )


def _applied(
    pending: Pending, setup: ConsumerSetup, rank: RankState, progress: Progress
) -> _Applied:
    results, error, waiting = [*pending.results], None, pending.edits[len(pending.results) :]
    at_hand = (rank.member, rank.trace) if rank.trace and rank.trace.complete else None
    for index, edit in enumerate(waiting):
        before = results[-1] if results else Edited(pending.base)
        stage = share(part(progress, 0, 0.5), index, len(waiting))
        try:
            results.append(with_edit(before, edit, setup, stage, at_hand))
        except TraceError as refusal:
            error = refusal
            break
    members = (results[-1].rank_set if results else pending.base).members
    member = next((each for each in members if each.rank == rank.member.rank), None)
    if member is None or member is rank.member or rank.error:
        return _Applied(tuple(results), error, None)
    trace: TraceModel = load(member, part(progress, 0.5, 1))
    shown = RankState(member, trace, has_calls=loading.link(trace, part(progress, 1, 1)))
    return _Applied(tuple(results), error, shown)


def _show(workspace: Workspace, is_anew: bool, applied: _Applied) -> None:
    pending = _cut(
        replace(workspace.pending, results=applied.results), len(applied.results), is_anew
    )
    workspace.pending = pending
    workspace.show_edited(applied.shown)
    if applied.error:
        _keep(workspace, pending.unsaved)
        head = "Not edited."
        if is_anew:
            head = f"{text.plural(len(pending.unfit), 'edit')} set aside, until R tries again."
        return workspace.notify(f"{head} {applied.error}", severity="error")
    changes = pending.latest.changes.values() if pending.latest else ()
    for warning in [each[-1].description for each in changes if each and each[-1].is_doubtful][:1]:
        workspace.notify(f"Edited: {warning}. Ctrl+Z undoes it.", severity="error")


def _stopped(workspace: Workspace, is_anew: bool) -> None:
    pending = workspace.pending
    workspace.pending = _cut(pending, len(pending.results), is_anew)
    _keep(workspace, workspace.pending.unsaved)
    workspace.show_edited(None)


# Between runs of the app.


def _keep(workspace: Workspace, edits: Sequence[Edit]) -> None:
    if not workspace.address.is_stream:
        title, script = workspace.address.title, script_text(edits) if edits else None
        workspace.environment.save(lambda saved: saved.with_draft(title, script))


def forget(workspace: Workspace) -> None:
    _keep(workspace, ())


def offer_of(workspace: Workspace, draft: str) -> Chooser:
    """Raises TraceError if the draft cannot be read."""
    edits = parse_script(draft, "The unsaved edits").edits
    restore = partial(_apply, workspace, Pending(workspace.pending.base, edits), True)
    return Chooser(
        f"{text.plural(len(edits), 'edit')} of this trace, not saved last time",
        [Choice("Restore", restore), Choice("Discard", partial(forget, workspace))],
        "Esc: ask next time. A new edit replaces them",
    )
