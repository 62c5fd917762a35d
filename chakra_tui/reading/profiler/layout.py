"""Tells the profiler's files from other JSON, by their first keys."""

import re
from contextlib import suppress
from enum import Enum
from typing import Any

from chakra_tui.errors import LimitError
from chakra_tui.reading.input_format import Head
from chakra_tui.reading.json.cursor import JsonCursor, JsonSyntaxError


class Layout(Enum):
    """With the key of its one long list."""

    KINETO = "traceEvents"
    HOST = "nodes"


_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_KINETO_KEYS = {"deviceProperties", "distributedInfo", "baseTimeNanoseconds", "record_shapes"}


def layout_of(head: Head) -> Layout | None:
    if not _START.match(head.text):
        return None
    keys, first = _beginning(head.text)
    if Layout.KINETO.value in keys or keys & _KINETO_KEYS or is_event(first):
        return Layout.KINETO
    if {"schema", "pid"} <= keys or is_host_node(first):
        return Layout.HOST
    return None


def is_event(item: Any) -> bool:
    return isinstance(item, dict) and "ph" in item and ("ts" in item or "pid" in item)


def is_host_node(item: Any) -> bool:
    if not isinstance(item, dict) or "id" not in item:
        return False
    return {"rf_id", "parent"} <= item.keys() or (
        "attrs" in item and isinstance(item.get("ctrl_deps"), int)
    )


def _beginning(text: str) -> tuple[set[str], Any]:
    """The outermost keys, and the first element of the long list, as far as the text goes."""
    cursor, keys = JsonCursor("", iter([text]), len), set[str]()
    with suppress(JsonSyntaxError, LimitError):
        if cursor.take("["):
            return keys, cursor.value()
        cursor.take("{")
        while cursor.peek() == '"':
            keys.add(key := cursor.value())
            cursor.take(":")
            if key in (each.value for each in Layout) and cursor.take("["):
                return keys, cursor.value()
            cursor.value()
            cursor.take(",")
    return keys, None
