"""Handles keys strictly in order.

Over a slow link keys arrive in bursts. Textual hands all of a burst to the widget that has the
focus now, though the first key may open a prompt, a view or another screen. So each key waits here
until those before it have had their effect, and then goes straight to its binding.
"""

import asyncio
import time
from typing import Any

from textual import events
from textual.app import App

from chakra_tui.errors import TraceError
from chakra_tui.ui.jobs import JobBoard

# A job that takes longer no longer holds keys back, so that Esc can stop it.
_LONGEST_HOLD = 0.4
_LONGEST_WAIT = 2.0


async def settle(app: App[Any], board: JobBoard) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    while app.screen_stack and time.monotonic() < deadline:
        screen, reached = app.screen, asyncio.Event()
        if not screen.call_later(reached.set):
            return
        try:
            await asyncio.wait_for(reached.wait(), _LONGEST_WAIT)
        except asyncio.TimeoutError:
            return
        young = time.monotonic() - _LONGEST_HOLD
        if any(job.holds_keys and job.started > young for job in board.running):
            await asyncio.sleep(0.001)
        elif screen is app.screen and not any(
            node.message_queue_size for node in screen.walk_children(with_self=True)
        ):
            return


async def run_binding(app: App[Any], key: events.Key) -> bool:
    """Whether the key has one."""
    active = app.screen.active_bindings.get(key.key)
    if active is None or not active.enabled:
        return False
    try:
        await app.run_action(active.binding.action, active.node)
    except TraceError as error:  # any key may read a node, and the file may have changed
        app.notify(str(error), severity="error")
    return True
