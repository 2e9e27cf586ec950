"""Options mean the same however they are given, and those with no finite answer are refused."""

import numpy as np
import pytest

import torch_sarsa as ts
from hard_tasks import chain, corridor
from inventory import inventory
from torch_sarsa.settings.options import Settings
from torch_sarsa.settings.wording import as_flags, typed
from torch_sarsa.study.study import make_study


def loop(reward, ends=False):
    return ts.MDP.from_rows([0], [0], [0], [1.0], [reward], [ends])


@pytest.mark.parametrize(
    "env",
    ["cliff", "mountain-car", "CartPole-v1", "FrozenLake-v1", inventory(4), chain(12), corridor(2000)],
    ids=str,
)
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"values": "table"},
        {"values": "mlp"},
        {"policy": "softmax"},
        {"policy": "ucb", "values": "table"},
        {"lam": 0.5},
    ],
    ids=str,
)
def test_typing_any_defaults_own_values_changes_nothing(env, given):
    (plain,) = make_study(env, given).described
    defaults, random = {k: v for k, v in plain.items() if v is not None}, np.random.default_rng(0)
    subsets = [[name] for name in defaults] + [
        [k for k in defaults if random.random() < 0.5] for _ in range(5)
    ]

    for names in subsets:
        assert make_study(env, given | {name: defaults[name] for name in names}).described == [plain], names


def test_bins_alone_keep_the_tiles():
    (settings,) = make_study("mountain-car", {"bins": 5}).settings

    assert (settings.values, settings.bins, settings.tilings) == ("tiles", 5, 8)


@pytest.mark.parametrize(
    ("given", "hidden"),
    [
        ((64, 32), [(64, 32)]),
        ("64x32", [(64, 32)]),
        ((64,), [64]),
        ([64, 32], [64, 32]),
        ("8,64x32", [8, (64, 32)]),
        ([8, (64, 32), [4, 2]], [8, (64, 32), (4, 2)]),
    ],
)
def test_a_tuple_is_one_setting_and_a_list_is_a_sweep(given, hidden):
    study = make_study("cliff", {"values": "mlp", "hidden": given})

    assert [each.hidden for each in study.settings] == hidden
    assert [Settings.from_plain(row) for row in study.described] == study.settings


def test_sizes_are_labelled_as_they_are_typed():
    study = make_study("CartPole-v1", {"bins": [4, (1, 1, 6, 12)]})

    assert study.labels == ["sarsa bins=4", "sarsa bins=1x1x6x12"]


@pytest.mark.parametrize(
    ("bins", "words"),
    [((4, 4, 4), "observes 2"), ("4x", "whole number"), ((4, 0), "at least 1"), ((), "between 1 and")],
)
def test_sizes_that_do_not_fit_are_refused(bins, words):
    with pytest.raises(ts.InputError, match=words):
        make_study("mountain-car", {"bins": bins})


def test_gamma_1_is_refused_exactly_where_solve_refuses_it():
    random, refusals = np.random.default_rng(1), []

    def refused(call):
        try:
            call()
        except ts.InputError as error:
            return "unbounded" in str(error)
        return False

    for _ in range(60):
        state, action = np.divmod(np.arange(6), 2)
        rewards, ends = random.choice([-1, -1, 0, 1], 6), random.random(6) < 0.15
        model = ts.MDP.from_rows(state, action, random.integers(3, size=6), 1.0, rewards, ends, start=0)
        refusals.append(refused(lambda m=model: ts.solve(m, 1)))

        assert refused(lambda m=model: make_study(m, {"gamma": [0.9, 1]})) == refusals[-1]
    assert 10 < sum(refusals) < 50


@pytest.mark.parametrize(
    ("reward", "options", "words"),
    [
        (1e39, {"dtype": "float32"}, "too large for float32.*dtype='float64'"),
        (-1e37, {"dtype": "float32", "gamma": 0.99}, "too large for float32"),
        (1e307, {"gamma": 0.99}, "too large for float64"),
        (1e-46, {"dtype": "float32"}, "too small for float32"),
        (1, {"dtype": "float32", "policy": "ucb", "ucb_c": 1e39}, "too large for float32"),
    ],
)
def test_numbers_beyond_the_dtype_are_refused(reward, options, words):
    with pytest.raises(ts.InputError, match=words):
        ts.train(loop(reward), **options)


def test_a_vast_reward_that_is_paid_once_fits():
    result = ts.train(loop(1e37, ends=True), dtype="float32", alpha=1, steps=3, runs=1)

    assert result.q.item() == pytest.approx(1e37)


def test_options_are_written_for_the_interface_in_use():
    with as_flags():
        assert typed(q_init=1, alpha="linear:1:0", double=True) == "--q-init 1 --alpha linear:1:0 --double"
    assert typed(q_init=1, alpha="linear:1:0") == "q_init=1, alpha='linear:1:0'"
