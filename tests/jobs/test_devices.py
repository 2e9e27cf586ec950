"""Jobs on a GPU and off it, and under the caller's own defaults of torch."""

import gc
import signal
import sys
from contextlib import contextmanager

import pytest
import torch
from torch.utils._pytree import tree_map_only

import torch_sarsa as ts
from command_line import refusal, run
from own_simulators import Stall
from pretend_gpu import pretend_gpu
from real_processes import on_ranks
from run_folders import assert_same_learning, signal_after
from torch_sarsa.training import session
from torch_sarsa.training.session import Session
from torch_sarsa.training.tally import Tally

pytestmark = pytest.mark.usefixtures("workdir", "no_figures")
SMALL = {"runs": 2, "steps": 12, "seed": 3, "alpha": 0.3, "max_episode_steps": 5}


def _leftish(state):
    return (state[:, 2] > 0).long()


def _far(step):
    return step.state > 3


FEATURES = {
    "watched": ("FrozenLake-v1", {"snapshots": 2, "exact_points": 2, "metrics": {"far": _far}}),
    "a policy as a function": ("CartPole-v1", {"policy": _leftish, "score": False}),
    "off-policy": ("FrozenLake-v1", {"target_policy": [1] * 16, "n_step": 2}),
    "a warm start": ("FrozenLake-v1", {"q_init": torch.arange(64.0).view(16, 4).numpy()}),
    "sweeping": ("maze", {"algo": "q-learning", "planning_steps": 2, "planning": "prioritized"}),
    "a bonus": ("shortcut-maze", {"algo": "q-learning", "planning_steps": 2, "planning": "bonus"}),
    "a horizon": ("FrozenLake-v1", {"horizon": 4, "max_episode_steps": None}),
    "average reward": ("access-control", {"average_reward": True, "max_episode_steps": None}),
    "a log": (
        lambda: ts.collect("FrozenLake-v1", policy="random", episodes=30),
        {"algo": "q-learning", "max_episode_steps": None},
    ),
    "a simulator": (Stall, {}),
    "a network": ("CartPole-v1", {"values": "mlp", "hidden": 4, "score": False}),
    "a module": ("FrozenLake-v1", {"values": torch.nn.Embedding(16, 4), "snapshots": 2}),
    "live": ("FrozenLake-v1", {"live": True}),
}


def test_the_stand_in_refuses_what_a_gpu_would():
    with pretend_gpu():
        there = torch.ones(2, device="cuda")[:1] * torch.tensor(2)
        assert (there.device.type, there.cpu().device.type) == ("cuda", "cpu")
        for mistake in (there.numpy, lambda: there + torch.ones(1), lambda: torch.ones(3)[there.long()]):
            with pytest.raises((TypeError, RuntimeError), match="device"):
                mistake()


@pytest.mark.parametrize("feature", FEATURES)
def test_a_gpu_learns_what_the_cpu_does_and_its_folder_needs_no_gpu(feature):
    env, options = FEATURES[feature]
    env, options = env if isinstance(env, str) else env(), SMALL | options | {"engine": "eager"}
    expected = ts.sweep(env, **options)
    with pretend_gpu() as gpu:
        ts.sweep(env, **options, device="cuda", out="saved")
        assert gpu.used
    assert_same_learning(
        ts.load("saved", values=options["values"] if feature == "a module" else None), expected
    )
    run("show saved")


def test_finished_batches_leave_the_gpu():
    held = []
    with pretend_gpu() as gpu, pytest.MonkeyPatch.context() as patch:
        build = Session._build
        patch.setattr(Session, "_build", lambda self: held.append(gpu.bytes_taken) or build(self))
        gc.disable()
        try:
            result = ts.train("cliff", **SMALL | {"runs": 3}, device="cuda", memory=0.001, snapshots=2)
        finally:
            gc.enable()
        assert not gpu.holds(result.q)
        assert [*held, gpu.bytes_taken] == [0, 0, 0, 0]


def test_the_plan_fits_both_the_gpu_and_the_host(monkeypatch):
    job = {"env_args": {"size": 200}, "runs": 2, "steps": 1, "device": "cuda"}
    with pretend_gpu(free=2**20), pytest.raises(ts.InputError, match="1 MB of the GPU's memory is free"):
        ts.train("gridworld", **job)
    monkeypatch.setattr("torch_sarsa.study.plan.free_memory", lambda: 2**20)
    with pretend_gpu(), pytest.raises(ts.InputError, match="1 MB of memory is free"):
        ts.train("gridworld", **job)


def test_the_first_launch_on_a_gpu_is_as_short_for_few_runs_as_for_many(monkeypatch):
    class Launched(Exception):
        pass

    def first_steps(runs):
        with pretend_gpu(), pytest.raises(Launched) as launch:
            ts.train("cliff", runs=runs, steps=10**6, device="cuda")
        return launch.value.args[0]

    def launch(loop):
        raise Launched(int(loop.stop.max()))

    monkeypatch.setattr("torch_sarsa.learners.build.device_obstacle", lambda device: None)
    monkeypatch.setattr(session, "fused", lambda loop, *_, **__: [lambda: launch(loop)])

    assert 1 < first_steps(2) == first_steps(500) <= 5000


