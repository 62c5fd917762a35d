from collections.abc import Iterator

import click

from chakra_tui import text
from chakra_tui.cli import options as common
from chakra_tui.cli.command import command
from chakra_tui.cli.options import WORKERS
from chakra_tui.cli.tables import table
from chakra_tui.cli.terminal import (
    BOLD,
    DIM,
    ERROR,
    GOOD,
    paint,
    progress_bar,
    show,
    show_json,
    warn,
    wrapped,
)
from chakra_tui.consumers.astra.simulator import RunOutcome
from chakra_tui.present import dry_run as wording
from chakra_tui.rules.judging import SetReport
from chakra_tui.service.check import DryRunRequest, dry_run
from chakra_tui.service.opening import ConsumerSetup, OpenRequest
from chakra_tui.trace.notices import Notice

_SHOWN_ROWS, _SHOWN_CHAINS = 20, 5


@command(
    "dry-run", "dry-run traces/ --groups groups.json", "dry-run traces/train --ranks 8 --replay"
)
@common.sets()
@click.option("--replay", is_flag=True, help="Replay mode: every node is a timer.")
@common.remote_memory
@common.output_format()
def run(inputs: OpenRequest, replay: bool, remote_memory: bool, form: str) -> int:
    """Predict whether ASTRA-sim finishes, stalls or aborts."""
    request = DryRunRequest(
        common.sets_in(inputs), ConsumerSetup(remote_memory=remote_memory), replay
    )
    with progress_bar("simulating") as progress:
        result = dry_run(request, progress, WORKERS)
    if form == "json":
        show_json(wording.dry_run_json(result))
    else:
        for index, report in enumerate(result.reports):
            if index:
                show([""])
            show(_lines(report))
    warn([*result.notices, *(Notice(each.reason) for each in result.unreadable)])
    return 2 if result.unreadable else int(result.fails)


def _lines(report: SetReport) -> Iterator[str]:
    result = report.run
    style = GOOD if result.outcome is RunOutcome.FINISHES else ERROR
    for line in wrapped(f"{result.path}: ASTRA-sim {wording.summary(result)}", "", "  "):
        yield paint(line, style)
    if result.symptom:
        yield f"Its message contains: {result.symptom}"
    for note in wording.notes(report):
        label = "warning: " if note.kind is wording.NoteKind.RACE else ""
        yield from wrapped(note.text, label, "  ")
    if rows := wording.rank_rows(result):
        yield ""
        heading = ("ranks", "done", "nodes", "time" if result.time_ns else "")
        yield from table(heading, rows[:_SHOWN_ROWS])
        if len(rows) > _SHOWN_ROWS:
            yield f"and {len(rows) - _SHOWN_ROWS:,} more; see --format json"
    for chain in result.chains[:_SHOWN_CHAINS]:
        yield ""
        if result.outcome is RunOutcome.STALLS:
            yield paint(f"{wording.chain_title(chain)}:", BOLD)
            for _, words in wording.chain_lines(chain, _SHOWN_ROWS):
                yield from wrapped(words, "  ", "      ")
        yield from wrapped(wording.chain_advice(chain), "  fix: ", "       ")
    if (more := len(result.chains) - _SHOWN_CHAINS) > 0:
        yield f"\nand {text.plural(more, 'more cause')}; see --format json"
    yield ""
    for line in wrapped(f"Assumes {wording.assumptions(result.configuration)}."):
        yield paint(line, DIM)
