import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import (
    built_in,
    closure,
    dense,
    dense_chain,
    deterministic_policies,
    model_of,
    random_model,
    river_swim,
    seeded,
    seeds,
    tangle,
    total_reward,
    within_limit,
)

from torch_sarsa.envs.catalog import load_task
from torch_sarsa.envs.model.grids import grid_model
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.errors import InputError
from torch_sarsa.exact.best_return import best_return
from torch_sarsa.exact.errors import TooLarge, Unbounded
from torch_sarsa.exact.evaluate import policy_values
from torch_sarsa.exact.solve import optimal


@pytest.mark.parametrize(
    ("name", "env_args", "expected", "digits"),
    [
        ("FrozenLake-v1", {}, 0.744190, 6),
        ("Taxi-v4", {}, 7.93, 9),
        ("cliff", {}, -13, 9),
        ("cliff-fatal", {}, -2, 9),
        ("gridworld", {}, -8, 9),
        ("windy", {}, -15, 9),
        ("windy", {"king_moves": True}, -7, 9),
        ("windy", {"king_moves": True, "stochastic_wind": True}, -10.9646, 4),
        ("blackjack", {}, -0.043113, 6),
    ],
)
def test_best_return_of_known_tasks(name, env_args, expected, digits):
    task = load_task(name, env_args)
    assert round(best_return(task.model, task.limit), digits) == expected


def test_start_values_of_known_tasks():
    lake = built_in("FrozenLake-v1")
    assert round(optimal(lake, 0.99).start_value, 6) == 0.542026
    assert optimal(lake, 1).start_value == pytest.approx(14 / 17, rel=1e-12)
    assert round(optimal(built_in("Taxi-v4"), 0.99).start_value, 6) == 6.327464


def test_river_swim_never_ends_and_has_discounted_values():
    values = optimal(river_swim(), 0.9).values
    assert (round(values[0], 3), round(values[5], 4)) == (1530.964, 9875.2755)


def test_walled_grid_is_worth_its_discounted_goal():
    model = grid_model(
        ["#####", "#S.*#", "#...#", "##..#", "#G..#", "#####"], step_reward=0, goal_reward=1, hole_reward=-1
    )
    best = optimal(model, 0.9)
    assert best.start_value == pytest.approx(0.9**4, rel=1e-12)
    assert best_return(model, 10_000) == 1
    assert (best.values[0], best.policy[0]) == (0, -1)
    assert (best.q[0] == -np.inf).all()


def test_undiscounted_policy_reaches_the_goal_instead_of_walking_into_a_wall():
    lake = built_in("FrozenLake-v1", is_slippery=False)
    best = optimal(lake, 1)
    assert best.q[0] == pytest.approx([1, 1, 1, 1])
    assert within_limit(lake, np.eye(4)[best.policy], 100) == (1, 6, 1)


@pytest.mark.parametrize(("exit_reward", "action", "value"), [(-1, 0, 0), (0, 1, 0), (1, 1, 1)])
def test_a_free_loop_is_kept_only_where_leaving_costs(exit_reward, action, value):
    best = optimal(model_of((0, 0, 0, 1, 0, False), (0, 1, 0, 1, exit_reward, True)), 1)
    assert (best.policy[0], best.start_value) == (action, value)


def test_a_fair_bet_is_a_free_loop_despite_rounding():
    model = model_of((0, 0, 0, 0.1, 3, False), (0, 0, 0, 0.3, -1, False), (0, 0, 0, 0.6, 0, False))
    assert optimal(model, 1).start_value == 0


