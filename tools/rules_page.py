"""Write docs/rules.md from the texts that `explain` and the app show."""

import sys
from itertools import groupby
from pathlib import Path

from chakra_tui.rules import RULES

INTRODUCTION = """# Rules

<!-- Written by tools/rules_page.py from the rules' own texts. -->

`chakra-tui explain RULE` prints the same texts. [Commands](commands.md#check) says how a finding
gets its severity.
"""


def page() -> str:
    parts = [INTRODUCTION]
    for section, rules in groupby(RULES.items(), key=lambda item: item[1].family):
        parts.append(f"## {section}\n")
        parts += [f"### {name}\n\n{r.what} {r.why}\n\n**Fix:** {r.fix}\n" for name, r in rules]
    return "\n".join(parts)


if __name__ == "__main__":
    default = Path(__file__).parent.parent / "docs" / "rules.md"
    Path(sys.argv[1] if len(sys.argv) > 1 else default).write_text(page(), encoding="utf-8")
