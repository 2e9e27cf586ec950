"""A job that is stopped and resumed leaves what an unbroken one does."""

import signal
from pathlib import Path

import pytest
import torch

import torch_sarsa as ts
from command_line import document, refusal, resume_line, run
from run_folders import assert_same_folder, assert_same_learning, in_small_chunks, scalars, signal_after
from torch_sarsa.scoring.greedy import GreedyScorer
from toy_environments import Corridor

pytestmark = pytest.mark.usefixtures("workdir", "no_figures")

SMALL = "--runs 3 --curve-points 10"


def stopped(line, chunks, number=signal.SIGINT, steps=37):
    """Return the message of a command that gets a signal after so many chunks."""
    with pytest.MonkeyPatch.context() as patch:
        signal_after(patch, chunks, number, steps)
        return run(line, code=128 + number).stderr


@pytest.mark.parametrize(
    "options",
    [
        "cliff --episodes 10 --epsilon 1/episode",
        "FrozenLake-v1 --steps 500 --algo q-learning --double --alpha 1/visits^0.8 --dtype float32",
        "windy --steps 500 --n-step 4 --policy softmax",
        "cliff --steps 500 --lam 0.9 --trace true-online --alpha linear:0.2:0",
        "maze --steps 500 --planning-steps 3 --policy ucb --algo expected-sarsa",
        "mountain-car --steps 500 --max-episode-steps 40 --no-score",
    ],
)
def test_a_job_stopped_twice_ends_with_the_same_bits(options):
    run(f"train {options} {SMALL} --out whole")

    message = stopped(f"train {options} {SMALL} --out 'in parts'", chunks=4)
    message = stopped(resume_line(message), chunks=3, number=signal.SIGTERM)
    run(resume_line(message))

    assert_same_folder("in parts", "whole")


def test_a_sweep_of_several_batches_resumes_wherever_it_stopped():
    line = "train gridworld --alpha 0.1,0.3,0.5 --runs 5 --steps 300 --curve-points 3 --memory 0.008"
    counts = []
    with pytest.MonkeyPatch.context() as patch:
        in_small_chunks(patch, counts.append)
        run(f"{line} --out whole")
    assert len(list(Path("whole/tables").iterdir())) > 3

    # The last chunk is one of the winner's fresh runs.
    for chunks in (1, len(counts) // 3, len(counts) * 2 // 3, len(counts)):
        message = stopped(f"{line} --out after{chunks}", chunks)
        assert document(f"show after{chunks}")["comparison"] is None
        run(resume_line(message))
        assert_same_folder(f"after{chunks}", "whole")


@pytest.mark.parametrize("work", ["exactly", "score"], ids=["while learning", "at the end"])
def test_a_signal_cuts_scoring_short_and_loses_nothing(work):
    line = f"train cliff --episodes 10 {SMALL}"
    run(f"{line} --out whole")

    def interrupted(*_):
        signal.raise_signal(signal.SIGINT)
        raise AssertionError("scoring went on")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GreedyScorer, work, interrupted)
        message = run(f"{line} --out parts", code=130).stderr
    assert list(Path("parts/tables").iterdir())
    run(resume_line(message))

    assert_same_folder("parts", "whole")


def test_the_signal_handlers_are_put_back():
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

    stopped(f"train cliff {SMALL} --out run", chunks=1)

    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before


def test_resuming_a_finished_job_makes_its_reports_again():
    for out in ("run", "kept"):
        run(f"train cliff --episodes 10 {SMALL} --out {out}")
    for name in ("summary.json", "curves.csv", "study.toml"):
        Path("run", name).unlink()

    run("resume run")

    assert_same_folder("run", "kept")


