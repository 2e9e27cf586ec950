"""Tasks that end at a set time: solved by backward induction, learned, saved and exported by step."""

import csv
import tracemalloc
from functools import cache

import numpy as np
import pytest
import torch

import torch_sarsa as ts
from command_line import document, refusal, run
from endless_tasks import ROBOT, LiveOrchard, MeasuredOrchard, Orchard, WrittenOrchard, orchard, river, shop
from scalar_methods import Run
from scalar_worlds import SHORT_LISTS, Finite, random_world
from torch_sarsa.envs import wrapped


@pytest.mark.parametrize(("seed", "gamma", "epsilon"), [(0, 1, 0), (1, 0.8, 0), (2, 1, 0.3)])
def test_values_are_those_of_the_recursion_over_outcomes(seed, gamma, epsilon):
    world = random_world(SHORT_LISTS, seed)

    @cache
    def value(step, state):
        q = [
            sum(
                o.probability
                * (o.reward + (0 if o.terminated or step == 3 else gamma * value(step + 1, o.next_state)))
                for o in world.outcomes[state][action]
            )
            for action in world.legal(state)
        ]
        return (1 - epsilon) * max(q) + epsilon * np.mean(q)

    answer = ts.solve(world.model(), gamma, horizon=4, epsilon=epsilon)

    assert answer.values.tolist() == pytest.approx([value(t, s) for t in range(4) for s in range(4)])
    assert answer.policy_return == pytest.approx(
        ts.solve(world.model(), horizon=4, policy=answer).start_value
    )


def test_known_totals():
    totals = [
        ts.solve(task, horizon=T).start_value for task, T in [(shop(), 10), (river(), 5), (river(), 20)]
    ]

    assert totals == pytest.approx([-77.676330, 25, 3653.374456], abs=1e-6)


def test_solving_copies_no_model():
    model = shop()
    tracemalloc.start()
    ts.solve(model, horizon=300).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 300 * model.reward.nbytes / 2


@pytest.mark.parametrize("method", [{}, {"algo": "q-learning", "n_step": 2}, {"lam": 0.5}], ids=str)
def test_learning_is_plain_learning_on_states_that_hold_the_step(method):
    world, options = random_world(SHORT_LISTS, 3), {"alpha": 0.3, "epsilon": 0.2, "steps": 150, **method}
    outcomes = [
        [
            [
                o._replace(next_state=4 * min(t + 1, 2) + o.next_state, terminated=o.terminated or t == 2)
                for o in listed
            ]
            for listed in row
        ]
        for t in range(3)
        for row in world.outcomes
    ]
    plain = Run(Finite(outcomes, world.start + [0.0] * 8), gamma=1, max_episode_steps=9, **options).learn()
    result = ts.train(world.model(), horizon=3, q_init=0, runs=1, **options)

    assert result.q[0].numpy() == pytest.approx(np.array(plain.weights[0]), abs=1e-12)


# Seven steps allow a round of three trees and one of two, for 4.5 + 3. Without the clock, all rounds are alike.
@pytest.mark.parametrize(
    ("task", "start"),
    [(orchard(), 0), (Orchard, 0), (LiveOrchard, 0), (MeasuredOrchard, [0.5]), (WrittenOrchard, "tree")],
    ids=["model", "simulator", "live", "numbers", "first seen"],
)
def test_each_kind_of_task_learns_by_the_clock_and_resumes(task, start, workdir, no_figures):
    options = {"horizon": 7, "algo": "q-learning", "alpha": 0.5, "q_init": 10, "epsilon": 0.1, "runs": 1}
    few = {"max_states": 9} if task is WrittenOrchard else {}
    ts.train(task, steps=700, out="run", **options, **few)
    (result,) = ts.resume("run", steps=7000, env=task if isinstance(task, type) else None)

    assert result.scores["greedy_return"].tolist() == [7.5]
    assert result.scores["episode_length"].tolist() == [7]
    assert [result.policy(start, step=step) for step in (0, 4)] == [0, 0]
    with pytest.raises(ts.InputError, match="step="):
        result.policy(start)
    if task is not MeasuredOrchard:
        result.export("policy.csv")
        assert len((workdir / "policy.csv").read_text().splitlines()) == 1 + 7 * 4
        assert ts.evaluate(task, "policy.csv", horizon=7, **few).mean == pytest.approx(7.5)


def test_a_model_too_large_to_copy_for_each_step_is_scored_by_playing(monkeypatch, workdir):
    monkeypatch.setattr(wrapped, "MOST_UNROLLED", 10)
    (workdir / "robot.csv").write_text(ROBOT)
    result = ts.train("robot.csv", horizon=3, steps=20_000, runs=2)

    assert result.scores["greedy_return"] == pytest.approx(
        ts.solve("robot.csv", horizon=3).start_value, abs=0.3
    )
    assert result.view(0).legal[0].tolist() == [True, True, False]


def test_the_defaults_swim_up_the_river_while_there_is_time():
    returns = ts.train(river(), horizon=20, runs=2).scores["greedy_return"]

    assert returns == pytest.approx(3653.374456, rel=1e-3)


def test_the_defaults_cross_a_slippery_lake_in_time():
    result = ts.train("FrozenLake-v1", horizon=30, runs=2)

    assert result.scores["greedy_return"] == pytest.approx(result.best_return, rel=0.05)


@pytest.mark.parametrize("name", ["policy.csv", "policy.json"])
def test_the_policy_is_shown_and_exported_by_step(name, workdir):
    (workdir / "robot.csv").write_text(ROBOT)
    shown = " ".join(run(f"solve robot.csv --horizon 10 --export {name}").stdout.split())

    assert "low 0–7: recharge, 8: wait or recharge, 9: wait" in shown
    assert document(f"solve robot.csv --horizon 10 --policy {name}")["start_value"] == pytest.approx(15.20118)
    if name.endswith("csv"):
        rows = list(csv.DictReader((workdir / name).read_text().splitlines()))
        assert [rows[-1][key] for key in ("step", "state", "action")] == ["9", "low", "wait"]


def test_a_saved_study_repeats_with_its_horizon_or_another(workdir, no_figures):
    first = ts.train("FrozenLake-v1", horizon=8, steps=500, runs=2, out="run")

    assert torch.equal(ts.train(config="run/study.toml").q, first.q)
    assert ts.train(config="run/study.toml", horizon=3).q.shape == (2, 3 * 16, 4)
    assert first.evaluate(3, live=True)["length"].max() <= 8


def test_a_value_that_ignores_the_time_limit_is_never_shown_alone(workdir):
    (workdir / "robot.csv").write_text(ROBOT)
    shown = " ".join(run("solve robot.csv --max-episode-steps 10").stdout.split())
    answer = ts.solve("robot.csv", max_episode_steps=10)

    assert answer.start_value > 10 * answer.policy_return
    assert "at γ 0.99, with no time limit" in shown and "use --horizon 10" in shown
    assert f"earns {answer.policy_return:.7g}" in repr(answer) and "horizon=10" in repr(answer)
    assert ts.solve("cliff").advice is None


def test_a_horizon_that_cannot_be_had_is_refused_at_once(workdir):
    assert "--max-episode-steps 9" in refusal("train cliff --horizon 5 --max-episode-steps 9")
    assert "memory" in refusal("solve gridworld --env-arg size=45 --horizon 1000000")


def test_a_horizon_too_long_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("torch_sarsa.api.solving.free_memory", lambda: 2**20)

    with pytest.raises(ts.InputError, match="more memory than is free"):
        ts.solve("cliff", horizon=10_000)
