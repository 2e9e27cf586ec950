"""Calls that people make without reading the manual."""

import copy
import csv
import json
import pickle

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import torch_sarsa as ts
from torch_sarsa.cli.app import app


def test_where_only_the_goal_pays_the_quickest_setting_ranks_first():
    results = ts.sweep("maze", algo="q-learning", planning_steps=[0, 50], runs=30)

    assert [result.stat().mean for result in results] == [1, 1]
    assert results.summary()["comparison"]["ranking"] == [1, 0]


def test_where_only_the_goal_pays_the_best_run_takes_the_shortest_path():
    result = ts.train("maze", runs=30)

    assert result.scores["greedy_steps"].max() > 15
    assert result.scores["greedy_steps"][result.policy.run] == pytest.approx(14)


def test_settings_are_a_plain_mapping_with_every_default_filled_in():
    settings = ts.train("cliff", runs=2, episodes=7).settings

    assert "alpha" in settings
    assert settings.alpha == settings.get("alpha") == 0.5
    assert json.loads(json.dumps(settings))["curve_points"] == 7


def test_lists_may_hold_no_traces_and_be_tensors(tmp_path):
    options = {"runs": 1, "episodes": 2, "lam": [None, 0.5], "alpha": torch.tensor([0.1])}
    results = ts.sweep("cliff", seed=torch.arange(1), double=[0], out=tmp_path, **options)

    assert [(result.label, result.settings.alpha) for result in results] == [
        ("sarsa", 0.1),
        ("sarsa lam=0.5", 0.1),
    ]
    assert [result.settings.lam for result in ts.sweep(config=tmp_path / "study.toml")] == [None, 0.5]


def test_a_repeated_option_is_pointed_out(tmp_path):
    words = ["train", "--alpha", "0.1", "--alpha", "0.2", "--runs", "1", "--episodes", "1", "--json"]

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        done = CliRunner().invoke(app, words)

    assert "0.1,0.2" in done.stderr
    assert json.loads(done.stdout)["results"][0]["settings"]["alpha"] == 0.2


def test_vast_rewards_are_not_taken_for_divergence():
    loop = ts.MDP.from_rows([0], [0], [0], [1.0], [1e39])

    result = ts.train(loop, gamma=0.5, alpha=1, steps=400, runs=1)

    assert result.scores["diverged"].item() == 0
    assert result.q.item() == pytest.approx(2e39)


def test_a_policy_well_short_of_the_best_is_diagnosed():
    # At γ 0 the agent takes 1 now rather than 10 a step later, and at α 0 it does not even do that.
    fork = ts.MDP.from_rows([0, 0, 1], [0, 1, 0], [0, 1, 1], [1.0] * 3, [1, 0, 10], [1, 0, 1], start=0)

    notes = ts.train(fork, algo="q-learning", gamma=0, alpha=0, episodes=5, runs=2).summary()["diagnoses"]

    assert any("5.5, is well short of the best possible, 10" in note for note in notes)


def test_an_exact_export_counts_tied_actions(tmp_path):
    ts.solve("cliff", 1).export(tmp_path / "best.csv")

    with (tmp_path / "best.csv").open() as file:
        ties = {row["state"]: row["ties"] for row in csv.DictReader(file)}
    # From the top left, right and down are equally good; from the start, only up is.
    assert (ties["(0, 0)"], ties["(3, 0)"]) == ("2", "1")


def test_what_termination_makes_unused_may_be_left_out():
    agent = ts.Agent(2, 2, "sarsa", 0.1, 1)
    agent.q[0, 0] = -4

    assert agent.update(0, 0, 10, None, -1, True) == 14
    assert agent.q[0, 0].item() == pytest.approx(-2.6)
    assert ts.sarsa_target(10, 1, [3.0], None, terminated=True) == ts.sarsa_target(10, 1, [], 0, True) == 10


def test_no_change_to_an_agent_is_silently_lost():
    traced, double = ts.Agent(3, 1, alpha=0.5, gamma=1, lam=0.5), ts.Agent(3, 1, double=True)
    traced.update(0, 0, 2.0, 1)
    traced.q[2, 0] = 8
    # δ = 0 + 8 - 0, shared by the pair just taken and, at half strength, the one before: 1 + 2.
    traced.update(1, 0, 0.0, 2)
    double.q = [[1], [2], [3]]

    assert traced.q[:, 0].tolist() == [3, 4, 8]
    assert double.q[:, 0].tolist() == [1, 2, 3]
    with pytest.raises(RuntimeError):
        double.q[0, 0] = 5
    with pytest.raises(AttributeError):
        traced.epsilon = 0


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copy_of_an_agent_carries_on_as_the_original_does(clone):
    def walk(agent, states):
        for state in states:
            action = agent.act(state % 4)
            agent.update(state % 4, action, float(action), (state + 1) % 4)
        return agent.q

    agent = ts.Agent(4, 3, epsilon=0.5, n_step=3)
    walk(agent, range(10))
    twin = clone(agent)

    assert torch.equal(walk(twin, range(10, 30)), walk(agent, range(10, 30)))


@pytest.mark.parametrize("ending", [{"gamma": 0.9}, {"horizon": 3}, {"average_reward": True}])
@pytest.mark.parametrize("kind", ["optimal", "exploring", "given"])
def test_changing_an_answer_changes_no_other_and_not_the_policy_given(ending, kind):
    policy = np.full((48, 4), 0.25)
    options = ending | {"optimal": {}, "exploring": {"epsilon": 0.1}, "given": {"policy": policy}}[kind]
    first, names = ts.solve("cliff", **options), ("q", "values", "probabilities", "policy")
    before = [getattr(first, name).clone() for name in names]

    for name in names:
        getattr(first, name).fill_(7)
    second = ts.solve("cliff", **options)

    torch.testing.assert_close([getattr(second, name) for name in names], before, rtol=0, atol=0)
    assert (policy == 0.25).all()
