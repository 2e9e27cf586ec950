"""Tiles that are too many to keep are hashed, and a `Space` checks what it is given."""

import gymnasium
import numpy as np
import pytest
import torch

import torch_sarsa as ts
from torch_sarsa.envs.textbook.acrobot import BOUNDS, Acrobot


def tiles(count, bins, tilings, max_tiles):
    return ts.Space(2, ranges=[(0, 1)] * count).features(bins, tilings, max_tiles)


def points(many, count):
    return torch.rand(many, count, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def test_tiles_that_fit_are_not_hashed():
    at = points(100, 2)

    assert torch.equal(tiles(2, 8, 8, 8 * 81)(at), tiles(2, 8, 8, None)(at))
    assert tiles(2, 8, 8, 8 * 81 - 1).size == 8 * 80


@pytest.mark.parametrize("max_tiles", [4096, 5000])
def test_hashing_keeps_equal_tiles_equal_and_spreads_the_others_as_chance_would(max_tiles):
    at, share = points(3000, 6), max_tiles // 4
    plain, hashed = tiles(6, 3, 4, None)(at), tiles(6, 3, 4, max_tiles)(at)

    assert torch.equal(hashed // share, torch.arange(4).expand(3000, 4))
    for tiling in range(4):
        pairs = torch.stack([plain[:, tiling], hashed[:, tiling]], -1).unique(dim=0)
        assert len(pairs) == len(plain[:, tiling].unique())
        # n balls thrown into m boxes fill m·(1 - exp(-n / m)) of them.
        assert len(pairs[:, 1].unique()) > 0.9 * share * (1 - np.exp(-len(pairs) / share))


def test_both_engines_hash_alike_and_a_saved_run_keeps_its_size(tmp_path, no_figures):
    options = {"max_tiles": 100, "lam": 0.5, "steps": 60, "runs": 2, "score": False}
    fused, eager = (
        ts.train("mountain-car", engine=name, out=tmp_path / name, **options) for name in ("fused", "eager")
    )

    assert fused.values.weight.shape == (2, 96, 3)
    assert torch.equal(ts.load(fused.out)[0].values.weight, eager.values.weight)


class RememberingAcrobot(Acrobot):
    """Observes the last state beside the present one."""

    observation_space = gymnasium.spaces.Box(-np.tile(BOUNDS, 2), np.tile(BOUNDS, 2), dtype=np.float64)

    def reset(self, rng):
        state = super().reset(rng)
        return state, state.clone()

    def step(self, state, action, rng):
        reached, reward, terminated = super().step(state[0], action, rng)
        return (reached, state[0]), reward, terminated

    def observe(self, state):
        return *super().observe(state[0]), *super().observe(state[1])


@pytest.mark.parametrize("task", ["Acrobot-v1", RememberingAcrobot()], ids=["six", "twelve"])
def test_six_or_twelve_numbers_are_learned_by_default_in_little_memory(task):
    result = ts.train(task, runs=2, steps=300_000, score=False)

    assert result.values.weight.shape[1] == 2**17
    assert result.scores["final_return"].min() > -125  # Random actions earn about -500.


def test_bins_for_each_number_reach_the_weights_and_survive_saving(tmp_path, no_figures):
    ts.train("CartPole-v1", bins=(1, 1, 6, 12), values="table", steps=100, runs=1, out=tmp_path / "run")

    (result,) = ts.resume(tmp_path / "run", steps=200, alpha=0.1)

    assert result.values.weight.shape == (1, 72, 2)
    moved_cart = torch.tensor([[[-2, -2, 0.01, 0.1], [2, 2, 0.01, 0.1]]])
    first, second = result.values(moved_cart)[0]
    assert first.any() and torch.equal(first, second)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"n_actions": 0, "n_states": 3}, "n_actions cannot be 0"),
        ({"n_states": 2.5}, "n_states cannot be 2.5"),
        ({}, "one of n_states, for states, and ranges"),
        ({"n_states": 3, "ranges": [(0, 1)]}, "one of n_states"),
        ({"ranges": (0, 1)}, "low:high for each number"),
        ({"ranges": [(0, np.inf)]}, "finite"),
        ({"ranges": [(1, 1)]}, "below its high"),
        ({"n_states": 10, "grid_width": 4}, "multiple"),
    ],
    ids=str,
)
def test_a_space_that_makes_no_sense_is_refused(fields, reason):
    with pytest.raises(ts.InputError, match=reason):
        ts.Space(**{"n_actions": 2} | fields)


def test_a_space_takes_numpy_numbers_and_holds_plain_ones():
    assert ts.Space(np.int64(2), ranges=np.array([[0, 1]])) == ts.Space(2, ranges=((0.0, 1.0),))
