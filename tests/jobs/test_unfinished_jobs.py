"""A job opens as far as it got, and its budget can change without changing what it reports."""

import random
import shutil
import signal
from pathlib import Path

import pytest
import torch

import torch_sarsa as ts
from command_line import document, refusal, resume_line, run
from run_folders import assert_same_learning, in_small_chunks, signal_after
from torch_sarsa.storage.folder import Folder
from toy_environments import Corridor

pytestmark = pytest.mark.usefixtures("workdir", "no_figures")

SMALL = {"runs": 3, "score": False, "alpha": 0.5, "epsilon": 0.3}


def stop(call, *args, chunks, chunk_steps=37, **options):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        signal_after(patch, chunks, signal.SIGINT, chunk_steps)
        call(*args, **options)


def assert_same_scores(result, expected):
    assert torch.equal(result.q, expected.q)
    for name in ("mean_return", "final_return", "episode_length", "episodes", "steps"):
        torch.testing.assert_close(result.scores[name], expected.scores[name], rtol=0, atol=0, equal_nan=True)


def without(folder, unwanted):
    """Save the folder's one batch again, less the tensors that the first release did not write."""
    manifest, (tensors,) = Folder(Path(folder)).read_whole()
    Folder(Path(folder)).save_batch(manifest, 0, {k: x for k, x in tensors.items() if not unwanted(k)})


def test_the_final_return_of_an_extended_job_is_of_its_last_tenth():
    ts.train("cliff", episodes=500, curve_points=10, out="run", **SMALL)

    (extended,) = ts.resume("run", episodes=510)

    every = ts.train("cliff", episodes=510, curve_points="all", **SMALL).returns
    assert extended.scores["final_return"].tolist() == (every[:, 459:].sum(1) / 51).tolist()


