"""Scores count only what can be reached within the time limit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import dense, model_of, random_model, seeded, seeds

import torch_sarsa as ts
from torch_sarsa.exact.errors import Unbounded
from torch_sarsa.exact.score import Scorer
from torch_sarsa.exact.solve import check_bounded, optimal

OTHER, FORWARD = 0, 1


def ring(size, forward=lambda state: 1.0, other=0.0, move=0):
    """The other action makes `move`: it stays put, or goes back."""
    rows = [(s, FORWARD, (s + 1) % size, 1, forward(s), False) for s in range(size)]
    return model_of(*rows, *[(s, OTHER, (s + move) % size, 1, other, False) for s in range(size)])


def is_optimal(model, limit, actions, gamma=0.99):
    return Scorer(model, limit).score(np.eye(2)[actions][None], gamma)["optimal"][0]


def test_a_perfect_run_on_a_ring_longer_than_the_limit_is_optimal():
    result = ts.train(ring(300), algo="q-learning", alpha=1, epsilon="linear:0.3:0", steps=2_000_000, runs=2)

    assert result.scores["greedy_return"].tolist() == [200, 200]
    assert result.scores["optimal"].tolist() == [1, 1]
    assert result.record.scorer.out_of_reach == 100


@pytest.mark.parametrize("q_init", [0, -3, 40])
def test_a_converged_table_has_no_error_though_it_bootstraps_from_a_state_never_learned(q_init):
    settings = {"alpha": 1, "epsilon": 1, "gamma": 0.5, "steps": 20_000, "runs": 2, "max_episode_steps": 4}
    result = ts.train(ring(6), algo="q-learning", q_init=q_init, **settings)

    assert result.q[0, 3, FORWARD] == 1 + 0.5 * q_init
    assert result.scores["value_error"].max() < 1e-9
    assert result.scores["pairs_tried"].tolist() == [1, 1]


@pytest.mark.parametrize(("stops_at", "expected"), [(3, 0), (4, 1)])
def test_only_mistakes_that_the_policy_itself_gets_to_in_time_count(stops_at, expected):
    # Going both ways, every state is within reach; going forward, 4 steps act in states 0 to 3.
    model = ring(6, move=-1)
    assert not Scorer(model, 4).out_of_reach.any()
    assert is_optimal(model, 4, (np.arange(6) != stops_at).astype(int)) == expected


def test_a_prize_out_of_reach_does_not_spoil_the_best_policy_within_it():
    model = ring(6, forward=lambda state: 100.0 * (state == 5), other=1.0)
    assert is_optimal(model, 4, [OTHER] * 6) == 1
    assert is_optimal(model, 6, [OTHER] * 6) == 0
    assert is_optimal(model, 4, [FORWARD] + [OTHER] * 5) == 0


def test_the_whole_tasks_optimal_policy_stays_optimal():
    # With state 4 worth nothing, staying in state 3 would be worth 10, and going on only 1.
    assert is_optimal(ring(6, other=0.1), 4, [FORWARD] * 6) == 1


@seeded
@given(seeds, st.integers(1, 5))
def test_reach_is_what_stepping_the_model_finds(seed, limit):
    model = random_model(seed, max_states=12)
    moves, found = dense(model)[0].sum(1) > 0, [model.start > 0]
    for _ in range(12):
        found.append(found[-1] | found[-1] @ moves)
    scorer = Scorer(model, limit)
    np.testing.assert_array_equal(scorer.reachable, model.mask & found[limit - 1][:, None])
    np.testing.assert_array_equal(scorer.out_of_reach, found[-1] & ~found[limit - 1])


@seeded
@given(seeds)
def test_check_bounded_refuses_what_solving_refuses(seed):
    def refusal(function, *arguments):
        try:
            function(random_model(seed), *arguments)
        except Unbounded as error:
            return str(error)

    assert refusal(check_bounded) == refusal(optimal, 1)
