"""Short jobs that between them use every learner and option, in few kernels."""

import runpy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from own_simulators import Stall
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.study.plan import Slice, learner_factories
from torch_sarsa.study.study import make_study
from torch_sarsa.training.session import Session
from torch_sarsa.values.ordinary import OneRun
from torch_sarsa.values.space import Space

COMMON = {"alpha": 0.3, "gamma": 0.9, "q_init": 0.7, "max_episode_steps": 6, "seed": 1, "curve_points": 3}


class Job(NamedTuple):
    """Attributes:
    rounds: it uses exp, log or a user's sum, in which eager and fused agree only to rounding.
    """

    env: Any
    options: dict[str, Any]
    rounds: bool = False

    def settings(self, longer=1):
        budget = {unit: self.options[unit] * longer for unit in ("steps", "episodes") if unit in self.options}
        return COMMON | self.options | budget

    def train(self, runs, **machine):
        """Return all that the runs hold at the end: values, traces, statistics and random streams."""
        study = make_study(self.env, self.settings() | machine | {"runs": runs})
        session = Session(study, learner_factories(study)[0], [Slice(0, 0, runs)])
        while session.closed().min() < len(session.edges):
            session.advance(len(session.edges))
        return {path: tensor.cpu() for path, tensor in session.state().items()}


def assert_same(first, second, *, exactly):
    tolerance = 0 if exactly else 1e-12
    torch.testing.assert_close(
        first, second, rtol=tolerance, atol=tolerance, equal_nan=True, check_device=False
    )


def _tangle():
    """Every state can follow every pair, so outcome lists are long. Starts are uneven and actions masked."""
    generator = np.random.default_rng(0)
    mask = np.arange(8)[:, None] % 4 != np.arange(3)
    transitions, rewards = generator.dirichlet(np.ones(8), (3, 8)), generator.normal(size=(3, 8, 8))
    return MDP.from_arrays(
        transitions, rewards, start=[0.5, 0.3, 0.2, 0, 0, 0, 0, 0], terminal=[7], mask=mask
    )


def wide(actions):
    """Three states with so many actions, a fifth of them illegal."""
    generator = np.random.default_rng(actions)
    transitions, rewards = (
        generator.dirichlet(np.ones(3), (actions, 3)),
        generator.normal(size=(actions, 3, 3)),
    )
    return MDP.from_arrays(transitions, rewards, start=[1, 0, 0], mask=generator.random((3, actions)) < 0.8)


def _q_sigma(next, sigma):
    sampled = next.q[torch.arange(len(next.q)), next.action]
    return sigma * sampled + (1 - sigma) * (next.policy * next.q).sum(-1)


def _by_rank(q, mask):
    return 1.0 + (q[:, :, None] > q[:, None, :]).sum(-1).to(q.dtype)


def _fixed_network():
    layers = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.ReLU(), torch.nn.Linear(16, 2)).double()
    for parameter in layers.parameters():
        parameter.data.normal_(generator=torch.Generator().manual_seed(0))
    return OneRun(layers, Space(2, ranges=((-1.0, 1.0),) * 4))


def _example(file, name):
    return runpy.run_path(str(Path(__file__).parent.parent / "examples" / file))[name]


JOBS = {
    "the user's learner": Job(
        _tangle(), {"algo": _example("count_bonus.py", "CountBonus"), "q_init": 0, "steps": 12}
    ),
    "the user's simulator": Job(Stall(), {"epsilon": 0.3, "steps": 8}, rounds=True),
    "sarsa": Job("cliff", {"episodes": 3, "epsilon": "exp:0.9:0.7:0.1", "first_reward_reset": True}),
    "double tree backup": Job(
        _tangle(),
        {"algo": "q-learning", "double": True, "n_step": 3, "alpha": "1/visits", "epsilon": 0.3, "steps": 12},
    ),
    "watkins in float32": Job(
        "FrozenLake-v1",
        {"algo": "q-learning", "lam": 0.6, "trace": "accumulating", "dtype": "float32", "steps": 12}
        | {"epsilon": "linear:0.8:0.1", "alpha": "1/episode"},
    ),
    "expected traces with ucb": Job(
        _tangle(), {"algo": "expected-sarsa", "lam": 0.8, "policy": "ucb", "steps": 12}, rounds=True
    ),
    "planning with softmax and noise": Job(
        "max-bias",
        {"algo": "expected-sarsa", "planning_steps": 2, "policy": "softmax", "episodes": 3}
        | {"env_args": {"actions": 3}},
        rounds=True,
    ),
    "true online tiles": Job(
        "mountain-car",
        {"values": "tiles", "tilings": 2, "bins": 4, "lam": 0.9, "trace": "true-online", "steps": 12}
        | {"epsilon": 0.2},
    ),
    "n-step with the user's rules": Job(
        "windy",
        {"algo": _q_sigma, "algo_args": {"sigma": 0.3}, "policy": _by_rank, "n_step": 3, "steps": 12},
        rounds=True,
    ),
}
# On a GPU these have a block of threads for each run.
ROW_JOBS = {
    "300 actions": Job(wide(300), {"algo": "q-learning", "double": True, "epsilon": 0.3, "steps": 4}),
    "70 actions with softmax": Job(
        wide(70), {"algo": "expected-sarsa", "policy": "softmax", "steps": 3}, rounds=True
    ),
    "a network": Job(
        "CartPole-v1", {"values": "mlp", "hidden": 24, "dtype": "float64", "steps": 7}, rounds=True
    ),
    "a network as a fixed policy": Job(
        "CartPole-v1", {"policy": _fixed_network(), "bins": 3, "tilings": 2, "steps": 7}, rounds=True
    ),
    "two layers with adam": Job(
        "mountain-car",
        {
            "values": "mlp",
            "hidden": (12, 9),
            "optimizer": "adam",
            "alpha": 0.01,
            "dtype": "float64",
            "steps": 3,
        },
        rounds=True,
    ),
}
