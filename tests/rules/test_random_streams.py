"""The generators are the published ones, and draws have the stated probabilities."""

import math

import numpy as np
import pytest
import torch

import torch_sarsa as ts
from scalar_random import GOLDEN, Dice, split_mix
from torch_sarsa.rules import policies
from torch_sarsa.rules.random import Stream

DRAWS = 100_000


def streams(count, seed=0):
    return Stream(np.full(count, seed), np.arange(count))


def unsigned(words):
    return [word % 2**32 for word in words.tolist()]


def assert_drawn_as(draws, chances):
    """Each count is within four standard errors, and so exactly 0 where the chance is."""
    counts = torch.bincount(draws, minlength=len(chances)).tolist()
    for count, chance in zip(counts, chances, strict=True):
        assert abs(count - len(draws) * chance) <= 4 * math.sqrt(len(draws) * chance * (1 - chance))


def test_xoshiro128_plus_plus_gives_its_reference_output():
    stream, dice = streams(1), Dice(0)
    stream.a, stream.b, stream.c, stream.d = torch.tensor([[1], [2], [3], [4]], dtype=torch.int32)
    dice.s = [1, 2, 3, 4]
    # The first is rotl(1 + 4, 7) + 1.
    reference = [641, 1573767, 3222811527, 3517856514, 836907274, 4247214768, 3867114732, 1355841295]

    assert [unsigned(stream.bits())[0] for _ in reference] == reference
    assert [dice.bits() for _ in reference] == reference


def test_split_mix_64_gives_its_reference_output():
    reference = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]

    assert [split_mix(1234567 + i * GOLDEN) for i in range(4)] == reference


def test_a_stream_is_seeded_by_split_mix_from_its_seed_and_index():
    pairs = [(0, 0), (0, 1), (1, 0), (2**63 - 1, 2**31 - 2), (2**32, 7)]
    stream, dice = Stream(*np.array(pairs).T), [Dice(*pair) for pair in pairs]

    for _ in range(50):
        assert unsigned(stream.bits()) == [each.bits() for each in dice]


def test_neighbouring_seeds_and_runs_share_no_stretch_of_numbers():
    stream = Stream(np.repeat(np.arange(30), 30), np.tile(np.arange(30), 30))
    words = torch.stack([stream.bits() for _ in range(41)]).long()

    neighbours = words[:-1] * 2**32 + words[1:]

    assert len(neighbours.unique()) == 40 * 900


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_the_largest_word_gives_a_uniform_below_1_and_the_last_legal_choice(dtype):
    class AllOnes(Stream):
        def bits(self):
            return torch.tensor([-1], dtype=torch.int32)

    stream = AllOnes(np.array([0]), np.array([0]), dtype)

    assert 1 - 1e-7 < stream.random().item() < 1
    assert stream.below(7).item() == 6
    assert policies.draw_from(torch.tensor([[0.1] * 10 + [0.0]], dtype=dtype), stream).item() == 9


def test_whole_numbers_are_equally_likely():
    assert_drawn_as(streams(DRAWS).below(7), [1 / 7] * 7)


def test_normal_draws_fall_as_the_bell_curve_says():
    edges = torch.tensor([-2.0, -1.0, 0.0, 1.0, 2.0], dtype=torch.float64)
    half = [0.02275, 0.13591, 0.34134]

    assert_drawn_as(torch.bucketize(streams(DRAWS).normal(), edges), half + half[::-1])


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_epsilon_greedy_draws_split_ties_and_explore_among_legal_actions(dtype):
    q = torch.tensor([9.0, 1.0, 0.0, 1.0, -1.0], dtype=dtype).expand(DRAWS, -1)
    mask = torch.tensor([False, True, True, True, True]).expand(DRAWS, -1)

    draws = policies.draw_epsilon_greedy(q, torch.full((DRAWS,), 0.2, dtype=dtype), mask, streams(DRAWS))

    # 0.2 / 4 for each legal action, and 0.8 / 2 more for each of the best.
    assert_drawn_as(draws, [0, 0.45, 0.05, 0.45, 0.05])


def test_softmax_draws_are_in_proportion_to_the_weights():
    q = 2 * torch.tensor([50.0, 1.0, 50.0, 3.0, 6.0, 50.0], dtype=torch.float64).log()
    policy = ts.softmax(q, 2.0, torch.tensor([False, True, False, True, True, False]))

    assert_drawn_as(policies.draw_from(policy.expand(DRAWS, -1), streams(DRAWS)), [0, 0.1, 0, 0.3, 0.6, 0])


@pytest.mark.parametrize("chances", [[0.5, 0.125, 0.375], [0.3, 0.01, 0.04, 0.15, 0.2, 0.05, 0.25]])
def test_outcomes_and_starts_come_with_their_probabilities(chances):
    count = len(chances)
    rewards = 10 * np.arange(count)[:, None, None] + np.arange(count)
    probability = np.broadcast_to(chances, rewards.shape)
    model = ts.MDP.from_outcomes(probability, 0 * rewards, rewards, rewards >= 0, start=chances[::-1])

    returns = ts.train(model, runs=4, episodes=5000, curve_points="all", score=False).returns.flatten().long()

    assert_drawn_as(returns % 10, chances)
    assert_drawn_as(returns // 10, chances[::-1])
