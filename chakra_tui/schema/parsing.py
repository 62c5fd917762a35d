"""Parses bytes that may be damaged, alike on each of protobuf's runtimes."""

from typing import Any

from google.protobuf.internal import api_implementation
from google.protobuf.message import DecodeError

from chakra_tui.schema import wire
from chakra_tui.schema.messages import Message

# It accepts what the others refuse, and what our walks cannot follow: a field number of any size.
_IS_LENIENT = api_implementation.Type() == "python"


def parse(message_class: Any, data: bytes) -> Message:
    """Raises one of PARSE_ERRORS."""
    message = message_class.FromString(data)
    if _IS_LENIENT and (fault := wire.first_fault(message_class.DESCRIPTOR, data, 0, len(data))):
        raise DecodeError(fault.reason)
    return message
