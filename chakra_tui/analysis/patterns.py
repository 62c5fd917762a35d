"""Users' regular expressions, which are given only so much time."""

import re
import time

import regex

_SECONDS = 3.0
# On top of that, for each text and for each of its characters: many times what a sound one needs.
_SECONDS_A_TEXT, _SECONDS_A_CHARACTER = 50e-6, 1e-6
# The engine unrolls counted repeats when it compiles, and that cannot be stopped.
_MOST_UNROLLED = 100_000
_TOKEN = re.compile(r"\\.|\{\s*([0-9]{1,30})[0-9\s,]*\}|.", re.S)


class PatternError(Exception):
    pass


class Pattern:
    """Case matters only if the expression has a capital."""

    def __init__(self, expression: str) -> None:
        if _unrolled_length(expression) > _MOST_UNROLLED:
            raise PatternError(f"its counted repeats are past the limit of {_MOST_UNROLLED:,}")
        # `\S` and the like are no capitals.
        plain = re.sub(r"\\.", "", expression)
        try:
            self._compiled = regex.compile(expression, regex.I if plain == plain.lower() else 0)
        except (regex.error, OverflowError, RecursionError, ValueError, KeyError) as error:
            reason = getattr(error, "msg", error)
            raise PatternError(
                f"this is no regular expression ({reason}); a bare word matches as it stands"
            ) from None
        self._seconds_left = _SECONDS

    def is_in(self, text: str) -> bool:
        self._seconds_left += _SECONDS_A_TEXT + _SECONDS_A_CHARACTER * len(text)
        # Time saved on easy texts must not add up to a long wait on a hard one.
        allowed = min(self._seconds_left, _SECONDS + _SECONDS_A_CHARACTER * len(text))
        start = time.thread_time()
        try:
            found = self._compiled.search(text, timeout=max(allowed, 1e-6), concurrent=True)
        except (TimeoutError, MemoryError):
            raise PatternError(
                f"this regular expression ran past the time limit of {_SECONDS:g} s; "
                "avoid a repeat inside a repeat, as in (a+)+"
            ) from None
        self._seconds_left -= time.thread_time() - start
        return found is not None


def _unrolled_length(expression: str) -> float:
    """About how long it gets with each `{n}` written out."""
    lengths, last = [0.0], 0.0  # of each open bracket so far, and of the latest item
    for token in _TOKEN.finditer(expression):
        if lengths[-1] > _MOST_UNROLLED:
            break
        if token[1]:
            count = max(int(token[1]), 1)
            lengths[-1] += last * (count - 1)
            last *= count
        elif token[0] == "(":
            lengths.append(0.0)
        else:
            last = lengths.pop() if token[0] == ")" and len(lengths) > 1 else 1.0
            lengths[-1] += last
    return sum(lengths)
