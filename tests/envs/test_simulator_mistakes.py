"""A mistake in a simulator is named with its line, and the engines never disagree in silence."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import torch_sarsa as ts

HERE = r"test_simulator_mistakes.py, line \d+"
JOB = {"runs": 3, "steps": 60, "score": False, "alpha": 0.5, "epsilon": 0.5}
TABLE = torch.arange(30)


def simulator(step, space=None, **members):
    """Return a walk from 0. A Box leaves it without a model, so that a mistake is met only in training."""
    spaces_of = {"observation_space": space or spaces.Discrete(30), "action_space": spaces.Discrete(2)}
    methods = {"reset": lambda self, rng: 0, "step": step}
    return type("Walk", (ts.Simulator,), spaces_of | methods | members)


def branches(self, x, action, rng):
    return (x, 1.0, False) if action == 1 else (x, 0.0, False)


def counts_in_self(self, x, action, rng):
    self.steps += 1
    return x, 0.0, False


def stays(self, x, action, rng):
    return x, 0.0, False


@pytest.mark.parametrize(
    ("made", "problem"),
    [
        (simulator(branches), "use torch.where, not if"),
        (simulator(lambda s, x, a, rng: (x, missing, False)), "NameError"),  # noqa: F821
        (simulator(lambda s, x, a, rng: (x, 0.0, False, False, {})), "the three values"),
        (simulator(lambda s, x, a, rng: (x, a[:, None], False)), r"as the reward, not shape \[runs\]"),
        (simulator(lambda s, x, a, rng: (x, None, False)), "a NoneType where a number"),
        (simulator(lambda s, x, a, rng: (x, False, -1.0)), "terminated, that is neither"),
        (simulator(lambda s, x, a, rng: ((x, x), 0.0, False)), "a state with the parts"),
        (simulator(lambda s, x, a, rng: (x, a.sum(), False)), "combines values of different runs"),
        (
            simulator(lambda s, x, a, rng: (x + 1, 0.0, False)),
            "from 0 to 29. It gave 30. .* state 29, with action 0",
        ),
        (simulator(lambda s, x, a, rng: (x + 0.5, 0.0, False)), "a whole number"),
        (
            simulator(lambda s, x, a, rng: (x, 0 / (1 - a), False)),
            "reward that is not a finite.* nan.* action 1",
        ),
        (simulator(lambda s, x, a, rng: (x, torch.rand(len(x)), False)), "Draw only from rng"),
        (simulator(lambda s, x, a, rng: (x, np.random.random(), False)), "Draw only from rng"),
        (simulator(lambda s, x, a, rng: (x, a.numpy().mean(), False)), "combines values of different runs"),
        (simulator(lambda s, x, a, rng: (x, a.flip(0), False)), "combines values of different runs"),
        (simulator(counts_in_self, __init__=lambda self: setattr(self, "steps", 0)), "changes self.steps"),
        (simulator(counts_in_self, steps=0), "changes self.steps"),
        (simulator(stays, mask=lambda self, x: torch.stack([x > 0, x > 0], -1)), "no legal action"),
        (simulator(stays, observe=lambda self, x: (x, x)), "2 numbers to observe"),
        (simulator(stays, reset=lambda self, rng: -1), "outside observation_space"),
    ],
)
def test_a_mistake_is_named_with_its_line_before_training(made, problem):
    with pytest.raises(ts.InputError, match=f"{HERE}.*{problem}"):
        ts.check(made)


@pytest.mark.parametrize("engine", ["fused", "eager"])
@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (
            lambda s, x, a, rng: (x + 2, 0.0, False),
            "outside observation_space, where it must be a number from 0 to 50",
        ),
        (lambda s, x, a, rng: (x + 1, (40.0 - x).sqrt(), False), "reward that is not a finite number"),
        (lambda s, x, a, rng: (x + 1, TABLE[x], False), "index"),
        (lambda s, x, a, rng: (x + 1, rng.poisson(40 - x), False), "poisson needs a mean"),
    ],
)
def test_a_mistake_that_comes_late_stops_either_engine(step, problem, engine):
    with pytest.raises(ts.InputError, match=f"{HERE}.*{problem}"):
        ts.train(simulator(step, spaces.Box(0, 50, (1,))), engine=engine, **JOB)


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ({"observation_space": 21}, "must set observation_space"),
        ({"action_space": spaces.Box(0, 1)}, "needs Discrete"),
        ({"max_episode_steps": 0}, "max_episode_steps"),
        ({"action_names": ["one"]}, "action_names need Discrete"),
        ({"reset": ts.Simulator.reset}, "must define reset"),
        ({"table": ts.Memory.zeros(3, 4)}, "shared=True"),
    ],
)
def test_a_bad_declaration_is_refused(members, problem):
    with pytest.raises(ts.InputError, match=problem):
        ts.train(simulator(stays, **members), **JOB)


def test_code_that_cannot_be_fused_runs_eagerly_says_why_and_learns_the_same():
    in_numpy = simulator(lambda s, x, a, rng: (np.minimum(x.numpy() + a.numpy(), 5), x * 1.0, False))
    in_torch = simulator(lambda s, x, a, rng: ((x + a).clamp(max=5), x * 1.0, False))
    job = JOB | {"gamma": 0.9, "q_init": 0}

    with pytest.warns(
        ts.SlowEngineWarning, match=f"Walk cannot be fused in .*{HERE}: it reads a tensor's value"
    ):
        slow = ts.train(in_numpy, **job)

    assert torch.equal(slow.q, ts.train(in_torch, **job).q)
    assert ts.solve(in_numpy, gamma=0.5).start_value == pytest.approx(1.9375)
    with pytest.raises(ts.InputError, match="cannot be fused"):
        ts.check(in_numpy)
    assert "Its exact model is MDP(30 states, 2 actions, 12 outcomes)" in ts.check(in_torch)


def test_check_refuses_a_target_that_changes_only_after_its_trial():
    calls = iter(range(10**9))

    def tiring(next):
        return next.q.amax(-1) * (1.0 if calls.__next__() < 200 else 0.5)

    with pytest.raises(ts.InputError, match="other values compiled than eagerly"):
        ts.check(tiring, steps=400)
