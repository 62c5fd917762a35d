import os
from argparse import ArgumentParser, Namespace

from chakra_tui import demo, text
from chakra_tui.cli import browse
from chakra_tui.writing.atomic import Outputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sample",
        nargs="?",
        choices=demo.SAMPLES,
        default="faults",
        help="one rank with several faults, eight ranks with a deadlock, or eight sound ones",
    )
    parser.add_argument("-o", "--output", metavar="DIR", help="write its files instead of browsing")
    browse.add_display(parser)


def run(arguments: Namespace) -> int:
    if not arguments.output:
        return browse.browse([demo.rank_set(arguments.sample)], arguments)
    with Outputs([]) as outputs:
        outputs.make_folder(arguments.output)
        for name, content in demo.files(arguments.sample).items():
            outputs.write(os.path.join(arguments.output, name), [content])
    print(f"Wrote {text.plural(len(outputs.paths), 'file')} to {text.safe(arguments.output)}.")
    return 0