def _stopped_on_gpu(job):
    with pretend_gpu(), pytest.MonkeyPatch.context() as patch, pytest.raises(ts.Interrupted):
        signal_after(patch, 1, signal.SIGTERM, steps=5)
        ts.sweep("cliff", **job, device="cuda", out="saved")


def test_a_job_saved_on_a_gpu_goes_on_without_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    _stopped_on_gpu(job := SMALL | {"algo": ["sarsa", "q-learning"]})
    run("eval saved --episodes 2")
    assert "add --device cpu" in refusal("resume saved")
    assert "no GPU cuda:1" in refusal("resume saved --device cuda:1")
    run("resume saved --device cpu")
    assert_same_learning(ts.load("saved"), ts.sweep("cliff", **job))
    assert ts.resume("saved", steps=13)[0].settings["device"] == "cpu"


def test_batches_planned_for_a_gpu_are_split_for_a_smaller_machine(monkeypatch):
    _stopped_on_gpu(job := SMALL | {"algo": ["sarsa", "q-learning"], "runs": 40})
    expected = ts.sweep("cliff", **job)
    monkeypatch.setattr("torch_sarsa.study.plan.free_memory", lambda: 100_000)
    assert "on a larger machine" in refusal("resume saved --device cpu")
    monkeypatch.setattr("torch_sarsa.study.plan.free_memory", lambda: 400_000)
    results = ts.resume("saved", device="cpu")
    assert [len(result.record.pieces) > 1 for result in results] == [False, True]
    assert_same_learning(results, expected)


def _with_gpus_that_refuse(patch):
    patch.setattr(torch.cuda, "is_available", lambda: True)
    patch.setattr(torch.cuda, "device_count", lambda: 2)
    patch.setattr(torch.cuda, "set_device", lambda index: sys.exit(40 + index))


def test_ranks_take_a_gpu_each_only_for_a_job_on_gpus():
    prepare = dict.fromkeys(range(2), _with_gpus_that_refuse)
    for device, codes in (("cpu", [0, 0]), ("cuda", [40, 41])):
        ended = on_ranks([f"train cliff --runs 2 --steps 5 --no-score --device {device}"] * 2, prepare)
        assert [each.code for each in ended] == codes


def _everything_public(folder):
    result = ts.train("FrozenLake-v1", **SMALL, snapshots=2, out=folder)
    cart = ts.train("mountain-car", **SMALL, score=False)
    answer, log = (
        ts.solve("FrozenLake-v1", gamma=0.9),
        ts.collect("FrozenLake-v1", policy="random", episodes=40),
    )
    env, agents = ts.to_gymnasium(Stall), [ts.Agent(3, 2, seed=1, engine=each) for each in ("fused", "eager")]
    env.reset(seed=1)
    for agent in agents:
        agent.q = [[0.1, 0.2]] * 3
        agent.update(0, agent.act(0), 0.3, 1)
    return [
        *(result.q, result.returns, dict(result.scores), result.policy(3), result.summary()["greedy_return"]),
        *(ts.resume(folder, steps=20)[0].q, ts.load(folder)[0].q, cart.policy([-0.5, 0.01])),
        *(answer.q, answer.start_value, ts.solve(log, gamma=0.9).q, env.step(0)[:3]),
        *(ts.evaluate(task, "random", episodes=5).mean for task in ("FrozenLake-v1", Stall)),
        *((agent.q, agent.action_values(0), agent.state_values) for agent in agents),
        *(ts.explain_run("cliff", 2), ts.check(Stall), bool(ts.plot(result)), repr(result), answer.policy),
        ts.expected_sarsa_target(0.1, 0.9, [0.2, 0.8], [0.1, 0.3]),
        ts.q_learning_target(q_next=[0.1, 0.3], reward=0.1, gamma=0.9),
    ]


def _in_full(values):
    return repr(tree_map_only(torch.Tensor, lambda tensor: (tensor.dtype, tensor.tolist()), values))


@contextmanager
def _defaults(device, dtype):
    torch.set_default_device(device)
    torch.set_default_dtype(dtype)
    try:
        yield
        assert (torch.empty(0).device.type, torch.empty(0).dtype) == (device or "cpu", dtype)
    finally:
        torch.set_default_device(None)
        torch.set_default_dtype(torch.float32)


def test_the_callers_default_device_and_dtype_change_no_result():
    expected = _everything_public("plain")
    for device, dtype in (("meta", torch.float16), (None, torch.float64)):
        with _defaults(device, dtype):
            found = _everything_public(str(dtype))
        assert _in_full(found) == _in_full(expected)


def test_a_job_whose_sums_are_float32_as_on_mps_goes_on_with_float64():
    job = SMALL | {"dtype": "float32"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "Tally", lambda *args: Tally(*args[:-1], torch.float32))
        ts.sweep("cliff", **job, out="saved")
    assert torch.equal(
        ts.resume("saved", steps=20, device="cpu")[0].q, ts.train("cliff", **job | {"steps": 20}).q
    )
