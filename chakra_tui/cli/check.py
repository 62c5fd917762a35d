from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from chakra_tui import text
from chakra_tui.checks.report import Check, Filter, SetReport, check_sets
from chakra_tui.checks.rules import RULES
from chakra_tui.checks.workers import process_pool
from chakra_tui.cli import arguments as common
from chakra_tui.cli.terminal import paint, progress_bar, show, show_json, wrapped
from chakra_tui.trace.finding import ASTRA_SIM, CONSUMER_TITLES, SEVERITIES, Finding, Place

_SHOWN_PLACES = 3


def _rules(word: str) -> list[str]:
    return [rule.strip() for rule in word.split(",") if rule.strip()]


def add_arguments(parser: ArgumentParser) -> None:
    common.add_sets(parser)
    common.add_judging(parser)
    for flag, what in (("--select", "only these rules"), ("--ignore", "not these rules")):
        parser.add_argument(
            flag, type=_rules, action="extend", default=[], metavar="R,...", help=what
        )
    parser.add_argument("--strict", action="store_true", help="exit 1 on warnings too")
    common.add_format(parser, "github")


def run(arguments: Namespace) -> int:
    shown = Filter(arguments.consumer, arguments.select, arguments.ignore, arguments.strict)
    sets = common.sets_of(arguments)
    with process_pool(sets) as pool, progress_bar("checking") as progress:
        check = check_sets(
            sets, pool, progress, window=arguments.window, remote_memory=arguments.remote_memory
        )
    if arguments.format == "json":
        show_json(check.as_json(shown))
    elif arguments.format == "github":
        show(map(_annotation, check.findings(shown)))
    else:
        show(report_lines(check, shown))
    return common.status(check.unreadable, shown.fails(check.findings(shown)))


def _annotation(finding: Finding) -> str:
    def escaped(words: str, also: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in "%" + also else c for c in text.safe(words))

    level = "notice" if finding.severity == "note" else finding.severity
    more = f" ({finding.count:,} in all)" if finding.count > 1 else ""
    message = f"{finding.message}{more}. {RULES[finding.rule].fix}"
    file = escaped(finding.places[0].file, ":,")
    return f"::{level} file={file},title={finding.rule}::{escaped(message)}"


def _place(place: Place) -> str:
    node = [] if place.node is None else [f"node {place.node}"]
    offset = [] if place.offset is None else [f"byte {place.offset:,}"]
    return text.safe(": ".join(filter(None, [place.file, ", ".join(node + offset)])))


def _finding(finding: Finding) -> Iterator[str]:
    label = f"{finding.severity}[{finding.rule}]"
    first, *rest = wrapped(finding.message, f"{label}: ", "    ")
    yield paint(label, finding.severity) + first[len(label) :]
    yield from rest
    for place in islice(finding.places, _SHOWN_PLACES):
        yield f"  {paint('-->', 'dim')} {_place(place)}"
    if max(finding.count, len(finding.places)) > min(len(finding.places), _SHOWN_PLACES):
        yield f"      {max(finding.count, len(finding.places)):,} in all"
    yield from wrapped(RULES[finding.rule].fix, "  fix: ", "       ")
    yield ""


def _verdicts(report: SetReport, shown: Filter) -> Iterator[str]:
    summaries, rank_set = report.summaries, report.rank_set
    facts = [text.plural(len(summaries), "rank")] if not rank_set.is_lone else []
    facts.append(text.plural(sum(each.nodes for each in summaries), "node"))
    tally = Counter(each.severity for each in shown.apply(report.findings))
    counts = [text.plural(tally[name], name) for name in SEVERITIES if tally[name]]
    yield (
        paint(text.safe(rank_set.title), "bold")
        + f": {', '.join(facts + (counts or ['no findings']))}"
    )
    if rank_set.groups_beside:
        yield from wrapped(f"A groups file lies beside it: --groups {rank_set.groups_beside}", "  ")
    for consumer, verdict in report.verdicts.items():
        if shown.consumer in (None, consumer):
            if consumer == ASTRA_SIM:
                verdict += f" [{report.job.setup.brief}]"
            yield from wrapped(verdict, f"{CONSUMER_TITLES[consumer]}: ", "  ")


def report_lines(check: Check, shown: Filter) -> Iterator[str]:
    for index, report in enumerate(check.reports):
        yield from [""] * bool(index)
        for finding in shown.apply(report.findings):
            yield from _finding(finding)
        yield from _verdicts(report, shown)
