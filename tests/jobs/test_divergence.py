"""Values of every kind that blow up are caught, and the advice cures them."""

import re

import gymnasium
import pytest
import torch
from torch import nn

import torch_sarsa as ts
from torch_sarsa.analysis.diagnosis import diagnoses


def lopsided(point):
    return torch.cat([10 * point, torch.ones_like(point)], -1)


def doubling(state):
    return state[:, None] + 1.0


def rare_step(state, action, rng):
    """Only one action of ten leads to state 1. The feature there is twice as large, and so is the value."""
    return int(action == 0), 0.0, False


RARE_STEP = ts.MDP.from_function(rare_step, start=0, actions=range(10))
OFF_POLICY = {
    "features": doubling,
    "algo": "q-learning",
    "epsilon": 1,
    "q_init": 1,
    "lam": "none",
    "alpha": 0.05,
}
CAR = "MountainCar-v0"
CASES = {
    "tiles": (CAR, {"alpha": 2, "algo": "q-learning"}, "diverged in 4 of 4 runs.*overshoot"),
    "tiles, n-step": (CAR, {"alpha": 1.5, "n_step": 16}, "unstable.*about 16 steps"),
    "hashed tiles": (
        CAR,
        {"alpha": 1, "lam": 0.9, "trace": "accumulating", "max_tiles": 256},
        "diverged.*about 9",
    ),
    "fourier": (CAR, {"values": "fourier", "alpha": 1}, "diverged.*about 5 steps"),
    "fourier, sgd": (CAR, {"values": "fourier", "optimizer": "sgd", "alpha": 0.5}, "diverged.*With sgd"),
    "features, sgd": (CAR, {"features": lopsided, "optimizer": "sgd", "alpha": 0.1}, "diverged.*With sgd"),
    "features, off policy": (RARE_STEP, OFF_POLICY, "diverged.*any step size"),
    "mlp": (CAR, {"values": "mlp", "hidden": 32, "activation": "relu", "alpha": 1}, "diverged.*overshoot"),
    "module": (
        CAR,
        {
            "values": nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 3)),
            "optimizer": "sgd",
            "alpha": 0.5,
        },
        "diverged.*With sgd",
    ),
}


def findings(result):
    return [each for each in diagnoses(result.record) if "diverged" in str(each) or "unstable" in str(each)]


@pytest.mark.parametrize("case", CASES)
def test_the_cause_is_named_and_following_the_advice_keeps_the_values_bounded(case):
    task, options, cause = CASES[case]
    options = {"runs": 4, "steps": 50_000, "score": False} | options

    (found,) = findings(ts.train(task, **options))
    calmed = ts.train(task, **options | found.remedy)

    assert re.search(cause, str(found))
    assert not findings(calmed)
    # True values lie within 1 / (1 - 0.99). Crude features may miss them by as much again.
    start = (
        torch.zeros(4, 1, dtype=torch.int64) if task is RARE_STEP else torch.tensor([-0.5, 0]).expand(4, 1, 2)
    )
    assert calmed.values(start).abs().max() < 200


def test_sarsa_stays_bounded_where_the_features_differ_in_length():
    result = ts.train(RARE_STEP, **OFF_POLICY | {"algo": "sarsa"}, runs=2, steps=50_000)

    assert result.q.abs().max() < 0.01  # No step pays anything.


def test_a_smaller_step_would_not_have_cured_q_learning():
    result = ts.train(RARE_STEP, **OFF_POLICY | {"alpha": 0.005}, runs=2, steps=200_000)

    assert result.scores["diverged"].all()


@pytest.mark.parametrize("values", [{}, {"values": "fourier"}], ids=str)
def test_an_agent_stops_long_before_its_values_are_infinite(values):
    box = gymnasium.spaces.Box(0, 1, (1,))
    agent = ts.Agent(box, 1, alpha=1, lam=0.95, trace="accumulating", gamma=0.99, **values)

    with pytest.raises(ts.InputError, match=r"diverged\. The steps overshoot.*Try alpha=0\.0"):
        for step in range(10_000):
            agent.update([step % 50 / 50], 0, 1, [(step + 1) % 50 / 50])

    assert agent.action_values([0.5]).abs() < 1e8


def test_the_default_step_size_allows_for_long_traces():
    result = ts.train(CAR, values="fourier", order=7, lam=0.98, runs=4, steps=50_000, score=False)

    assert not findings(result)
