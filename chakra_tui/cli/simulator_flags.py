"""Lets a command stand in for the simulator's program, by translating that one's flags."""

from collections.abc import Container, Iterator

_WORKLOAD, _GROUPS = "--workload-configuration", "--comm-group-configuration"
_MEMORY, _RENDEZVOUS = "--remote-memory-configuration", "--rendezvous-protocol"
_OURS = {
    "--system-configuration": "--system",
    "--network-configuration": "--network",
    _MEMORY: "--memory",
    _GROUPS: "--groups",
}
_WITHOUT_EFFECT = ("--comm-scale", "--compute-scale", "--logging-folder", "--logging-configuration")
_OFF = ("false", "f", "0")


def translated(words: list[str], known: Container[str], warnings: list[str]) -> list[str]:
    """The simulator passes over flags that it does not know, and so does its stand-in."""
    stands_in = any(word.partition("=")[0] == _WORKLOAD for word in words)
    if stands_in and not any(word.partition("=")[0] in (_MEMORY, "--memory") for word in words):
        warnings.append(f"the simulator exits at once without {_MEMORY}; none is assumed here")
    return list(_translate(list(reversed(words)), known, stands_in, warnings))


def _translate(
    rest: list[str], known: Container[str], stands_in: bool, warnings: list[str]
) -> Iterator[str]:
    while rest:
        word = rest.pop()
        flag, equals, value = word.partition("=")
        if word == "--":
            yield from (word, *reversed(rest))
            return
        if flag in (_WORKLOAD, *_OURS, *_WITHOUT_EFFECT) and (equals or rest):
            value = value if equals else rest.pop()
            if flag == _WORKLOAD:
                yield value
            elif flag in _OURS and not (flag == _GROUPS and value == "empty"):
                yield f"{_OURS[flag]}={value}"
        elif flag == _RENDEZVOUS:
            apart = (
                rest.pop() if not equals and rest and rest[-1].lower() in ("true", *_OFF) else ""
            )
            if apart.lower() in _OFF:
                warnings.append(f"`{flag} {apart}` switches it on; write {flag}={apart}")
            yield from ["--rendezvous"] * (value.lower() not in _OFF)
        elif stands_in and flag.startswith("--") and flag not in known:
            warnings.append(f"{flag} is passed over, as the analytical simulator would")
            if not equals and rest and not rest[-1].startswith("-"):
                rest.pop()
        else:
            yield word
