"""The file loader: browse folders or type a path. Rank files are folded into one set."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from textual.screen import Screen
from textual.widget import Widget

from chakra_tui import text
from chakra_tui.errors import TraceError, naming
from chakra_tui.progress import Progress
from chakra_tui.reading.containers.discover import ReadOptions
from chakra_tui.reading.containers.names import family_of
from chakra_tui.service.opening import OpenRequest, find_sets
from chakra_tui.trace.rankset import RankSet
from chakra_tui.ui import keys
from chakra_tui.ui.jobs import Jobs
from chakra_tui.ui.listing import Entry, Listing, paragraph
from chakra_tui.ui.pane import Bar, Pane, key
from chakra_tui.ui.prompt import LineInput, path_completions


class Choice(NamedTuple):
    name: str  # as typed
    label: str
    size: str
    paths: list[str]  # empty for a folder


def folder_choices(folder: str, progress: Progress) -> list[Choice]:
    folders = []
    families: dict[tuple[str, str], list[tuple[int, str, int]]] = {}
    with naming(folder or "."), os.scandir(os.path.expanduser(folder) or ".") as entries:
        for entry in entries:
            progress(0.0)
            if entry.is_dir():
                folders.append(Choice(entry.name + os.sep, entry.name + os.sep, "", []))
                continue
            with suppress(OSError):
                size = entry.stat().st_size
                prefix, suffix, rank = family_of(entry.name) or (entry.name, "", 0)
                families.setdefault((prefix, suffix), []).append((rank, entry.path, size))
    files = []
    for (prefix, suffix), members in families.items():
        ranks, paths, sizes = zip(*sorted(members), strict=True)
        if len(members) > 1:
            label = f"{prefix}.[{text.clip(','.join(text.spans(ranks)), 24)}]{suffix}"
            files.append(
                Choice(prefix, label, f"{len(ranks):,} ranks, {text.size(sum(sizes))}", list(paths))
            )
        else:
            name = os.path.basename(paths[0])
            files.append(Choice(name, name, text.size(sizes[0]), list(paths)))
    return [Choice("../", "../", "", []), *sorted(folders), *sorted(files)]


class Loader(Screen[None], inherit_bindings=False):
    HELP = (
        "Choose a trace, or type a path: a file, a folder, a glob, an archive or a rank prefix. "
        "Files named PREFIX.RANK.et open together as one set."
    )
    BINDINGS = [
        key("down", "move(1)", "Down", "choose", "↑↓"),
        key("up", "move(-1)", "Up"),
        key("pagedown", "move(10)", "Down ten lines"),
        key("pageup", "move(-10)", "Up ten lines"),
        key("f1", "app.help", "Help", "help"),
        key("escape", "leave", "Back to the open trace, or quit", "close"),
    ]

    def __init__(
        self,
        jobs: Jobs,
        options: ReadOptions,
        opened: Callable[[RankSet], None],
        folder: str = "",
        sets: Sequence[RankSet] = (),
        message: str = "",
    ) -> None:
        super().__init__()
        self._jobs, self._options, self._opened, self._sets = jobs, options, opened, sets
        self.input, self.list = LineInput(), Pane("Open a trace", id="files")
        self.input.complete, self.list.can_focus = path_completions, False
        self.input.fill(os.path.join(folder, "") if folder.isprintable() else "")
        self.message, self._typed = message, self.input.value
        self._listed: tuple[str, list[Choice]] | None = None
        self._problem = Pane("Cannot open it", id="problem")
        self._problem.can_focus = self._problem.has_cursor = False
        self.list.keeps_cursor = True

    def compose(self) -> Iterator[Widget]:
        hints = [(" Enter", "bold"), (" open ", "dim"), (" Tab", "bold"), (" complete ", "dim")]

        def footer(width: int) -> Entry:
            entry = keys.footer(self, width)
            return entry._replace(parts=[*hints, *entry.parts])

        self.input.placeholder = "type a path"
        yield from (self.list, self._problem, self.input, Bar(footer, "footer"))

    def on_mount(self) -> None:
        self.input.edited, self.input.submitted = self._edit, self._submit
        self.set_focus(self.input)
        self.tell(self.message, True)
        self._refresh_list()

    def tell(self, words: str, is_error: bool) -> None:
        self.message, self._problem.display = words, bool(words)
        self._problem.show(lambda width: Listing.of(paragraph(words, width, "bold red")))

    def _edit(self, typed: str) -> None:
        if typed != self._typed:
            self._typed, self._sets = typed, ()
            self.tell("", False)
            self._refresh_list()

    def _refresh_list(self) -> None:
        folder = os.path.dirname(self.input.value)

        def listed(choices: list[Choice]) -> None:
            self._listed = folder, choices
            self._refresh_list()

        if self._sets:
            self.list.note = f"{len(self._sets)} were found; choose one"
            self.list.show(Listing.of(map(self._set_entry, self._sets)), 0)
        elif self._listed is None or self._listed[0] != folder:
            self.list.show(Listing())
            self._jobs.start(
                "list", partial(folder_choices, folder), listed, failed=lambda _: listed([])
            )
        else:
            stem = os.path.basename(self.input.value)
            shown = [c for c in self._listed[1] if _offered(c.name, stem)]
            self.list.note = os.path.abspath(os.path.expanduser(folder))
            first = int(len(shown) > 1 and not stem)
            self.list.show(
                Listing(len(shown), lambda index: self._entry(folder, shown[index])), first
            )

    def _set_entry(self, found: RankSet) -> Entry:
        ranks = text.plural(len(found.members), "rank") if len(found.members) > 1 else ""
        return Entry([(found.title, "")], [(ranks, "dim")], action=partial(self._opened, found))

    def _entry(self, folder: str, choice: Choice) -> Entry:
        if choice.paths:
            action = partial(self._open, [os.path.normpath(path) for path in choice.paths])
        else:
            target = os.path.normpath(os.path.join(folder, choice.name))
            action = partial(self.input.fill, "" if target == "." else os.path.join(target, ""))
            # An input field shows its text as it is, so a hostile name is opened instead.
            action = action if target.isprintable() else partial(self._open, [target])
        return Entry(
            [(choice.label, "" if choice.paths else "bold blue")],
            [(choice.size + " ", "")],
            action=action,
        )

    def _open(self, paths: list[str]) -> None:
        def found(sets: list[RankSet]) -> None:
            if len(sets) == 1:
                return self._opened(sets[0])
            self._sets = sets
            self._refresh_list()

        def failed(error: TraceError) -> None:
            self.tell(str(error), True)

        self._jobs.start(
            "discover",
            lambda p: find_sets(OpenRequest(paths, self._options), p),
            found,
            failed=failed,
        )

    def _submit(self, typed: str) -> None:
        path = os.path.expanduser(typed)
        is_folder = not os.path.basename(path)
        if not self._sets and not is_folder and os.path.isdir(path):
            self.input.fill(os.path.join(typed, ""))
        elif self._sets or (self.list.listing.count and (is_folder or not os.path.exists(path))):
            self.list.action_activate()
        elif path.strip() and path != "-":
            self._open([path])

    def action_move(self, by: int) -> None:
        self.list.action_move(by)

    def action_leave(self) -> None:
        self._jobs.cancel("list", "discover")
        if len(self.app.screen_stack) > 2:
            self.dismiss()
        else:
            self.app.exit()


def _offered(name: str, stem: str) -> bool:
    hidden = name.startswith(".") and name != "../" and not stem
    return name.lower().startswith(stem.lower()) and not hidden
