"""A node as one line, the same in every list."""

from chakra_tui import text
from chakra_tui.schema import messages as m
from chakra_tui.schema import storage
from chakra_tui.trace.finding import SEVERITIES
from chakra_tui.trace.model import TraceModel
from chakra_tui.ui.listing import SEVERITY_STYLES, Entry, Part
from chakra_tui.ui.session import Session

TYPE_STYLES = {m.COLL: "yellow", m.SEND: "green", m.RECV: "green", m.COMP: "cyan"}
STATE_STYLES = ("dim", "red", "green", "bold yellow", "dim", "magenta")


def measure(trace: TraceModel, row: int) -> str:
    """The size of what a node moves, or else its duration."""
    kind = int(trace.types[row])
    if kind == m.STORAGE and (stored := storage.values_of(trace.node(row)).get(storage.SIZE_FIELD)):
        return text.size(int(stored))
    if kind != m.COMP:
        size = trace.attributes["comm_size" if kind >= m.SEND else "tensor_size"].of(row)
        if type(size) is int:
            return text.size(size)
    return text.duration(int(trace.durations[row])) if trace.durations[row] else ""


def id_width(trace: TraceModel) -> int:
    return max(len(str(trace.ids[-1])), len(str(trace.ids[0])), 2) if len(trace) else 2


def marks(session: Session, row: int) -> list[Part]:
    """E, W or N for the worst finding, and a star on the critical path."""
    levels, critical = session.marks, session.critical_mask
    level = int(levels[row]) if levels is not None and row < len(levels) else len(SEVERITIES)
    parts = [(" ", "")]
    if level < len(SEVERITIES):
        parts = [(SEVERITIES[level][0].upper(), SEVERITY_STYLES[SEVERITIES[level]])]
    return [*parts, ("*" if critical is not None and critical[row] else " ", "magenta")]


def feeder_state(session: Session, row: int) -> Part | None:
    if session.run is None:
        return None
    from chakra_tui.consumers.feeder.run import STATE_NAMES, UNREAD

    record = int(session.run.records.of_rows[row])
    state = UNREAD if record < 0 else session.run.state(session.step, record)
    return STATE_NAMES[state], STATE_STYLES[state]


def node_entry(
    session: Session,
    trace: TraceModel,
    row: int,
    branch: str = "",
    remark: str = "",
    dim: bool = False,
) -> Entry:
    kind, name = int(trace.types[row]), trace.name(row)
    parts = [
        (f"{trace.ids[row]:>{id_width(trace)}} ", ""),
        (f"{m.short_type_name(kind):<5} ", TYPE_STYLES.get(kind, "magenta")),
        (branch, "dim"),
        (name, ""),
    ]
    right = [(remark and remark + " ", "dim"), (measure(trace, row), "")]
    if dim:
        parts, right = ([(words, "dim") for words, _ in each] for each in (parts, right))
    return Entry([*marks(session, row), *parts], right, row, copy=name)
