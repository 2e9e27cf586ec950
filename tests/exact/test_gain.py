"""The exact gain and bias, against every policy in turn and against a linear program."""

from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, product
from operator import mul

import numpy as np
import pytest
from scipy.optimize import linprog

import torch_sarsa as ts
from endless_tasks import ROBOT, certain, river, shop
from torch_sarsa.exact import precise
from torch_sarsa.exact.chains import Budget
from torch_sarsa.exact.errors import TooLarge
from torch_sarsa.exact.gain import extended, has_traps, restarting
from torch_sarsa.exact.gain_score import GainScorer


def random_model(seed):
    """Few outcomes and whole rewards make cycles, several recurrent classes and exact ties common."""
    rng, rows = np.random.default_rng(seed), []
    for state, action in product(range(5), range(2)):
        count = 0 if action and rng.random() < 0.2 else rng.choice([1, 1, 2])
        for there in rng.integers(max(state - seed % 4, 0), 5, count):
            rows.append(
                (state, action, there, 1 / count, rng.integers(-1, 3), rng.random() < 0.1 * (seed % 2))
            )
    return ts.MDP.from_rows(*zip(*rows, strict=True), start=[0.5, 0.3, 0.2, 0, 0], states=5, actions=2)


def dense(model):
    """Return P [S, A, S] and r [S, A], where termination leads to a start."""
    after = np.where(model.terminated[:, None], model.start, np.eye(model.n_states)[model.next_state])
    P, r = np.zeros((model.mask.size, model.n_states)), np.zeros(model.mask.size)
    np.add.at(P, model.pair, model.probability[:, None] * after)
    np.add.at(r, model.pair, model.probability * model.reward)
    return P.reshape(*model.mask.shape, -1), r.reshape(model.mask.shape)


def gain_and_bias(P, r, policy):
    """P* is the limit of the powers of (I + P) / 2, which has no period. h = ((I - P + P*)⁻¹ - P*) r."""
    P, r, identity = np.einsum("sa,san->sn", policy, P), (policy * r).sum(1), np.eye(len(r))
    limit = (identity + P) / 2
    for _ in range(14):
        limit = limit @ limit
    return limit @ r, (np.linalg.inv(identity - P + limit) - limit) @ r


def every_policy(model):
    return np.eye(model.n_actions)[list(product(*map(np.flatnonzero, model.mask)))]


def test_the_answer_has_the_most_gain_of_all_policies_and_of_those_the_most_bias():
    several_gains = 0
    for seed in range(60):
        model = random_model(seed)
        P, r = dense(model)
        gains, biases = np.array([gain_and_bias(P, r, each) for each in every_policy(model)]).swapaxes(0, 1)
        best = np.isclose(gains, gains.max(0)).all(1)
        answer = ts.solve(model, average_reward=True)

        assert answer.gains.numpy() == pytest.approx(gains.max(0), abs=1e-9)
        assert answer.bias.numpy() == pytest.approx(biases[best].max(0), abs=1e-8)
        assert answer.gain == pytest.approx(model.start @ gains.max(0), abs=1e-9)
        assert answer.q.max(1).values.numpy() == pytest.approx(answer.bias.numpy(), abs=1e-9)
        several_gains += np.ptp(gains.max(0)) > 0.01
    assert several_gains >= 10


def test_the_gains_are_the_least_that_the_linear_program_allows():
    for seed in range(100, 120):
        model = random_model(seed)
        (P, r), own = dense(model), np.eye(5)[np.nonzero(model.mask)[0]]
        P, r = P[model.mask], r[model.mask]
        # g ≥ P g and g + h ≥ r + P h, for every pair.
        rows = np.block([[P - own, 0 * own], [-own, P - own]])
        least = linprog([1] * 5 + [0] * 5, rows, np.append(0 * r, -r), bounds=(None, None))

        assert ts.solve(model, average_reward=True).gains.numpy() == pytest.approx(least.x[:5], abs=1e-7)


