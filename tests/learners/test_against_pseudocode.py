"""Both engines follow the book's pseudocode, step for step, when it is fed the same random numbers."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from learning_checks import (
    ALGORITHMS,
    EVERY_METHOD,
    METHODS,
    assert_agrees,
    assert_same_bits,
    assert_same_runs,
    seeded,
    train,
)
from scalar_methods import Run
from scalar_worlds import CERTAIN, LONG_LISTS, SHORT_LISTS, Car, Finite, Shape, random_world, tile_coder
from torch_sarsa.engine import runner
from torch_sarsa.envs.textbook.tasks import cliff

RUNS = 3
SEEDS = st.integers(0, 2**63 - 1)
NUMBERS = st.fixed_dictionaries(
    {
        "alpha": st.sampled_from([0.3, 0.05, 0.45]),
        "gamma": st.sampled_from([0.9, 1.0, 0.5]),
        "q_init": st.sampled_from([0.7, 0.0, -3.0]),
        "max_episode_steps": st.sampled_from([6, 2, 1, 13, 1000]),
        "seed": SEEDS,
    }
)
USUAL = {"alpha": 0.3, "gamma": 0.9, "q_init": 0.7, "max_episode_steps": 6, "seed": 5}


def scalar_runs(world, runs=RUNS, **options):
    return [Run(world, index=index, **options).learn() for index in range(runs)]


@pytest.fixture(autouse=True)
def any_gamma(monkeypatch):
    """A few updates can be checked at γ 1 even in a random world whose values are unbounded."""
    monkeypatch.setattr("torch_sarsa.study.checks._check_undiscounted", lambda *_: None)


def check_fused(world, runs=RUNS, **options):
    result = train(world.model(), engine="fused", runs=runs, curve_points=4, **options)
    assert_agrees(result, scalar_runs(world, runs, **options))


def check_engines(env, tolerance=0.0, runs=RUNS, **options):
    eager, fused = (train(env, engine=e, runs=runs, curve_points=4, **options) for e in ("eager", "fused"))
    assert (eager.engine, fused.engine) == ("eager", "fused")
    if tolerance:
        assert_same_runs(eager, fused, tolerance)
    else:
        assert_same_bits(eager, fused)


@pytest.mark.parametrize(("algo", "method"), EVERY_METHOD)
def test_each_method_follows_the_pseudocode_on_both_engines(algo, method):
    # Each method meets all three shapes, and so does each target.
    turn = list(METHODS).index(method) + ALGORITHMS.index(algo)
    shape, options = [SHORT_LISTS, LONG_LISTS, CERTAIN][turn % 3], {"algo": algo, **METHODS[method]}

    @seeded(5)
    @given(world=SEEDS, numbers=NUMBERS)
    def follows(world, numbers):
        check_fused(random_world(shape, world), steps=90, **numbers | options)

    follows()
    # exp and log, which softmax and a power need, are the only operations that round differently.
    tolerance = 1e-13 if method == "softmax" else 0.0
    check_engines(random_world(shape, turn).model(), tolerance, steps=30, **USUAL | options)


@pytest.mark.parametrize(
    "options",
    [
        {"algo": "sarsa", "alpha": "linear:0.9:0", "epsilon": "linear:1:0.1:5"},
        {"algo": "expected-sarsa", "alpha": "1/episode^0.6", "epsilon": "exp:1:0.8:0.2", "lam": 0.5},
        {"algo": "q-learning", "n_step": 2, "planning_steps": 1, "double": True, "epsilon": 0.2},
        {"algo": "sarsa", "lam": 0.8, "planning_steps": 2, "policy": "ucb", "ucb_c": 1},
        {
            "algo": "expected-sarsa",
            "double": True,
            "first_reward_reset": True,
            "policy": "softmax",
            "temperature": 1,
        },
    ],
    ids=lambda options: " ".join(f"{name}={value}" for name, value in options.items()),
)
def test_mixed_methods_follow_the_pseudocode_on_a_budget_of_episodes(options):
    @seeded(4)
    @given(world=SEEDS, numbers=NUMBERS)
    def follows(world, numbers):
        limit = {"max_episode_steps": min(numbers["max_episode_steps"], 13)}
        check_fused(random_world(SHORT_LISTS, world), episodes=14, **numbers | limit | options)

    follows()


@seeded(8)
@given(world=SEEDS, numbers=NUMBERS, algo=st.sampled_from(ALGORITHMS))
def test_the_engines_agree_while_runs_are_in_different_episodes(world, numbers, algo):
    limit = {"max_episode_steps": min(numbers["max_episode_steps"], 8)}
    check_engines(random_world(SHORT_LISTS, world).model(), algo=algo, episodes=5, **numbers | limit)


@pytest.mark.parametrize(
    ("algo", "method"), [(algo, method) for algo, method in EVERY_METHOD if "lam" in METHODS[method]]
)
def test_lazy_traces_equal_dense_ones_through_a_long_episode(algo, method):
    turn = list(METHODS).index(method) + ALGORITHMS.index(algo)
    world = random_world([SHORT_LISTS, LONG_LISTS, CERTAIN][turn % 3], seed=1)
    world.outcomes = [
        [[o._replace(terminated=False) for o in pair] for pair in row] for row in world.outcomes
    ]
    options = USUAL | METHODS[method] | {"algo": algo, "alpha": 0.01, "max_episode_steps": 350, "steps": 400}
    # Traces that never fade, that fade slowly, and that are soon small enough to be dropped.
    for gamma, lam in [(1.0, 1.0), (0.95, 1.0), (0.9, 0.1)]:
        check_fused(world, **options | {"gamma": gamma, "lam": lam})


def test_an_n_longer_than_every_episode_follows_the_pseudocode():
    check_fused(random_world(SHORT_LISTS, 2), n_step=16, epsilon=0.3, steps=90, **USUAL)


def test_noisy_rewards_follow_the_pseudocode():
    world = random_world(SHORT_LISTS._replace(noisy=True), 3)
    check_fused(world, epsilon=0.3, steps=90, **USUAL)
    check_engines(world.model(), 1e-13, steps=30, **USUAL)


@pytest.mark.parametrize(("actions", "algo"), [(20, "expected-sarsa"), (70, "q-learning"), (130, "sarsa")])
def test_wide_action_sets_follow_the_pseudocode(actions, algo):
    world = random_world(Shape(states=3, actions=actions, outcomes=2, masked=True, starts="even"), 4)
    options = USUAL | {"algo": algo, "epsilon": 0.2}
    check_fused(world, runs=2, steps=4 * actions, **options)
    check_engines(world.model(), runs=2, steps=30, **options)


def test_sixteen_lanes_follow_the_pseudocode(monkeypatch):
    compiled, kernel = [], runner.CpuKernel
    monkeypatch.setattr(runner, "_kernels", {})
    monkeypatch.setattr(
        runner, "CpuKernel", lambda program, lanes: compiled.append(lanes) or kernel(program, lanes)
    )
    world, options = (
        random_world(LONG_LISTS, 5),
        USUAL | {"algo": "expected-sarsa", "n_step": 2, "epsilon": 0.3},
    )
    check_fused(world, runs=29, episodes=8, **options)
    check_engines(world.model(), runs=29, episodes=4, **options)
    assert set(compiled) == {16}


@pytest.mark.parametrize(
    ("algo", "method"), [("sarsa", "replacing"), ("expected-sarsa", "n-step"), ("q-learning", "double")]
)
def test_float32_gives_the_same_bits_on_both_engines_and_float64s_values_to_five_digits(algo, method):
    world, options = random_world(SHORT_LISTS, 6), USUAL | METHODS[method] | {"algo": algo}
    check_engines(world.model(), dtype="float32", steps=30, **options)

    result = train(world.model(), dtype="float32", runs=RUNS, curve_points=4, steps=90, **options)
    assert result.q.dtype == torch.float32
    assert_agrees(result, scalar_runs(world, steps=90, **options), tolerance=1e-5)


TILED = [
    ("car", "sarsa", "true-online"),
    ("car", "sarsa", "n-step"),
    ("car", "q-learning", "accumulating"),
    ("car", "expected-sarsa", "double"),
    ("cliff", "expected-sarsa", "replacing"),
    ("cliff", "q-learning", "n-step"),
]


@pytest.mark.parametrize(("task", "algo", "method"), TILED)
def test_tiles_follow_the_pseudocode_on_both_engines(task, algo, method):
    tiles = {"values": "tiles", "bins": 3, "tilings": 4}
    if task == "car":
        env, world, coder = "mountain-car", Car(), tile_coder([(-1.2, 0.6), (-0.07, 0.07)], 3, 4)
    else:
        size, at = tile_coder([(0, 4), (0, 12)], 3, 4)
        env, world, coder = cliff(), Finite.of(cliff()), (size, lambda s: at([s // 12 + 0.5, s % 12 + 0.5]))
    # Equal rewards from equal starts would make ties, which rounding may break either way.
    start = torch.rand(
        coder[0], world.n_actions, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    )
    options = USUAL | METHODS[method] | {"algo": algo, "max_episode_steps": 50, "q_init": start}

    result = train(env, engine="fused", runs=RUNS, curve_points=4, steps=120, **tiles, **options)

    assert_agrees(result, scalar_runs(world, coder=coder, steps=120, **options | {"q_init": start.tolist()}))
    check_engines(env, steps=20, **tiles, **options)
