"""`evaluate` takes a policy in any form, and values it on a model, by playing it, or from a log."""

import math
from contextlib import nullcontext
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from pytest import approx

import torch_sarsa as ts
from command_line import document, refusal, run
from errands import GAMMA, MIXED, RESTING, WALKING, errand, worth
from torch_sarsa.scoring import episodes

pytestmark = pytest.mark.usefixtures("workdir", "no_figures")


@pytest.mark.parametrize(
    ("given", "policy"),
    [
        ("walk", WALKING),
        ("rest,walk,walk", RESTING),
        ([1, 0, 0], RESTING),
        (["rest", "walk", None], RESTING),
        (torch.tensor([1, 0, -1]), RESTING),
        (np.array(MIXED), MIXED),
        ({"home": "rest"}, RESTING),
        ({"shop": 0, "home": {"rest": 0.7, "walk": 0.3}}, MIXED),
        (lambda state: [0.3, 0.7] if state == "home" else "walk", MIXED),
        ("random", [[0.5, 0.5], [1, 0], [0, 0]]),
    ],
)
def test_each_form_of_a_policy_has_its_exact_value(given, policy):
    found = ts.evaluate(errand(), given, GAMMA)

    assert found.exact
    assert found.low == found.high == found.mean == approx(worth(policy))
    assert found.estimates["return"].mean == approx(worth(policy, 1))


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("rest", "not legal there"),
        ("wlak", "Did you mean 'walk'"),
        ([0, 0], r"shape \[3\]"),
        ([[0.5, 0.6], [1, 0], [0, 0]], "sum to 1.1"),
        ({"home": "walk"}, "no action for 1 state, such as shop"),
        ({"hmoe": "walk"}, "Did you mean 'home'"),
        (lambda state: "run", "In state home.*Unknown action 'run'"),
        (lambda state: 1 / 0, "ZeroDivisionError"),
        ({"home": {"walk": "all"}}, "a probability cannot be 'all'"),
        ("absent.csv", "There is no file"),
    ],
)
def test_a_wrong_policy_is_refused_with_its_cause(given, reason):
    with pytest.raises(ts.InputError, match=reason):
        ts.evaluate(errand(), given)


def test_results_answers_and_folders_are_matched_by_label_and_not_by_position():
    result = ts.train(errand(), algo="q-learning", gamma=GAMMA, runs=2, steps=3000, out="run")
    for given in (ts.solve(errand(), GAMMA), result, result.policy, "run", Path("run"), ts.load("run")):
        assert ts.evaluate(errand(flipped=True), given, GAMMA).mean == approx(worth(WALKING))
    with pytest.raises(ts.InputError, match=r"has the state 'shop', which .* lacks"):
        ts.evaluate(errand(states=("home", "mall", "done")), result)


def test_a_function_may_take_one_state_or_all_of_them():
    one, batch = (lambda state: state[0] < 17), (lambda state: (state[:, 0] < 17).long())
    assert ts.evaluate("Blackjack-v1", one, against=batch).difference.mean == 0


def test_played_intervals_hold_the_truth_and_are_no_wider_than_they_need_be():
    found = [ts.evaluate(errand(), MIXED, GAMMA, episodes=100, seed=seed) for seed in range(100)]

    assert sum(each.low < worth(MIXED) < each.high for each in found) >= 92
    assert np.mean([each.high - each.low for each in found]) < 6 * np.std([each.mean for each in found])
    assert not found[0].exact


def test_episodes_that_all_agree_leave_room_for_a_rare_one():
    rows = [(0, 0, 0, 0.999, 1, True), (0, 0, 0, 0.001, -50, True)]
    found = ts.evaluate(ts.MDP.from_rows(*zip(*rows, strict=True)), "random", episodes=50)
    assert found.mean == 1
    assert found.low < 0.949


def test_two_policies_meet_the_same_luck():
    nearly = [[0.32, 0.68], [1, 0], [0, 0]]
    found = ts.evaluate(errand(), nearly, GAMMA, against=MIXED, episodes=20_000)

    assert 0 < found.difference.low < worth(nearly) - worth(MIXED) < found.difference.high
    assert found.difference.high - found.difference.low < (found.high - found.low) / 3
    assert found.against.mean == ts.evaluate(errand(), MIXED, GAMMA, episodes=20_000).mean


