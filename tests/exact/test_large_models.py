"""Large models take other ways to the same answers: compiled sweeps on maps, and iterating on tangles."""

import multiprocessing

import numpy as np
import pytest
from small_models import dense, dense_chain, model_of, random_model

from torch_sarsa import solve
from torch_sarsa.envs.model.grids import grid_model
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.exact import best_return as within_limit
from torch_sarsa.exact import first_guess, products
from torch_sarsa.exact.best_return import best_return
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.evaluate import fixed_point, policy_values
from torch_sarsa.exact.gain import best_long_run
from torch_sarsa.exact.score import Scorer
from torch_sarsa.exact.solve import optimal
from torch_sarsa.exact.sweeps import Sweeps
from torch_sarsa.machine.torch_defaults import torch_threads

SIZE = 600


@pytest.fixture(autouse=True)
def products_by_torch(monkeypatch):
    monkeypatch.setattr(products, "MANY_ENTRIES", 2000)


def mixing(ending=0.0, seed=0):
    rng, shape = np.random.default_rng(seed), (SIZE, 3, 5)
    chances = rng.dirichlet(np.ones(5) * 4, shape[:2])
    return MDP.from_outcomes(
        chances, rng.integers(SIZE, size=shape), rng.normal(size=shape), rng.random(shape) < ending, start=0
    )


