import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from small_models import (
    built_in,
    dense,
    dense_chain,
    even_greedy,
    model_of,
    random_model,
    river_swim,
    seeded,
    seeds,
    total_reward,
)

from torch_sarsa.errors import InputError
from torch_sarsa.exact.errors import TooLarge, Unbounded
from torch_sarsa.exact.evaluate import fixed_point, policy_values
from torch_sarsa.exact.solve import optimal


def exploring(model, q, epsilon):
    return (1 - epsilon) * even_greedy(model, q) + epsilon * even_greedy(model, np.zeros(q.shape))


def tied_policy(model, seed):
    return even_greedy(model, np.random.default_rng(seed).integers(3, size=model.mask.shape))


@seeded
@given(seeds, st.sampled_from([0, 0.9, 0.9999]))
def test_discounted_values_solve_the_dense_equations(seed, gamma):
    model = random_model(seed)
    policy = tied_policy(model, seed)
    moves, reward, _ = dense_chain(model, policy)
    expected = np.linalg.solve(np.eye(model.n_states) - gamma * moves, reward)
    moves, reward, _ = dense(model)

    found = policy_values(model, policy, gamma)

    close = {"rtol": 1e-9, "atol": 1e-10}
    np.testing.assert_allclose(found.values, expected, **close)
    np.testing.assert_allclose(
        found.q, np.where(model.mask, reward + gamma * moves @ expected, -np.inf), **close
    )
    np.testing.assert_allclose(found.start_value, model.start @ expected, **close)


@seeded
@given(seeds)
def test_undiscounted_values_are_infinite_with_the_sign_of_the_trend(seed):
    model = random_model(seed)
    policy = tied_policy(model, seed)
    expected, gains, loses = total_reward(*dense_chain(model, policy))
    found = policy_values(model, policy, 1).values
    finite = np.isfinite(expected)
    np.testing.assert_allclose(np.where(np.isfinite(found), found, np.nan), expected, atol=1e-10)
    assert gains[found == np.inf].all()
    assert loses[found == -np.inf].all()
    assert np.isnan(found[~finite & (gains == loses)]).all()


@pytest.mark.parametrize(("back", "value"), [(-2, -np.inf), (-1, np.nan), (-0.5, np.inf)])
def test_a_loop_of_mixed_rewards_has_the_sign_of_its_sum(back, value):
    model = model_of((0, 0, 1, 1, 1, False), (1, 0, 0, 1, back, False))
    np.testing.assert_equal(policy_values(model, [0, 0], 1).start_value, value)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0], r"shape \[2\].*\[2, 2\]"),
        (["up", "down"], "action numbers or probabilities"),
        ([0, 2], "takes action 2 in state 1"),
        ([0.5, 0], "takes action 0.5 in state 0"),
        ([0, 1], "action 1 in state 1, which is not legal"),
        ([[0.5, 0.4], [1, 0]], "state 0 sum to 0.9"),
        ([[1.5, -0.5], [1, 0]], "-0.5 to action 1 in state 0, which is not a probability"),
        ([[np.nan, 1], [1, 0]], "not a probability"),
    ],
)
def test_a_bad_policy_is_refused_with_the_place(policy, message):
    model = model_of((0, 0, 1, 1, 0, False), (0, 1, 0, 1, 0, False), (1, 0, 1, 1, 1, True))
    with pytest.raises(InputError, match=message):
        policy_values(model, policy, 0.9)


def test_sarsa_settles_on_a_safer_path_than_the_optimum_of_the_cliff():
    cliff = built_in("cliff")
    q = fixed_point(cliff, 1, epsilon=0.1)

    def earned(q, epsilon):
        return policy_values(cliff, exploring(cliff, q, epsilon), 1).start_value

    assert round(earned(q, 0.1), 4) == -20.7077
    assert earned(q, 0) == pytest.approx(-15, rel=1e-12)
    assert round(earned(optimal(cliff, 1).q.round(9), 0.1), 2) == -50.80


def test_fixed_point_without_exploration_is_the_optimum():
    lake = built_in("FrozenLake-v1")
    np.testing.assert_array_equal(fixed_point(lake, 1, epsilon=0), optimal(lake, 1).q)


