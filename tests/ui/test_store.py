import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from chakra_tui.errors import TraceError
from chakra_tui.ui.state.saved import Bookmark
from chakra_tui.ui.state.store import Store
from tests.support import ROOT


def mark(store, node):
    store.change(lambda saved: saved.with_bookmark(Bookmark("/t", 0, node, "n", 'a "note" {}')))
    store.write()


def nodes():
    return sorted(each.node for each in Store().saved.bookmarks)


def test_a_file_of_version_1_opens(state_folder):
    (state_folder / "state.json").write_bytes((ROOT / "tests/ui/state-1.json").read_bytes())
    saved = Store().saved
    assert saved.bookmarks == (Bookmark("/traces/train", 3, 1449, "ncclDevKernel", "slow"),)
    assert (saved.theme, saved.columns, saved.queries) == ("light", ("id", "name"), ("type=COLL",))
    [visit] = saved.visits
    assert (visit.address.options.groups, visit.position.node) == ("/traces/groups.json", 1449)


def test_apps_that_write_at_once_keep_each_others_bookmarks():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(mark, [Store() for _ in range(12)], range(12)))
    assert nodes() == list(range(12))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 3],
        lambda data: b"",
        lambda data: b"\xff" * 99,
        lambda data: b"[" * 99_999,
        lambda data: data.replace(b'"queries": []', b'"queries": 7'),
    ],
)
def test_a_damaged_file_loses_no_bookmark_and_is_set_aside(state_folder, damage):
    for node in (1, 2):
        mark(Store(), node)
    path = state_folder / "state.json"
    path.write_bytes(damaged := damage(path.read_bytes()))
    mark(Store(), 3)
    assert nodes() == [1, 2, 3]
    assert [each.read_bytes() for each in state_folder.glob("state.damaged-*")] == [damaged]


def test_without_the_spare_the_bookmarks_that_are_whole_are_saved(state_folder):
    for node in (1, 2):
        mark(Store(), node)
    (state_folder / "state.spare.json").unlink()
    path = state_folder / "state.json"
    path.write_text(path.read_text().partition('"theme"')[0])
    assert nodes() == [1, 2]


def test_a_later_versions_file_is_left_alone(state_folder):
    (state_folder / "state.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(TraceError, match="a later version"):
        mark(Store(), 1)
    assert json.loads((state_folder / "state.json").read_text()) == {"version": 2}


def test_what_could_not_be_written_is_written_later(state_folder):
    state_folder.rmdir()
    state_folder.write_text("")
    store = Store()
    with pytest.raises(TraceError):
        mark(store, 1)
    state_folder.unlink()
    mark(store, 2)
    assert nodes() == [1, 2]
