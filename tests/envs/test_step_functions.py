import enum
import functools
import json
import math
import pickle
import random
from collections import Counter, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy import stats

from envs.model_reading import best_return, best_values, by_label, outcomes
from torch_sarsa.envs.model import distributions, exploration
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.errors import InputError

OWN_GENERATOR = np.random.default_rng(0)


def one_step(draw, **options):
    """Return the model that pays what `draw` gives, and ends."""
    return MDP.from_function(lambda state, action, rng: (0, draw(rng), True), 0, 1, **options)


def chances(model):
    return dict(zip(model.reward.tolist(), model.probability.tolist(), strict=True))


def reloaded(model):
    arrays, description = model.to_saved()
    return MDP.from_saved(arrays, json.loads(json.dumps(description)))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *((distributions.poisson(lam), stats.poisson(lam)) for lam in (0, 1e-9, 0.3, 4, 750, 20_000)),
        *(
            (distributions.binomial(n, p), stats.binom(n, p))
            for n, p in [(0, 0.3), (5, 0), (5, 1), (7, 0.3), (5000, 0.999), (10**9, 2e-9)]
        ),
        *((distributions.geometric(p), stats.geom(p)) for p in (0.999, 0.5, 0.001)),
        (distributions.geometric(1), stats.randint(1, 2)),
        (distributions.integers(-2, 5), stats.randint(-2, 5)),
    ],
)
def test_each_distribution_is_scipys_less_a_negligible_tail(ours, theirs):
    values = np.array(ours.values)

    np.testing.assert_allclose(ours.probabilities, theirs.pmf(values), rtol=1e-8, atol=1.1e-12)
    assert theirs.cdf(values[0] - 1) < 1.1e-12 > theirs.sf(values[-1])
    assert math.fsum(ours.probabilities) == pytest.approx(1, abs=1e-14)
    assert min(ours.probabilities) > 0


def three_ways(rng):
    u = rng.random()
    return 1 if u < 0.2 else 2 if np.float64(0.5) >= u else 3 if u > 0.1 else 4


def rounded_thresholds(rng):
    u = rng.random()
    return 1 if u < 0.7 else 2 if u < 0.7 + 0.2 + 0.1 else None


def failures_first(rng):
    count = 0
    while rng.random() < 0.5:
        count += 1
    return min(count, 2)


DRAWS = {
    "one uniform, three comparisons": (three_ways, {1: 0.2, 2: 0.3, 3: 0.5}),
    "thresholds that round": (rounded_thresholds, {1: 0.7, 2: 0.3}),
    "two uniforms": (lambda rng: (rng.random() < 0.5) + (rng.uniform(2, 6) >= 5), {0: 0.375, 1: 0.5, 2: 0.125}),
    "a loop without bound": (failures_first, {0: 0.5, 1: 0.25, 2: 0.25}),
    "choice": (lambda rng: rng.choice([5, 7, 5, 9], p=[0.1, 0.6, 0.3, 0]), {5: 0.4, 7: 0.6}),
    "choice of tuples": (lambda rng: sum(rng.choice([(1, 2), (3, 4)])), {3: 0.5, 7: 0.5}),
    "choice with a size": (lambda rng: rng.choice(2, size=2, p=[0.9, 0.1]).sum(), {0: 0.81, 1: 0.18, 2: 0.01}),
    "endpoint": (lambda rng: rng.integers(1, 2, endpoint=True), {1: 0.5, 2: 0.5}),
    "a size": (lambda rng: rng.integers(2, size=(1, 2)).sum(), {0: 0.25, 1: 0.5, 2: 0.25}),
    "array parameters": (lambda rng: rng.binomial(1, [0.5, 0.1]) @ [1, 2], {0: 0.45, 1: 0.45, 2: 0.05, 3: 0.05}),
    "a draw that depends on one": (lambda rng: rng.binomial(rng.integers(1, 3.0), 0.5), {0: 0.375, 1: 0.5, 2: 0.125}),
    "geometric": (lambda rng: min(rng.geometric(0.25), 2), {1: 0.25, 2: 0.75}),
    "scipy": (lambda rng: min(stats.binom.rvs(2, 0.5, random_state=rng), 1), {0: 0.25, 1: 0.75}),
}  # fmt: skip