@seeded
@given(seeds, st.sampled_from([0, 0.9, 0.9999, 1]), st.sampled_from([0.01, 0.3, 1]))
def test_epsilon_greedy_fixed_point_is_the_value_of_its_own_policy(seed, gamma, epsilon):
    model = random_model(seed)
    uniform = even_greedy(model, np.zeros(model.mask.shape))
    moves, _, ending = dense_chain(model, uniform)
    paid = (np.abs(dense(model)[1]) > 1e-12).any(1) * 1.0
    if gamma == 1 and model.start[np.isnan(total_reward(moves, paid, ending)[0])].any():
        with pytest.raises(Unbounded, match="Try a gamma below 1"):
            fixed_point(model, gamma, epsilon=epsilon)
        return
    q = fixed_point(model, gamma, epsilon=epsilon)
    own = policy_values(model, exploring(model, np.nan_to_num(q), epsilon), gamma).q
    np.testing.assert_allclose(q[~np.isnan(q)], own[~np.isnan(q)], rtol=1e-8, atol=1e-9)


def assert_softmax_fixed_point(model, gamma, temperature):
    q = fixed_point(model, gamma, temperature=temperature)
    policy = torch.softmax(torch.from_numpy(q) / temperature, -1).nan_to_num()
    np.testing.assert_allclose(q, policy_values(model, policy, gamma).q, rtol=1e-8, atol=1e-9)


@seeded
@given(seeds, st.sampled_from([0.5, 0.99]), st.sampled_from([0.01, 0.5, 5]))
def test_softmax_fixed_point_is_the_value_of_its_own_policy(seed, gamma, temperature):
    assert_softmax_fixed_point(random_model(seed), gamma, temperature)


@pytest.mark.parametrize("temperature", [0.001, 1, 10, 100])
def test_softmax_fixed_point_on_the_undiscounted_cliff(temperature):
    assert_softmax_fixed_point(built_in("cliff"), 1, temperature)


def test_exploration_can_end_a_loop_that_the_optimum_would_ride_for_ever():
    model = model_of((0, 0, 0, 1, 1, False), (0, 1, 0, 1, 0, True))
    # It leaves with chance ε/2 = 0.1, so v = 0.9 (1 + v) = 9.
    np.testing.assert_allclose(fixed_point(model, 1, epsilon=0.2), [[10, 0]], rtol=1e-12)


def test_fixed_point_works_where_gradients_are_off():
    with torch.inference_mode():
        assert np.isfinite(fixed_point(river_swim(), 0.9, temperature=100)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either epsilon or temperature"),
        ({"epsilon": 0.1, "temperature": 1}, "either epsilon or temperature"),
        ({"epsilon": 1.5}, "epsilon must be"),
        ({"temperature": 0}, "temperature must be"),
    ],
)
def test_bad_exploration_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fixed_point(river_swim(), 0.9, **options)


@pytest.mark.parametrize("length", [6, 9, 14, 40])
@pytest.mark.parametrize(("step", "goal"), [(0, 1), (-1, -1)])
def test_a_walk_against_the_drift_is_valued_exactly_however_long_it_takes(length, step, goal):
    rows = [
        (s, a, s + 1, p, goal if s == length - 1 else step, s == length - 1)
        for s in range(length)
        for a, p in enumerate([0.1, 0.2])
    ]
    rows += [(s, a, max(s - 1, 0), p, step, False) for s in range(length) for a, p in enumerate([0.9, 0.8])]
    model = model_of(*rows)

    def total(odds):
        """From s, a step forward takes 1 + odds tries, and each failure must first be made good from s - 1."""
        steps = sum((1 + odds) * (odds ** (s + 1) - 1) // (odds - 1) for s in range(length))
        return float(goal + step * (steps - 1))

    assert policy_values(model, [0] * length + [-1], 1).start_value == pytest.approx(total(9), rel=1e-9)
    assert optimal(model, 1).start_value == pytest.approx(total(4), rel=1e-9)
    if length > 9:
        with pytest.raises(TooLarge, match="Try a gamma below 1"):
            fixed_point(model, 1, epsilon=0.5)