def test_rewards_that_cancel_round_a_loop_are_not_a_gain():
    loop = [(0, 0, 1, 1, 0.1, False), (1, 0, 2, 1, 0.2, False), (2, 0, 0, 1, -0.3, False)]
    best = optimal(model_of(*loop, (2, 1, 2, 1, 1, True)), 1)
    assert best.start_value == pytest.approx(1.3, rel=1e-12)
    assert best.policy[2] == 1


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([(0, 0, 0, 1, 1, False), (0, 1, 0, 1, 5, True)], "collect reward for ever"),
        ([(0, 0, 1, 1, 3, False), (1, 0, 0, 1, -2, False)], "collect reward for ever"),
        ([(0, 0, 0, 1, -1, False)], "no policy is sure to end"),
        ([(0, 0, 1, 1, 1, False), (1, 0, 0, 1, -1, False)], "no policy is sure to end"),
        ([(0, 0, 0, 0.9, 0, True), (0, 0, 1, 0.1, 0, False), (1, 0, 1, 1, -1, False)], "sure to end"),
    ],
)
def test_unbounded_start_is_refused_with_advice(rows, reason):
    with pytest.raises(Unbounded, match=f"{reason}.*Try a gamma below 1"):
        optimal(model_of(*rows), 1)


def test_infinite_states_that_the_policy_avoids_do_not_spoil_the_answer():
    model = model_of(
        (0, 0, 1, 1, 100, False), (0, 1, 0, 1, 2, True), (1, 0, 1, 1, -1, False), (2, 1, 2, 1, 1, False)
    )
    best = optimal(model, 1)
    assert best.values == pytest.approx([2, -np.inf, np.inf])
    assert best.policy.tolist() == [1, 0, 1]
    assert best.start_value == pytest.approx(2)


@pytest.mark.parametrize("gamma", [-0.1, 1.01, np.nan])
def test_gamma_out_of_range_is_refused(gamma):
    with pytest.raises(InputError, match="gamma must be from 0 to 1"):
        optimal(river_swim(), gamma)


@seeded
@given(seeds, st.sampled_from([0, 0.5, 0.99, 0.9999]))
def test_discounted_optimum_is_the_best_of_all_policies(seed, gamma):
    model = random_model(seed, max_states=4)

    def values_of(policy):
        moves, reward, _ = dense_chain(model, policy)
        return np.linalg.solve(np.eye(model.n_states) - gamma * moves, reward)

    expected = np.max([values_of(policy) for policy in deterministic_policies(model)], axis=0)
    moves, reward, _ = dense(model)
    best = optimal(model, gamma)
    close = {"rtol": 1e-9, "atol": 1e-10}
    np.testing.assert_allclose(best.values, expected, **close)
    np.testing.assert_allclose(values_of(np.eye(model.n_actions)[best.policy]), expected, **close)
    np.testing.assert_allclose(
        best.q, np.where(model.mask, reward + gamma * moves @ expected, -np.inf), **close
    )


@pytest.mark.parametrize("rewards", [(-1, 0, 0), (-2, -1, -1, 0, 0, 1), (0, 0, 0, 0, 0, 1)])
@seeded
@given(seeds)
def test_undiscounted_optimum_is_the_best_of_the_policies_that_have_a_total(rewards, seed):
    model = random_model(seed, 4, rewards)
    chains = [dense_chain(model, policy) for policy in deterministic_policies(model)]
    totals, gaining, _ = map(np.array, zip(*(total_reward(*chain) for chain in chains), strict=True))
    expected = np.where(gaining.any(0), np.inf, np.nan_to_num(totals, nan=-np.inf).max(0))
    finite = np.isfinite(expected)
    if model.start[~finite].any():
        with pytest.raises(Unbounded):
            optimal(model, 1)
        return

    def sure_to_end(moves, _, ending):
        return ~(closure(moves) @ ~(closure(moves) @ (ending > 0)))

    best = optimal(model, 1)
    chain = dense_chain(model, np.eye(model.n_actions)[best.policy])
    np.testing.assert_allclose(best.values, expected, atol=1e-11)
    np.testing.assert_allclose(total_reward(*chain)[0][finite], expected[finite], atol=1e-11)
    could_end = (np.isclose(totals, expected) & [sure_to_end(*other) for other in chains]).any(0)
    assert sure_to_end(*chain)[could_end].all()


