"""Rankings, paired differences and fresh seeds, and how often their intervals hold the truth."""

import numpy as np
import pytest
import scipy.stats
import torch

import torch_sarsa as ts
from torch_sarsa.analysis.ranking import paired_difference
from torch_sarsa.reports.figures import sensitivity
from torch_sarsa.scoring.statistics import share, stat

# One state. One action pays ±1 evenly and the other ±2, so every policy expects 0 and no setting is better.
COINS = ts.MDP.from_rows([0] * 4, [0, 0, 1, 1], 0, 0.5, [-1, 1, -2, 2], terminated=True)


def assert_covers_95_percent(held):
    """The band is three standard errors of so many trials."""
    assert abs(np.mean(held) - 0.95) <= 3 * np.sqrt(0.95 * 0.05 / len(held))


def holds(found, truth):
    return found.low <= truth <= found.high


@pytest.fixture(scope="module")
def cliff():
    return ts.sweep("cliff", algo=["q-learning", "sarsa"], alpha=[0.1, 0.5], runs=8, episodes=60, seed=1)


def test_the_interval_of_a_mean_is_students():
    # Mean 3, deviation √(14/3), and t(0.975, 3) = 3.182446.
    half = 3.182446 * (14 / 3) ** 0.5 / 2

    assert stat([1, 2, 3, 6]) == pytest.approx((3, 3 - half, 3 + half, 2.5))
    assert stat([1e300, 2e300, 3e300, 6e300]).high == pytest.approx((3 + half) * 1e300)
    assert stat([4]) == (4, None, None, 4)
    assert stat([1, 2, np.nan]) is None


@pytest.mark.parametrize("count", [0, 3, 20])
def test_the_interval_of_a_share_is_wilsons(count):
    expected = scipy.stats.binomtest(count, 20).proportion_ci(method="wilson")

    assert share(np.arange(20) < count)[1:3] == pytest.approx(tuple(expected))


def test_intervals_of_shares_cover_95_percent():
    random = np.random.default_rng(0)

    assert_covers_95_percent([holds(share(random.random(32) < p), p) for p in random.random(2000)])


@pytest.mark.parametrize("runs", [3, 32])
def test_intervals_of_means_and_of_paired_differences_cover_95_percent(runs):
    results = ts.sweep(COINS, epsilon=[0.2, 1.0], runs=1000 * runs, episodes=40, curve_points=1)
    first, second = (result.record.learning_scores["mean_return"].view(-1, runs) for result in results)

    assert_covers_95_percent([holds(stat(sample), 0) for sample in first])
    assert_covers_95_percent([holds(paired_difference(*pair), 0) for pair in zip(first, second, strict=True)])


def test_the_winners_fresh_interval_covers_the_truth_where_its_own_flatters():
    own, fresh = [], []
    for trial in range(200):
        seeds = range(20 * trial, 20 * trial + 12)
        results = ts.sweep(COINS, seed=seeds, runs=16, episodes=40, curve_points=1, score=False)
        comparison = results.summary()["comparison"]
        own.append(holds(results[comparison["ranking"][0]].stat(), 0))
        fresh.append(comparison["best"][0]["fresh"])

    # Each of 12 equal settings lies wholly above the truth 2.5% of the time, so the best holds it near 0.975¹² = 74%.
    assert np.mean(own) < 0.85
    assert_covers_95_percent([each["low"] <= 0 <= each["high"] for each in fresh])


def test_settings_are_ranked_by_their_mean_score(cliff):
    means = [float(result.returns.mean()) for result in cliff]

    assert cliff.summary()["comparison"]["ranking"] == np.argsort(means)[::-1].tolist()


def test_each_algorithms_best_is_trained_again_on_an_unused_seed_and_paired(cliff):
    comparison = cliff.summary()["comparison"]
    seed = comparison["fresh_seed"]
    again = [
        ts.train("cliff", algo=algo, alpha=0.5, runs=8, episodes=60, seed=seed).returns.mean(1).numpy()
        for algo in ("sarsa", "q-learning")
    ]

    assert seed == 2
    assert [cliff[best["result"]].label for best in comparison["best"]] == [
        "sarsa alpha=0.5",
        "q-learning alpha=0.5",
    ]
    assert [best["fresh"]["mean"] for best in comparison["best"]] == pytest.approx(np.mean(again, 1))
    found = comparison["differences"][0]["difference"]
    assert (found["low"], found["high"]) == pytest.approx(
        tuple(scipy.stats.ttest_rel(*again).confidence_interval())
    )


def test_algorithms_that_were_not_tuned_are_compared_on_their_own_runs():
    results = ts.sweep("cliff", algo=["sarsa", "q-learning"], runs=8, episodes=60, rank_by="greedy_return")
    comparison = results.summary()["comparison"]
    (pair,) = comparison["differences"]
    greedy = [results[pair[place]].scores["greedy_return"] for place in ("first", "second")]

    assert comparison["fresh_seed"] is None
    assert pair["difference"]["mean"] == pytest.approx(float(torch.sub(*greedy).mean()))
    assert pair["difference"]["mean"] > 0


def test_a_sensitivity_plot_has_a_line_for_each_algorithm(cliff):
    (axes,) = sensitivity(cliff.records, cliff.summary()["results"], "alpha", "mean_return").axes
    means = [float(result.returns.mean()) for result in cliff]

    assert [line.get_label() for line in axes.lines] == ["q-learning", "sarsa"]
    assert [list(line.get_xdata()) for line in axes.lines] == [[0.1, 0.5]] * 2
    assert [y for line in axes.lines for y in line.get_ydata()] == pytest.approx(means)


def test_long_titles_stay_within_their_panels():
    results = ts.sweep(
        "cliff", algo="expected-sarsa", alpha=[0.125, 0.875], epsilon=[0.015, 0.025], runs=3, episodes=5
    )
    figure = results.plot()
    figure.canvas.draw()

    titles = [axes.title.get_window_extent() for axes in figure.axes[1:]]

    assert len(titles) == 4
    assert [title.count_overlaps(titles) for title in titles] == [1] * 4


def test_the_winner_is_trained_again_from_the_same_starting_table():
    # Only the first action pays. A greedy run that starts from this table never tries it, but from 5s it would.
    bandit = ts.MDP.from_rows([0, 0], [0, 1], 0, 1, [1, 0], terminated=True)
    start = torch.tensor([[-1.0, 5.0]])

    results = ts.sweep(bandit, q_init=start, alpha=[0.1, 0.2], epsilon=0, runs=3, episodes=10)

    assert results.summary()["comparison"]["best"][0]["fresh"]["mean"] == 0
