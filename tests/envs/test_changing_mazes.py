"""Mazes that change, and the parts of a simulator's state that last from one episode to the next."""

import pytest
import torch
from gymnasium import spaces

import torch_sarsa as ts

UP, RIGHT, LEFT = 0, 1, 3
BY_THE_RIGHT = [RIGHT] * 5 + [UP] * 5
BY_THE_LEFT = [LEFT] * 3 + [UP] * 5 + [RIGHT] * 8


def arrives(env, way):
    env.reset()
    return [env.step(action)[2] for action in way][-1]


@pytest.mark.parametrize(
    ("maze", "before", "after"),
    [("blocking-maze", (True, False), (False, True)), ("shortcut-maze", (False, True), (True, True))],
)
def test_the_gaps_change_once_the_run_has_taken_so_many_steps(maze, before, after):
    env = ts.to_gymnasium(maze, env_args={"change_at": 26})

    for expected in (before, after):
        assert (arrives(env, BY_THE_RIGHT), arrives(env, BY_THE_LEFT)) == expected
    env.reset(seed=0)
    assert arrives(env, BY_THE_RIGHT) == before[0]


@pytest.mark.parametrize(("maze", "moves"), [("blocking-maze", 16), ("shortcut-maze", 10)])
def test_the_exact_answer_is_that_of_the_changed_maze_which_the_bonus_finds(maze, moves):
    result = ts.train(maze, algo="q-learning", planning="bonus", planning_steps=50, runs=9)

    assert ts.solve(maze).start_value == pytest.approx(0.95 ** (moves - 1))
    assert result.scores["greedy_steps"].median() == pytest.approx(moves)


def test_a_run_resumed_before_the_change_meets_it_on_time_and_is_played_in_the_changed_maze(
    tmp_path, no_figures
):
    job = {"algo": "q-learning", "planning": "bonus", "planning_steps": 50, "runs": 9}
    job |= {"env_args": {"change_at": 900}, "kappa": 1e-4}
    ts.train("blocking-maze", steps=600, out=tmp_path / "run", **job)

    (resumed,) = ts.resume(tmp_path / "run", steps=3000)

    assert torch.equal(resumed.q, ts.train("blocking-maze", steps=3000, **job).q)
    assert ts.load(tmp_path / "run")[0].evaluate(episodes=1)["length"].median() == 16


class Tiring(ts.Simulator):
    """Each episode is one step, and pays 1 less than the one before."""

    observation_space = action_space = spaces.Discrete(1)
    lasting = ("pay",)

    def reset(self, rng):
        return {"pay": 10, "tip": 100}

    def step(self, state, action, rng):
        return {"pay": state["pay"] - 1, "tip": 0 * state["tip"]}, state["pay"] + state["tip"], True

    def observe(self, state):
        return 0 * state["pay"]


def test_a_lasting_part_starts_as_reset_gives_it_and_then_goes_on():
    result = ts.train(Tiring(), episodes=3, runs=2, curve_points="all")

    assert result.returns.tolist() == [[110, 109, 108]] * 2
    with pytest.raises(ts.InputError, match="from one episode to the next"):
        ts.solve(Tiring())


@pytest.mark.parametrize("options", [{}, {"horizon": 2}])
def test_each_episode_of_a_fixed_policy_begins_with_nothing_left_over(options):
    job = {"episodes": 5000, **options}

    assert ts.evaluate(Tiring(), "random", **job).mean == 110
    assert set(ts.collect(Tiring(), "random", **job).reward) == {110}


def test_each_stretch_of_a_long_run_begins_with_nothing_left_over():
    found = ts.evaluate(Tiring(), "random", episodes=5000, average_reward=True)

    assert found.mean == 110 - (10_000 - 1) / 2


def test_a_lasting_part_must_exist():
    with pytest.raises(ts.InputError, match="none is named 'wage'"):
        ts.train(type("Misspelt", (Tiring,), {"lasting": ("wage",)})())


def test_a_greedy_policy_that_the_bonus_leads_astray_is_explained():
    result = ts.train("blocking-maze", algo="q-learning", planning="bonus", kappa=0.01, runs=9)

    assert "planning's bonus" in " ".join(result.summary()["diagnoses"])
