"""`Agent` takes Gymnasium's spaces, and every kind of values."""

import pickle
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pytest import approx

import torch_sarsa as ts

SQUARE, THREE = spaces.Box(0, 1, (2,)), spaces.Discrete(3)


def corners(point):
    return torch.cat([point, 1 - point], -1)


KINDS = {
    "table": {"values": "table", "bins": 4, "planning_steps": 2},
    "tiles": {"lam": 0.5, "bins": 2},
    "hashed": {"max_tiles": 64, "n_step": 3},
    "fourier": {"values": "fourier", "order": 2},
    "features": {"features": corners},
    "mlp": {"values": "mlp", "hidden": 16},
}


def walk(agent, points):
    errors = []
    for here, there in pairwise(points):
        action = agent.act(here)
        errors.append(agent.update(here, action, action - here[0], there))
    return errors


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_values_learns_and_carries_on_after_pickling(kind):
    points = np.random.default_rng(0).random((300, 2))
    agent = ts.Agent(SQUARE, THREE, gamma=0, epsilon=1, **KINDS[kind])

    first = walk(agent, points[:280])
    twin = pickle.loads(pickle.dumps(agent))
    last = walk(agent, points[279:])

    assert walk(twin, points[279:]) == last
    assert np.abs(last).mean() < 0.5 * np.abs(first[:10]).mean()
    q = agent.action_values([0.3, 0.6])
    assert q.argmax() == 2
    torch.testing.assert_close(agent.values(torch.tensor([[0.3, 0.6]], dtype=q.dtype))[0], q)


def test_a_step_with_tiles_moves_its_pair_by_alpha_and_leaves_far_ones():
    agent = ts.Agent(
        observation_space=SQUARE, action_space=THREE, algo="q-learning", alpha=0.25, gamma=0.5, q_init=2
    )

    assert agent.update([0.1, 0.1], 1, 7, [0.9, 0.9]) == approx(7 + 0.5 * 2 - 2)
    assert agent.action_values([0.1, 0.1]).tolist() == approx([2, 2 + 0.25 * 6, 2])
    assert agent.action_values([0.9, 0.9]).tolist() == approx([2, 2, 2])


def test_an_agent_climbs_gymnasiums_mountain():
    env = gymnasium.make("MountainCar-v0")
    agent = ts.Agent(env.observation_space, env.action_space, alpha=0.5, gamma=1, epsilon=0, lam=0.9)

    lengths = []
    for episode in range(80):
        (state, _), ended, steps = env.reset(seed=episode), False, 0
        while not ended:
            action = agent.act(state)
            reached, reward, terminated, truncated, _ = env.step(action)
            agent.update(state, action, reward, reached, terminated=terminated, truncated=truncated)
            state, ended, steps = reached, terminated or truncated, steps + 1
        lengths.append(steps)

    assert agent.engine == "fused" and lengths[0] == 200 and np.mean(lengths[-20:]) < 160


def test_discrete_spaces_of_any_form_are_a_table():
    observations = spaces.Dict(hand=spaces.Discrete(3, start=5), ace=spaces.MultiBinary(1))
    agent = ts.Agent(observations, spaces.MultiDiscrete([2, 3], start=[-1, 0]), alpha=1, epsilon=0)
    state = {"hand": 6, "ace": np.array([1])}

    agent.update(state, np.array([0, 1]), 9, None, terminated=True)

    # State (6 - 5)·2 + 1, and action (0 + 1)·3 + 1.
    assert agent.q.nonzero().tolist() == [[3, 4]]
    assert agent.act(state).tolist() == [0, 1]
    with pytest.raises(ts.InputError, match="state must be in Dict"):
        agent.act({"hand": 4, "ace": [1]})


def test_a_box_of_whole_numbers_is_a_table_unless_values_say_otherwise():
    box = spaces.Box(0, 4, (2,), np.int64)

    assert ts.Agent(box, 2).n_states == 25
    assert ts.Agent(box, 2, values="tiles").n_states is None


def test_a_mask_belongs_to_its_continuous_observation():
    agent = ts.Agent(SQUARE, THREE, epsilon=1)

    for x in np.linspace(0, 1, 30):
        assert agent.act([x, 0], mask=[0, 1, 0]) == 1
        agent.update([x, 0], 1, 0, [x, 1], next_mask=[0, 0, 1])
        assert agent.act([x, 1]) == 2

    assert {agent.act([x, 0.5]) for x in np.linspace(0, 1, 40)} == {0, 1, 2}


def test_credit_is_not_passed_between_continuous_observations_that_do_not_join():
    agent = ts.Agent(SQUARE, THREE, lam=0.5)
    agent.update([0, 0], 0, 1, [0.5, 0.5])
    for x in (0.1, 0.2, 0.3, 0.4):
        agent.act([x, x])

    with pytest.raises(ts.InputError, match="must say terminated"):
        agent.update([0.4, 0.4], 0, 1, [1, 1])
    agent.update([0.5, 0.5], 0, 1, [1, 1])


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: ts.Agent(spaces.Box(-np.inf, np.inf, (2,)), 2), "unbounded in number 1, 2"),
        (lambda: ts.Agent(SQUARE, SQUARE), "needs at most 4,096 Discrete"),
        (lambda: ts.Agent(spaces.Text(3), 2), "Gymnasium spaces of numbers"),
        (lambda: ts.Agent(spaces.MultiBinary(40), 2), "too many values for a table"),
        (lambda: ts.Agent(5, 2, values="fourier"), "need continuous observations"),
        (lambda: ts.Agent(SQUARE, 2, bins=(2, 3, 4)), "bins has 3 numbers"),
        (lambda: ts.Agent(SQUARE, 2).act([0.5]), "state must be 2 finite numbers"),
        (lambda: ts.Agent(SQUARE, 2).act([0.5, np.nan]), "state must be 2 finite numbers"),
        (lambda: ts.Agent(SQUARE, 2).q, "Use action_values"),
        (lambda: ts.Agent(SQUARE, 2, algo="q-learning", n_step=2).act([0, 0], [1, 0]), "cannot obey masks"),
    ],
)
def test_what_an_agent_cannot_take_is_refused(make, reason):
    with pytest.raises(ts.InputError, match=reason):
        make()
