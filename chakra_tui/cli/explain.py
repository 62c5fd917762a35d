from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from chakra_tui.checks.rules import RULES, require_known
from chakra_tui.cli.terminal import paint, show, show_json, wrapped


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rule", nargs="?", metavar="RULE", help="without one, all rules are listed")
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(arguments: Namespace) -> int:
    names = [arguments.rule] if arguments.rule else list(RULES)
    require_known(names)
    if arguments.format == "json":
        rules = [{"rule": name, **RULES[name]._asdict()} for name in names]
        show_json(rules[0] if arguments.rule else {"rules": rules})
    elif arguments.rule:
        show(_page(arguments.rule))
    else:
        show(line for name in names for line in wrapped(RULES[name].what, f"{name:<24}", " " * 24))
    return 0


def _page(name: str) -> Iterator[str]:
    rule = RULES[name]
    yield paint(name, "bold")
    for label, words in (("What", rule.what), ("Why", rule.why), ("Fix", rule.fix)):
        yield from wrapped(words, f"{label + ':':<6}", " " * 6)
