"""Settings chosen from a model learn where the general ones do not, and leave the other tasks alone."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import torch_sarsa as ts
from command_line import run
from hard_tasks import (
    LAKE,
    SMALL_MAZE,
    bridge,
    chain,
    cliff,
    coins,
    corridor,
    dice,
    gambler,
    lake,
    room,
    tangle,
    tickets,
)
from inventory import inventory
from torch_sarsa.envs.catalog import BUILT_INS
from torch_sarsa.envs.model.grids import grid_model
from torch_sarsa.study.study import make_study
from torch_sarsa.study.survey import Survey

GENERAL = {"gamma": 0.99, "q_init": 0, "alpha": "linear:0.5:0", "epsilon": "linear:0.3:0"}


def median(task, **options):
    return ts.train(task, **{"runs": 3} | options).stat("greedy_return").median


def chosen(task, **options):
    return {name: choice.value for name, choice in make_study(task, options).choices.items()}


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
    small, large = (
        chosen(chain(3, scale), policy="softmax") | chosen(chain(3, scale), policy="ucb")
        for scale in (1, 1000)
    )

    assert (small["temperature"], large["temperature"]) == ("linear:3:0.003", "linear:3000:3")
    assert (small["ucb_c"], large["ucb_c"]) == (0.1, 100)


@pytest.mark.parametrize(
    "task",
    # access-control brings no rates of its own, so its model chooses them.
    [
        *sorted(BUILT_INS.keys() - {"access-control"}),
        "FrozenLake-v1",
        "FrozenLake8x8-v1",
        "Taxi-v4",
        inventory(),
        SMALL_MAZE,
    ],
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
        (dice(40), {"gamma": 1}, 40),
        (gambler(20, 0.4, 7), {}, None),  # Nothing tempts the agent to stop.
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

    assert not {"reward", "path", "search"} & vars(Survey.of(task)).keys()


@pytest.mark.usefixtures("no_figures")
def test_the_choices_are_printed_and_saved(workdir):
    (workdir / "long.txt").write_text("S" + "." * 199 + "G")

    printed = " ".join(run("train long.txt --runs 1 --gamma 0.9,0.995 --out first").output.split())

    assert "Chose --q-init 1.0: random actions seldom find the best reward" in printed
    again = ts.sweep(config="first/study.toml")
    assert [each.q.tolist() for each in again] == [each.q.tolist() for each in ts.load("first")]


@pytest.mark.parametrize(
    "env", ["CliffWalking-v1", "CliffWalkingSlippery-v1", tangle(20, ending=0.02)], ids=str
)
def test_a_task_where_one_random_action_costs_much_comes_within_5_percent(env):
    exact = ts.solve(env).policy_return

    assert median(env, **GENERAL) < exact - 0.05 * abs(exact) < median(env)


# Stopping at 20 earns 8.1418. Bold play from 7 of 20 goes through 14 to 8, 16, 12, 4 and 8.
FROM_8 = (0.4**2 + 0.4**2 * 0.6) / (1 - 0.4**2 * 0.6**2)
GAMBLES = {
    "dice": (dice(40), 8.1418),
    "gambler": (gambler(20, 0.4, 7), 0.4 * (0.4 + 0.6 * FROM_8)),
    "tickets": (tickets(ends=True), 1.5),
}


@pytest.mark.parametrize("algo", ["sarsa", "expected-sarsa", "q-learning"])
@pytest.mark.parametrize("gamma", [0.99, 1])
@pytest.mark.parametrize(("task", "best"), GAMBLES.values(), ids=list(GAMBLES))
def test_a_gamble_comes_within_2_percent(task, best, gamma, algo):
    assert median(task, gamma=gamma, algo=algo, runs=5) == pytest.approx(best, rel=0.02)


@pytest.mark.parametrize("options", [{"policy": "softmax"}, {"policy": "ucb"}, {"horizon": 10}], ids=str)
@pytest.mark.parametrize(("task", "best"), GAMBLES.values(), ids=list(GAMBLES))
def test_so_it_does_with_other_exploring_or_a_horizon(task, best, options):
    assert median(task, runs=5, **options) == pytest.approx(best, rel=0.02)


def test_a_rare_prize_is_worth_its_mean_in_a_task_that_never_ends():
    assert median(tickets(ends=False), max_episode_steps=100) == pytest.approx(150)


def test_the_survey_of_a_gamble():
    survey, bandit = Survey.of(game := dice(40)), Survey.of(machine := tickets(ends=False))

    assert survey.longest == pytest.approx(6)  # Rolling until the first 1.
    assert (survey.free_loop, survey.slippery, survey.can_cash_in, survey.luck) == (False, False, True, 1)
    assert bandit.luck == pytest.approx(300 * (0.005 * 0.995) ** 0.5 / 0.5)
    assert chosen(game)["epsilon"] == "linear:0.1:0"  # 0.4 × 2 actions / 6 steps
    assert chosen(machine)["alpha"] == "100/(1000+visits)"


@pytest.mark.parametrize("options", [{}, {"horizon": 30}], ids=str)
def test_a_slippery_map_is_no_gamble(options):
    assert chosen(lake(LAKE, slip=0.2), **options)["alpha"].startswith("linear")


@pytest.mark.parametrize("gamma", [0.99, 0.999, 1])
def test_a_gamble_in_which_the_agent_may_wait_comes_within_5_percent(gamma):
    assert median(dice(40, waits=True), gamma=gamma, runs=9) == pytest.approx(8.1418, rel=0.05)


def test_an_episode_that_is_long_but_cannot_go_round_is_not_endless():
    state = np.repeat(np.arange(80), 2)
    line, ring = (
        ts.MDP.from_rows(state, 0 * state, (state + 1) % 80, 0.5, 1, (state == 79) & ends, start=0)
        for ends in (True, np.arange(160) % 2 == 0)
    )

    assert Survey.of(line).longest == 80
    assert (Survey.of(line).endless, Survey.of(ring).endless) == (False, True)


@pytest.mark.parametrize(("risk", "endless"), [(0.08, False), (0.001, True), (0, True)])
def test_staying_put_draws_an_episode_out_only_if_it_seldom_ends_it(risk, endless):
    model = ts.MDP.from_rows([0, 0, 0], [0, 0, 1], 0, [1 - risk, risk, 1], 1, [False, True, True])

    assert Survey.of(model).endless == endless


def with_uneven_rewards(model):
    """Each reward is half or one and a half times itself."""
    row = np.repeat(np.arange(len(model.pair)), 2)
    reward = model.reward[row] * np.resize([0.5, 1.5], len(row))
    state, action = np.divmod(model.pair[row], model.n_actions)
    return ts.MDP.from_rows(
        state, action, model.next_state[row], 0.5, reward, model.terminated[row], start=model.start
    )


def test_uneven_rewards_make_no_gamble_of_a_cliff_or_a_long_way():
    rows = ["." * 12] * 3 + ["S**********G"]
    cliff = grid_model(rows, step_reward=-1, goal_reward=-1, hole_reward=-100, hole_restarts=True)

    assert median(with_uneven_rewards(cliff)) == pytest.approx(-13)
    assert chosen(with_uneven_rewards(corridor(80)))["alpha"].startswith("linear")


def test_a_cliff_is_no_gamble_where_only_the_mean_of_a_step_costs():
    assert median(cliff(lambda arrived, rng: -int(rng.integers(3)))) == pytest.approx(-13)


@pytest.mark.parametrize("steps", [100_000, None])
def test_few_runs_stand_still_beside_a_cliff_whose_goal_pays_by_chance(steps):
    result = ts.train(cliff(lambda arrived, rng: 20 * (arrived and rng.random() < 0.5)), steps=steps)

    assert result.stat("greedy_return").mean > 9


def test_optimism_does_not_outlast_a_short_budget_over_a_horizon():
    def step(state, admits, rng):
        busy, customer = state
        served = admits and busy < 8
        busy += served - int(rng.binomial(busy + served, 0.08))
        return (busy, int(rng.integers(3))), (1, 3, 8)[customer] * served, False

    queue = ts.MDP.from_function(step, (0, 0), 2)

    assert median(queue, horizon=30, steps=300_000, runs=8) > 0.95 * ts.solve(queue, horizon=30).start_value


def test_a_fair_bet_costs_nothing_whatever_the_rounding():
    bet = ts.MDP.from_rows([0, 0, 0], [0, 0, 0], 0, 1 / 3, [0.1, 0.7, -0.8])

    assert (Survey.of(bet).best_midway, Survey.of(bet).free_loop) == (0, True)


def test_ucb_with_a_large_bonus_needs_no_optimism():
    assert chosen(gambler(20, 0.4, 7), policy="ucb").keys() == {"alpha", "ucb_c"}


def test_ucb_crosses_a_slippery_torus():
    holes = {(row, column): -1 for row in range(8) for column in range(8) if (row + 3 * column) % 7 == 2}
    torus = room(8, lambda x, side: x % side, 0.2, holes | {(4, 4): 1, None: 0})

    assert median(torus, policy="ucb") > 0.95 * ts.solve(torus).policy_return


@pytest.mark.parametrize("steps", [1_000_000, 2_000_000])
def test_values_that_costs_pull_down_settle_within_a_short_budget(steps):
    hall = room(20, lambda x, side: abs(x) if x < side else side - 2, 0.2, {(19, 19): -1, None: -1})

    assert median(hall, steps=steps, runs=5) == pytest.approx(ts.solve(hall).policy_return, rel=0.03)


def test_a_free_detour_does_not_stop_a_gamble_from_being_explored():
    def step(state, action, rng):
        pot, away = state
        if away or action == "stroll":
            return (pot, not away), 0, False
        if action == "stop":
            return state, pot, True
        die = int(rng.integers(1, 7))
        return (state, 0, True) if die == 1 else ((min(pot + die, 40), False), 0, False)

    game = ts.MDP.from_function(step, (0, False), ["roll", "stop", "stroll"])

    assert Survey.of(game).throws == pytest.approx(6)
    assert median(game, runs=9) == pytest.approx(8.1418, rel=0.05)


@pytest.mark.parametrize(("again", "recurs"), [(6, True), (4, False)])
def test_rewards_recur_if_half_of_the_largest_can_be_earned_again(again, recurs):
    model = ts.MDP.from_rows([0, 0], [0, 1], 0, 1, [10, again], [True, False])

    assert Survey.of(model).recurring == recurs


def test_a_random_model_that_often_ends_comes_within_5_percent():
    task = tangle(200, ending=0.2)

    assert median(task) > 0.95 * ts.solve(task).policy_return


def test_a_gamble_whose_rewards_recur_keeps_its_choices_on_a_short_budget():
    def step(level, digs, rng):
        if not digs or level == 3:
            return level, 0, True
        return (level, -60, True) if rng.random() < 0.02 * level else (level + 1, 5, False)

    assert "visits" in chosen(ts.MDP.from_function(step, 0, 2), steps=10_000)["alpha"]


@pytest.mark.parametrize("worth", [6, 10])
def test_coins_that_are_gone_once_taken_count_once(worth):
    task = coins(10, worth)

    assert chosen(task)["q_init"] == 2 * worth + 10
    assert median(task) == pytest.approx(2 * worth + 10 - 0.1 * 18)  # 21 steps, of which three pay.


def test_typing_the_chosen_step_size_of_a_gamble_changes_no_other_choice():
    choices = chosen(dice(40))

    assert chosen(dice(40), alpha=choices.pop("alpha")) == choices != {}


@pytest.mark.parametrize(("there", "back", "free"), [(0, 0, True), (1, -1, True), (0, -1, False)])
def test_a_loop_is_free_if_its_rewards_cancel(there, back, free):
    model = ts.MDP.from_rows(
        [0, 1, 1], [0, 0, 1], [1, 0, 1], 1, [there, back, 5], [False, False, True], start=0
    )

    assert Survey.of(model).free_loop == free


def test_at_gamma_1_optimism_opens_a_lock_that_has_no_loop():
    state, action = np.divmod(np.arange(120), 4)
    right, last = action == state % 4, state == 29
    lock = ts.MDP.from_rows(state, action, state + ~last, 1.0, 1.0 * (right & last), last | ~right, start=0)

    assert median(lock, gamma=1) == 1


def test_a_small_lake_with_costly_holes_is_crossed():
    task = lake(["S.....", "......", "......", "......", "....*.", ".*...G"], slip=0.1)

    assert median(task, **GENERAL) < 0.1 < 0.95 * ts.solve(task).policy_return < median(task)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (SMALL_MAZE, {"episodes": 200}),
        (lake(LAKE), {"episodes": 500, "alpha": 0.1, "epsilon": 0.1}),
        (lake(LAKE, slip=0.2), {"episodes": 500, "alpha": 0.1, "epsilon": 0.1}),
        (lake(LAKE), {"episodes": 500, "algo": "q-learning"}),
        (lake(LAKE), {"steps": 20_000}),
        (lake(LAKE), {"alpha": 0.001}),
        (tangle(20, ending=0.02), {"steps": 60_000}),
        (lake(LAKE), {"epsilon": 0.02}),
        (lake(LAKE), {"alpha": 0.5, "epsilon": "linear:1:0"}),
        (lake(LAKE, slip=0.2), {"alpha": 0.1}),
        (lake(LAKE), {"alpha": "1/visits"}),
        (lake(LAKE), {"alpha": "exp:0.5:0.99:0"}),
        (lake(LAKE), {"alpha": "linear:0.5:0:1000"}),
        (lake(LAKE), {"gamma": 0.99999, "steps": 4_000_000}),
        (corridor(200, step_reward=-1), {"episodes": 500, "alpha": 0.1}),
        ("FrozenLake-v1", {"episodes": 500, "policy": ["softmax", "ucb"]}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_budget_or_step_size_that_leaves_the_values_unsettled_keeps_the_general_defaults(task, options):
    assert chosen(task, **options) == {}


@pytest.mark.parametrize(
    ("alpha", "epsilon"),
    [
        (None, None),
        (0.1, None),
        ("exp:0.5:0.99:0.1", None),
        ("linear:0.3:0", "linear:0.1:0"),
        (None, "linear:1:0"),
    ],
)
@pytest.mark.parametrize("unit", ["steps", "episodes"])
def test_the_least_budget_that_gets_optimism_learns_with_it(unit, alpha, epsilon):
    task, options = lake(LAKE), {"alpha": alpha, "epsilon": epsilon}
    budgets = ({unit: int(1.2**power)} for power in range(40, 80))

    least = next(budget for budget in budgets if "q_init" in chosen(task, **options, **budget))

    assert median(task, **options, **least) == 1


def test_a_large_step_size_on_a_random_task_keeps_the_random_actions():
    assert chosen("CliffWalkingSlippery-v1", alpha="linear:0.5:0") == {}
    assert chosen("CliffWalkingSlippery-v1", steps=150_000) == {}


@pytest.mark.parametrize(
    "swept",
    [
        {"q_init": [0, 1]},
        {"gamma": [0.9, 0.999]},
        {"alpha": [0.001, 0.5]},
        {"planning_steps": [0, 5]},
        {"steps": [1000, 20_000_000]},
        {"first_reward_reset": [False, True]},
        {"algo": ["sarsa", "q-learning"], "policy": ["softmax", "ucb", "epsilon-greedy"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("task", [lake(LAKE, slip=0.2), chain(12), corridor(500), tangle(1000)], ids="abcd")
def test_a_sweep_varies_only_what_was_swept(task, swept):
    rows = make_study(task, swept).described

    assert {name for name in rows[0] if len({str(row[name]) for row in rows} - {"None"}) > 1} == swept.keys()


@pytest.mark.usefixtures("no_figures")
def test_a_study_file_holds_the_choices_that_only_some_settings_take(workdir):
    ts.sweep("FrozenLake-v1", policy=["softmax", "ucb", "epsilon-greedy"], steps=50_000, runs=1, out="mixed")

    written = tomllib.loads((workdir / "mixed" / "study.toml").read_text())

    softmax, ucb, greedy = (each.settings for each in ts.load("mixed"))
    assert written["temperature"] == softmax["temperature"] != 1
    assert (written["ucb_c"], written["epsilon"]) == (ucb["ucb_c"], greedy["epsilon"])


@pytest.mark.usefixtures("no_figures")
def test_the_first_releases_study_file_repeats_a_sweep_of_policies(workdir):
    shutil.copytree(Path(__file__).parent / "released_policies", "old")

    again = ts.sweep(config="old/study.toml")

    assert [each.q.tolist() for each in again] == [each.q.tolist() for each in ts.load("old")]


def test_a_default_that_follows_a_swept_option_is_in_the_labels():
    study = make_study("cliff", {"values": "mlp", "lam": [0.5, 0.99]})

    assert study.labels == [f"sarsa lam={row['lam']} alpha={row['alpha']}" for row in study.described]