def test_an_episode_is_the_same_in_any_batch_and_on_either_engine(monkeypatch):
    whole = ts.evaluate(errand(), MIXED, GAMMA, episodes=50).estimates
    monkeypatch.setattr(episodes, "MOST_AT_ONCE", 7)
    monkeypatch.setattr(episodes, "STEPS_A_CALL", 14)
    assert ts.evaluate(errand(), MIXED, GAMMA, episodes=50).estimates == whole
    monkeypatch.setattr(episodes, "_can_fuse", lambda *_: False)
    assert ts.evaluate(errand(), MIXED, GAMMA, episodes=50).estimates == whole


def test_a_live_environment_is_played_with_paired_seeds():
    answer = ts.solve("FrozenLake-v1", horizon=12)
    found = ts.evaluate("FrozenLake-v1", answer, against=answer, live=True, horizon=12, episodes=200)

    assert found.low < answer.start_value < found.high
    assert found.mean == found.against.mean > 0


class Counter(gymnasium.Env):
    """Observes text, and pays 1 for an action of the same parity as the count."""

    observation_space, action_space = gymnasium.spaces.Text(9), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return "", {}

    def step(self, action):
        self.count += 1
        assert self.count <= 3
        return "x" * self.count, float(action == (self.count - 1) % 2), self.count == 3, False, {}


def test_states_that_are_met_as_they_come_can_be_evaluated_collected_and_solved():
    assert ts.evaluate(Counter, lambda state: len(state) % 2, 1, episodes=6).mean == 3
    assert ts.evaluate(Counter, {"": 0, "x": 0, "xx": 0}, 1, episodes=6).mean == 2
    answer = ts.solve(ts.collect(Counter, episodes=30), 1, min_count=1)
    assert ts.evaluate(Counter, answer, 1, episodes=6).mean == 3


class Barred(Counter):
    """Allows only action 0 at first."""

    def reset(self, *, seed=None, options=None):
        return super().reset()[0], {"action_mask": np.array([1, 0], np.int8)}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": np.ones(2, np.int8)}


def test_an_illegal_action_that_no_model_foresaw_is_replaced_and_reported():
    found = ts.evaluate(Barred, 1, 1, episodes=6)
    assert found.mean == 2
    assert found.notes == [
        "In 6 of the episodes an action was illegal, and a random legal one took its place."
    ]


def test_an_agent_gives_its_greedy_policy():
    agent = ts.Agent(3, 2, q_init=[[0, 1], [0, 1], [0, 0]])
    assert ts.evaluate(errand(), agent.values, GAMMA).mean == approx(worth(RESTING))


def test_on_numbers_a_function_gives_the_same_episodes_however_it_is_written():
    def one(state):
        return "right" if state[2] > 0 else "left"

    def batch(state):
        return (state[:, 2] > 0).long()

    found = ts.evaluate("CartPole-v1", one, 1, against=batch, episodes=8)
    assert found.mean == found.against.mean
    assert 30 < found.mean < 55
    assert 8 < ts.evaluate("CartPole-v1", "left", 1).mean < 10
    with pytest.raises(ts.InputError, match="an action from 0 to 1"):
        ts.evaluate("CartPole-v1", lambda state: (state[:, 2] > 0) * 2, episodes=8)


def small_network():
    return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))


def normalised_network():
    return torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Dropout(), small_network())


ON_NUMBERS = {
    "tiles": {"values": "tiles"},
    "few tiles": {"values": "tiles", "bins": 2, "tilings": 2},
    "fourier": {"values": "fourier", "order": 1, "engine": "eager"},
    "network": {"values": "mlp", "hidden": 16, "engine": "eager"},
    "too large to compile": {"values": "mlp", "hidden": "150x150", "engine": "eager"},
    "own": {"values": small_network, "engine": "eager"},
    "own, with buffers": {"values": normalised_network, "engine": "eager"},
}


@pytest.mark.filterwarnings("error", "ignore:The network has 23,702")
@pytest.mark.parametrize("values", ON_NUMBERS.values(), ids=list(ON_NUMBERS))
def test_a_result_on_numbers_plays_as_its_policy_acts(values):
    result = ts.train("CartPole-v1", runs=1, steps=40, score=False, max_episode_steps=30, **values)
    module = result.module_of(0)

    def greedy(state):
        q = module(torch.tensor(state[None]).double())[0]
        return (q == q.max()) / (q == q.max()).sum()

    found = ts.evaluate("CartPole-v1", result, against=greedy, episodes=10, max_episode_steps=30)
    assert found.mean == found.against.mean
    assert (
        ts.evaluate("CartPole-v1", module.requires_grad_(False), episodes=10, max_episode_steps=30).mean
        == found.mean
    )


