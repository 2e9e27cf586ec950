"""A user's `Simulator`: its exact answer, its training, and its saved runs."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import own_simulators
import torch_sarsa as ts
from command_line import document, refusal, run
from own_simulators import Gambler, Herd, Shop
from torch_sarsa.envs.catalog import load_task
from torch_sarsa.envs.simulator.checked import _made_like

RATES = {"alpha": 0.2, "epsilon": 0.2, "gamma": 0.9, "q_init": 0}


def test_the_shop_has_its_known_answer_as_an_instance_a_class_or_a_name():
    answer = ts.solve(Shop, gamma=0.95)
    cheaper = [ts.solve(Shop(0.5), gamma=0.95), ts.solve(Shop(), env_args={"holding": "0.5"}, gamma=0.95)]
    named = document(f"solve {own_simulators.__file__}:Shop --env-arg holding=0.5 --gamma 0.95")

    assert answer.start_value == pytest.approx(-155.568679, abs=1e-6)
    assert answer.policy[:7].tolist() == [9, 8, 7, 6, 5, 0, 0]
    assert [*(each.start_value for each in cheaper), named["start_value"]] == pytest.approx([-110.280752] * 3)


def test_bold_play_wins_the_gamblers_known_chances_and_no_run_stakes_too_much():
    result = ts.train(Gambler, runs=2, steps=3000, planning_steps=1, **RATES)

    assert ts.solve(Gambler, gamma=1).values[[5, 10, 15]].tolist() == pytest.approx([0.16, 0.4, 0.64])
    assert not result.q[:, ~torch.tensor(load_task(Gambler).model.mask)].any()
    assert result.q.any()


class Lights(ts.Simulator):
    """Every draw that can be listed, a dict for a state, and an action of two numbers."""

    observation_space = spaces.Dict(count=spaces.Discrete(5, start=-1), lit=spaces.Discrete(2))
    action_space = spaces.MultiDiscrete([2, 3])

    def reset(self, rng):
        return {"lit": rng.bernoulli(0.25), "count": rng.choice([-1, 2], p=[0.1, 0.9])}

    def step(self, state, action, rng):
        level, count = rng.uniform(0, 2), state["count"]
        count = rng.binomial(count + 1, 0.2 + 0.3 * action[:, 1]) - rng.integers(-1, action[:, 0] + 1)
        reward = rng.geometric(0.9 + 0.1 * state["lit"]).clamp(max=3) * 0.1 + (level > 1.5)
        return {"count": count.clamp(-1, 3), "lit": level < 0.5 + action[:, 0]}, reward, level < 0.2


def lights(state, action, rng):
    level, (count, lit) = rng.uniform(0, 2), state
    count = rng.binomial(count + 1, 0.2 + 0.3 * action[1]) - rng.integers(-1, action[0] + 1)
    reward = min(rng.geometric(0.9 + 0.1 * lit), 3) * 0.1 + (level > 1.5)
    return (min(max(count, -1), 3), int(level < 0.5 + action[0])), reward, level < 0.2


def test_the_model_is_that_of_the_same_step_in_plain_python():
    def start(rng):
        return rng.choice([-1, 2], p=[0.1, 0.9]), int(rng.random() < 0.25)

    expected = ts.solve(ts.MDP.from_function(lights, start, list(np.ndindex(2, 3))), gamma=0.8)

    found = ts.solve(Lights, gamma=0.8)

    assert (list(found.states), list(found.actions)) == (list(expected.states), list(expected.actions))
    torch.testing.assert_close(found.q, expected.q, rtol=0, atol=1e-11)
    assert found.start_value == pytest.approx(expected.start_value, abs=1e-11)


@pytest.mark.usefixtures("no_figures")
def test_a_policy_takes_observations_and_gives_actions_in_the_simulators_own_spaces(tmp_path):
    ts.train(Lights, runs=1, steps=5000, out=tmp_path / "run", **RATES)
    (result,) = ts.load(tmp_path / "run")

    action = result.policy({"lit": 1, "count": 0})

    assert list(action) == list(divmod(int(result.q[0, 1 * 2 + 1].argmax()), 3))
    assert ts.train(Gambler, runs=1, steps=10).policy(1) == 1


@pytest.mark.parametrize("simulator", [Shop, Lights])
def test_playing_the_simulator_earns_the_exact_score(simulator):
    result = ts.train(simulator, runs=1, steps=20_000, **RATES)

    played = torch.cat([result.evaluate(episodes=1000, seed=seed)["return"] for seed in range(4)])

    assert played.mean().item() == pytest.approx(result.scores["greedy_return"].item(), rel=0.04)
    assert "greedy_episodes" not in result.scores


def test_with_no_options_the_shop_is_learned_to_within_5_percent():
    result = ts.train(Shop, runs=4)

    assert result.scores["greedy_return"].median() > 1.05 * ts.solve(Shop).best_return


def test_a_simulator_with_hidden_state_is_played_and_gives_the_same_eagerly():
    job = {"runs": 5, "steps": 40, "curve_points": 2, "n_step": 2, "algo": "q-learning", **RATES}
    compiled = ts.train(Herd, engine="fused", **job)

    torch.testing.assert_close(compiled.q, ts.train(Herd, engine="eager", score=False, **job).q)
    assert "greedy_episodes" in compiled.scores
    assert compiled.q[:, :2].any()
    assert not compiled.q[:, :2, 2].any()
    with pytest.raises(ts.InputError, match="Herd has no exact model, since it draws real numbers"):
        ts.solve(Herd)


class Drift(ts.Simulator):
    observation_space, action_space = spaces.Box(0, 0.7, (2,), np.float64), spaces.Discrete(2)
    steps = ts.Memory(torch.tensor([0.0, 0.3], dtype=torch.float64), shared=True)

    def reset(self, rng):
        return torch.tensor([0, 0])

    def step(self, place, action, rng):
        return (place + self.steps[action][:, None]).clamp(max=0.7), 0.1 * (action + 1), False


def test_whole_numbers_and_python_floats_meet_in_the_jobs_dtype():
    env = ts.to_gymnasium(Drift)
    env.reset(seed=0)

    seen = [env.step(1)[:2] for _ in range(3)]

    assert [(place.tolist(), reward) for place, reward in seen] == [([x, x], 0.2) for x in (0.3, 0.6, 0.7)]
    assert (
        ts.train(Drift, runs=2, steps=50, dtype="float32", score=False).values.weight.dtype == torch.float32
    )
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize("simulator", [Shop, Gambler, Herd, Drift])
def test_gymnasium_accepts_it_and_the_time_limit_is_kept(simulator):
    with warnings.catch_warnings(action="error"):
        check_env(ts.to_gymnasium(simulator), skip_render_check=True)
    env = ts.to_gymnasium(Shop, max_episode_steps=3)
    env.reset(seed=0)

    assert [env.step(0)[3] for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize(
    ("draw", "reason"),
    [
        (lambda rng: rng.random() + 1 > 1.5, "real numbers"),
        (lambda rng: rng.exponential() > 1, "real numbers"),
        (lambda rng: rng.integers(10**7) > 5, "too many values"),
        (lambda rng: rng.integers(1000, size=3).sum(-1) > 5, "too many ways"),
    ],
)
def test_draws_that_cannot_be_listed_leave_no_model_and_say_why(draw, reason):
    class Coin(Shop):
        def step(self, stock, order, rng):
            return draw(rng), 0.0, False

    task = load_task(Coin)

    assert task.model is None
    assert reason in task.notes[0]


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("simulator", [Shop(0.5), Herd()], ids=["exact", "played"])
def test_a_run_opens_without_the_code_and_resumes_with_it_bit_for_bit(simulator, tmp_path):
    job, folder = {"runs": 3, "curve_points": 1, **RATES}, tmp_path / "run"
    first = ts.train(simulator, steps=130, out=folder, **job)

    (opened,) = ts.load(folder)
    assert torch.equal(opened.q, first.q)
    assert torch.equal(opened.scores["greedy_return"], first.scores["greedy_return"])
    assert opened.policy(4) == first.policy(4)
    with pytest.raises(ts.InputError, match="Name it again"):
        ts.resume(folder, steps=300)
    with pytest.raises(
        ts.InputError, match=r"learned on (Shop\(holding=0.5\)|Herd\(\)), not Shop\(holding=1.0\)"
    ):
        ts.resume(folder, steps=300, env=Shop)
    (resumed,) = ts.resume(folder, steps=300, env=simulator)
    assert torch.equal(resumed.q, ts.train(simulator, steps=300, score=False, **job).q)


@pytest.mark.usefixtures("no_figures")
def test_a_run_refuses_a_simulator_whose_model_has_changed(tmp_path, monkeypatch):
    ts.train(Shop, runs=1, steps=20, out=tmp_path / "run", **RATES)
    monkeypatch.setattr(Shop, "reset", lambda self, rng: 3)

    with pytest.raises(ts.InputError, match="Shop has changed"):
        ts.resume(tmp_path / "run", steps=40, env=Shop)


@pytest.mark.usefixtures("no_figures")
def test_the_command_line_trains_a_file_and_wants_it_named_again(workdir):
    Path("stores.py").write_text(Path(own_simulators.__file__).read_text())
    run("train stores.py:Shop --env-arg holding=2 --alpha 0.1 --runs 2 --steps 50 --out first")
    run("train --config first/study.toml --allow-code --out second")

    assert torch.equal(ts.load("first")[0].q, ts.load("second")[0].q)
    assert "stores.py:Shop" in refusal("resume first --steps 99")
    run("resume first --steps 99 --env stores.py:Shop")
    run("show first")
    run("eval first --episodes 2 --env stores.py:Shop")


def test_constants_need_no_device():
    table = torch.arange(4.0)

    with _made_like(state := torch.zeros(3, dtype=torch.float64, device="meta")):
        found = table[state.long()] + torch.ones(3), table.tolist()

    assert (found[0].device, found[0].dtype, found[1]) == (state.device, torch.float64, [0, 1, 2, 3])


def test_changing_a_field_afterwards_changes_no_earlier_result():
    @dataclass
    class Paid(Drift):
        pay: float = 1.0

        def step(self, place, action, rng):
            return place, self.pay, True

    simulator = Paid()
    first = ts.train(simulator, runs=1, steps=5)
    simulator.pay = 2.0

    assert first.evaluate(episodes=1)["return"] == 1
    assert ts.train(simulator, runs=1, steps=5).scores["mean_return"] == 2
