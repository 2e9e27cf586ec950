"""A run depends on its settings, seed and index, and on nothing about how the job is carried out."""

import itertools

import pytest
import torch

import torch_sarsa as ts
from learning_checks import METHODS, assert_same_bits, assert_same_runs, threads, train
from scalar_worlds import LONG_LISTS, random_world
from torch_sarsa.training.session import Session

MODEL = random_world(LONG_LISTS, 9).model()
JOB = {"alpha": 0.3, "gamma": 0.9, "max_episode_steps": 9, "episodes": 30, "curve_points": 4, "seed": 3}
JOBS = [
    JOB | METHODS["one-step"] | {"algo": "sarsa"},
    JOB | METHODS["double n-step"] | {"algo": "q-learning"},
    JOB | METHODS["softmax"] | {"algo": "expected-sarsa"},
    JOB | METHODS["replacing"] | {"algo": "sarsa", "planning_steps": 1},
]
each_job = pytest.mark.parametrize(
    "job", JOBS, ids=["one-step", "double n-step", "softmax", "traces and dyna"]
)


@pytest.fixture
def batches(monkeypatch):
    """The number of runs in each batch trained."""
    sizes, start = [], Session.__init__

    def noting(session, *args, **kwargs):
        start(session, *args, **kwargs)
        sizes.append(session.runs)

    monkeypatch.setattr(Session, "__init__", noting)
    return sizes


@each_job
def test_a_run_is_the_same_alone_in_any_batch_and_on_any_number_of_threads(job, batches):
    whole = train(MODEL, runs=37, **job)

    assert_same_runs(train(MODEL, runs=1, **job), whole)
    with threads(3):
        assert_same_bits(ts.train(MODEL, runs=37, score=False, **job), whole)
    assert batches == [37, 1, 37]
    assert_same_runs(train(MODEL, runs=37, memory=0.003, **job), whole)
    assert max(batches[3:]) < 3


@each_job
def test_a_run_is_the_same_wherever_its_chunks_end(job, monkeypatch):
    whole, advance, calls = train(MODEL, runs=37, **job), Session.advance, itertools.count()
    monkeypatch.setattr(Session, "advance", lambda self, goal: advance(self, goal, steps=1 + next(calls) % 3))

    assert_same_bits(train(MODEL, runs=37, **job), whole)
    assert next(calls) > 50


@pytest.mark.parametrize(
    ("job", "swept"),
    [
        (JOBS[0], {"alpha": [0.1, 0.6], "gamma": [0.5, 1], "epsilon": [0, 0.4], "seed": [0, 1]}),
        (JOBS[2], {"temperature": ["exp:2:0.8:0.5", "exp:1:0.9:0.1"], "q_init": [0, 2], "runs": [1, 2]}),
        (JOBS[3], {"lam": [0, 0.9], "planning_steps": [1, 3], "runs": [1, 2]}),
    ],
)
def test_settings_packed_into_one_batch_learn_as_they_do_alone(job, swept, batches):
    job = {"runs": 1} | job
    with threads(1):
        results = ts.sweep(MODEL, score=False, **job | swept)

    assert (len(batches), len(results)) == (1, 2 ** len(swept))
    for result in results:
        assert_same_bits(result, train(MODEL, **job | {name: result.settings[name] for name in swept}))


def test_settings_that_differ_in_kind_or_budget_keep_their_own_in_a_sweep():
    job = JOB | {"runs": 1, "epsilon": 0.3}
    swept = {"alpha": [1, "1/visits", "1/visits^0.7", "linear:0.5:0"], "episodes": [8, 21]}

    for result in ts.sweep(MODEL, score=False, **job | swept):
        assert_same_bits(result, train(MODEL, **job | {name: result.settings[name] for name in swept}))


def test_the_curves_bins_do_not_change_what_is_learned():
    coarse, fine = (train(MODEL, runs=1, **JOBS[0] | {"curve_points": points}) for points in (4, "all"))

    assert torch.equal(coarse.q, fine.q)


def test_two_seeds_share_no_run():
    tables = torch.cat([train(MODEL, runs=37, **JOBS[0] | {"seed": seed}).q for seed in (0, 1, 2, 37)])

    assert len(tables.unique(dim=0)) == 4 * 37
