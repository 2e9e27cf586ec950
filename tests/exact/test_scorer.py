import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from small_models import (
    built_in,
    closure,
    dense_chain,
    even_greedy,
    model_of,
    random_model,
    river_swim,
    seeded,
    seeds,
    total_reward,
    within_limit,
)

from torch_sarsa.envs.catalog import load_task
from torch_sarsa.envs.model.grids import grid_model
from torch_sarsa.errors import InputError
from torch_sarsa.exact import score as score_module
from torch_sarsa.exact.errors import TooLarge, Unbounded
from torch_sarsa.exact.policies import greedy_actions
from torch_sarsa.exact.score import Scorer, greedy_path
from torch_sarsa.exact.solve import optimal
from torch_sarsa.rules.policies import best_actions


def score_one(model, q, gamma, limit, target_q=None):
    return {key: runs[0] for key, runs in Scorer(model, limit).score([q], gamma, target_q).items()}


def tied_tables(model, runs, seed=0, levels=3):
    return np.random.default_rng(seed).integers(levels, size=(runs, *model.mask.shape)).astype(float)


@pytest.mark.parametrize(
    ("name", "expected"), [("FrozenLake-v1", 0.740165), ("FrozenLake8x8-v1", 0.862955), ("Taxi-v4", 7.93)]
)
def test_discounted_optimum_earns_its_known_return(name, expected):
    task = load_task(name)
    best = optimal(task.model, 0.99)
    scores = score_one(task.model, best.q, 0.99, task.limit, best.q)
    assert round(scores["greedy_return"], 6) == expected
    assert (scores["optimal"], scores["unfinished"], scores["value_error"]) == (1, 0, 0)


@pytest.mark.parametrize("limit", [200, 10**12])
def test_always_up_on_the_cliff_pays_for_every_step_and_is_unfinished(limit):
    cliff = built_in("cliff")
    q = np.zeros(cliff.mask.shape)
    q[:, list(cliff.actions).index("up")] = 1
    expected = {"greedy_return": -limit, "greedy_steps": limit, "optimal": 0, "unfinished": 1, "ending": 0}
    assert score_one(cliff, q, 1, limit) == expected


def test_a_tied_action_into_the_wall_is_not_optimal_when_it_is_the_only_one_taken():
    lake = built_in("FrozenLake-v1", is_slippery=False)
    q = optimal(lake, 1).q.round(9)
    assert score_one(lake, q, 1, 100)["optimal"] == 1
    q[0, 0] += 1
    assert score_one(lake, q, 1, 100) == pytest.approx(
        {"greedy_return": 0, "greedy_steps": 100, "optimal": 0, "unfinished": 1, "ending": 0}
    )


@pytest.mark.parametrize("length", [5, 40, 90, 1500])
@pytest.mark.parametrize(
    ("step", "goal", "hole"),
    [(-1, -1, -9), (0, 1, 0), (0, 1, -1), (-0.1, 5, -3), (0.3, 1e9, -1e9), (0, 1e-30, -1)],
)
@pytest.mark.parametrize("slip", [0, 0.1])
def test_only_heading_for_the_goal_is_optimal_however_little_discounting_leaves_of_it(
    length, step, goal, hole, slip
):
    # The actions go on, wait, or jump into a hole. From the start, a fourth leads to a dead end with only a hole.
    rows = [(s, 0, min(s + 1, length - 1), 1 - slip, step, False) for s in range(length - 1)]
    rows += [(s, 0, s, slip, step, False) for s in range(length - 1)] + [(length - 1, 0, 0, 1, goal, True)]
    rows += [row for s in range(length) for row in [(s, 1, s, 1, step, False), (s, 2, s, 1, hole, True)]]
    rows += [(0, 3, length, 1, step, False), (length, 0, 0, 1, hole, True)]
    q = np.zeros((5, length + 1, 4))
    q[:, :, 0] = 1
    q[[1, 2, 3, 4], [0, 1, 0, 0], [1, 1, 2, 3]] = 2

    assert Scorer(model_of(*rows), 2000).score(q, 0.5)["optimal"].tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("gamma", [0.5, 0.9, 0.999])