@pytest.mark.parametrize(
    ("period", "classes", "ending"), [(1, 1, 0), (3, 1, 0), (1, 3, 0), (2, 2, 0), (1, 1, 0.1)]
)
@pytest.mark.parametrize("actions", [2, 33])
def test_a_tangle_of_states_meets_the_optimality_equations(period, classes, ending, actions):
    rng, shape, width = np.random.default_rng(0), (180, actions, 3), 180 // classes
    state = np.indices(shape)[0]
    after = state // width * width + rng.integers(width // period, size=shape) * period + (state + 1) % period
    chance, ends = rng.dirichlet([3] * 3, shape[:2]), rng.random(shape) < ending
    model = ts.MDP.from_outcomes(chance, after, rng.normal(size=shape), ends)
    (P, r), answer = dense(model), ts.solve(model, average_reward=True)
    gains, bias = gain_and_bias(P, r, answer.probabilities.numpy())

    assert np.array([answer.gains, answer.bias]) == pytest.approx(np.array([gains, bias]), abs=1e-9)
    assert (r + P @ bias).max(1) == pytest.approx(gains + bias, abs=1e-9)
    assert has_traps(model) == (classes > 1)


@pytest.mark.parametrize("seed", [15, 43, 55, 89])
def test_rounding_in_the_gains_of_a_long_walk_leads_into_no_worse_loop(seed):
    rng, shape = np.random.default_rng(seed), (700, 3, 2)
    after = (np.indices(shape)[0] + rng.integers(-2, 3, shape)).clip(0, 699)
    model = ts.MDP.from_outcomes(rng.dirichlet([1, 1], shape[:2]), after, -rng.random(shape))
    answer = ts.solve(model, average_reward=True)

    assert ((dense(model)[0] @ answer.gains.numpy()).max(1) < answer.gains.numpy() + 1e-9).all()
    assert answer.q.max(1).values.numpy() == pytest.approx(answer.bias.numpy(), abs=1e-6)


