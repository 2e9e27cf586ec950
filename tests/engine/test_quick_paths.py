"""What is done only for speed changes no result."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import torch_sarsa as ts
from engine_cases import gathering
from torch_sarsa.engine import Memory, State, repeat, runner, when
from torch_sarsa.envs.stepping import outcomes
from torch_sarsa.training import session
from torch_sarsa.training.session import Session

JOB = {"runs": 19, "steps": 60, "max_episode_steps": 7, "alpha": 0.3, "epsilon": 0.3, "score": False}


def random_task():
    rng, shape = np.random.default_rng(0), (6, 3, 3)
    chances, ends = rng.dirichlet(np.ones(3), shape[:2]), rng.random(shape) < 0.1
    return ts.MDP.from_outcomes(chances, rng.integers(6, size=shape), rng.normal(size=shape), ends)


@pytest.mark.parametrize("method", [{"lam": 0.8}, {"n_step": 3}])
def test_a_seed_gives_the_same_bits_with_gathers_and_without(method):
    expected = ts.train(random_task(), engine="eager", **JOB, **method).q

    for always in (False, True):
        with gathering(always):
            assert torch.equal(ts.train(random_task(), engine="fused", **JOB, **method).q, expected)
    assert expected.count_nonzero() > 200


class Ledger(State):
    """Writes and reads rows of a tiny memory at wild places: in lanes, under a mask, and one run at a time."""

    def __init__(self, rows, width, dtype):
        seeded = torch.Generator().manual_seed(rows)
        self.rows = Memory(torch.randint(2, (19, rows, width), generator=seeded).to(dtype))
        self.left, self.seed = torch.randint(1, 40, (2, 19), generator=seeded)
        self.total = torch.zeros(19, dtype=torch.int64)

    def run(self):
        repeat(lambda: self.left > 0, self.step)

    def step(self):
        self.change()
        when(self.seed % 3 == 0, self.change)
        when(self.seed % 5 == 0, self.change, rare=True)
        self.left = self.left - 1

    def change(self):
        self.seed = (self.seed * 75 + 74) % 65537
        old = self.rows[self.seed % 7 - 1].long()
        self.total = self.total * 3 % 1009 + old[:, 0] + 2 * old[:, -1]
        self.rows[self.seed // 7 % 6] = ((old + self.seed[:, None]) % 5).flip(-1).to(self.rows.tensor.dtype)


@pytest.mark.parametrize(
    ("rows", "width", "dtype"),
    [(1, 1, torch.int32), (3, 2, torch.float64), (4, 3, torch.bool), (4, 1, torch.int64)],
)
def test_a_tiny_memory_in_lanes_acts_as_any_other(rows, width, dtype):
    expected, state = Ledger(rows, width, dtype), Ledger(rows, width, dtype)
    runner.eager(expected.run)()

    runner.fused(state, "run")[0]()

    assert torch.equal(state.rows.tensor, expected.rows.tensor) and torch.equal(state.total, expected.total)
    assert len(state.total.unique()) > 10


def test_many_short_runs_take_few_turns(monkeypatch):
    turns, advance = [], Session.advance
    monkeypatch.setattr(Session, "advance", lambda *args: turns.append(advance(*args)))
    monkeypatch.setattr(session, "FIRST_WORK", 1_000_000)
    # A steady clock, by which every turn takes a hundredth of a second.
    monkeypatch.setattr(session, "time", SimpleNamespace(perf_counter=count(0, 0.01).__next__))

    result = ts.train(
        random_task(), runs=100_000, episodes=2, max_episode_steps=5, score=False, exact_points=1
    )

    assert len(turns) <= 6 and (result.scores["episodes"] == 2).all()


def test_loading_outcomes_early_changes_nothing(monkeypatch):
    expected = ts.train(random_task(), **JOB).q

    monkeypatch.setattr(outcomes, "MOST_CACHED", 0)

    assert torch.equal(ts.train(random_task(), **JOB).q, expected)


def test_a_step_with_a_tuple_of_memories_is_compiled_once(monkeypatch):
    monkeypatch.setattr(runner, "_kernels", {})

    for _ in range(2):
        ts.train("maze", planning="prioritised", runs=1, steps=5, score=False)

    assert len(runner._kernels) == 1


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32, torch.float64])
def test_zeros_start_at_a_cache_line(dtype):
    tensors = [Memory.zeros(runs, 7, 4, dtype=dtype).tensor for runs in (1, 2, 3, 50, 5000)]

    assert {tensor.data_ptr() % 64 for tensor in tensors} == {0}
    assert tensors[3].shape == (50, 7, 4) and not any(tensor.any() for tensor in tensors)
