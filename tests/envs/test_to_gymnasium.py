import copy
import pickle

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import torch_sarsa as ts
from torch_sarsa.api.to_gymnasium import to_gymnasium
from torch_sarsa.envs.catalog import BUILT_INS


def gamble():
    """In state 0, action 0 is illegal, and action 1 ends it for 4 with chance 0.25, or else costs 1."""
    return ts.MDP.from_rows([0, 0], [1, 1], [1, 0], [0.25, 0.75], [4, -1], [True, False], start=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("task", [*BUILT_INS, "FrozenLake-v1", gamble])
def test_every_task_passes_gymnasiums_checker(task):
    assert check_env(to_gymnasium(task), skip_render_check=True) is None


def test_the_cliff_steps_as_gymnasiums_own_does():
    ours, theirs = to_gymnasium("cliff"), gymnasium.make("CliffWalking-v1")
    moves = ["up", "right", "down", "left"]

    assert ours.reset(seed=0)[0] == theirs.reset(seed=0)[0]
    for move in ["right", "left", "up", "right", "down", "up", *["right"] * 11, "down"]:
        step = ours.step(ours.actions.index(move))
        assert step[:4] == theirs.step(moves.index(move))[:4]
    assert step[2]
    with pytest.raises(gymnasium.error.ResetNeeded):
        ours.step(0)


def test_outcomes_come_as_often_as_the_model_says():
    env, rewards = to_gymnasium(gamble()), []
    env.reset(seed=1)
    for _ in range(1000):
        rewards.append(env.step(1)[1])
        env.reset()

    assert set(rewards) == {4, -1}
    assert rewards.count(4) == pytest.approx(250, abs=4 * np.sqrt(1000 * 0.25 * 0.75))


def test_an_illegal_action_is_masked_and_only_wastes_a_step():
    env = to_gymnasium(gamble(), max_episode_steps=2)

    assert env.reset(seed=0)[1]["action_mask"].tolist() == env.action_masks().tolist() == [False, True]
    assert [env.step(0)[:4] for _ in range(2)] == [(0, -4, False, False), (0, -4, False, True)]
    with pytest.raises(ts.InputError, match=r"value of Discrete\(2\)"):
        env.step(2)


def walk(env, seed=None):
    steps = [env.reset(seed=seed)]
    for step in range(60):
        steps.append(env.step(step * step // 7 % env.action_space.n))
        steps += [env.reset()] if any(steps[-1][2:4]) else []
    return repr(steps)


@pytest.mark.parametrize("task", ["CartPole-v1", "Blackjack-v1", "blocking-maze", gamble])
def test_compiled_it_takes_the_steps_that_it_takes_eagerly(task, monkeypatch):
    compiled = to_gymnasium(task)
    monkeypatch.setattr("torch_sarsa.envs.gym.exported.device_obstacle", lambda device: "no compiler")

    assert walk(compiled, 1) == walk(to_gymnasium(task), 1) == walk(compiled, 1)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("task", ["CartPole-v1", "FrozenLake-v1"])
def test_a_copy_goes_on_alike_and_apart(task, copied):
    env = to_gymnasium(task)
    env.reset(seed=0)
    env.step(1)
    twin = copied(env)

    assert repr([twin.step(0), walk(twin)]) == repr([env.step(0), walk(env)])


@pytest.mark.parametrize("obstacle", [None, "no compiler"])
def test_inference_mode_may_come_and_go(obstacle, monkeypatch):
    monkeypatch.setattr("torch_sarsa.envs.gym.exported.device_obstacle", lambda device: obstacle)
    with torch.inference_mode():
        env = to_gymnasium("CartPole-v1")
        inside = walk(env, 1)

    assert walk(env, 1) == inside


def test_a_live_environment_is_refused():
    with pytest.raises(ts.InputError, match="Use that environment itself"):
        to_gymnasium(gymnasium.Wrapper(gymnasium.make("FrozenLake-v1")))