def valleys(size, drift=0.9):
    """A walk that drifts to the nearer end, whichever of two actions it takes. The right half pays more."""
    rng, (state, _, right) = np.random.default_rng(size), np.indices((size, 2, 2))
    outward = drift + rng.uniform(-0.05, 0.05, (size, 2, 1))
    chance = np.where(right == (state >= size // 2), outward, 1 - outward)
    reward = rng.random((size, 2, 1)) + (state >= size // 2)
    return ts.MDP.from_outcomes(chance, (state + 2 * right - 1).clip(0, size - 1), reward, start=0)


def in_fractions(model, policy):
    """Return a walk's gain and bias by detailed balance, and how much more than the gain any action offers."""
    exact, (P, r) = np.frompyfunc(Fraction, 1, 1), dense(model)
    up, down = exact(np.diagonal(P, 1, 0, 2).T), exact(np.diagonal(P, -1, 0, 2).T)
    policy, r = exact(policy) / exact(policy).sum(1, keepdims=True), exact(r)
    rising, falling, paid = (policy[:-1] * up).sum(1), (policy[1:] * down).sum(1), (policy * r).sum(1)
    share = np.array(list(accumulate(rising / falling, mul, initial=1)))
    gain = share @ paid / share.sum()
    steps = np.cumsum(share * (gain - paid))[:-1] / (share[:-1] * rising)
    bias = np.append(0, np.cumsum(steps))
    r[:-1] += up * steps[:, None]
    r[1:] -= down * steps[:, None]
    return float(gain), (bias - share @ bias / share.sum()).astype(float), (r - gain).astype(float)


@pytest.mark.parametrize("epsilon", [0, 0.25])
@pytest.mark.parametrize("size", [12, 16, 20, 30, 90])
def test_valleys_that_take_ages_to_leave_have_their_exact_gain_bias_and_policy(size, epsilon):
    answer = ts.solve(model := valleys(size), average_reward=True, epsilon=epsilon)
    given = ts.solve(model, average_reward=True, policy=answer.probabilities)
    gain, bias, offers = in_fractions(model, answer.probabilities.numpy())

    assert answer.policy.tolist() == offers.argmax(1).tolist()
    for found in (answer, given):
        assert found.gains.numpy() == pytest.approx(gain, rel=1e-13)
        assert found.bias.numpy() == pytest.approx(bias, abs=1e-10 * np.abs(bias).max())


def test_greedy_gains_are_exact_across_such_valleys():
    model, q = valleys(60), np.random.default_rng(0).random((3, 60, 2))
    gains = [in_fractions(model, np.eye(2)[each.argmax(1)])[0] for each in q]

    assert GainScorer(model, 200).score(q, 1)["greedy_gain"] == pytest.approx(gains, rel=1e-13)


def test_a_better_gain_is_found_at_the_end_of_a_climb_that_succeeds_once_in_1e20():
    rows = [(s, 0, to, p, 0) for s in range(20) for to, p in [(s + 1, 0.1), (0, 0.9)]]
    model = ts.MDP.from_rows(*zip(*rows, (0, 1, 0, 1, 1), (20, 0, 20, 1, 2), strict=True), start=0)
    answer = ts.solve(model, average_reward=True)

    # The climb takes 10 + 100 + ... + 1e20 steps, and each falls short of the gain by 2.
    assert (answer.gain, answer.start_value) == pytest.approx((2, -2e21 / 9), rel=1e-12)


def test_one_chance_in_1e20_of_a_better_gain_beats_any_one_reward():
    rows = [(s, 0, to, p, 0) for s in range(20) for to, p in [(s + 1, 0.1), (21, 0.9)]]
    rows += [(0, 1, 21, 1, 5), (20, 0, 20, 1, 1), (21, 0, 21, 1, 0)]
    answer = ts.solve(ts.MDP.from_rows(*zip(*rows, strict=True), start=0), average_reward=True)

    assert (answer.gain * 1e20, answer.q[0, 1]) == (pytest.approx(1), -np.inf)


def test_one_reward_everywhere_leaves_no_bias_however_slow_the_walk():
    model = replace(model := valleys(90), reward=np.full(len(model.reward), 0.7))

    assert ts.solve(model, average_reward=True, epsilon=0.1).bias.numpy() == pytest.approx(0, abs=1e-9)


def test_long_decimals_agree_with_floats_where_those_are_enough():
    for model in map(random_model, range(60)):
        dynamics, expected = restarting(model), ts.solve(model, average_reward=True)
        found = precise.precise_search(dynamics, extended(model, np.ones(5)), dynamics.legal.argmax(0))
        assert np.array(found[1:])[:, :5] == pytest.approx(
            np.array([expected.gains, expected.bias]), abs=1e-9
        )


def test_a_bias_beyond_float64_or_beyond_the_work_allowed_is_refused(monkeypatch):
    with pytest.raises(TooLarge, match="Try a gamma below 1"):
        ts.solve(valleys(700), average_reward=True, policy="random")
    monkeypatch.setattr(precise, "MOST_TERMS", 1000)
    with pytest.raises(TooLarge, match="Try a gamma below 1"):
        ts.solve(valleys(90), average_reward=True)
    assert set(GainScorer(valleys(90), 200).score(np.zeros((1, 90, 2)), 1)) == {
        "greedy_return",
        "greedy_steps",
        "greedy_gain",
    }


@pytest.mark.parametrize("options", [{"algo": "q-learning"}, {"policy": "random"}])
def test_a_job_waits_for_a_refusal_only_once(options, monkeypatch):
    tries = []
    monkeypatch.setattr(precise, "_budget", lambda: tries.append(1) or Budget(0))
    ts.train(valleys(90), average_reward=True, runs=2, steps=20, **options).summary()

    assert tries == [1]


def test_a_huge_penalty_that_is_never_paid_hides_no_difference():
    model = certain([[(0, 1), (1, 0), (0, -1e15)], [(0, 2.0001)]])
    scores = GainScorer(model, 200).score(np.eye(3)[[[2, 0], [0, 0], [1, 0]]], 1)

    assert ts.solve(model, average_reward=True).gain == pytest.approx(1.00005, rel=1e-14)
    assert scores["optimal"].tolist() == [0, 0, 1]


def test_a_tiny_gain_is_better_than_none():
    rows = [(s, 0, to, p, s == 11) for s in range(12) for to, p in [((s + 1) % 12, 0.1), (0, 0.9)]]
    model = ts.MDP.from_rows(*zip(*rows, (0, 1, 0, 1, False), strict=True), start=0)
    q = np.zeros((2, 12, 2))
    q[:, 0] = np.eye(2)

    assert GainScorer(model, 200).score(q, 1)["optimal"].tolist() == [1, 0]


def test_a_given_policy_and_the_best_exploring_one_are_valued_exactly():
    for seed in range(200, 212):
        model = random_model(seed)
        (P, r), evenly = dense(model), model.mask / model.mask.sum(1, keepdims=True)
        given = ts.solve(model, average_reward=True, policy="random")
        exploring = [gain_and_bias(P, r, 0.7 * each + 0.3 * evenly)[0] for each in every_policy(model)]

        assert np.array([given.gains, given.bias]) == pytest.approx(
            np.array(gain_and_bias(P, r, evenly)), abs=1e-8
        )
        found = ts.solve(model, average_reward=True, epsilon=0.3).gains.numpy()
        assert found == pytest.approx(np.max(exploring, 0), abs=1e-8)


def test_greedy_gains_are_those_of_the_policies_that_split_their_ties():
    for seed in range(300, 312):
        model, q = random_model(seed), np.random.default_rng(seed).integers(2, size=(8, 5, 2))
        legal = np.where(model.mask, q, -1)
        ties = legal == legal.max(-1, keepdims=True)
        gains = [model.start @ gain_and_bias(*dense(model), x / x.sum(1, keepdims=True))[0] for x in ties]
        scores = GainScorer(model, 200).score(q, 1)

        assert scores["greedy_gain"] == pytest.approx(gains, abs=1e-9)
        assert (scores["optimal"] == np.isclose(gains, ts.solve(model, average_reward=True).gain)).all()


def test_the_error_of_differential_values_ignores_a_constant():
    scorer = GainScorer(certain([[(0, 1), (1, 0)], [(0, 4), (1, 0)]]), 200)
    exact = scorer.best.q

    assert scorer.score([exact + 50, exact + np.c_[[2, 8]]], 1, exact)["value_error"] == pytest.approx([0, 3])


def test_a_cycle_has_a_gain_and_a_bias_though_its_values_never_settle():
    answer = ts.solve(certain([[(1, 6)], [(2, 0)], [(0, 0)]]), average_reward=True)

    assert (answer.gain, answer.bias.tolist()) == (pytest.approx(2), pytest.approx([2, -2, 0]))


def test_no_one_reward_makes_up_for_a_lower_gain():
    answer = ts.solve(certain([[(1, 1e6), (2, 0)], [(1, 1)], [(2, 1.001)]]), average_reward=True)

    assert (answer.policy[0], answer.q[0, 0]) == (1, -np.inf)


def test_an_episode_that_ends_is_followed_by_the_next():
    # The maze pays 1 every 14 moves. Its walls and goal are states without an action.
    assert ts.solve("maze", average_reward=True).gain == pytest.approx(1 / 14)


@pytest.mark.parametrize(
    ("moves", "trapped"),
    [
        ([[(1, 0)], [(2, 0)], [(1, 0)]], False),
        ([[(0, 0), (1, 0)], [(1, 0)]], True),
        ([[(1, 0), (2, 0)], [(1, 0)], [(2, 0)]], True),
        ([[(0, 0), (1, 0)], [(1, 0), (1, 0, True)]], False),
        ([[(0, 0)], [(1, 0)]], False),
    ],
)
def test_a_trap_is_a_place_to_stay_with_no_way_back(moves, trapped):
    assert has_traps(certain(moves)) == trapped


def test_known_gains(tmp_path):
    (robot := tmp_path / "robot.csv").write_text(ROBOT)
    gains = [ts.solve(task, average_reward=True).gain for task in (shop(), river(), robot)]

    assert gains == pytest.approx([-7.696921, 668.807339, 20 / 13], abs=1e-6)
    assert ts.solve("access-control").gain == pytest.approx(2.7476, abs=5e-5)
    assert ts.solve("access-control", epsilon=0.1).gain == pytest.approx(2.6469, abs=5e-5)


def test_a_ring_of_3_000_states_is_gone_round_for_a_hair_more_than_staying_pays():
    state, go = np.divmod(np.arange(6_000), 2)
    reward = np.where(go, 3_001.0 * (state == 0), 1)
    answer = ts.solve(ts.MDP.from_rows(state, go, (state + go) % 3_000, 1, reward), average_reward=True)

    assert answer.gain == pytest.approx(3_001 / 3_000, rel=1e-12)
