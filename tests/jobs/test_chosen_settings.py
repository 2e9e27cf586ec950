"""Settings chosen from a model learn where the general ones do not, and leave the other tasks alone."""

import pytest

import torch_sarsa as ts
from command_line import run
from hard_tasks import bridge, chain, corridor, tangle
from inventory import inventory
from torch_sarsa.envs.catalog import BUILT_INS
from torch_sarsa.study.study import make_study
from torch_sarsa.study.survey import Survey

GENERAL = {"gamma": 0.99, "q_init": 0, "alpha": "linear:0.5:0", "epsilon": "linear:0.3:0"}


def median(task, **options):
    return ts.train(task, **{"runs": 3} | options).stat("greedy_return").median


def chosen(task, **options):
    return {name: choice.value for name, choice in make_study(task, options).choices}


@pytest.mark.parametrize(
    ("task", "best"),
    [
        (chain(12), 1890),
        (chain(12, scale=1e-6), 1890e-6),
        (bridge(40), 1),
        (corridor(600), 1),
    ],
    ids=["chain", "chain in millionths", "bridge", "corridor"],
)
def test_a_task_that_the_general_settings_fail_is_learned(task, best):
    assert median(task, **GENERAL, steps=4_000_000) < 0.97 * best <= median(task)


@pytest.mark.parametrize("policy", ["softmax", "ucb"])
def test_softmax_and_ucb_suit_the_lake(policy):
    assert median("FrozenLake-v1", policy=policy) == pytest.approx(0.740165, rel=0.005)


def test_softmax_and_ucb_follow_the_scale_of_the_rewards():
    small, large = (chosen(chain(3, scale), policy=["softmax", "ucb"]) for scale in (1, 1000))

    assert (small["temperature"], large["temperature"]) == ("linear:3:0.003", "linear:3000:3")
    assert (small["ucb_c"], large["ucb_c"]) == (0.1, 100)


@pytest.mark.parametrize(
    "task",
    [*BUILT_INS, "FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4", "CliffWalking-v1", inventory()],
    ids=str,
)
def test_nothing_is_chosen_where_the_plain_settings_learn(task):
    assert chosen(task) == {}


@pytest.mark.parametrize(
    ("task", "options", "q_init"),
    [
        (chain(12), {"gamma": 0.9}, 100),  # 10 / (1 - 0.9)
        (bridge(40), {}, 1),
        (corridor(600, step_reward=-1), {}, None),  # Costs make 0 optimistic.
        (bridge(40), {"gamma": 1}, None),  # Optimism would never wear off in a loop that is free.
    ],
)
def test_the_starting_value_is_the_most_that_the_rewards_allow(task, options, q_init):
    assert chosen(task, **options).get("q_init") == q_init


def test_without_optimism_random_actions_explore_as_usual():
    assert chosen(chain(12), q_init=0) == {}


def test_a_long_path_is_trained_and_solved_at_the_same_gamma():
    assert chosen(corridor(500))["gamma"] == ts.solve(corridor(500)).gamma == 0.998
    assert "gamma" not in chosen(corridor(100))


def test_a_large_model_gets_more_steps_and_fewer_runs_unless_the_steps_are_given():
    task = tangle(1000)

    # 4,000 pairs × 6,000 updates, and 300 million steps in all.
    assert (chosen(task)["steps"], chosen(task)["runs"]) == (24_000_000, 12)
    assert chosen(task, planning_steps=2)["steps"] == 8_000_000
    assert "runs" not in chosen(task, steps=1000)


def test_options_that_are_given_cost_no_survey_of_the_model():
    make_study(task := chain(12), GENERAL | {"steps": 10, "runs": 1})

    assert not {"reward", "path", "hidden"} & vars(Survey.of(task)).keys()


@pytest.mark.usefixtures("no_figures")
def test_the_choices_are_printed_and_saved(workdir):
    (workdir / "long.txt").write_text("S" + "." * 199 + "G")

    printed = " ".join(
        run("train long.txt --steps 2000 --runs 1 --gamma 0.9,0.995 --out first").output.split()
    )

    assert "Chose --q-init 1.0: random actions seldom find the best reward" in printed
    again = ts.sweep(config="first/study.toml")
    assert [each.q.tolist() for each in again] == [each.q.tolist() for each in ts.load("first")]
