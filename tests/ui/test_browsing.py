import asyncio
import os
import threading

import pytest

from chakra_tui import text
from chakra_tui.schema import messages as m
from chakra_tui.service import opening
from chakra_tui.ui.session import Preferences
from tests.support import CASES, HOSTILE_NAMES, encode, node, record, write


async def test_the_inspector_shows_what_is_stored_and_what_a_feeder_reads(browse):
    async with browse(CASES / "feeder/comm_size_uint64.et", (80, 30)) as user:
        assert "ETFeeder reads 0" not in user.screen
        await user.press("j tab z")
        assert (
            "comm_size  uint64 212480  ETFeeder reads 0" in user.screen
            and "207.5 KiB" in user.screen
        )
        assert "ETFeeder: uninitialised; batch: 5 (BROADCAST); ASTRA-sim: throws" in user.screen
        await user.press("r")
        assert "uint64_val = 212480" in user.screen and "length prefix" in user.screen
        await user.press("r H")
        assert 'version    string "0.0.4"' in user.screen


async def test_parents_are_links_and_history_goes_both_ways(browse, tmp_path):
    async with browse(write(tmp_path / "a.et", [node(1), node(2), node(3, 1)])) as user:
        await user.enter(":", "3")
        await user.press("tab j j j j y enter")
        assert (user.selected, user.app.clipboard) == (1, "n1")
        await user.press("left_square_bracket")
        assert user.selected == 3
        await user.press("right_square_bracket")
        assert user.selected == 1


async def test_a_huge_header_and_a_huge_fan_scroll_to_their_ends(browse, tmp_path):
    header = m.Header(attr=[m.Attribute(name="input", string_val="line\n" * 400_000 + "the end")])
    nodes = [node(10_001, *range(1, 10_001)), *map(node, range(1, 10_001))]
    async with browse(write(tmp_path / "a.et", nodes, record(header))) as user:
        await user.press("tab G")
        assert "n10000" in user.screen
        await user.press("H G")
        assert "the end" in user.screen


async def test_search_as_you_type_and_its_repeat(browse):
    async with browse("faults") as user:
        await user.press("slash g e l u")
        assert user.selected == 15
        await user.press("escape")
        assert user.selected == 1
        await user.enter("slash", "Gelu")
        await user.press("n n N")
        assert user.selected == 34 and "Match 2 of 24" in user.screen


async def test_dependency_trees_open_lazily_and_mark_shared_nodes_and_cycles(browse, tmp_path):
    nodes = [node(1), node(2, 1, 3), node(3, 2), node(4, 1)]
    async with browse(write(tmp_path / "a.et", nodes), (80, 40)) as user:
        await user.press("t l l l l")
        lines = user.screen.split("\n")[2:7]
        assert [line.split()[-3:][0] for line in lines[1:4]] == ["shared", "n3", "cycle"]
        await user.press("h h h J")
        assert user.selected == 4
        await user.press("t")
        assert "parents" in user.screen


async def test_the_call_hierarchy_and_groups_reveal_the_selection(browse):
    async with browse("faults") as user:
        await user.enter(":", "11")
        await user.press("t t t h")
        assert user.selected == 10 and "call hierarchy" in user.screen
        await user.press("t h h")
        assert "COMM_COLL_NODE" in user.screen and "55 nodes" in user.screen


async def test_the_filter_counts_keeps_context_and_points_at_a_slip(browse):
    async with browse("faults") as user:
        await user.enter("ampersand", "type=COLX")
        prompt, pointer = user.screen.split("\n")[-2:]
        assert "did you mean COLL?" in pointer and pointer.index("^") == prompt.index("COLX")
        await user.press("end ctrl+u f i tab")
        await user.pilot.press(*"attr-t")
        await user.press("tab enter")
        assert "3 matches" in user.screen and user.selected == 11
        assert user.browser.view.outline.items.tolist() == [9, 10, 11, 18, 19, 20, 27, 28, 29]
        await user.press("ctrl+f")
        assert user.session.filter is None


async def test_findings_lead_to_nodes_and_to_the_marked_byte_from_any_view(browse):
    async with browse("faults") as user:
        await user.press("5 e")
        assert "7a[ff]72" in user.screen
        await user.press("e e")
        assert user.selected == 289
        await user.press("E")
        assert user.selected == 74
        await user.press("shift+tab j j space")
        assert "Fix: `fix` stores `comm_size`" in user.screen
        await user.press("G")
        while "node 20," not in user.browser.findings.current.parts[0][0]:
            await user.press("k")
        await user.press("enter")
        assert user.selected == 20


