"""`collect` records what a policy does."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import torch_sarsa as ts
from command_line import document, refusal, run
from errands import GAMMA, MIXED, ROWS, errand, worth
from torch_sarsa.scoring import episodes

pytestmark = pytest.mark.usefixtures("workdir")


def rows(log):
    return list(zip(*(column.tolist() for column in log.columns().values()), strict=True))


def test_steps_follow_the_policy_and_the_model():
    log = ts.collect(errand(), MIXED, episodes=20_000)
    seen = Counter(zip(log.state, log.action, log.next_state, log.reward, log.terminated, strict=True))

    assert len(seen) == len(ROWS)
    for state, action, following, probability, *paid in ROWS:
        share = seen[state, action, following, *paid] / (log.state == state).sum()
        assert share == approx(MIXED[state][action] * probability, abs=0.012)
    assert log.propensity == approx(np.array(MIXED)[log.state, log.action])
    assert len(log.first) == log.terminated.sum() == 20_000
    assert not log.cut.any()


def test_a_budget_of_steps_gives_the_first_steps_of_the_same_episodes(monkeypatch):
    whole = rows(ts.collect(errand(), MIXED, episodes=100, seed=3))
    assert rows(ts.collect(errand(), MIXED, episodes=100)) != whole
    monkeypatch.setattr(episodes, "MOST_AT_ONCE", 5)
    monkeypatch.setattr(episodes, "STEPS_A_CALL", 10)
    for steps in (1, 2, 37, 150):
        assert (
            rows(ts.collect(errand(), MIXED, steps=steps, seed=3, max_episode_steps=10_000)) == whole[:steps]
        )


def test_a_time_limit_cuts_and_does_not_terminate():
    log = ts.collect("cliff", "up", episodes=3, max_episode_steps=4)
    assert log.cut.tolist() == [False, False, False, True] * 3
    assert not log.terminated.any()


@pytest.mark.parametrize("name", ["log.csv", "log.tsv"])
def test_the_file_keeps_labels_as_text_and_reads_back(name):
    task = errand(states=("=1+1", 'ÿ, "b"', "done"))
    log = ts.collect(task, MIXED, episodes=2000)
    log.export(name)
    again = ts.Log(name)

    assert "\n0" + ",\t"[name == "log.tsv"] + "'=1+1" in Path(name).read_text()
    for column in ("reward", "terminated", "propensity", "first"):
        assert getattr(again, column).tolist() == getattr(log, column).tolist()
    found = ts.evaluate(again, ts.solve(task, GAMMA, policy=MIXED), GAMMA)
    assert found.low < worth(MIXED) < found.high


def test_the_command_gives_a_task_without_a_model_a_route_to_solve():
    assert "collect" in refusal("solve Blackjack-v1")
    assert document("collect Blackjack-v1 --episodes 500 --out hands.csv")["episodes"] == 500
    run("solve hands.csv")
    assert "exists" in refusal("collect Blackjack-v1 --out hands.csv")
    assert "observes numbers" in refusal("collect CartPole-v1 --out poles.csv")
    assert "not both" in refusal("collect cliff --steps 5 --episodes 5 --out walk.csv")


def test_a_log_may_have_the_most_steps_allowed(monkeypatch):
    monkeypatch.setattr(episodes, "MOST_LOGGED", 1000)
    assert len(ts.collect(errand(), MIXED, steps=1000, max_episode_steps=50)) == 1000
    with pytest.raises(ts.InputError, match="the most that are collected"):
        ts.collect(errand(), MIXED, episodes=1001)


@pytest.mark.parametrize(("runs", "batch", "steps"), [(1, 1, 1), (3, 20, 7), (16, 50, 1000), (40, 400, 90)])
def test_episodes_are_the_same_however_they_are_shared_out(monkeypatch, runs, batch, steps):
    job = {"episodes": 173, "seed": 5, "max_episode_steps": 3}
    whole = ts.collect(errand(), MIXED, **job)
    for name, value in (("MOST_AT_ONCE", runs), ("MOST_IN_BATCH", batch), ("STEPS_A_CALL", runs * steps)):
        monkeypatch.setattr(episodes, name, value)

    assert rows(ts.collect(errand(), MIXED, **job)) == rows(whole)
    assert len(whole.first) == 173 and whole.cut.any()
    assert ts.evaluate(errand(), MIXED, 1.0, **job).mean == approx(whole.reward.sum() / 173)
