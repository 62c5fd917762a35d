"""Picks the writer for a format, and the names of the files."""

import os
from collections.abc import Iterable, Iterator
from importlib import import_module

from chakra_tui.errors import TraceError
from chakra_tui.trace.rankset import RankSet
from chakra_tui.writing.atomic import STDOUT, Outputs
from chakra_tui.writing.selection import Selection

# Modules are imported on use, to keep the start of every other command quick.
_WRITERS = {
    "et": "et",
    "json": "json_text",
    "jsonl": "json_text",
    "jsonizer": "json_text",
    "csv": "table",
    "dot": "drawings",
    "graphml": "drawings",
}
_PICTURES = ("svg", "png", "pdf")
FORMATS = (*_WRITERS, *_PICTURES, "perfetto")
MARKS_FINDINGS = ("dot", "graphml", *_PICTURES)


def format_for(path: str, wanted: str | None) -> str:
    form = (wanted or os.path.splitext(path)[1][1:]).lower()
    form = {"gv": "dot", "ndjson": "jsonl"}.get(form, form)
    if form not in FORMATS:
        raise TraceError(
            f"{path}: cannot tell the format; choose one of {', '.join(FORMATS)} with --to"
        )
    return form


def _chunks(selection: Selection, form: str) -> Iterator[bytes]:
    if form in _PICTURES:
        from chakra_tui.writing.drawings import draw

        return draw(selection, form)
    writer = getattr(import_module(f"chakra_tui.writing.{_WRITERS[form]}"), f"write_{form}")
    chunks: Iterator[bytes] = writer(selection)
    return chunks


def export(
    selections: Iterable[Selection], path: str, form: str, rank_set: RankSet, ranked: bool
) -> list[str]:
    """Returns the files written. With `ranked`, `a.et` becomes `a.0.et`, `a.1.et` and so on."""
    stem, suffix = os.path.splitext(path)
    with Outputs([rank_set]) as outputs:
        if form == "perfetto":
            from chakra_tui.writing.perfetto import write_perfetto

            outputs.write(path, write_perfetto(selections))
        elif ranked and path == STDOUT:
            raise TraceError("a rank set is written as a file for each rank; name one with -o")
        else:
            for each in selections:
                name = f"{stem}.{each.rank}{suffix}" if ranked else path
                outputs.write(name, _chunks(each, form))
    return outputs.paths