@pytest.mark.parametrize(("draw", "expected"), DRAWS.values(), ids=DRAWS)
def test_draws_are_gone_through_exactly(draw, expected):
    model = one_step(draw)

    assert chances(model) == pytest.approx(expected, abs=1e-11)
    assert not (model.estimated or model.notes)


@pytest.mark.parametrize(("draw", "expected"), DRAWS.values(), ids=DRAWS)
def test_sampling_gives_the_same_chances_to_within_its_error(draw, expected):
    model = one_step(lambda rng: draw(rng) + 0 * rng.normal())

    assert chances(model) == pytest.approx(expected, abs=4 * 0.5 / 2000**0.5)


@pytest.mark.parametrize("seed", range(10))
def test_the_model_of_a_function_that_reads_a_random_table_is_that_table(seed):
    random = np.random.default_rng(seed)
    P, R = random.dirichlet(np.ones(5), (3, 5)), random.normal(size=(3, 5, 5))

    def step(state, action, rng):
        u = rng.random()
        there = (
            sum(u > edge for edge in P[action, state].cumsum())
            if seed % 2
            else rng.choice(5, p=P[action, state])
        )
        return there, R[action, state, there], there == 4

    assert by_label(MDP.from_function(step, 2, 3)) == by_label(MDP.from_arrays(P, R, terminal=4))


def test_the_gambler_has_the_books_chances_with_actions_that_depend_on_the_state():
    def bet(capital, stake, rng):
        capital += stake if rng.random() < 0.4 else -stake
        return capital, capital == 100, capital in (0, 100)

    model = MDP.from_function(bet, 50, lambda capital: range(1, min(capital, 100 - capital) + 1))

    assert model.states.values == tuple(range(101))
    assert model.mask.sum(1)[[0, 3, 50, 99, 100]].tolist() == [0, 3, 50, 1, 0]
    np.testing.assert_allclose(best_values(model, 200)[[25, 50, 75]], [0.16, 0.4, 0.64])


def test_a_start_is_drawn_exactly_and_a_state_may_both_end_and_go_on():
    def step(state, action, rng):
        return "a", 1, state == "a"

    model = MDP.from_function(step, lambda rng: rng.choice(["b", "a"], p=[0.75, 0.25]), ["go"])

    assert model.start.tolist() == [0.25, 0.75]
    assert best_return(model) == 1.75


@pytest.mark.parametrize(
    ("draw", "mean", "deviation", "reason"),
    [
        (lambda rng: rng.normal(3, 2), 3, 2, "rng.normal"),
        (lambda rng: 12 * rng.random(), 6, 12**0.5, "uniform draw"),
        (lambda rng: rng.random(), 0.5, 12**-0.5, "uniform draw"),
        (lambda rng: np.sqrt(rng.random()), 2 / 3, 18**-0.5, "uniform draw"),
        (lambda rng: rng.random() < rng.random(), 0.5, 0.5, "uniform draw"),
        (lambda rng: (rng.random(4) < 0.5).sum(), 2, 1, "array"),
        (lambda rng: rng.choice(3, 2, replace=False).sum(), 2, (2 / 3) ** 0.5, "replacement"),
        (lambda rng: rng.integers(10**9) / 1e9, 0.5, 12**-0.5, "too many values"),
        (lambda rng: sum(rng.poisson(4) for _ in range(4)), 16, 4, "too many ways"),
        (lambda rng: sum(rng.random() < 0.5 for _ in range(64)), 32, 4, "too many ways"),
    ],
)
def test_draws_that_cannot_be_listed_are_sampled_and_the_model_says_so(draw, mean, deviation, reason):
    model = reloaded(one_step(draw))
    noise = 0 if model.noise is None else model.noise

    assert best_return(model, 1) == pytest.approx(mean, abs=4 * deviation / 2000**0.5)
    assert model.probability @ ((model.reward - mean) ** 2 + noise**2) == pytest.approx(
        deviation**2, rel=0.15
    )
    assert len(model.reward) < 50
    assert model.estimated
    assert "estimate" in model.notes[0] and reason in model.notes[0]