@pytest.mark.filterwarnings("ignore:The network has 23,702")
@pytest.mark.parametrize("name", ["network", "too large to compile", "own"])
def test_a_learned_network_is_a_fixed_policy_on_either_engine(name):
    job = {"runs": 2, "steps": 60, "score": False}
    learned = ts.train("CartPole-v1", **job, **ON_NUMBERS[name])
    slow = pytest.warns(ts.SlowEngineWarning, match="23,702 weights") if "large" in name else nullcontext()

    with slow:
        found = ts.train("CartPole-v1", policy=learned, **job)
    eagerly = ts.train("CartPole-v1", policy=learned, engine="eager", **job)
    assert found.module_of(1).module.weight.count_nonzero() > 10
    torch.testing.assert_close(found.module_of(1).module.weight, eagerly.module_of(1).module.weight)


@pytest.mark.parametrize("task", ["Acrobot-v1", "MountainCar-v0"])
def test_a_module_of_another_task_is_refused(task):
    module = ts.train("CartPole-v1", runs=1, steps=5, score=False, **ON_NUMBERS["network"]).module_of(0)

    with pytest.raises(ts.InputError, match=f"but {task} has . numbers and 3 actions"):
        ts.evaluate(task, module, episodes=2)


def test_a_horizon_takes_a_policy_with_a_clock_or_without():
    def late(state, step):
        return "rest" if state == "home" and step == 1 else "walk"

    # Walking earns -1.5 at home and 6.8 at the shop; resting earns 0.5.
    found = ts.evaluate(errand(), late, against="walk", horizon=2)
    assert found.mean == approx(-1.5 + 0.75 * 6.8 + 0.25 * 0.5)
    assert found.difference.mean == approx(0.25 * 2)
    with pytest.raises(ts.InputError, match="needs the horizon"):
        ts.evaluate(errand(), ts.solve(errand(), horizon=2))


def test_the_reward_per_step_is_exact_or_played():
    # Walking spends 1 step at home for every 0.75 at the shop.
    gain = (-1.5 + 0.75 * 6.8) / 1.75
    played = ts.evaluate(errand(), "walk", average_reward=True, episodes=20)

    assert ts.evaluate(errand(), "walk", average_reward=True).mean == approx(gain)
    assert gain - 0.05 < played.low < gain < played.high < gain + 0.05


def test_a_log_gives_two_estimates_and_a_paired_difference():
    log = ts.collect(errand(flipped=True), MIXED[::-1] @ np.eye(2)[::-1], episodes=4000)
    found = ts.evaluate(log, ts.solve(errand(), GAMMA), GAMMA, against="logged")

    for part, truth in ((found, worth(WALKING)), (found.difference, worth(WALKING) - worth(MIXED))):
        assert all(truth - 1.5 < low < truth < high < truth + 1.5 for _, low, high in part.estimates.values())
    assert list(found.estimates) == ["value", "importance sampling"]
    assert 50 < found.effective_size < 1000
    assert found.against.effective_size == approx(4000)


def test_an_index_is_refused_where_a_log_has_no_order_of_its_own():
    log = ts.Log(ts.collect(errand(), episodes=50).columns())
    with pytest.raises(ts.InputError, match="Unknown action 0"):
        ts.evaluate(log, lambda state: 0)


def test_a_log_never_rates_a_policy_that_was_learned_from_it():
    log = ts.collect(errand(), episodes=300)
    answer = ts.solve(log, GAMMA)
    answer.export("p.csv")
    answer.export("p.json")

    assert ts.evaluate(log, answer, GAMMA).mean == answer.estimate.mean
    for given in ("p.csv", "p.json", ts.train(log, algo="q-learning", runs=1, steps=100)):
        with pytest.raises(ts.InputError, match="learned from steps of this log"):
            ts.evaluate(log, given, GAMMA)
    assert math.isfinite(ts.evaluate(ts.collect(errand(), episodes=300, seed=1), "p.csv", GAMMA).mean)


def test_the_command_evaluates_a_policy_on_a_task():
    run("solve cliff --export best.csv")
    Path("mine.py").write_text(
        "def high(state):\n    return 'down' if state[1] == 11 else 'up' if state[0] else 1"
    )
    found = document("eval cliff --policy best.csv --against mine.py:high")

    assert (found["mean"], found["against"]["mean"], found["difference"]["mean"]) == (-13, -17, 4)
    assert document("eval cliff --policy up")["mean"] is None
    assert "--policy" in refusal("eval cliff")
    assert "--explore needs the folder" in refusal("eval cliff --policy up --explore")
    assert "--against needs a task" in refusal("eval . --against up")
