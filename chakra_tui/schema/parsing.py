"""Parses bytes that may be damaged, alike on each of protobuf's runtimes."""

from typing import Any

from google.protobuf.internal import api_implementation

from chakra_tui.schema import wire
from chakra_tui.schema.messages import PARSE_ERRORS, Message

# It accepts what the others refuse, and what our walks cannot follow: a field number of any size.
_IS_LENIENT = api_implementation.Type() == "python"


def parsed(message_class: Any, data: bytes) -> Message | None:
    """None if the bytes are no such message."""
    try:
        message = message_class.FromString(data)
    except PARSE_ERRORS:
        return None
    if _IS_LENIENT and wire.first_fault(message_class.DESCRIPTOR, data, 0, len(data)):
        return None
    return message
