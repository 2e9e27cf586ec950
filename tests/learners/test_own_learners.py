"""Users' own learners: that they learn what plain loops do, and get every feature of the built-in ones."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import torch_sarsa as ts
from command_line import document
from learning_checks import assert_same_bits, assert_same_runs, train
from run_folders import scalars
from scalar_random import Dice
from scalar_worlds import LONG_LISTS, random_world

pytestmark = pytest.mark.filterwarnings("error::torch_sarsa.SlowEngineWarning")

EXAMPLES = Path(__file__).parents[2] / "examples"
WORLD = random_world(LONG_LISTS, 4)
MODEL = WORLD.model()
JOB = {"alpha": 0.3, "gamma": 0.9, "epsilon": 0.3, "runs": 19, "steps": 150, "max_episode_steps": 9}


class Sarsa(ts.Learner):
    def __init__(self, space, runs):
        self.q = ts.Memory.zeros(runs, space.n_states, space.n_actions)

    def action_values(self, state):
        return self.q[state]

    def learn(self, step, rng):
        target = step.reward + step.discount * self.q[step.next_state, step.next_action]
        td_error = target - self.q[step.state, step.action]
        self.q[step.state, step.action] += step.alpha * td_error
        return td_error


class AnySarsa(ts.ValueLearner):
    def learn(self, step, rng):
        target = step.reward + step.discount * self.q.at(step.next_state, step.next_action)
        return self.q.move(step.state, step.action, target, step.alpha)


def both(env, own=Sarsa, **options):
    return train(env, algo=own, **options), train(env, algo="sarsa", q_init=0, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"engine": "eager"},
        {"alpha": "1/visits^0.8", "epsilon": "1/visits"},
        {"epsilon": None, "policy": "ucb"},
    ],
    ids=str,
)
def test_sarsa_gives_the_built_ins_bits_with_masks_and_schedules(options):
    own, built_in = both(MODEL, **JOB | options)

    assert own.engine == options.get("engine", "fused")
    assert_same_bits(own, built_in)


@pytest.mark.filterwarnings("ignore:With the normalised step")
@pytest.mark.parametrize(
    ("env", "own", "options"),
    [
        ("Taxi-v4", Sarsa, {"live": True, "action_mask": True}),
        ("mountain-car", Sarsa, {"values": "table", "bins": 5}),
        ("mountain-car", AnySarsa, {"values": "tiles", "tilings": 2}),
    ],
)
def test_it_does_so_live_on_cells_and_on_tiles(env, own, options):
    own, built_in = both(env, own, **JOB | {"runs": 2, "steps": 60} | options)

    torch.testing.assert_close(own.values.state_dict(), built_in.values.state_dict(), rtol=0, atol=0)
    assert own.values.weight.any()


def test_with_a_network_it_does_so_to_rounding():
    network = {"values": "mlp", "hidden": 4, "lam": "none", "dtype": "float64"}
    own, built_in = both("windy", AnySarsa, **JOB | {"runs": 2, "steps": 60} | network)

    torch.testing.assert_close(own.values.state_dict(), built_in.values.state_dict(), rtol=0, atol=1e-12)
    assert own.values.weight.any()


def test_it_is_swept_scored_logged_and_resumed_like_a_built_in(workdir, no_figures):
    job = {"alpha": [0.1, 0.5], "runs": 4, "curve_points": "all"}
    ts.sweep("cliff", algo=[Sarsa, "sarsa"], episodes=10, out="run", **job)

    resumed = ts.resume("run", episodes=30, algo=Sarsa)

    unbroken = ts.sweep("cliff", algo="sarsa", episodes=30, **job)
    for own, loaded, expected in zip(resumed, ts.load("run"), unbroken, strict=False):
        assert torch.equal(own.q, expected.q) and torch.equal(loaded.q, expected.q)
        assert torch.equal(loaded.scores["greedy_return"], expected.scores["greedy_return"])
        assert torch.equal(loaded.evaluate(2)["return"], expected.evaluate(2)["return"])
    assert resumed[0].label == "Sarsa alpha=0.1"
    assert [len(tags["return/mean"]) for tags in scalars("run").values()] == [30] * 4


def test_the_command_line_names_it_by_its_file(workdir, no_figures):
    found = document(
        f"train maze --algo {EXAMPLES / 'maxmin.py'}:Maxmin --algo-arg copies=3 --runs 2 --episodes 2"
    )

    assert (found["engine"], found["results"][0]["label"]) == ("fused", "Maxmin")


def test_an_agent_takes_it_and_can_be_pickled():
    agent = ts.Agent(3, 2, algo=Sarsa, alpha=0.5, gamma=0.9)
    agent.update(1, 0, 4, 2, terminated=True)

    copy = pickle.loads(pickle.dumps(agent))

    assert copy.update(0, 1, 1, 1, next_action=0) == 1 + 0.9 * 2
    assert copy.q.tolist() == [[0, 1.4], [2, 0], [0, 0]]
    copy.update(0, 1, 0, 1, terminated=True)
    assert copy.q[0, 1] == 0.7
    with pytest.raises(ts.InputError, match="can be set"):
        copy.q = torch.zeros(3, 2)


@pytest.mark.parametrize(
    "options", [{"n_step": 2}, {"double": True}, {"q_init": 1}, {"values": "tiles"}], ids=str
)
def test_an_option_that_it_would_ignore_is_refused(options):
    with pytest.raises(ts.InputError, match="no effect"):
        ts.train("cliff", algo=Sarsa, **options)


def test_its_defaults_are_those_that_it_can_use():
    corridor = ts.MDP.from_function(
        lambda s, a, rng: ((s + 1) * a, s * a == 30, s * a == 30), start=0, actions=[0, 1]
    )

    assert train(corridor, runs=1).settings.q_init > 0
    assert train(corridor, algo=Sarsa, runs=1).settings.q_init == 0
    assert train("mountain-car", algo=Sarsa, steps=5).settings["values"] == "table"


class TwoWays(Sarsa):
    """Reads α in either of two bodies, and again after them."""

    def __init__(self, space, runs):
        super().__init__(space, runs)
        self.tables = ["a name that the base class has too"]

    def learn(self, step, rng):
        pair = step.state, step.action
        td_error = step.reward + step.discount * self.q[step.next_state, step.next_action] - self.q[pair]

        def update():
            self.q[pair] += step.alpha * td_error

        ts.when(td_error > 0, update)
        ts.when(td_error <= 0, update)
        return td_error + 0 * step.alpha


def test_a_step_is_one_visit_wherever_and_however_often_alpha_is_read():
    assert_same_bits(*both(MODEL, TwoWays, **JOB | {"alpha": "1/visits"}))


class RandomStart(Sarsa):
    def __init__(self, space, runs):
        self.q = ts.Memory(torch.randn(runs, space.n_states, space.n_actions) + np.random.rand())


def test_random_starting_values_follow_the_seed_and_the_run():
    before = torch.get_rng_state()
    few, many, other = (
        train(MODEL, algo=RandomStart, **JOB | {"alpha": 0} | job) for job in ({"runs": 2}, {}, {"seed": 1})
    )

    assert many.engine == "fused" and torch.equal(torch.get_rng_state(), before)
    assert_same_runs(few, many)
    assert len(torch.cat([many.q, other.q]).unique(dim=0)) == 2 * 19


class Rehearsing(Sarsa):
    """Learns from each step once more, by the way that planning takes."""

    def learn(self, step, rng):
        super().learn(
            step.agent.remembered(step.state, step.action, step.reward, step.next_state, step.terminated), rng
        )
        return super().learn(step, rng)


def test_a_learner_can_learn_from_steps_that_it_remembers():
    agent = ts.Agent(2, 1, algo=Rehearsing, alpha="1/visits", gamma=0.5)

    assert agent.update(0, 0, 8, 0) == 8 + 0.5 * 8 - 8
    assert agent.q[0, 0] == 8 + 4 / 2


def test_a_remembered_step_is_one_update_however_often_alpha_is_read():
    class Averaging(Sarsa):
        def learn(self, step, rng):
            again = step.agent.remembered(
                step.state, step.action, step.reward, step.next_state, step.terminated
            )
            pair = again.state, again.action
            self.q[pair] = (1 - again.alpha) * self.q[pair] + again.alpha * again.reward
            return step.reward

    agent = ts.Agent(1, 1, algo=Averaging, alpha="1/visits")
    for reward in (8, 4):
        agent.update(0, 0, reward, 0)

    assert agent.q.item() == (8 + 4) / 2


def plain_run(run, acted_on, learn):
    """The job above as one loop over one run, with the same random numbers."""
    dice = Dice(0, run)
    state, length = WORLD.reset(dice), 0
    for _ in range(JOB["steps"]):
        legal, values = WORLD.legal(state), acted_on(state)
        best = [action for action in legal if values[action] == values[legal].max()]
        action = dice.any_of(legal if dice.uniform() < JOB["epsilon"] else best)
        outcome, length = WORLD.step(state, action, dice), length + 1

        def target(table, outcome=outcome):
            following = table[outcome.next_state, WORLD.legal(outcome.next_state)].max()
            return outcome.reward + JOB["gamma"] * following * (not outcome.terminated)

        learn((state, action), target, dice)
        state, length = (
            (WORLD.reset(dice), 0) if outcome.terminated or length == 9 else (outcome.next_state, length)
        )


def plain_maxmin(run):
    tables = np.zeros((3, 6, 4))

    def learn(pair, target, dice):
        aim, table = target(tables.min(0)), dice.any_of(tables)
        table[pair] += 0.3 * (aim - table[pair])

    plain_run(run, lambda state: tables.min(0)[state], learn)
    return tables.min(0)


def plain_speedy(run):
    q, before, count = np.zeros((3, 6, 4))

    def learn(pair, target, dice):
        # The paper's own form, with k updates so far: Q ← (k·Q + k·T(Q) - (k - 1)·T(Q before)) / (k + 1).
        k = count[pair]
        before[pair], q[pair] = q[pair], (k * q[pair] + k * target(q) - (k - 1) * target(before)) / (k + 1)
        count[pair] += 1

    plain_run(run, q.__getitem__, learn)
    return q


def plain_count_bonus(run):
    q, count = np.zeros((2, 6, 4))

    def learn(pair, target, dice):
        q[pair] += 0.3 * (target(q) - q[pair])
        count[pair] += 1

    plain_run(run, lambda state: q[state] + 2.5 / np.sqrt(count[state] + 1), learn)
    return q


@pytest.mark.parametrize(
    ("file", "name", "options", "plain"),
    [
        ("maxmin.py", "Maxmin", {"algo_args": {"copies": 3}}, plain_maxmin),
        ("speedy.py", "Speedy", {"alpha": "1/visits"}, plain_speedy),
        ("count_bonus.py", "CountBonus", {"algo_args": {"beta": 2.5}}, plain_count_bonus),
    ],
)
def test_an_example_is_short_fused_and_learns_what_a_plain_loop_does(file, name, options, plain):
    job = JOB | options | {"algo": runpy.run_path(str(EXAMPLES / file))[name]}

    result = train(MODEL, **job)

    assert result.engine == "fused"
    np.testing.assert_allclose(result.q, [plain(run) for run in range(19)], rtol=0, atol=1e-10)
    assert_same_runs(train(MODEL, engine="eager", **job | {"runs": 2}), result, 1e-12)
    assert len((EXAMPLES / file).read_text("utf-8").splitlines()) <= 30
