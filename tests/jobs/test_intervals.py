"""Intervals hold the truth, measured on samples from pools of real runs, whose own mean and median are the truth."""

from copy import copy

import numpy as np
import pytest
import scipy.stats

import torch_sarsa as ts
from torch_sarsa.analysis.evaluation import played_stats
from torch_sarsa.analysis.ranking import paired_difference
from torch_sarsa.jobs.comparison import differences
from torch_sarsa.reports.text import estimate, number
from torch_sarsa.scoring.curves import combined, curves, totals
from torch_sarsa.scoring.statistics import Limits, best_first, share, stat

POOL, TRIALS = 600, 250
BUDGETS = {"cliff": {}, "windy": {}, "FrozenLake-v1": {"steps": 10_000}}


@pytest.fixture(scope="module")
def pools():
    return {
        env: ts.sweep(env, algo=["sarsa", "q-learning"], runs=POOL, **own) for env, own in BUDGETS.items()
    }


def samples(runs, trials=TRIALS):
    return np.random.default_rng(runs).integers(POOL, size=(trials, runs))


def with_runs(record, runs):
    some = copy(record)
    some.learning_scores = some.scores = {name: values[runs] for name, values in record.scores.items()}
    return some


def assert_cover(found, values):
    values = np.asarray(values)
    assert np.mean([each.low <= values.mean() <= each.high for each in found]) >= 0.92
    assert np.mean([each.median_low <= np.median(values) <= each.median_high for each in found]) >= 0.92


@pytest.mark.parametrize("runs", [6, 32, 200])
@pytest.mark.parametrize("env", BUDGETS)
def test_intervals_of_scores_and_differences_cover_92_percent(pools, env, runs):
    first, second = (result.record for result in pools[env])
    pairs = [(with_runs(first, chosen), with_runs(second, chosen)) for chosen in samples(runs)]

    for score in ("mean_return", "final_return", "greedy_return", "finished"):
        assert_cover([one.stat(score) for one, _ in pairs], first.score(score))
    for score in ("final_return", "greedy_return"):
        gaps = first.score(score) - second.score(score)
        assert_cover([paired_difference(*pair, score) for pair in pairs], gaps)


@pytest.mark.parametrize("runs", [6, 32, 200])
def test_intervals_of_played_returns_cover_92_percent(pools, runs):
    result = pools["cliff"][0]
    played = result.evaluate(10, explore=True)

    found = [
        played_stats(result.record, {k: x[chosen] for k, x in played.items()}) for chosen in samples(runs)
    ]

    assert_cover([each["return"] for each in found], played["return"])


@pytest.mark.parametrize("runs", [6, 32, 200])
@pytest.mark.parametrize("env", ["cliff", "FrozenLake-v1"])
def test_the_band_of_a_curve_covers_92_percent(pools, env, runs):
    result = pools[env][0]
    last = result.record.gathered("episode_bins")[""].numpy()[:, -1]
    # Each point of this curve is another sample of the last bin.
    bins = last[samples(runs, 1000).T]
    sums = totals(bins, np.ones((runs, 1000, 7), np.float32), np.ones((runs, 1000), bool))

    found = curves(sums, result.record.settings, False, result.record.limits)

    truth, given = float(result.returns[:, -1].nanmean()), np.isfinite(found["return/low"])
    assert ((found["return/low"] <= truth) & (truth <= found["return/high"]))[given].mean() >= 0.92


@pytest.mark.parametrize(("algorithms", "runs"), [(3, 8), (3, 200), (6, 32)])
def test_among_identical_algorithms_a_table_has_a_clear_difference_at_most_once_in_20(
    pools, algorithms, runs
):
    record = pools["cliff"][0].record
    tables = samples(runs, 300 * algorithms).reshape(300, algorithms, runs)
    alarms = 0
    for table in tables:
        records = dict(enumerate(with_runs(record, chosen) for chosen in table))
        alarms += any(pair["clear"] for pair in differences(records, "mean_return"))

    assert alarms <= 15


def test_a_real_difference_is_clear_from_few_runs(pools):
    records = {i: with_runs(result.record, np.arange(6)) for i, result in enumerate(pools["cliff"])}

    assert differences(records, "mean_return")[0]["clear"]


@pytest.mark.parametrize("runs", [1, 2, 5])
def test_too_few_runs_are_listed_and_get_no_interval(runs):
    result = ts.train("cliff", runs=runs, episodes=20)

    for score in ("mean_return", "optimal"):
        found = result.stat(score)
        assert (found.low, found.high, found.median_low, found.median_high) == (None,) * 4
        assert found.runs == result.scores[score].tolist()
    assert result.curves["return/low"].isnan().all()


