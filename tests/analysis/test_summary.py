import chakra_tui
from tests.pytorch import GEMM, training
from tests.support import HOSTILE_NAMES, collective, node, write, write_ranks


def test_steps_phases_tops_and_caveats(cli, tmp_path):
    path = write(tmp_path / "t.0.et", training())
    found = chakra_tui.summary(path)
    assert cli("summary", path, "--format", "json").json == found
    assert (found["ranks"], found["nodes"], found["producer"]) == (1, 31, "PyTorch converter")
    untimed, timed = found["steps"]
    assert (untimed["name"], untimed["cpu_micros"]) == ("ProfilerStep#1", None)
    times = {
        each["name"]: (each["cpu_micros"], each["compute_micros"], each["communication_micros"])
        for each in [timed, *timed["phases"]]
    }
    # The 5,000 us in which the main thread waits for the backward thread are no work.
    assert times == {
        "ProfilerStep#2": (107, 500, 1200),
        "forward": (50, 400, 400),
        "backward": (50, 100, 800),
        "optimizer": (7, 0, 0),
    }
    [kernel] = found["top"]["kernels"]
    assert (kernel["name"], kernel["count"], kernel["duration_micros"]) == (GEMM, 5, 500)
    assert [(each["group"], each["bytes"]) for each in found["top"]["collectives"]] == [
        ("3", 4 << 20),
        ("0", 1024),
    ]
    assert found["caveats"] == [
        "1 of 2 steps has no timings.",
        "CPU time leaves out 5 ms of waiting for the backward thread.",
    ]


def test_a_set_is_counted_whole_and_described_by_one_rank(cli, tmp_path):
    prefix = write_ranks(
        tmp_path,
        [collective(1, micros=0)],
        [collective(1, micros=0), node(2, name="late", micros=0)],
    )
    found = chakra_tui.summary(prefix, rank=1)
    assert (found["ranks"], found["nodes"], found["rank"], found["steps"]) == (2, 3, 1, [])
    assert found["verdicts"] == chakra_tui.check(prefix)["verdicts"]
    assert found["top"]["kernels"][0]["duration_micros"] is None
    assert "No node has a duration" in found["caveats"][0] and "rank 1" in found["caveats"][1]
    assert "there is no rank 5" in cli("summary", prefix, "--rank", 5).err


def test_damage_is_told_and_fails_it(cli, sample):
    result = cli("summary", sample("faults"))
    assert (
        result.status == 1 and "totals lack what was lost" in result.out and "damaged" in result.err
    )


def test_names_stay_text_in_markdown(cli, tmp_path):
    nodes = [node(index + 1, name=name) for index, name in enumerate(HOSTILE_NAMES)]
    out = cli("summary", write(tmp_path / "a.et", nodes), "--top", 9, "--format", "markdown").out
    assert r"| \[pytorch\|profiler\|execution_trace\|process\] | 1 | 1 us |" in out
    assert r"\<b\>\&amp;" in out and out.replace("\n", "").isprintable()


def test_a_public_trace_of_which_one_step_was_timed(corpus):
    found = chakra_tui.summary(corpus / "pytorch-modern")
    assert [each["communication_micros"] for each in found["steps"]] == [None, None, None, 39930]
    assert "3 of 4 steps have no timings." in found["caveats"]
