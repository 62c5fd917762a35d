"""The chooser of the time model."""

from functools import partial

from textual.widget import Widget

from chakra_tui.analysis.basis import Basis
from chakra_tui.analysis.schedule import supported
from chakra_tui.present.timeline import MODEL_PURPOSES
from chakra_tui.ui.jobs import Jobs
from chakra_tui.ui.state.workspace import Workspace
from chakra_tui.ui.widgets.chooser import Choice, Chooser


def choose_time_model(owner: Widget, jobs: Jobs, workspace: Workspace) -> None:
    def offer(offered: list[Basis]) -> None:
        choices = [
            Choice(
                basis,
                partial(workspace.use_basis, None if basis is offered[0] else basis),
                MODEL_PURPOSES[basis] if basis in offered else "this trace does not support it",
                is_ticked=basis is (workspace.basis or offered[0]),
            )
            for basis in Basis
        ]
        owner.app.push_screen(Chooser("Time model", choices))

    if (trace := workspace.rank.settled) is not None:
        jobs.start("time models", partial(supported, trace), offer, holds_keys=True)
