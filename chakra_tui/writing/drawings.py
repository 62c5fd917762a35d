"""The graph as DOT and GraphML, and drawn by Graphviz."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from html import escape

import numpy as np

from chakra_tui import text
from chakra_tui.errors import LimitError, TraceError
from chakra_tui.schema import messages as m
from chakra_tui.trace.finding import rows_in
from chakra_tui.writing.lines import particulars
from chakra_tui.writing.selection import Selection, encoded

MAX_DRAWN_NODES, MAX_DRAWN_EDGES, MAX_LAYOUT_SECONDS = 2000, 5000, 120
_HINT = "draw a neighbourhood with --around ID --depth N, or narrow it with --where"
_COLOURS = {
    m.COMP: "#cfe2f3",
    m.COLL: "#fce5a8",
    m.SEND: "#d4edc9",
    m.RECV: "#e4d7f2",
    m.MEM_LOAD: "#d0eeea",
    m.MEM_STORE: "#d0eeea",
}
_OTHER_COLOUR = "#e8e8e8"
_GRAPHML_KEYS = {
    "node": {"name": "string", "type": "string", "duration_micros": "long", "comm_size": "long"}
    | {"color": "string", "findings": "string"},
    "edge": {"kind": "string", "style": "string"},
}


class _Drawing:
    def __init__(self, selection: Selection) -> None:
        self._selection, trace = selection, selection.trace
        self._shown = np.zeros(len(trace) + 1, bool)  # the last stands for an absent parent
        self._shown[selection.rows] = True
        self._rules: dict[str, np.ndarray] = {}
        for each in selection.findings:
            mask = self._rules.setdefault(each.rule, np.zeros(len(trace), bool))
            mask[rows_in([each], trace.path, len(trace))] = True

    def key(self, row: int) -> str:
        trace = self._selection.trace
        index = trace.graph.index
        return str(trace.ids[row]) + ("" if index.rows[index.keys[row]] == row else f"#{row}")

    def rules(self, row: int) -> str:
        return ", ".join(rule for rule, mask in self._rules.items() if mask[row])

    def edges(self, row: int) -> Iterator[tuple[str, str]]:
        """Each shown parent's key, and the kind of the edge."""
        graph = self._selection.trace.graph
        for kind, parents in (("data", graph.data[row]), ("ctrl", graph.ctrl[row])):
            for parent in dict.fromkeys(parents[self._shown[parents]].tolist()):
                yield self.key(parent), kind


def _label(lines: list[str]) -> str:
    # Graphviz expands both backslash escapes and HTML entities in a label.
    escaped = (
        x.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for x in lines if x
    )
    return "\\n".join(escaped)


def write_dot(selection: Selection) -> Iterator[bytes]:
    drawing = _Drawing(selection)

    def lines() -> Iterator[str]:
        yield "digraph trace {\n  ranksep=0.3; edge [color=gray35, arrowsize=0.7];\n"
        yield '  node [shape=box, style="filled,rounded", fontname=Helvetica, fontsize=10];\n'
        for row, node in selection.nodes():
            key, rules = drawing.key(row), drawing.rules(row)
            facts = [f"{node.id} {m.short_type_name(node.type)}", *particulars(node)]
            facts += [text.duration(node.duration_micros)] if node.duration_micros else []
            label = _label([text.clip(node.name, 60), "  ".join(facts), rules and f"! {rules}"])
            mark = ", color=red, penwidth=2.5" if rules else ""
            colour = _COLOURS.get(node.type, _OTHER_COLOUR)
            yield f'  "{key}" [label="{label}", fillcolor="{colour}"{mark}];\n'
            for parent, kind in drawing.edges(row):
                yield f'  "{parent}" -> "{key}"{" [style=dashed]" if kind == "ctrl" else ""};\n'
        yield "}\n"

    return encoded(lines())


def write_graphml(selection: Selection) -> Iterator[bytes]:
    drawing = _Drawing(selection)

    def data(**entries: object) -> str:
        return "".join(f'<data key="{k}">{escape(str(v))}</data>' for k, v in entries.items())

    def lines() -> Iterator[str]:
        yield '<?xml version="1.0" encoding="UTF-8"?>\n'
        yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
        for owner, keys in _GRAPHML_KEYS.items():
            for name, kind in keys.items():
                yield f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="{kind}"/>\n'
        yield '<graph edgedefault="directed">\n'
        for row, node in selection.nodes():
            key = drawing.key(row)
            content = data(
                name=text.safe(node.name),
                type=m.type_name(node.type),
                duration_micros=node.duration_micros,
                comm_size=selection.trace.comm_sizes[row],
                color=_COLOURS.get(node.type, _OTHER_COLOUR),
                findings=drawing.rules(row),
            )
            yield f'<node id="{key}">{content}</node>\n'
            for parent, kind in drawing.edges(row):
                content = data(kind=kind, style="dashed" if kind == "ctrl" else "solid")
                yield f'<edge source="{parent}" target="{key}">{content}</edge>\n'
        yield "</graph>\n</graphml>\n"

    return encoded(lines())


def draw(selection: Selection, form: str) -> Iterator[bytes]:
    path, nodes = selection.trace.path, len(selection.rows)
    drawing = _Drawing(selection)
    if nodes > MAX_DRAWN_NODES:
        limit = f"{nodes:,} nodes are past the limit of {MAX_DRAWN_NODES:,}"
        raise LimitError(f"{path}: too large to lay out ({limit}); {_HINT}")
    edges = sum(1 for row in selection.rows.tolist() for _ in drawing.edges(row))
    if edges > MAX_DRAWN_EDGES:
        limit = f"{edges:,} edges are past the limit of {MAX_DRAWN_EDGES:,}"
        raise LimitError(f"{path}: too large to lay out ({limit}); {_HINT}")
    program = shutil.which("dot")
    if program is None:
        raise TraceError(
            f"drawing a .{form} needs Graphviz's `dot`; install Graphviz, or export .dot"
        )
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as picture:
        source.writelines(write_dot(selection))
        source.seek(0)
        # Many edges make the default effort take minutes, for a picture that is no clearer.
        effort = ["-Gnslimit=2", "-Gmclimit=0.2", "-Gsplines=line"] if edges > 500 else []
        command = [program, "-q", f"-T{form}", *effort]
        with subprocess.Popen(command, stdin=source, stdout=picture, stderr=subprocess.PIPE) as dot:
            try:
                complaint = _wait(dot, selection)
            finally:
                dot.kill()
        if dot.returncode:
            raise TraceError(f"{path}: Graphviz failed: {text.clip(complaint, 200)}; {_HINT}")
        picture.seek(0)
        yield from iter(lambda: picture.read(1 << 20), b"")


def _wait(dot: "subprocess.Popen[bytes]", selection: Selection) -> str:
    for _ in range(MAX_LAYOUT_SECONDS * 10):
        try:
            return dot.communicate(timeout=0.1)[1].decode(errors="replace")
        except subprocess.TimeoutExpired:
            selection.progress(1.0)
    limit = f"Graphviz ran past the limit of {MAX_LAYOUT_SECONDS} s"
    raise LimitError(f"{selection.trace.path}: too large to lay out ({limit}); {_HINT}")