async def test_hostile_names_stay_text_in_every_view(browse, tmp_path):
    nodes = [
        node(i + 1, *[i] * bool(i), name=name, pg_name=name, type=m.COLL)
        for i, name in enumerate(HOSTILE_NAMES)
    ]
    async with browse(write(tmp_path / "[b]\x1b[31m.et", nodes), (160, 50)) as user:
        for name in HOSTILE_NAMES:
            assert text.safe(name) in user.screen
        for keys in ("e", "j j r", "2 l l", "3", "4", "5 t", "6", "7", "8", "9", "f", "1 j y", "o"):
            await user.press(keys)
            assert (user.screen + user.app.clipboard).replace("\n", "").isprintable(), keys


async def test_profiler_names_are_shown_whole(browse, corpus):
    async with browse(corpus / "pytorch-modern/chakra_trace.0.et") as user:
        assert user.screen.count("[pytorch|profiler|execution_trace|process]") >= 2


async def test_rows_are_usable_while_loading_and_cancelling_keeps_them(
    browse, tmp_path, monkeypatch
):
    release, real = threading.Event(), opening.snapshots

    def held(member, progress):
        for trace in real(member, progress):
            yield trace
            release.wait()

    monkeypatch.setattr(opening, "snapshots", held)
    path = write(tmp_path / "a.et", [node(i, i + 1) for i in range(1, 20_000)])
    async with browse(path, wait=False) as user:
        arrived = asyncio.Event()
        user.session.listeners.append(lambda topic: arrived.set())
        while user.session.trace is None:
            await arrived.wait()
            arrived.clear()
        await user.pilot.press("j", "j")
        assert user.selected == 3 and "load" in user.app.jobs.running
        await user.pilot.press("escape")
        release.set()
        await user.press("G")
        assert 1000 < user.selected < 19_999 and "partly read" in user.screen
        assert user.session.findings == []


async def test_the_loader_folds_ranks_completes_paths_and_returns_after_an_error(
    browse, sample, monkeypatch
):
    folder = sample("sound")
    (folder / "junk.et").write_bytes(b"\xff" * 300)
    monkeypatch.chdir(folder.parent)
    async with browse() as user:
        await user.press("s tab")
        assert "train.[0-7].et" in user.screen and "8 ranks, 42" in user.screen
        await user.press("j enter")
        assert "junk.et: not a Chakra trace" in user.screen and user.browser is None
        await user.press("backspace t enter")
        assert "rank 0 of 8" in user.screen and "U uses comm_groups.json" in user.screen
        await user.press("U")
        assert user.session.report.run.outcome == "finishes"
        await user.press("o escape")
        assert "rank 0 of 8" in user.screen


@pytest.mark.parametrize("change", ["has grown", "has shrunk", "was replaced", "was deleted"])
async def test_a_file_that_changes_gives_a_message_and_never_wrong_data(browse, tmp_path, change):
    path = write(tmp_path / "a.et", map(node, range(1, 200)))
    async with browse(path) as user:
        if change == "was deleted":
            path.unlink()
        elif change == "was replaced":
            os.replace(write(tmp_path / "b", [node(1, name="other")]), path)
        else:
            path.write_bytes(
                encode(node(i, name="other") for i in range(1, 400 if "grown" in change else 9))
            )
        user.browser.check_file()
        await user.press("G")
        assert f"a.et {change}. Press R" in user.screen and "other" not in user.screen
        await user.press("5 t 6 8 1 R")
        assert ("no such file" if change == "was deleted" else "other") in user.screen


async def test_help_footer_palette_and_zoom(browse):
    async with browse("faults") as user:
        assert "t tree" in user.screen and "space details" not in user.screen
        await user.press("shift+tab z")
        assert "space details" in user.screen and "Inspector" not in user.screen
        await user.press("question_mark")
        assert "Preview a fix for this finding" in user.screen
        await user.press("escape")
        await user.press("ctrl+p t i m e l i n e enter")
        assert "GPU stream 7" in user.screen


async def test_ascii_mode_draws_nothing_else(browse):
    async with browse("sound", preferences=Preferences(ascii_only=True)) as user:
        for keys in ("t", "2", "5", "6", "8", "9", "0", "question_mark"):
            await user.press(keys)
            assert user.screen.isascii(), keys
