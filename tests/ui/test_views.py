import json
import random

import pytest
from textual.binding import Binding

from chakra_tui.ui.browser import VIEWS
from tests.support import CASES, collective, node, send, write, write_ranks


async def test_the_feeder_steps_both_ways_and_the_tree_shows_the_states(browse):
    async with browse(CASES / "feeder/diamond.et") as user:
        await user.press("2 l l l")
        at_three = user.screen
        assert "0 unread  1 blocked  1 ready  1 in flight  1 done" in at_three
        await user.press("l l h h h h h l l l")
        assert user.screen == at_three
        await user.press("1")
        assert [line[3:13].strip() for line in user.screen.split("\n")[2:6]] == [
            "done",
            "in flight",
            "ready",
            "blocked",
        ]
        await user.press("full_stop")
        assert user.selected == 3


async def test_any_mix_of_steps_gives_the_screen_that_stepping_forward_gives(browse):
    async with browse(CASES / "feeder/forward_refs.et") as user:
        await user.press("2")
        await user.enter("equals_sign", "2")
        view, screens = user.browser.view, {}

        def state():
            return [
                [pane.entry(i).parts for i in range(pane.listing.count)]
                for pane in (*view.lists, view.log_pane, view.gauges)
            ]

        for step in range(len(user.session.run) + 1):
            view.go(step)
            screens[step] = state()
        chance = random.Random(0)
        for _ in range(40):
            await user.pilot.press(
                chance.choice(["l", "h", "h", "full_stop", "comma", "u", "backspace"])
            )
            assert state() == screens[user.session.step]


async def test_a_stall_at_the_users_window_is_explained_and_compared(browse):
    async with browse(CASES / "feeder/parent_behind_window.et", (100, 30)) as user:
        await user.press("2")
        await user.enter("equals_sign", "1")
        await user.press("exclamation_mark")
        assert (
            "stalled after issuing" in user.screen
            and "was finished and removed before" in user.screen
        )
        await user.press("G a")
        assert "Root: parent 1 was finished" in user.screen
        await user.press("t t")
        assert "batch  refused" in user.screen and "They first part after" in user.screen
        await user.press("F F c")
        assert user.session.run.outcome == "drained"


async def test_breakpoints_play_and_going_to_a_step(browse):
    async with browse("faults") as user:
        await user.press("2")
        for query, expected in (("7", 7), ("finding:attr-type", 11), ("name~gelu", 15)):
            await user.enter("b", query)
            await user.press("c")
            assert user.selected == expected and "breakpoint" in user.screen
        await user.press("B")
        await user.enter("number_sign", "100")
        await user.pilot.press("minus", "minus", "space")
        user.browser.view.advance()
        await user.press("space")
        assert 100 < user.session.step < 110 and "playing" not in user.screen
        await user.enter("colon", "200")
        await user.press("C")
        assert "take 200" in user.screen


async def test_a_node_finished_by_hand_changes_the_order(browse, tmp_path):
    async with browse(write(tmp_path / "a.et", [node(1), node(2), node(3, 1), node(4, 2)])) as user:
        await user.press("2")
        await user.enter("i", "2")
        await user.press("l l d")
        assert "finish 2 by hand, which frees 4" in user.screen
        assert user.session.run.issued.tolist() == [1, 2, 4, 3]
        await user.press("backspace")
        assert user.session.run.issued.tolist() == [1, 2, 3, 4]


async def test_ranks_fold_keep_the_cursor_and_lead_to_partners(browse):
    async with browse("sound") as user:
        await user.enter("colon", "112")
        await user.press("greater_than_sign")
        assert (user.session.member.rank, user.selected) == (1, 112)
        await user.press("p")
        assert (user.session.member.rank, user.selected) == (5, 4)
        await user.enter("colon", "13")
        await user.press("p")
        assert (user.session.member.rank, user.selected) == (4, 13)
        await user.press("3")
        assert "0-3" in user.screen and "4-7" in user.screen


async def test_the_first_difference_in_a_group_is_marked(browse, tmp_path):
    ranks = [[collective(1), collective(2, 1, comm_size=size)] for size in (64, 64, 65)]
    async with browse(write_ranks(tmp_path, *ranks), (100, 24)) as user:
        await user.press("3")
        marked = next(line for line in user.screen.split("\n") if "first difference" in line)
        assert "ALL_REDUCE 64" in marked and "ALL_REDUCE 65" in marked


async def test_a_bad_rank_does_not_hide_the_others(browse, tmp_path):
    prefix = write_ranks(tmp_path, [], [node(1, name="visible")])
    (tmp_path / "t.0.et").write_text("hello")
    async with browse(prefix) as user:
        assert "not a Chakra trace" in user.screen
        await user.press("greater_than_sign")
        assert "visible" in user.screen and "missing-rank" in user.screen


async def test_the_dry_run_leads_from_the_hang_to_the_cause(browse):
    async with browse("deadlock", (100, 30)) as user:
        await user.press("4")
        assert "stalls on ranks 0-7" in user.screen and "back to rank 6 node 115" in user.screen
        await user.press("j j j j j j j j j enter")
        assert (user.session.member.rank, user.selected) == (2, 334)
        await user.press("4 t")
        assert "finishes 3,712 nodes on 8 ranks at" in user.screen