def test_actions_that_tie_but_for_rounding_are_all_optimal(gamma):
    wait, gamble = (0, 0, 0, 1, 100.2, False), [(0, 1, 0, 0.5, prize, False) for prize in (100.1, 100.3)]
    model = model_of(wait, *gamble, (0, 2, 0, 1, round(100.2 / (1 - gamma), 6), True))

    assert Scorer(model, 10).score(np.eye(3)[:, None], gamma)["optimal"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("gamma", [0.5, 1])
def test_rewards_that_cancel_far_ahead_tie_with_none(gamma):
    rows = [
        (s, 0, s + 1, 1, reward, s == 8)
        for s, reward in enumerate([0] * 6 + [0.1, 0.2 / gamma, -0.3 / gamma**2])
    ]
    q = np.zeros((2, 10, 2))
    q[:, 0] = np.eye(2)

    assert Scorer(model_of(*rows, (0, 1, 9, 1, 0, True)), 20).score(q, gamma)["optimal"].tolist() == [1, 1]


def test_resting_is_optimal_where_ending_costs():
    model = model_of((0, 0, 0, 1, 0, False), (0, 1, 0, 1, -1, True))
    scores = score_one(model, [[1, 0]], 1, 10)
    assert (scores["optimal"], scores["unfinished"]) == (1, 1)


def test_scores_that_do_not_apply_are_absent():
    q = np.zeros((6, 2))
    assert set(score_one(river_swim(), q, 1, 50)) == {"greedy_return", "greedy_steps"}
    assert set(score_one(river_swim(), q, 0.9, 50)) == {"greedy_return", "greedy_steps", "optimal"}


def test_value_error_counts_reachable_legal_pairs_with_a_finite_target():
    model = model_of(
        (0, 0, 1, 1, 0, False), (0, 1, 0, 1, 0, True), (1, 1, 2, 1, 0, True), (2, 0, 0, 1, 0, False)
    )
    assert Scorer(model, 5).reachable.tolist() == [[True, True], [False, True], [False, False]]
    q, target = [[2, 50], [50, 8], [50, 50]], [[1, -np.inf], [0, 1], [0, 0]]
    # √((1² + 7²) / 2) = 5.
    assert score_one(model, q, 0.9, 5, target)["value_error"] == 5


def test_diverged_tables_score_nan_and_leave_the_others_alone():
    cliff = built_in("cliff")
    best = optimal(cliff, 1).q
    q = np.stack([best] * 4)
    q[1:, 0, 0] = np.nan, np.inf, -np.inf
    scorer = Scorer(cliff, 10_000)
    scores = scorer.score(q, 1, best)
    assert scores["greedy_return"][0] == -13
    assert all(np.isnan(runs).tolist() == [False, True, True, True] for runs in scores.values())
    assert all(np.isnan(runs).all() for runs in scorer.score(q[1:], 1, best).values())


@seeded
@given(seeds, st.sampled_from([1, 5, 12, 37, 600]))
def test_returns_equal_stepping_a_dense_chain(seed, limit):
    model = random_model(seed, max_states=12)
    q = tied_tables(model, 4, seed)
    policies = even_greedy(model, q)
    earned, steps, ended = np.transpose([within_limit(model, policy, limit) for policy in policies])
    scorer = Scorer(model, limit)
    scores = scorer.score(q, 0.5)
    found = [*scorer.returns(policies), scores["greedy_return"], scores["greedy_steps"]]
    np.testing.assert_allclose(found, [earned, ended, earned, steps], rtol=1e-12, atol=1e-11)


@seeded
@given(seeds, st.sampled_from([0.9, 1]))
def test_optimal_and_unfinished_agree_with_the_policys_own_values_and_graph(seed, gamma):
    model = random_model(seed, 4, rewards=(-1, 0, 0, 0, 0, 1))
    q = tied_tables(model, 8, seed, levels=6)
    scores = Scorer(model, 4).score(q, gamma)
    try:
        best = optimal(model, gamma).start_value
    except Unbounded:
        best = None
    assert ("optimal" in scores) == (best is not None)
    for run, policy in enumerate(even_greedy(model, q)):
        moves, reward, ending = dense_chain(model, policy)
        leads = closure(moves)
        trapped = ((model.start > 0) @ leads & ~(leads @ (ending > 0))).any()
        assert scores.get("unfinished", [True] * 8)[run] == trapped
        if best is not None:
            values = total_reward(gamma * moves, reward, ending + 1 - gamma)[0]
            value = model.start[model.start > 0] @ values[model.start > 0]
            assert scores["optimal"][run] == (abs(value - best) < 1e-9)


def test_random_walk_on_the_cliff_is_exact_over_a_long_limit():
    cliff = built_in("cliff")
    q = np.zeros(cliff.mask.shape)
    scores = score_one(cliff, q, 1, 10_000)
    expected = within_limit(cliff, even_greedy(cliff, q), 10_000)[:2]
    assert (scores["greedy_return"], scores["greedy_steps"]) == pytest.approx(expected, rel=1e-11)


def test_a_run_scores_the_same_alone_and_in_any_batch(monkeypatch):
    cliff = built_in("cliff")
    q = np.concatenate([tied_tables(cliff, 6, levels=levels) for levels in (1, 2, 3, 50)])
    scorer, target = Scorer(cliff, 10_000), optimal(cliff, 1).q
    together = scorer.score(q, 1, target)
    monkeypatch.setattr(score_module, "BATCH", 1)
    for key, alone in scorer.score(q, 1, target).items():
        np.testing.assert_allclose(together[key], alone, rtol=1e-12)


def test_greedy_actions_are_those_of_the_learners():
    model = random_model(3, max_states=12)
    q = tied_tables(model, 5)
    expected = best_actions(torch.from_numpy(q), torch.tensor(model.mask))
    np.testing.assert_array_equal(greedy_actions(model, q), expected)


@pytest.mark.parametrize(("name", "episodes"), [("FrozenLake-v1", 1000), ("Taxi-v4", 300)])
def test_exact_scores_agree_with_rollouts_in_gymnasium(name, episodes):
    task, env, rng = load_task(name), gymnasium.make(name), np.random.default_rng(0)
    policy = 0.9 * even_greedy(task.model, optimal(task.model, 0.99).q) + 0.1 / task.model.n_actions
    cumulative = policy.cumsum(1)
    outcomes = []
    for episode in range(episodes):
        state, earned, terminated, truncated = env.reset(seed=episode)[0], 0, False, False
        while not (terminated or truncated):
            action = int(cumulative[state].searchsorted(rng.random()))
            state, reward, terminated, truncated, _ = env.step(action)
            earned += reward
        outcomes.append((earned, terminated))
    (earned,), (ended,) = Scorer(task.model, task.limit).returns([policy])
    mean, spread = np.mean(outcomes, 0), np.std(outcomes, 0)
    assert abs(mean[0] - earned) <= 3 * spread[0] / episodes**0.5
    assert abs(mean[1] - ended) <= 3 * (ended * (1 - ended) / episodes) ** 0.5 + 1e-12


def test_a_long_walk_over_many_states_is_refused_past_its_work():
    model = grid_model(["S" + "." * 59, *["." * 60] * 58, "." * 59 + "G"], step_reward=-1, goal_reward=-1)
    with pytest.raises(TooLarge, match="Play them instead"):
        Scorer(model, 10_000, max_work=1e7).score(np.zeros((1, 3600, 4)), 0.9)


def test_wrong_shapes_limits_and_probabilities_are_refused():
    with pytest.raises(InputError, match="time limit"):
        Scorer(river_swim(), 0)
    scorer = Scorer(river_swim(), 10)
    with pytest.raises(InputError, match=r"shape \[6, 2\]"):
        scorer.score(np.zeros((1, 6, 3)), 0.9)
    with pytest.raises(InputError, match="sum to 2"):
        scorer.returns(np.ones((3, 6, 2)))


def test_greedy_path_runs_to_the_end_the_limit_or_a_loop():
    cliff = built_in("cliff")
    q = optimal(cliff, 1).q.copy()
    assert greedy_path(cliff, q, 100) == [36, *range(24, 36), 47]
    assert greedy_path(cliff, q, 2) == [36, 24, 25]
    q[:, list(cliff.actions).index("up")] = 0
    assert greedy_path(cliff, q, 100) == [36, 24, 12, 0, 0]


def test_greedy_path_on_ice_takes_the_hopeful_one_of_equal_slips():
    lake = built_in("FrozenLake-v1")
    assert greedy_path(lake, optimal(lake, 0.99).q, 100) == [0, 4, 8, 9, 13, 14, 15]