@pytest.mark.parametrize(("unit", "first"), [("episodes", 970), ("steps", 950), ("steps", 98_765)])
def test_any_chain_of_extensions_scores_as_an_unbroken_job(unit, first):
    draw, total = random.Random(first), first
    ts.train("cliff", curve_points=3, out="run", **{unit: total}, **SMALL)

    for _ in range(4):
        total += draw.randint(1, total // 12)
        (extended,) = ts.resume("run", **{unit: total})
        assert_same_scores(extended, ts.train("cliff", curve_points=3, **{unit: total}, **SMALL))


def test_a_folder_without_marks_gives_no_final_return_rather_than_a_wrong_one():
    ts.train("cliff", episodes=500, curve_points=10, out="run", **SMALL)
    without("run", lambda key: "marks" in key)

    assert document("resume run --episodes 510")["results"][0]["final_return"] is None
    # This last tenth begins at 504, after marks were first kept.
    assert_same_scores(ts.resume("run", episodes=560)[0], ts.train("cliff", episodes=560, **SMALL))


def test_a_sweep_is_not_ranked_by_a_final_return_that_is_unknown():
    ts.sweep(
        "cliff",
        episodes=500,
        curve_points=10,
        rank_by="final-return",
        out="run",
        **SMALL | {"alpha": [0.1, 0.5]},
    )
    without("run", lambda key: "marks" in key)

    assert "Give --episodes 564," in refusal("resume run --episodes 510")
    assert all(result["final_return"] for result in document("resume run --episodes 564")["results"])


@pytest.mark.parametrize("released", [False, True], ids=["as saved today", "as the first release saved it"])
def test_a_job_stopped_inside_a_bin_opens_as_a_job_of_that_length(released):
    options = SMALL | {"lam": 0.5, "max_episode_steps": 20}
    stop(ts.train, "cliff", steps=1000, curve_points=4, out="run", chunks=10, **options)
    if released:
        without("run", lambda key: not key.startswith("state.") or "marks" in key)

    results, expected = ts.load("run"), ts.train("cliff", steps=370, **options)

    assert results[0].x.tolist() == [250, 370]
    assert "370 of 1,000 steps" in results.progress["text"]
    assert torch.equal(results[0].q, expected.q)
    assert torch.equal(results[0].scores["mean_return"], expected.scores["mean_return"])
    if released:
        assert results[0].scores["final_return"].isnan().all()
    else:
        assert_same_scores(results[0], expected)


def test_a_linear_schedule_is_shown_and_played_at_the_point_that_it_had_reached():
    options = SMALL | {"max_episode_steps": 20}
    stop(ts.train, "cliff", steps=1000, out="run", chunks=10, **options | {"epsilon": "linear:1:0"})
    expected = ts.train("cliff", steps=370, **options | {"epsilon": "linear:1:0:1000"})

    (result,) = ts.load("run")

    assert torch.equal(
        result.evaluate(5, explore=True)["return"], expected.evaluate(5, explore=True)["return"]
    )


def test_a_vast_extension_that_is_stopped_opens_and_can_be_ended():
    before = ts.train("cliff", episodes=50, curve_points=5, out="run", **SMALL).returns.clone()
    stop(ts.resume, "run", episodes=10**9, chunks=3, chunk_steps=500)

    (result,) = ts.load("run")
    done = result.scores["episodes"].int().tolist()
    assert torch.equal(result.returns[:, :5], before)
    assert result.x.tolist() == [10, 20, 30, 40, 50, min(done)]
    for line in ("show run", "eval run --episodes 1"):
        assert f"{min(done)} to {max(done)} of 1,000,000,000 episodes" in run(line).stdout

    assert f"Give --episodes {max(done) + 1}," in refusal(f"resume run --episodes {max(done)}")
    total = max(done) + 1
    assert f"episodes={total} or more" in ts.load("run").progress["text"]
    assert_same_scores(ts.resume("run", episodes=total)[0], ts.train("cliff", episodes=total, **SMALL))
    assert ts.load("run").progress is None


def test_a_curve_ends_where_its_slowest_run_is():
    stop(ts.train, "cliff", episodes=200, curve_points="all", out="run", chunks=2, chunk_steps=500, **SMALL)

    (result,) = ts.load("run")

    least = int(result.scores["episodes"].min())
    assert least < result.scores["episodes"].max()
    expected = ts.train("cliff", episodes=least, curve_points="all", **SMALL)
    assert torch.equal(result.returns, expected.returns)
    for name in ("mean_return", "final_return"):
        assert torch.equal(result.scores[name], expected.scores[name])


@pytest.mark.parametrize("keep_tables", [True, False])
def test_a_sweep_opens_with_the_runs_that_have_begun_and_ranks_nothing(keep_tables):
    options = SMALL | {
        "alpha": [0.1, 0.3, 0.5],
        "runs": 4,
        "steps": 74,
        "max_episode_steps": 5,
        "curve_points": 2,
    }
    whole = ts.sweep("cliff", **options)
    # A batch is one run, and takes two chunks.
    stop(ts.sweep, "cliff", out="run", memory=1e-6, keep_tables=keep_tables, chunks=11, **options)

    first, second = results = ts.load("run")

    assert [result.label for result in results] == ["sarsa alpha=0.1", "sarsa alpha=0.3"]
    assert torch.equal(first.returns, whole[0].returns)
    assert torch.equal(second.returns, whole[1].returns[:2, :1])
    assert results.summary()["comparison"] is None
    shown = run("show run").stdout
    assert "sarsa alpha=0.3: 37 to 74 of 74 steps, in 2 of its 4 runs" in shown
    assert "Settings that have not begun: 1" in shown
    assert "Give --steps 74," in refusal("resume run --steps 60")


def test_a_job_opens_at_its_last_checkpoint_while_it_runs_or_after_it_is_killed(monkeypatch):
    in_small_chunks(monkeypatch, lambda count: count == 4 and shutil.copytree("run", "killed4"))
    ts.train("cliff", steps=200, out="run", checkpoint_seconds=0, **SMALL)

    assert ts.load("killed4")[0].x[-1] == 111


def test_a_job_that_was_killed_before_its_first_checkpoint_says_so(monkeypatch):
    in_small_chunks(monkeypatch, lambda count: count == 1 and shutil.copytree("run", "killed"))
    ts.train("cliff", steps=50, out="run", **SMALL)

    run(resume_line(message := refusal("show killed")))

    assert "no checkpoint yet" in message


def test_a_checkpoint_that_is_replaced_while_it_is_being_opened_is_not_called_damaged(monkeypatch):
    ts.train("cliff", steps=50, out="run", **SMALL)
    stale, read = [Folder(Path("run")).read()], Folder.read
    ts.resume("run", steps=60)
    monkeypatch.setattr(Folder, "read", lambda folder: stale.pop() if stale else read(folder))

    assert ts.load("run")[0].x[-1] == 60


def test_a_job_on_the_users_own_environment_opens_without_it():
    stop(ts.train, Corridor, steps=200, runs=2, out="run", chunks=2)

    assert document("show run")["results"][0]["greedy_return"] is None
    assert ts.load("run", env=Corridor)[0].scores["greedy_return"].tolist() == [-2, -2]


def test_a_run_that_diverged_in_its_open_bin_is_said_to_have():
    stop(
        ts.train,
        "cliff",
        algo=lambda next: 10 * next.q.amin(-1),
        steps=10**6,
        curve_points=1,
        out="run",
        chunks=1,
        chunk_steps=5000,
        **SMALL,
    )

    assert ts.load("run")[0].scores["diverged"].tolist() == [1, 1, 1]


def test_a_lowered_budget_keeps_the_schedule_that_the_runs_have_followed():
    stop(
        ts.train,
        "cliff",
        steps=1000,
        curve_points=1,
        out="run",
        chunks=10,
        **SMALL | {"alpha": "linear:0.5:0"},
    )

    (lowered,) = ts.resume("run", steps=400)

    assert lowered.settings.alpha == "linear:0.5:0:1000"
    assert_same_learning([lowered], ts.sweep(config="run/study.toml"))


def test_how_a_file_was_read_is_shown_without_the_file():
    Path("map.txt").write_text("S..\n#*G\n")
    notes = ts.train("map.txt", steps=10, out="run", **SMALL).record.study.task.notes
    Path("map.txt").unlink()

    assert notes
    assert document("show run")["notes"] == list(notes)


def test_a_pool_of_seeds_is_cut_at_its_slowest_member():
    options = SMALL | {"seed": [0, 1], "curve_points": 2}
    stop(ts.sweep, "cliff", steps=74, memory=1e-6, out="run", chunks=7, **options)

    (pool,) = ts.load("run").pooled
    shorter = ts.sweep("cliff", steps=37, **options | {"curve_points": 1}).pooled[0]

    assert (pool.label, pool.settings.runs, pool.settings.steps) == ("sarsa", 4, 37)
    assert pool.x.tolist() == [37]
    torch.testing.assert_close(pool.returns, shorter.returns[:4], equal_nan=True)
    played = document("eval run --episodes 1")
    assert [len(row["return"]["runs"]) for row in played["results"] + played["pooled"]] == [3, 1, 4]


def test_the_settings_that_have_begun_keep_their_labels():
    options = SMALL | {"alpha": [0.1, 0.3, 0.5], "seed": [0, 1]}
    stop(ts.sweep, "cliff", steps=74, memory=1e-6, out="run", chunks=15, **options)

    shown = run("show run --export policy.json").stdout

    assert [each.label for each in ts.load("run").pooled] == ["sarsa alpha=0.1", "sarsa alpha=0.3"]
    assert "pooled from up to 2 seeds" in shown
    assert "Exported sarsa alpha=0." in shown


def test_an_unfinished_job_is_not_advised_to_learn_for_longer():
    stop(ts.train, "cliff", steps=10**9, runs=2, out="run", chunks=2)

    assert document("show run")["results"][0]["diagnoses"] == []
    assert document("resume run --steps 100")["results"][0]["diagnoses"]


def test_a_budget_can_be_lowered_to_just_where_the_runs_stand():
    options = SMALL | {"max_episode_steps": 20, "curve_points": 1}
    stop(ts.train, "cliff", steps=1000, out="run", chunks=10, **options)

    (lowered,), expected = ts.resume("run", steps=370), ts.train("cliff", steps=370, **options)

    assert_same_scores(lowered, expected)
    torch.testing.assert_close(lowered.curves, expected.curves, rtol=0, atol=0, equal_nan=True)


class Halving(ts.Learner):
    def __init__(self, space, runs):
        self.q = ts.Memory.zeros(runs, space.n_states, space.n_actions)

    def action_values(self, state):
        return self.q[state] / 2

    def learn(self, step, rng):
        self.q[step.state, step.action] += step.reward
        return step.reward


def test_a_job_with_the_users_own_learner_opens_and_is_scored_without_it():
    stop(ts.train, "cliff", algo=Halving, runs=2, steps=1000, out="run", chunks=10)

    (result,) = ts.load("run")

    assert 1 < result.settings.steps < 1000
    expected = ts.train("cliff", algo=Halving, runs=2, steps=result.settings.steps)
    assert_same_scores(result, expected)
    assert torch.equal(result.scores["greedy_return"], expected.scores["greedy_return"])
