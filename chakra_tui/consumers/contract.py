"""What each feeder's getters return for an attribute, given how it is stored."""

from collections.abc import Iterable
from enum import Enum
from typing import Any

from chakra_tui.schema import values
from chakra_tui.schema.messages import BROADCAST, COLL, MEM_LOAD, MEM_STORE, RECV, SEND, Message

FEEDERS = ("window", "batch", "v3")

# Bits and signedness of each numeric getter's result.
RESULT_TYPES = {
    "num_ops": (64, False),
    "tensor_size": (64, False),
    "tensor_loc": (32, False),
    "comm_type": (32, True),
    "comm_size": (64, False),
    "comm_priority": (32, False),
    "comm_src": (32, False),
    "comm_dst": (32, False),
    "comm_tag": (32, False),
}
GETTERS = ("is_cpu_op", *RESULT_TYPES, "pg_name")

NEEDED = {
    COLL: ("comm_type", "comm_size"),
    SEND: ("comm_dst", "comm_size", "comm_tag"),
    RECV: ("comm_src", "comm_size", "comm_tag"),
    MEM_LOAD: ("tensor_size",),
    MEM_STORE: ("tensor_size",),
}
# ASTRA-sim reads these too if they are there, and `is_cpu_op` of every node.
OPTIONAL = {COLL: ("comm_priority", "pg_name"), SEND: ("comm_src",), RECV: ("comm_dst",)}


class NoValue(str, Enum):
    THROWS = "throws"
    UNINITIALISED = "uninitialised"


def _converted(name: str, value: Any) -> Any:
    if name == "pg_name":
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value or ""
    if name == "is_cpu_op":
        return bool(value)
    bits, signed = RESULT_TYPES[name]
    half = signed << (bits - 1)
    return (int(value) + half) % (1 << bits) - half


def _absent(feeder: str, name: str) -> Any:
    if feeder == "v3":
        optional = name in ("is_cpu_op", "tensor_loc", "comm_priority")
        return _converted(name, 0) if optional else NoValue.THROWS
    if feeder == "window" and name not in ("is_cpu_op", "num_ops", "pg_name"):
        return NoValue.UNINITIALISED
    return BROADCAST if name == "comm_type" else _converted(name, 0)


def reads(feeder: str, name: str, attributes: Iterable[Message]) -> Any:
    """The result of a feeder's getter for a node with these attributes."""
    stored = [values.stored(attribute) for attribute in attributes if attribute.name == name]
    if not stored or (feeder != "v3" and name not in values.ACCEPTED_KINDS):
        return _absent(feeder, name)
    if feeder == "v3":
        kind, value = stored[0]
        accepted = values.TEXT_KINDS if name == "pg_name" else values.INTEGER_KINDS
        return _converted(name, value) if kind in accepted else NoValue.THROWS
    kind, value = stored[-1]
    return _converted(name, value if kind == values.ACCEPTED_KINDS[name] else 0)


def describe(name: str, result: Any) -> str:
    """A getter's result as the end of a sentence about the feeder."""
    if isinstance(result, NoValue):
        return "throws" if result is NoValue.THROWS else "reads uninitialised memory"
    label = values.meaning(name, result) if name == "comm_type" else ""
    return f"reads {values.literal(result, 40)}" + (f" ({label})" if label else "")
