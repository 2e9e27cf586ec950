"""What `explain` says of a run is what the run does, and its lines add up."""

import pytest
import torch

import torch_sarsa as ts
from command_line import document, run

SMALL = {"env_args": {"size": 3}, "alpha": 0.5, "gamma": 0.9, "epsilon": 0.3, "q_init": 0, "seed": 2}


def explained(steps=40, **options):
    return ts.explain_run("gridworld", steps, **SMALL | options)


@pytest.mark.parametrize(
    "options",
    [
        {"lam": 0.8},
        {"lam": 0.8, "trace": "true-online"},
        {"n_step": 3, "alpha": "1/visits"},
        {"algo": "monte-carlo", "max_episode_steps": 25},
        {"algo": "q-learning", "double": True},
        {"algo": "q-learning", "planning_steps": 2},
        {"policy": "random", "target_policy": "down", "epsilon": None},
        {"average_reward": True, "gamma": None, "eta": 0.1, "rate_init": 0},
    ],
    ids=str,
)
def test_the_changes_add_up_to_the_table_that_train_learns(options):
    options = {name: x for name, x in (SMALL | options).items() if x is not None}
    answer, table = ts.solve("gridworld", env_args={"size": 3}), torch.zeros(9, 4, dtype=torch.float64)

    for step in ts.explain_run("gridworld", 60, **options):
        for change in step["changes"]:
            pair = answer.states.index(change["state"]), answer.actions.index(change["action"])
            table[pair] += (change["new"] - change["old"]) / (2 if "table" in change else 1)

    learned = ts.train("gridworld", runs=1, steps=60, engine="eager", score=False, **options).q[0]
    assert learned.any() and torch.allclose(table, learned, rtol=0, atol=1e-12)


def test_an_n_step_target_is_the_discounted_rewards_of_an_earlier_pair():
    first, second, third = explained(3, n_step=3, q_init=10)

    (change,) = third["changes"]
    assert first["changes"] == second["changes"] == []
    assert (change["state"], change["action"]) == (first["state"], first["action"])
    assert change["target"] == pytest.approx(-1 - 0.9 - 0.81 + 0.729 * 10)


def test_each_traced_pair_moves_by_alpha_times_the_td_error_times_its_trace():
    step = explained(3, lam=0.5, trace="accumulating")[-1]

    assert sum(change["trace"] for change in step["changes"]) == pytest.approx(1 + 0.45 + 0.45**2)
    for change in step["changes"]:
        assert change["new"] - change["old"] == pytest.approx(0.5 * step["td_error"] * change["trace"])


@pytest.mark.parametrize("algo", ["sarsa", "q-learning"])
def test_only_actions_that_were_not_the_best_when_chosen_are_marked(algo):
    # SARSA's A′ is chosen before the update, which may leave it no longer the best.
    assert not any(step["explores"] for step in explained(algo=algo, epsilon=0))

    steps = explained(algo=algo, epsilon=1)
    assert 10 < sum(step["explores"] for step in steps) < 40
    assert explained(5, skip=35, algo=algo, epsilon=1) == steps[35:]


def test_a_run_takes_one_line_a_step_with_the_names_of_its_actions():
    lines = [line.split() for line in run("explain cliff --skip 300 --steps 2").stdout.splitlines()]

    assert [" ".join(line) for line in lines if line[:1] in (["301"], ["302"])] == [
        "301 (0, 4) up -1 (0, 4) right* -1.250 -2.312 -1.062 -1.781",
        "302 (0, 4) right* -1 (0, 5) down -1.312 -1.750 -0.438 -1.531",
    ]


def test_where_nothing_is_updated_yet_it_says_where_to_look():
    steps = explained(1, algo="monte-carlo")

    (then,) = explained(1, skip=steps.next_update - 1, algo="monte-carlo")
    assert then["terminated"] and f"skip={then['step'] - 1}" in steps._repr_html_()


def test_a_target_needs_no_old_value():
    line = "explain --reward 1 --q-next 2,9 --gamma 0.5"

    assert document(line)["updates"]["q-learning"] == {
        "next_value": 9,
        "target": 5.5,
        "td_error": None,
        "new_q": None,
    }
    assert "= 5.5" in run(line).stdout and "TD error" not in run(line).stdout


@pytest.mark.parametrize(
    "options",
    [{}, {"lam": 0.8}, {"n_step": 3}, {"algo": "q-learning", "planning_steps": 1}, {"algo": "monte-carlo"}],
    ids=str,
)
def test_steps_that_are_skipped_in_a_kernel_lead_to_the_same_ones(options, monkeypatch):
    def explained():
        return ts.explain_run("FrozenLake-v1", steps=15, skip=40, q_init=1, **options)

    eagerly = explained()
    monkeypatch.setattr("torch_sarsa.api.explaining.COMPILED_FROM", 1)

    assert explained() == eagerly and any(step["changes"] for step in eagerly)
