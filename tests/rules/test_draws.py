"""Each draw of `rng` against SciPy's distribution, eagerly and compiled."""

import numpy as np
import pytest
import torch
from scipy import stats

from torch_sarsa.engine import State
from torch_sarsa.engine.runner import eager, fused
from torch_sarsa.errors import InputError
from torch_sarsa.rules.random import Stream

RUNS = 40_000
WEIGHTS = [0.5, 0.0, 0.2, 0.3]
# The name, NumPy's parameters and SciPy's distribution.
CASES = [
    ("random", (), stats.uniform()),
    ("uniform", (-2.0, 3.0), stats.uniform(-2, 5)),
    ("normal", (1.5, 0.3), stats.norm(1.5, 0.3)),
    ("exponential", (2.5,), stats.expon(scale=2.5)),
    ("bernoulli", (0.3,), stats.bernoulli(0.3)),
    ("integers", (7,), stats.randint(0, 7)),
    ("integers", (-3, 4), stats.randint(-3, 4)),
    *(("geometric", (p,), stats.geom(p)) for p in (0.001, 0.35)),
    *(("poisson", (lam,), stats.poisson(lam)) for lam in (0.05, 4.0, 9.7, 10.2, 2500.5)),
    *(("binomial", pair, stats.binom(*pair)) for pair in ((1, 0.5), (12, 0.3), (9, 0.93), (5000, 0.6))),
]


def stream(runs=RUNS, dtype=torch.float64):
    return Stream(np.full(runs, 7), np.arange(runs), dtype)


def assert_follows(drawn, distribution):
    """Kolmogorov's distance at a level of about 1 in 10,000, and the mean and variance too."""
    values, counts = np.unique(drawn.double().numpy(), return_counts=True)
    assert np.abs(counts.cumsum() / len(drawn) - distribution.cdf(values)).max() < 2.2 / len(drawn) ** 0.5
    mean, variance, kurtosis = distribution.stats(moments="mvk")
    assert abs(drawn.double().mean() - mean) < 4 * (variance / len(drawn)) ** 0.5
    assert abs(drawn.double().var() / variance - 1) < 4 * ((kurtosis + 2.01) / len(drawn)) ** 0.5


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize(("name", "parameters", "distribution"), CASES)
def test_a_draw_follows_its_distribution_whether_given_numbers_or_tensors(
    name, parameters, distribution, dtype
):
    drawn = getattr(stream(dtype=dtype), name)(*parameters)
    tensors = [torch.from_numpy(np.full(RUNS, number)) for number in parameters]

    assert_follows(drawn, distribution)
    torch.testing.assert_close(getattr(stream(dtype=dtype), name)(*tensors), drawn)
    whole = torch.bool if name == "bernoulli" else torch.int64
    assert drawn.dtype == (dtype if hasattr(distribution.dist, "pdf") else whole)


@pytest.mark.parametrize(("name", "parameters", "distribution"), CASES[9:])
def test_each_count_gets_exactly_its_share_of_the_unit_interval(name, parameters, distribution, monkeypatch):
    rng = stream()
    monkeypatch.setattr(Stream, "_random", lambda _: (torch.arange(RUNS).double() + 0.5) / RUNS)

    values, counts = getattr(rng, name)(*parameters).unique(return_counts=True)

    assert np.abs(counts.numpy() - RUNS * distribution.pmf(values)).max() <= 1


def test_each_run_has_its_own_parameters():
    odd, rng = torch.arange(RUNS) % 2 == 1, stream()
    counts, successes = rng.poisson(torch.where(odd, 30.0, 0.5)), rng.binomial(3 + 40 * odd, 0.2 + 0.5 * odd)
    rows = torch.where(odd[:, None], torch.tensor(WEIGHTS), torch.tensor([0.0, 1, 0, 0]))
    chosen = rng.choice([5, 6, 8, 9], p=rows)

    assert_follows(counts[odd], stats.poisson(30))
    assert_follows(counts[~odd], stats.poisson(0.5))
    assert_follows(successes[odd], stats.binom(43, 0.7))
    assert_follows(successes[~odd], stats.binom(3, 0.2))
    assert_follows(chosen[odd], stats.rv_discrete(values=([5, 6, 8, 9], WEIGHTS)))
    assert (chosen[~odd] == 6).all()


def test_certain_draws_are_certain():
    rng = stream(500)
    drawn = [rng.poisson(0), rng.binomial(0, 0.4), rng.binomial(6, 0), rng.binomial(6, 1), rng.geometric(1)]

    assert [each.unique().tolist() for each in drawn] == [[0], [0], [0], [6], [1]]
    assert rng.integers(2, 3, endpoint=True).unique().tolist() == [2, 3]


def test_size_and_lists_add_axes_of_independent_draws():
    rng = stream()
    pairs, points = rng.normal([0, 10], 2), rng.choice([[0, 1], [2, 3], [4, 5]])
    hands = rng.choice(4, size=3, replace=False, p=WEIGHTS)

    assert_follows(pairs[:, 1], stats.norm(10, 2))
    assert_follows(pairs.sum(-1), stats.norm(10, 8**0.5))
    assert points.unique(dim=0).tolist() == [[0, 1], [2, 3], [4, 5]]
    assert hands.sort().values.unique(dim=0).tolist() == [[0, 2, 3]]
    assert_follows(hands[hands[:, 0] == 0, 1], stats.rv_discrete(values=([2, 3], [0.4, 0.6])))
    assert rng.poisson(torch.ones(RUNS), size=(2, 3)).shape == (RUNS, 2, 3)


class Drawing(State):
    def __init__(self, runs):
        self.rng, self.drawn = stream(runs), torch.zeros(runs, 8, dtype=torch.float64)
        self.x = torch.linspace(0.01, 0.99, runs, dtype=torch.float64)

    def step(self):
        rng, x = self.rng, self.x
        drawn = [rng.poisson(40 * x), rng.binomial((30 * x).long(), x), rng.geometric(x), rng.bernoulli(x)]
        drawn += [rng.choice([3, 5], p=torch.stack([x, 1 - x], -1)), rng.normal(x, x), rng.exponential(x)]
        self.drawn = torch.stack([each.double() for each in (*drawn, rng.uniform(-x, x))], -1)


def test_compiled_draws_are_the_eager_ones_and_a_bad_parameter_stops_them():
    compiled, reference = Drawing(500), Drawing(500)
    (step,) = fused(compiled, "step")
    step()
    eager(reference.step)()

    torch.testing.assert_close(compiled.drawn, reference.drawn, rtol=1e-12, atol=1e-12)
    compiled.x[7] = torch.inf
    with pytest.raises(InputError, match=r"test_draws.py, line \d+: poisson needs a mean"):
        step()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *[("poisson", (-1,)), ("binomial", (2.5, 0.5)), ("binomial", (3, 1.1)), ("geometric", (0,))],
        *[("bernoulli", (torch.nan,)), ("normal", (0, -1)), ("exponential", (-1,)), ("uniform", (1, 0))],
        *[("integers", (3, 3)), ("integers", (2**40,)), ("normal", (torch.zeros(2),))],
        *[
            ("choice", (2, None, True, [0.5, 0.6])),
            ("choice", (3, None, True, [1])),
            ("choice", (2, 3, False)),
        ],
    ],
)
def test_a_bad_parameter_is_refused(name, parameters):
    with pytest.raises(InputError, match=f"{name}|p must|first axis"):
        getattr(stream(3), name)(*parameters)