def test_only_the_pairs_that_need_it_are_sampled_and_a_seed_repeats_them():
    def step(state, action, rng):
        try:
            return 0, rng.normal() > 0 if action else rng.random() < 1 / 3, True
        except BaseException:
            return 0, 99, True

    first, again, other = (MDP.from_function(step, 0, 2, samples=500, seed=seed) for seed in (1, 1, 2))

    assert outcomes(first, 0, 0)[0, 1, True] == pytest.approx(1 / 3)
    assert by_label(first) == by_label(again) != by_label(other)
    assert first.reward.max() == 1
    assert "1 of 2 pairs" in first.notes[0] and "500 times" in first.notes[0]


def test_a_sampled_start_makes_an_estimate(monkeypatch):
    monkeypatch.setattr(exploration, "START_CALLS", 4000)
    model = MDP.from_function(lambda state, action, rng: (state, 0, True), lambda rng: rng.normal() > 1, 1)

    assert model.estimated
    assert model.start[1] == pytest.approx(stats.norm.sf(1), abs=0.025)


class Move(enum.Enum):
    STAY, GO = range(2)


@dataclass(frozen=True)
class Place:
    x: int


Point = namedtuple("Point", "x y")
KINDS = {
    "numbers": (lambda n: -n, [-1, 0.5]),
    "text that looks like numbers": (str, ["1", "None"]),
    "tuples of NumPy's numbers": (lambda n: (np.int64(n), "a"), [(0, 1), (1,)]),
    "named tuples": (lambda n: Point(n, 0), [None, True]),
    "sets": (lambda n: frozenset(range(8, 8 * n + 9, 8)), ["a", "b"]),
    "classes": (Place, list(Move)),
}


@pytest.mark.parametrize(("state_of", "actions"), KINDS.values(), ids=KINDS)
def test_the_users_own_states_and_actions_are_kept_and_saved(state_of, actions):
    number = {state_of(n): n for n in range(3)}
    model = MDP.from_function(
        lambda s, a, rng: (state_of((number[s] + 1) % 3), number[s], False), state_of(0), actions
    )
    saved = reloaded(reloaded(model))

    for copy in (model, pickle.loads(pickle.dumps(model)), saved):
        assert [copy.reward[2 * copy.states.position(state_of(n))] for n in range(3)] == [0, 1, 2]
        assert list(copy.actions.values) == (
            ["Move.STAY", "Move.GO"] if copy is saved and Move.GO in actions else actions
        )
    assert "np." not in model.states[0]
    with pytest.raises(InputError, match="not one of the model's 3 states"):
        model.states.position(state_of(3))


class Box:
    def __init__(self):
        self.count = 0


def in_place(box, action, rng):
    box.count ^= 1
    return box, 0, False


def counting(state, action, rng, calls=Counter()):  # noqa: B006
    calls["all"] += 1
    return 0, calls["all"], False


def with_generator(generator):
    return lambda state, action, rng: (0, generator.random() < 1e-9, False)


class Machine:
    def __init__(self):
        self.np_random = np.random.RandomState(0)

    def step(self, state, action, rng):
        return 0, self.np_random.rand() < 1e-9, False


def late(result):
    """Return a step that goes wrong only in a state that is not among those watched closely."""
    return lambda state, action, rng: result(rng) if state == 11 else ((state + 1) % 14, 0, False)


