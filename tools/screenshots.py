"""Regenerate screenshots/ from the real app, on the built-in samples."""

import asyncio
import re
import sys
from pathlib import Path
from typing import Any

from textual.pilot import Pilot

from chakra_tui import demo
from chakra_tui.ui.app import ChakraApp

SMALL, LARGE = (80, 24), (132, 36)
# By file name: sample, size and keys.
SHOTS = {
    "browse": ("faults", LARGE, "t t t : 1 1 enter"),
    "small": ("faults", SMALL, "w"),
    "damage": ("faults", SMALL, "e"),
    "feeder": ("faults", LARGE, "2 = 6 4 enter c"),
    "ranks": ("deadlock", SMALL, "3"),
    "deadlock": ("deadlock", (100, 30), "4"),
    "stats": ("sound", SMALL, "5 t t s s"),
    "timeline": ("sound", LARGE, "6 j + + + +"),
    "critical-path": ("sound", SMALL, "7 G"),
    "graph": ("sound", SMALL, ": 2 0 enter 8"),
    "traffic": ("sound", SMALL, "9"),
    "diff": ("deadlock", (100, 24), "0 t 2 enter"),
}


async def settle(pilot: Pilot[Any]) -> None:
    """Wait until no worker runs, those that workers start included."""
    while True:
        await pilot.pause()
        if not any(not worker.is_finished for worker in pilot.app.workers):
            return
        await pilot.app.workers.wait_for_complete()


async def capture(sample: str, size: tuple[int, int], keys: str) -> str:
    app = ChakraApp([demo.rank_set(sample)])
    async with app.run_test(size=size) as pilot:
        await settle(pilot)
        for key in keys.split():
            await pilot.press(key)
            await settle(pilot)
        picture = app.export_screenshot(title="chakra-tui")
    # Self-contained, and the same from run to run.
    picture = re.sub(r"@font-face\s*\{[^}]*\}\s*|<!--.*?-->", "", picture)
    picture = picture.replace("Fira Code,", "DejaVu Sans Mono, Menlo, Consolas,")
    picture = picture.replace("<svg ", '<svg xml:space="preserve" ', 1)
    return re.sub(r"terminal-\d+", "terminal", picture)


def main() -> None:
    folder = Path(
        sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent / "screenshots"
    )
    for name, shot in SHOTS.items():
        (folder / f"{name}.svg").write_text(asyncio.run(capture(*shot)), encoding="utf-8")


if __name__ == "__main__":
    main()
