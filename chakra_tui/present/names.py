"""Long C++ names, which lose their template arguments before their meaning."""

import re

from chakra_tui import text

_LONGEST = 4000
_SIGNATURE = re.compile(r"\w<|\w\(.*\)$")
_INNERMOST = re.compile(r"<[^<>()]*>|\([^<>()]*\)")
_NAMESPACE = re.compile(r"^(?:\w+::)")
_ARGUMENTS = "\0"


def short_name(name: str, width: int) -> str:
    if len(name) <= width:
        return name
    if _SIGNATURE.search(name[:_LONGEST]) and (bare := _without_brackets(name[:_LONGEST])):
        name = bare
    while len(name) > width and (namespace := _NAMESPACE.match(name)):
        name = name[namespace.end() :]
    return text.clip(name, max(width, 1))


def _without_brackets(name: str) -> str:
    """The function's own name, with a mark where it had template arguments."""
    name, count = text.safe(name).replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = _INNERMOST.subn(lambda found: _ARGUMENTS * found[0].startswith("<"), name)
    words = name.split()
    return words[-1].replace(_ARGUMENTS, "<…>") if words else ""