async def test_every_figure_of_the_statistics_opens_its_rows(browse):
    async with browse("faults") as user:
        await user.press("5 j enter")
        assert "55 matches for type COMM_COLL_NODE" in user.screen
        await user.press("5 tab tab j")
        assert "odd uint64" in user.screen
        await user.press("enter")
        assert user.session.filter.mask.nonzero()[0].tolist() == [10, 19, 28]


async def test_the_timeline_zooms_pans_and_selects_by_keys_and_mouse(browse):
    async with browse("sound") as user:
        await user.press("6 j l l")
        view = user.browser.view
        assert user.selected == 9 and "exposed" in user.screen and "replay" in user.screen
        await user.press("plus plus right_parenthesis")
        assert view.span == view.timeline.length / 4 and view.start == view.span / 4
        await user.pilot.click("#lanes", (50, 6))
        assert view.timeline.lanes[view.lane].kind == "communication"
        assert abs(view.timeline.starts[user.session.row] - view.time_at(50)) < 1500
        await user.press("t G enter")
        assert user.session.member.rank == 7


async def test_the_critical_path_is_listed_marked_and_asked_about(browse, tmp_path):
    nodes = [node(1), node(2, 1, micros=9), node(3, 1, micros=4), node(4, 2, 3)]
    async with browse(write(tmp_path / "a.et", nodes), (130, 24)) as user:
        await user.press("7 G")
        assert "11 us through 3 nodes" in user.screen
        await user.enter("a", "3")
        assert "from 3 to 4" in user.screen and "by data_deps" in user.screen
        await user.press("1 g j j")
        assert "slack      5 us" in user.screen
        assert [line[2] for line in user.screen.split("\n")[2:6]] == ["*", "*", " ", "*"]


async def test_the_neighbourhood_is_walked_with_the_arrows_and_folds_fans(browse, tmp_path):
    async with browse(
        write(tmp_path / "a.et", [node(1), *(node(i, 1) for i in range(2, 60))])
    ) as user:
        await user.press("8")
        assert "+55" in user.screen
        await user.press("right right right down")
        assert user.selected == 5
        await user.press("up")
        assert user.selected == 1


async def test_the_heat_map_zooms_from_blocks_to_one_pair_and_its_sends(browse, tmp_path):
    ranks = [[node(1), send(2, to=(rank + 1) % 40)] for rank in range(40)]
    async with browse(write_ranks(tmp_path, *ranks)) as user:
        await user.press("9 j l")
        assert "4-7 → 4-7: 192 B" in user.screen
        await user.press("enter l")
        assert "4 → 5: 64 B" in user.screen
        await user.press("enter")
        assert (user.session.member.rank, user.selected) == (4, 2)


async def test_two_ranks_side_by_side(browse):
    async with browse("sound") as user:
        await user.press("0")
        await user.enter("t", "2")
        assert 'pg_name: string "1"' in user.screen and 'pg_name: string "2"' in user.screen


async def test_a_fix_is_previewed_then_written_and_a_view_is_exported(
    browse, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    async with browse("faults") as user:
        await user.press("shift+tab j j j f")
        assert (
            "store `comm_size` as int64: 3 nodes" in user.screen and "repeated" not in user.screen
        )
        assert not list(tmp_path.iterdir())
        await user.press("t")
        await user.enter("equals_sign", "comm_type=0")
        await user.press("s enter")
        assert "No findings remain." in user.screen and (tmp_path / "fixed/demo.0.et").exists()
        await user.press("1")
        await user.enter("ampersand", "type=SEND")
        await user.enter("x", "sends.json")
        assert len(json.loads((tmp_path / "sends.json").read_text())["nodes"]) == 2


@pytest.mark.parametrize(
    "what", ["faults", "deadlock", CASES / "feeder/empty_file.et"], ids=["lone", "set", "empty"]
)
@pytest.mark.parametrize("number", VIEWS)
async def test_every_key_of_every_view_at_the_smallest_size(browse, what, number):
    async with browse(what, (40, 10)) as user:
        await user.press(number)
        view = user.browser.view
        own = [each.key.split(",")[0] for each in view.BINDINGS if isinstance(each, Binding)]
        for key in [*own, "G", "y", "enter", "full_stop", "greater_than_sign"]:
            await user.press(key)
            await user.pilot.press(
                *["escape"] * bool(user.browser.prompt and user.browser.prompt.display), number
            )
        await user.pilot.resize_terminal(160, 50)
        await user.press("tab tab")
        assert user.browser.view is view and "? help" in user.screen


async def test_hidden_views_forget_the_rank_that_was_left(browse, tmp_path):
    prefix = write_ranks(tmp_path, [node(i, *[i - 1] * (i > 1)) for i in range(1, 50)], [node(7)])
    async with browse(prefix) as user:
        await user.press("t G 2 6 7 greater_than_sign 6 2 1")
        assert user.selected == 7 and "n7" in user.screen and "n49" not in user.screen
