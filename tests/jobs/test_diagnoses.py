"""Each diagnosis is given when it is true, following its advice helps, and a healthy job gets none."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import torch_sarsa as ts
from command_line import document
from hard_tasks import LAKE, bridge, chain, corridor, dice, gambler, lake
from torch_sarsa.analysis.diagnosis import diagnoses
from torch_sarsa.analysis.shortfall import Shortfall

pytestmark = pytest.mark.usefixtures("workdir", "no_figures")

# A takes 1 now, or 10 two steps later.
FORK = ts.MDP.from_rows([0, 0, 1, 2], [0, 1, 0, 0], [0, 1, 2, 2], 1.0, [1, 0, 0, 10], [1, 0, 0, 1], start=0)


class Walk(gymnasium.Env):
    """Left or right along a line, to its far end. It has no model."""

    def __init__(self, moves, step_reward=0.0, ends=True):
        self.observation_space, self.action_space = Discrete(moves + 1), Discrete(2)
        self.moves, self.step_reward, self.ends = moves, step_reward, ends

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = min(max(self.place + 2 * int(action) - 1, 0), self.moves)
        done = self.ends and self.place == self.moves
        return self.place, 1.0 if done else self.step_reward, done, False, {}


class Chain(gymnasium.Env):
    """`chain(12)` with no model. It never terminates, and cuts its own episodes short."""

    observation_space, action_space = Discrete(12), Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = self.time = 0
        return 0, {}

    def step(self, action):
        reward = 10.0 * (self.place == 11) if action else 0.1 * (self.place == 0)
        self.place, self.time = min(self.place + 1, 11) if action else 0, self.time + 1
        return self.place, reward, False, self.time == 200, {}


class TwoArms(gymnasium.Env):
    observation_space, action_space = Discrete(1), Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1000.0 * (1 + action), True, False, {}


def before_and_after(env, options, words):
    """Train, find the diagnosis with these words, and train again as it advises."""
    options = {"runs": 5} | options
    before = ts.train(env, **options)
    (found,) = [each for each in diagnoses(before.record) if words in each.finding]
    return before, ts.train(env, **followed(options, found))


def followed(options, diagnosis):
    return options | ({"episodes": None} if "steps" in diagnosis.remedy else {}) | diagnosis.remedy


def median(result, score="greedy_return"):
    return result.stat(score).median


@pytest.mark.parametrize(
    ("env", "options", "words", "at_least"),
    [
        (chain(12), {"q_init": 0, "steps": 100_000}, "starting values are too low", 1890),
        (chain(12, offset=1e6), {"q_init": 0, "steps": 100_000}, "well short", 2e8 + 1889),
        (chain(12, offset=-1e6), {"steps": 2000}, "well short", -2e8 + 1889),
        (
            bridge(100),
            {"q_init": 1, "epsilon": "linear:0.3:0", "alpha": 1, "steps": 100_000},
            "never tried",
            1,
        ),
        ("maze", {"steps": 5}, "No reward was ever seen in 5 of 5 runs", 1),
        ("Taxi-v4", {"steps": 500}, "never tried", 7.9),
        ("Taxi-v4", {"steps": 60_000}, "close enough", 7.9),
        ("windy", {"episodes": 60}, "policy loops in", -17),
        (FORK, {"gamma": 0.1, "steps": 2000}, "even the exact policy earns only 1.", 10),
        ("cliff", {}, "allows for its own exploring", -13),
        ("FrozenLake-v1", {"policy": "softmax", "temperature": 1, "steps": 100_000}, "well short", 0.7),
        (
            "FrozenLake-v1",
            {"planning_steps": 5, "planning_model": "last", "steps": 200_000},
            "this task is random",
            0.7,
        ),
        (corridor(30), {"max_episode_steps": 20, "steps": 100_000}, "10 states lie beyond", 1),
        (
            lambda: Walk(40, -1),
            {"steps": 3000, "runs": 4, "alpha": 0.5, "epsilon": 0, "max_episode_steps": 200},
            "still improving",
            -38,
        ),
        (
            lambda: Walk(50),
            {"steps": 20_000, "runs": 1, "max_episode_steps": 100, "epsilon": 0},
            "No reward",
            1,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_following_the_advice_raises_the_return(env, options, words, at_least):
    before, after = before_and_after(env, options, words)

    assert median(before) < at_least <= median(after) + 1e-9


def test_a_falling_step_size_cures_the_cliffs_loops():
    before, after = before_and_after("cliff", {"runs": 200}, "can loop for ever")

    assert after.scores["unfinished"].sum() <= 2 < 20 < before.scores["unfinished"].sum()


def test_more_episodes_cure_loops_that_are_left_under_a_falling_step_size():
    before, after = before_and_after(
        "windy", {"alpha": "linear:0.5:0", "runs": 100, "episodes": 220}, "can loop for ever"
    )

    assert after.scores["unfinished"].sum() == 0 < before.scores["unfinished"].sum()


def test_the_advised_budget_lets_an_episode_finish():
    _, after = before_and_after("windy", {"steps": 10}, "No episode finished in 5 of 5 runs")

    assert after.stat("final_return") is not None


def test_the_advised_step_size_does_not_diverge():
    wild = {"lam": 1, "trace": "accumulating", "alpha": 1, "episodes": 30, "max_episode_steps": 300}

    _, after = before_and_after("gridworld", wild, "diverged in 5 of 5 runs")

    assert not after.scores["diverged"].any()


def test_a_live_task_that_never_ends_is_advised_a_gamma_with_finite_values():
    endless = Walk(0, 1.0, ends=False)

    before, after = before_and_after(
        endless,
        {"gamma": 1, "alpha": 1, "epsilon": 0, "steps": 3000, "runs": 1, "max_episode_steps": 10},
        "never ends",
    )

    assert (before.q.max().item(), after.q.max().item()) == pytest.approx((3000, 100))


def test_no_advice_leads_to_gamma_1():
    # Only γ above 0.9999 prefers 1.00001 a step, from the second step on, to 1 a step.
    slow = ts.MDP.from_rows([0, 0, 1], [0, 1, 0], [0, 1, 1], 1.0, [1, 0, 1.00001], start=0)

    result = ts.train(slow, gamma=0, alpha=1, q_init=2, max_episode_steps=300_000, steps=1000, runs=1)

    (found,) = [each for each in diagnoses(result.record) if "even the exact policy" in each.finding]
    assert found.remedy == {}


def test_advice_is_in_the_words_of_the_interface():
    (in_python,) = ts.train(FORK, gamma=0.1, steps=2000, runs=1).summary()["diagnoses"]
    in_command = document("train cliff --runs 50")["results"][0]["diagnoses"]

    assert in_python.endswith("Try gamma=0.9.")
    assert in_command[-1].endswith("Try --alpha linear:0.5:0.")


@pytest.mark.parametrize(
    ("env", "options"),
    [
        *((env, {}) for env in ("gridworld", "maze", "FrozenLake-v1", "Taxi-v4", chain(12))),
        ("cliff", {"algo": "q-learning"}),
        (lambda: Walk(20, -1), {"steps": 20_000, "runs": 1, "epsilon": 0.1}),
        ("mountain-car", {"episodes": 2500}),
        # Ending at once pays 1, and staying for ever 1 a step.
        (
            ts.MDP.from_rows([0, 0], [0, 1], 0, 1.0, 1.0, np.array([True, False])),
            {"steps": 10_000, "epsilon": "linear:0.3:0"},
        ),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_job_that_learns_gets_no_diagnosis(env, options):
    assert ts.train(env, **{"runs": 3} | options).summary()["diagnoses"] == []


ROOM, BEND = lake(["S....", ".##*.", "...*G"]), lake(["S..", "**.", "G.."])


@pytest.mark.parametrize(
    ("env", "options", "words"),
    [
        (ROOM, {"gamma": 1}, "At γ 1 a wasted step costs nothing"),
        (corridor(151), {"gamma": 1}, "At γ 1 a wasted step costs nothing"),
        (dice(40), {"gamma": 1, "alpha": 0.1}, "had bad luck"),
        (gambler(20, 0.4, 7), {"gamma": 1, "steps": 10_000}, "had bad luck"),
        ("CliffWalking-v1", {"epsilon": "linear:0.3:0"}, "close enough"),
        ("CliffWalkingSlippery-v1", {"alpha": 0.5}, "close enough"),
        (lake(LAKE), {"episodes": 20}, "starting values are too low"),
        (lake(LAKE, slip=0.2), {"episodes": 500, "alpha": 1, "policy": "ucb"}, "well short"),
        (lake(LAKE), {"q_init": 50, "steps": 20_000}, "well short"),
        ("windy", {"episodes": 60}, "policy loops in"),
        (
            "FrozenLake-v1",
            {"planning_steps": 5, "planning_model": "last", "steps": 200_000},
            "this task is random",
        ),
        ("CliffWalking-v1", {"double": True, "algo": "q-learning"}, "close enough"),
        (lake(LAKE), {"gamma": 0.5, "policy": "ucb"}, "close enough"),
        (Chain, {"steps": 20_000, "runs": 1}, "of 12 states"),
        (TwoArms, {"policy": "softmax", "steps": 500, "runs": 5}, "50% of their actions untried"),
        ("MountainCar-v0", {"values": "table", "steps": 10_000, "runs": 1}, "Every episode earned -200"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_following_the_advice_once_leaves_nothing_to_say(env, options, words):
    before, after = before_and_after(env, options, words)

    assert len(before.summary()["diagnoses"]) == 1
    assert after.summary()["diagnoses"] == []
    assert median(after) > median(before)


def test_advice_runs_out_where_no_budget_helps():
    # One tile covers the whole room, so every state has the same values.
    options, budgets = {"values": "tiles", "bins": 1, "tilings": 1, "steps": 1000, "runs": 1}, []
    while (found := next(diagnoses(ts.train(BEND, **options).record))).remedy and len(budgets) < 5:
        options = followed(options, found)
        budgets.append(options["steps"])

    assert budgets == [4_000_000, 20_000_000]


def test_the_exact_return_in_a_diagnosis_is_that_of_solve():
    for task, gamma in ((corridor(151), 1), (corridor(400), 0.1), (FORK, 0.1)):
        result = ts.train(task, gamma=gamma, steps=100, runs=1)

        assert Shortfall.of(result.record.scorer).optimal_at(gamma) == ts.solve(task, gamma).policy_return


def test_an_episode_that_the_environment_cuts_short_has_not_finished():
    cut, ended = (ts.train(env, gamma=1, steps=2000, runs=1) for env in (Chain, TwoArms))

    assert [each.scores["finished"].item() for each in (cut, ended)] == [0, 1]
    assert [each.evaluate(1)["finished"].item() for each in (cut, ended)] == [0, 1]
    assert "If this task never ends" in cut.summary()["diagnoses"][0]


def test_an_episode_that_terminates_at_the_limit_has_finished():
    assert ts.train(TwoArms, max_episode_steps=1, steps=10, runs=1).scores["finished"].item() == 1


def test_a_greedy_policy_that_is_stuck_is_reported_without_a_model():
    (found,) = diagnoses(ts.train("Taxi-v4", live=True, steps=15_000, runs=1).record)

    assert ("greedy policy ended no episode" in found.finding, found.remedy) == (True, {"steps": 200_000})


def test_advice_that_another_setting_follows_is_left_out():
    sarsa, _ = ts.sweep("cliff", algo=["sarsa", "q-learning"], runs=20)
    blind, _ = ts.sweep(FORK, gamma=[0.1, 0.9], steps=2000, runs=1)

    assert not any("by design" in each or "short" in each for each in sarsa.summary()["diagnoses"])
    assert blind.summary()["diagnoses"][0].endswith("even the exact policy earns only 1.")