def lake(side, holes=0.1, **rules):
    cells = np.where(np.random.default_rng(side).random((side, side)) < holes, "*", ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    return grid_model(["".join(row) for row in cells], **{"step_reward": 0, "goal_reward": 1, **rules})


def by_induction(model, limit):
    moves, reward, _ = dense(model)
    values = np.zeros(model.n_states)
    for _ in range(limit):
        values = np.where(model.mask, reward + moves @ values, -np.inf).max(1)
        values[~model.mask.any(1)] = 0
    return model.start @ values


def test_a_random_model_is_tangled_and_a_map_is_not():
    assert Dynamics.of(mixing()).tangled
    assert not Dynamics.of(lake(40, slip=0.2)).tangled


@pytest.mark.parametrize("in_place", [False, True])
def test_compiled_sweeps_equal_a_plain_loop(in_place):
    model = random_model(3, max_states=12)
    moves, reward, _ = dense(model)
    first = np.random.default_rng(0).normal(size=model.n_states)
    values = first.copy()
    for _ in range(3):
        seen = values if in_place else values.copy()
        for state in range(model.n_states):
            values[state] = (reward[state] + 0.7 * moves[state] @ seen)[model.mask[state]].max()
    sweeps = Sweeps(Dynamics.of(model), np.arange(model.n_states), 0.7, in_place)
    np.testing.assert_allclose(sweeps(sweeps(first, 1), 2), values, rtol=1e-13)


def test_sweeps_tell_apart_actions_that_differ_in_only_one_of_many_states():
    after = np.broadcast_to(np.arange(3000)[:, None, None], (3000, 2, 1)).copy()
    after[1, 1] = 2
    model = MDP.from_outcomes(np.ones(after.shape), after, 0)
    sweeps = Sweeps(Dynamics.of(model), np.arange(3000), 0.5, in_place=False)
    assert sweeps(np.arange(3000.0), 1)[:4].tolist() == [0, 1, 1, 1.5]


@pytest.mark.parametrize("gamma", [0.5, 0.99])
@pytest.mark.parametrize("rules", [{}, {"step_reward": -1, "holes": 0}])
def test_sweeping_first_changes_no_value_however_tiny(monkeypatch, gamma, rules):
    plain = optimal(lake(22, slip=0.2, **rules), gamma)
    monkeypatch.setattr(first_guess, "COMPILING", 0)
    model = lake(22, slip=0.2, **rules)
    swept = optimal(model, gamma)
    np.testing.assert_allclose(swept.values, plain.values, rtol=1e-11)
    np.testing.assert_allclose(policy_values(model, swept.policy, gamma).values, plain.values, rtol=1e-9)


@pytest.mark.parametrize("slip", [0, 0.2])
def test_tiny_values_keep_their_digits_between_a_distant_prize_and_penalties(slip):
    model = lake(24, slip=slip, hole_reward=-1)
    (moves, reward, _), values = dense(model), np.zeros(model.n_states)
    for _ in range(100):
        values = (reward + 0.2 * moves @ values).max(1)
    np.testing.assert_allclose(optimal(model, 0.2).values, values, rtol=1e-9)


def test_where_discounting_hides_the_goal_the_policy_still_heads_for_it(monkeypatch):
    monkeypatch.setattr(first_guess, "COMPILING", 0)
    model = lake(22, 0, step_reward=-1, slip=0.2)
    earned, _ = Scorer(model, 1000).returns(np.eye(4)[optimal(model, 0.1).policy][None])
    assert earned[0] > -60


@pytest.mark.parametrize("limit", [45, 700])
def test_compiled_best_return_equals_backward_induction(monkeypatch, limit):
    monkeypatch.setattr(within_limit, "COMPILING", 0)
    model = lake(10, slip=2 / 3, hole_reward=-1)
    assert best_return(model, limit) == pytest.approx(by_induction(model, limit), rel=1e-10)


@pytest.mark.parametrize(("limit", "slip"), [(1, 0), (21, 0), (22, 0), (90, 0), (90, 0.2)])
def test_best_return_by_a_wave_from_the_goal_equals_backward_induction(monkeypatch, limit, slip):
    monkeypatch.setattr(within_limit, "WAVE_STEP", 0)
    monkeypatch.setattr(within_limit, "GATHERING", 3)
    model = lake(12, slip=slip, hole_reward=0)
    assert best_return(model, limit) == pytest.approx(by_induction(model, limit), rel=1e-10)


def test_best_return_stops_once_the_start_is_sure_of_the_best_prize():
    prize, slow = [(0, 0, 0, 0.5, 3, True), (0, 0, 0, 0.5, 0, False), (0, 1, 1, 1, 0, False)], 1e-9
    model = model_of(*prize, (1, 0, 1, slow, 2, True), (1, 0, 1, 1 - slow, 0, False))
    assert best_return(model, 10**8, max_work=1e7) == pytest.approx(3, rel=1e-10)


@pytest.mark.parametrize(("ending", "gamma"), [(0, 0.9), (0, 0.99999), (0.05, 0.999), (0.05, 1)])
def test_iterated_values_agree_with_a_dense_solve(ending, gamma):
    model = mixing(ending)
    policy = np.eye(3)[np.arange(SIZE) % 3] if gamma == 1 else np.eye(3)[optimal(model, gamma).policy]
    moves, reward, _ = dense_chain(model, policy)
    expected = np.linalg.solve(np.eye(SIZE) - gamma * moves, reward)
    np.testing.assert_allclose(policy_values(model, policy, gamma).values, expected, rtol=1e-9)
    if gamma < 1:
        np.testing.assert_allclose(optimal(model, gamma).values, expected, rtol=1e-9)
        np.testing.assert_allclose(optimal(model, gamma).q.max(1), expected, rtol=1e-9)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="nothing forks here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_solves_without_its_parents_threads():
    rng, shape = np.random.default_rng(0), (2000, 20, 15)
    model = MDP.from_outcomes(np.full(shape, 1 / 15), rng.integers(2000, size=shape), rng.normal(size=shape))
    child = multiprocessing.get_context("fork").Process(target=lambda: solve(model, 0.9).ties, daemon=True)
    with torch_threads(2):
        solve(model, 0.5)
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_iterated_fixed_point_is_the_value_of_its_own_policy():
    model = mixing()
    q = fixed_point(model, 0.99, epsilon=0.3)
    moves, reward, _ = dense_chain(model, policy := 0.1 + 0.7 * np.eye(3)[q.argmax(1)])
    expected = np.linalg.solve(np.eye(SIZE) - 0.99 * moves, reward)
    np.testing.assert_allclose((policy * q).sum(1), expected, rtol=1e-11)


def test_iterated_gain_and_bias_agree_with_the_stationary_distribution():
    model = mixing()
    best = best_long_run(model)
    moves, reward, _ = dense_chain(model, best.policy)
    limit = np.linalg.matrix_power(moves, 256)
    np.testing.assert_allclose(best.gains, limit @ reward, rtol=1e-11)
    bias = np.linalg.solve(np.eye(SIZE) - moves + limit, reward - limit @ reward)
    np.testing.assert_allclose(best.bias, bias, atol=1e-11)
    np.testing.assert_allclose(best.q.max(1), bias, atol=1e-11)


@pytest.mark.parametrize("ending", [0, 0.0005])
def test_a_chain_that_shrinks_steadily_is_summed_without_stepping_to_the_limit(ending):
    model, policy = mixing(ending), np.full((SIZE, 3), 1 / 3)
    moves, reward, ends = dense_chain(model, policy)
    mass, visits = model.start, 0
    for _ in range(3001):
        mass, visits = mass @ moves, visits + mass
    scorer = Scorer(model, 3001, max_work=5e6)
    scorer.work_per_run = 0
    np.testing.assert_allclose(
        np.ravel(scorer.returns(policy[None])), [visits @ reward, visits @ ends], rtol=1e-10
    )


def test_the_gain_is_right_although_many_states_lead_to_one_that_is_almost_never_visited():
    # A climb of 30 rungs succeeds once in 1e30, and then passes through one of 200 states to a slow one.
    rows = [(s, 0, to, p, float(s == 0), False) for s in range(30) for to, p in [(s + 1, 0.1), (0, 0.9)]]
    rows += [(30, 0, s, 1 / 200, 0, False) for s in range(32, 232)]
    rows += [(s, 0, 31, 1, 0, False) for s in range(32, 232)]
    best = best_long_run(model_of(*rows, (31, 0, 31, 0.999, 0, False), (31, 0, 0, 0.001, 0, False)))
    np.testing.assert_allclose(best.gains, 0.9, rtol=1e-12)
    assert best.bias[31] - best.bias[0] == pytest.approx(-900, rel=1e-9)