MISTAKES = {
    "random": (lambda s, a, rng: (0, random.random() < 1e-9, False), "Python's random module"),
    "np.random": (late(lambda rng: (0, np.random.rand(), False)), "np.random"),
    "torch": (lambda s, a, rng: (0, torch.rand(()).item(), False), "torch's generator"),
    "a global generator": (late(lambda rng: (0, OWN_GENERATOR.random() < 1e-9, False)), "OWN_GENERATOR"),
    "a generator in a closure": (with_generator(random.Random(0)), "its own generator, generator"),
    "an object's generator": (Machine().step, "its own generator, self.np_random"),
    "hidden state": (counting, "different results for the same draws"),
    "a cache": (functools.cache(lambda s, a, rng: (0, rng.integers(2), False)), "different results"),
    "states without equality": (lambda s, a, rng: (Box(), 0, False), "compare by value"),
    "a list": (late(lambda rng: ([1], 0, False)), r"step\(11, 0, rng\) returned .* must be hashable"),
    "gym's five values": (late(lambda rng: (0, 0, False, False, {})), "tuple of three"),
    "two values": (late(lambda rng: (0, 0)), "tuple of three"),
    "no return": (late(lambda rng: None), "returned None"),
    "no reward": (late(lambda rng: (0, None, False)), "the reward, must be a number"),
    "swapped": (late(lambda rng: (0, False, -3)), "True or False"),
    "an infinite reward": (late(lambda rng: (0, math.inf, False)), "reward of state '11', action '0' is inf"),
    "an exception": (late(lambda rng: 1 / 0), r"step\(11, 0, rng\) failed in .*test_step_functions.py, line \d+: Zero"),
    "bad p": (late(lambda rng: rng.choice(2, p=[0.5, 0.4])), r"test_step_functions.py, line \d+.* its sum is 0.9"),
    "short p": (late(lambda rng: rng.choice(3, p=[0.5, 0.5])), "3 items and 2 probabilities"),
    "no rng": (lambda state, action: (0, 0, False), "takes 2 positional arguments"),
}  # fmt: skip


@pytest.mark.parametrize(("step", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_in_step_is_named(step, message):
    with pytest.raises(InputError, match=message):
        MDP.from_function(step, 0, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"step": in_place, "start": Box()}, "changed its state in place"),
        ({"step": lambda s, a, rng: (s, in_place(s[0], a, rng)[1], False), "start": (Box(), 1)}, "in place"),
        ({"step": 3}, "must be a function"),
        ({"start": [0, 1]}, r"must be hashable.*rng.choice"),
        ({"start": lambda: 0}, r"start\(rng\) failed"),
        ({"start": lambda rng: random.randrange(2)}, "random module"),
        ({"actions": [[0, 1]]}, "hashable actions"),
        ({"actions": "up"}, "list of hashable actions"),
        ({"actions": lambda state: []}, r"actions\(0\) gives \[\].* terminated"),
        ({"actions": lambda state: {}[state]}, r"actions\(0\) failed in .*KeyError"),
        ({"samples": 0}, "samples must be"),
    ],
)
def test_a_mistake_in_the_other_arguments_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        MDP.from_function(**{"step": lambda s, a, rng: (s, 0, False), "start": 0, "actions": 2} | arguments)


@pytest.mark.parametrize(
    ("move", "start", "message"),
    [
        (lambda n, order, rng: max(n + order - rng.poisson(4), 0), 0, "more than 20,000 states"),
        (lambda n, order, rng: max(n + rng.poisson(0.5) - 1, 0), 0, "more than 20,000 states"),
        (lambda state, order, rng: (rng.integers(5), state[1] + 1), (0, 0), "more than 20,000 states"),
        (lambda x, order, rng: x + rng.normal(), 0.0, "more than 20,000 states"),
        (lambda history, order, rng: (*history, order), (), "grow longer without end"),
    ],
)
def test_endless_states_are_refused_in_about_one_call_for_each(move, start, message):
    calls = Counter()

    def step(state, action, rng):
        calls["all"] += 1
        return move(state, action, rng), 0, False

    with pytest.raises(InputError, match=message):
        MDP.from_function(step, start, 11, max_states=20_000)
    # Going through 20,000 states would take over a million.
    assert calls["all"] < 40_000


def test_a_long_but_finite_chain_is_not_taken_for_endless():
    model = MDP.from_function(lambda n, a, rng: (min(n + 1, 4999), 0, False), 0, 1, max_states=5000)

    assert model.n_states == 5000


def test_too_many_outcomes_are_refused(monkeypatch):
    monkeypatch.setattr(exploration, "MAX_OUTCOMES", 100)
    with pytest.raises(InputError, match="more outcomes than the limit of 100"):
        MDP.from_function(lambda s, a, rng: (rng.integers(20), 0, False), 0, 2)


def test_only_long_work_shows_progress(monkeypatch, capsys):
    build = functools.partial(MDP.from_function, lambda n, a, rng: ((n + 1) % 3, 0, False), 0, 1)
    build()
    assert capsys.readouterr() == ("", "")

    monkeypatch.setattr(exploration, "QUIET_SECONDS", 0)
    build()
    assert "2 states done, of 3 found" in capsys.readouterr().err