def test_intervals_stay_within_what_a_score_can_be(pools):
    can_be = {
        ("cliff", "greedy_return"): (-1e6, -13),
        ("cliff", "final_return"): (-1e6, -13),
        ("cliff", "greedy_steps"): (13, 10_000),
        ("windy", "greedy_return"): (-10_000, -15),
        ("FrozenLake-v1", "greedy_return"): (0, 0.744191),
        ("FrozenLake-v1", "falls"): (0, 1),
    }
    for (env, score), (low, high) in can_be.items():
        found = [with_runs(pools[env][0].record, chosen).stat(score) for chosen in samples(6, 50)]
        assert low <= min(each.low for each in found) < max(each.high for each in found) <= high


def test_the_interval_of_a_mean_is_students_with_an_imagined_run_on_each_side():
    values = [1, 2, 3, 4, 6, 14]

    def end(imagined, side):
        more = [*values, imagined]
        return np.mean(more) + side * scipy.stats.t.ppf(0.975, 5) * scipy.stats.sem(more)

    # The mean is 5, and the furthest runs lie 4 below and 9 above it.
    assert stat(values)[:4] == pytest.approx((5, end(5 - 8, -1), end(5 + 18, 1), 3.5))
    assert stat(values, Limits(-90, 99, jumps=True))[1:3] == pytest.approx((end(-90, -1), end(99, 1)))
    assert stat(values, Limits(0, 15))[1:3] == pytest.approx((0, end(15, 1)))
    assert stat(np.multiply(values, 1e300)).high == pytest.approx(end(23, 1) * 1e300)
    assert stat([*values, np.nan]) is None


def test_runs_that_mostly_agree_give_the_mean_no_interval_without_limits():
    assert stat([5, 5, 5, 5, 5, 5, 4])[1:6] == (None, None, 5, 4, 5)


@pytest.mark.parametrize("runs", [6, 9, 20, 201])
def test_the_interval_of_a_median_is_the_sign_tests(runs):
    values = np.random.default_rng(runs).normal(size=runs)

    assert stat(values)[4:6] == tuple(scipy.stats.quantile_test(values).confidence_interval())


@pytest.mark.parametrize("count", [0, 3, 20])
def test_the_interval_of_a_share_is_exact(count):
    expected = scipy.stats.binomtest(count, 20).proportion_ci()

    assert share(np.arange(20) < count)[1:3] == pytest.approx(tuple(expected))


def test_the_band_keeps_its_digits_at_a_reward_of_a_billion():
    def curves_at(offset):
        coin = ts.MDP.from_rows([0, 0], [0, 0], 0, 0.5, [offset - 1, offset + 1], terminated=True)
        return ts.train(coin, runs=400, episodes=20, memory=0.3)

    small, large = curves_at(0), curves_at(1e9)

    assert len(large.record.pieces) > 1
    for tag in ("return/low", "return/high"):
        assert (large.curves[tag] - 1e9).tolist() == pytest.approx(small.curves[tag].tolist(), abs=1e-5)
    # 1.97 / √400, and a little for the imagined run.
    assert (small.curves["return/high"] - small.curves["return/mean"]).tolist() == pytest.approx(
        [0.1] * 20, 0.02
    )


def test_the_totals_of_groups_of_runs_combine_to_those_of_all():
    random = np.random.default_rng(0)
    counts = random.integers(3, size=(9, 30, 1))
    arrays = (
        counts * np.concatenate([np.ones((9, 30, 1)), random.normal(size=(9, 30, 3))], -1),
        random.random((9, 30, 7), np.float32),
        np.ones((9, 30), bool),
    )

    parts = [totals(*(array[runs] for array in arrays)) for runs in (slice(1), slice(1, 4), slice(4, 9))]

    np.testing.assert_allclose(combined(parts), totals(*arrays), atol=1e-12)


def test_large_returns_are_ranked_by_their_last_digits_but_not_by_rounding_error():
    steps = np.array([3, 9, 3])

    assert best_first(1e9 + np.array([1, 50, 0]), steps) == [1, 0, 2]
    assert best_first(np.array([1, 1 + 1e-12, 1]), steps) == [0, 2, 1]


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [
        ((-35.3172, -35.912, -34.88), ("-35.3", "-35.9 to -34.9")),
        ((-1e-5, -0.02, 0.02), ("0.00", "-0.02 to 0.02")),
        ((-6772.4, -10000, -17), ("-6,772", "-10,000 to -17")),
        ((1e9 + 0.52, 1e9 + 0.2, 1e9 + 0.9), ("1,000,000,000.5", "1,000,000,000.2 to 1,000,000,000.9")),
    ],
)
def test_a_number_has_the_digits_that_its_interval_supports(numbers, shown):
    assert estimate(*numbers) == shown


def test_a_number_that_rounds_up_to_ten_thousand_has_no_exponent():
    assert number(-9999.7) == "-10,000"