@seeded
@given(seeds, st.sampled_from([1, 2, 17, 300, 2000]))
def test_best_return_equals_backward_induction(seed, limit):
    model = random_model(seed)
    moves, reward, _ = dense(model)
    values = np.zeros(model.n_states)
    for _ in range(limit):
        values = np.where(model.mask, reward + moves @ values, -np.inf).max(1)
    assert best_return(model, limit) == pytest.approx(model.start @ values, rel=1e-10, abs=1e-12)


def test_best_return_stops_once_the_steps_all_add_the_same():
    assert best_return(built_in("cliff"), 10**12, max_work=1e6) == -13
    assert best_return(model_of((0, 0, 0, 1, 2, False)), 10**12, max_work=1e6) == 2e12


def test_best_return_foresees_laps_that_shrink_steadily_or_differ_between_states():
    leaking = model_of((0, 0, 0, 1 - 2**-20, 1, False), (0, 0, 0, 2**-20, 1, True))
    expected = -np.expm1(10**6 * np.log1p(-(2**-20))) * 2**20
    assert best_return(leaking, 10**6, max_work=1e7) == pytest.approx(expected, rel=1e-10)
    fork = [
        (0, 0, 1, 0.5, 0, False),
        (0, 0, 2, 0.5, 0, False),
        (1, 0, 1, 1, 1, False),
        (2, 0, 2, 1, 3, False),
    ]
    assert best_return(model_of(*fork), 10**9, max_work=1e7) == 2 * (10**9 - 1)


def test_best_return_does_not_foresee_past_a_change_of_policy():
    # Paying 5,000 for a rate of 2 is worth while only with more than 5,002 steps left.
    model = model_of((0, 0, 0, 1, 1, False), (0, 1, 1, 1, -5000, False), (1, 0, 1, 1, 2, False))
    assert [best_return(model, limit) for limit in (5000, 9000)] == [5000, 2 * 8999 - 5000]


def test_best_return_gives_up_past_its_work():
    week = model_of(*[(day, 0, (day + 1) % 7, 1, day, False) for day in range(7)])
    with pytest.raises(TooLarge, match="shorter time limit"):
        best_return(week, 10**12, max_work=1e6)


def test_tiny_values_far_from_the_goal_keep_their_digits():
    rows = ["S" + "." * 79, *["." * 79 + "*"] * 78, "." * 79 + "G"]
    best = optimal(grid_model(rows, step_reward=0, goal_reward=1), 0.5)
    assert best.start_value == pytest.approx(0.5**157, rel=1e-12, abs=0)


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_large_slippery_lake_is_solved_by_a_policy_that_earns_its_values(gamma):
    cells = np.where(np.random.default_rng(0).random((50, 50)) < 0.03, "*", ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    model = grid_model(["".join(row) for row in cells], step_reward=0, goal_reward=1, slip=2 / 3)
    best = optimal(model, gamma)
    acting = model.mask.any(1)
    np.testing.assert_allclose(best.q.max(1)[acting], best.values[acting], rtol=1e-12)
    np.testing.assert_allclose(policy_values(model, best.policy, gamma).values, best.values, rtol=1e-9)


def test_widely_connected_model_agrees_with_a_dense_solve():
    model, gamma = tangle(700), 0.9999
    best = optimal(model, gamma)
    moves, reward, _ = dense_chain(model, np.eye(2)[best.policy])
    np.testing.assert_allclose(best.values, np.linalg.solve(np.eye(700) - gamma * moves, reward), rtol=1e-9)
    np.testing.assert_allclose(best.q.max(1), best.values, rtol=1e-13)


def test_nearly_deterministic_tangle_is_solved_although_it_mixes_slowly():
    rng, shape = np.random.default_rng(0), (12_000, 2, 2)
    probability = np.broadcast_to([0.99, 0.01], shape)
    model = MDP.from_outcomes(probability, rng.integers(shape[0], size=shape), rng.normal(size=shape))
    best = optimal(model, 0.9999)
    np.testing.assert_allclose(best.q.max(1), best.values, rtol=1e-13)
    with pytest.raises(Unbounded):
        optimal(model, 1)