def test_an_extended_job_equals_one_that_had_the_larger_budget():
    options = {"runs": 3, "epsilon": "exp:1:0.9:0.1", "curve_points": "all"}
    ts.train("cliff", episodes=10, out="run", **options)

    extended, direct = ts.resume("run", episodes=30), ts.sweep("cliff", episodes=30, **options)

    assert_same_learning(extended, direct)
    assert extended[0].summary()["final_return"] == direct[0].summary()["final_return"]
    assert [step for step, _ in scalars("run")["sarsa"]["return/mean"]] == list(range(1, 31))


def test_a_linear_schedule_keeps_its_horizon_when_the_job_is_extended():
    ts.train("cliff", episodes=10, runs=3, epsilon="linear:1:0.2", out="run")

    (result,) = ts.resume("run", episodes=20)

    assert result.settings.epsilon == "linear:1:0.2:10"
    assert result.curves["rates/epsilon"][10:].tolist() == pytest.approx([0.2] * 10)
    assert_same_learning([result], ts.sweep("cliff", episodes=20, runs=3, epsilon="linear:1:0.2:10"))


def test_an_alpha_that_has_reached_0_must_be_replaced():
    before = ts.train("cliff", episodes=10, runs=3, alpha="linear:0.5:0", out="run").q.clone()

    assert "Give a new one, such as --alpha" in refusal("resume run --episodes 20")
    run(resume_line(stopped("resume run --episodes 20 --alpha 0.25", chunks=2)))

    (result,) = ts.load("run")
    assert result.curves["rates/alpha"][10:].tolist() == [0.25] * 10
    assert not torch.equal(result.q, before)
    assert "its alpha was linear:0.5:0 up to 10 episodes" in Path("run/study.toml").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--episodes 5", "budget is 10 episodes"),
        ("--steps 5000", "Give --episodes 10, or a larger total"),
        ("--episodes 20 --steps 20", "not both"),
        ("--alpha 0.2", "only where the budget is extended"),
        ("--episodes 20 --alpha 1.5", "at most 1"),
        ("--episodes ten", "whole number"),
        ("--episodes 99999999999", "points at most"),
        ("--algo q-learning", "This run's algo is sarsa"),
        ("--env Taxi-v4", "cannot be changed"),
    ],
)
def test_a_bad_extension_leaves_the_folder_as_it_was(options, cause):
    ts.train("cliff", episodes=10, runs=3, curve_points="all", out="run")

    assert cause in refusal(f"resume run {options}")


def test_an_extension_too_large_to_hold_leaves_the_folder_as_it_was(monkeypatch):
    ts.train("cliff", episodes=10, runs=3, curve_points="all", out="run")
    monkeypatch.setattr("torch_sarsa.study.plan.free_memory", lambda: 2**20)

    assert "of memory is free" in refusal("resume run --episodes 100000")


def test_a_live_job_keeps_its_tables_and_counts_and_starts_a_new_episode():
    line = (
        "train toy_environments:Forbidden-v0 --action-mask --steps 200 --curve-points 4 --alpha 0.5 --out run"
    )
    message = stopped(line, chunks=3)

    assert "Name it again with --env" in refusal("resume run")
    run(resume_line(message))

    (result,) = ts.load("run")
    # 111 steps are 55 episodes and half of one, which is dropped. The other 89 finish 44.
    assert result.scores["steps"].tolist() == [200] * 3
    assert result.scores["episodes"].tolist() == [99] * 3
    assert [step for step, _ in scalars("run")["sarsa"]["return/mean"]] == [50, 100, 150, 200]


def test_a_job_on_an_environment_from_python_says_how_to_resume_in_python(monkeypatch):
    with monkeypatch.context() as patch:
        signal_after(patch, 2, signal.SIGINT)
        with pytest.raises(KeyboardInterrupt, match=r"torch_sarsa.resume\('run', env=...\)"):
            ts.train(Corridor, steps=200, runs=2, out="run")

    with pytest.raises(ts.InputError, match="can serve one run, not 2"):
        ts.resume("run", env=Corridor())
    assert ts.resume("run", env=Corridor)[0].scores["greedy_return"].tolist() == [-2, -2]
