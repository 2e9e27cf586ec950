"""Users' own targets and policies."""

import math
import random

import numpy as np
import pytest
import torch
from pytest import approx

import torch_sarsa as ts
from learning_checks import assert_same_runs, threads, train
from scalar_worlds import SHORT_LISTS, random_world

pytestmark = pytest.mark.filterwarnings("error::torch_sarsa.SlowEngineWarning")

MODEL = random_world(SHORT_LISTS, 12).model()
JOB = {"alpha": 0.3, "gamma": 0.9, "q_init": 0.7, "runs": 3, "steps": 30, "curve_points": 4}


def q_sigma(next: ts.Next, sigma: float):
    sampled = next.q.gather(-1, next.action[:, None])[:, 0]
    return sigma * sampled + (1 - sigma) * (next.policy * next.q).sum(-1)


def mellowmax(next: ts.Next, omega: float = 2.0):
    legal = (omega * next.q).masked_fill(~next.mask, -math.inf)
    return (legal.logsumexp(-1) - next.mask.sum(-1).to(next.q.dtype).log()) / omega


def expectation(next: ts.Next):
    return (next.policy * next.q).sum(-1)


def boltzmann(q, mask, temperature):
    return (q / temperature).exp()


def unfusable(next: ts.Next):
    return expectation(next) + 0 * next.q[:, 0].lgamma()


@pytest.mark.parametrize(
    ("rule", "numbers", "next_value"),
    [
        # A′ is worth 4, and ε-greedy expects ¼·4 + ¾·8 = 7 of the two legal actions.
        (q_sigma, {"sigma": 0.25}, 0.25 * 4 + 0.75 * 7),
        (mellowmax, {"omega": 0.5}, 2 * math.log((math.exp(2) + math.exp(4)) / 2)),
    ],
)
def test_reward_discount_and_termination_are_added_to_a_rule(rule, numbers, next_value):
    agent = ts.Agent(2, 3, algo=rule, algo_args=numbers, alpha=0, gamma=0.5, epsilon=0.5)
    agent.q[1] = torch.tensor([4.0, 8.0, 100.0])

    assert agent.engine == "fused"
    assert agent.update(0, 0, -1, 1, next_action=0, next_mask=[1, 1, 0]) == approx(-1 + 0.5 * next_value)
    assert agent.update(0, 0, -1, 1, next_action=0, terminated=True) == -1


@pytest.mark.parametrize(
    "own",
    [
        {"algo": q_sigma, "algo_args": {"sigma": 0.3}, "n_step": 3},
        {"algo": mellowmax, "lam": 0.5},
        {"algo": "expected-sarsa", "policy": boltzmann},
    ],
    ids=["q-sigma", "mellowmax", "policy"],
)
def test_own_code_is_fused_and_agrees_with_eager_to_rounding(own):
    fused = train(MODEL, **JOB, **own)

    assert fused.engine == "fused"
    assert_same_runs(fused, train(MODEL, engine="eager", **JOB, **own), 1e-13)


def test_one_sweep_compares_own_rules_with_the_built_in_ones_that_they_restate():
    algorithms = ["sarsa", "expected-sarsa", q_sigma, expectation]
    with threads(1):
        results = ts.sweep(MODEL, algo=algorithms, algo_args={"sigma": [1, 0.5]}, score=False, **JOB)
    sarsa, expected, all_sampled, half_sampled, own_expected = results

    assert [result.label for result in results][2:] == ["q_sigma sigma=1", "q_sigma sigma=0.5", "expectation"]
    # Both hold only if A′ is drawn before the update for a rule that reads it, and after for one that does not.
    assert_same_runs(all_sampled, sarsa)
    assert_same_runs(own_expected, expected, 1e-13)
    assert not torch.allclose(half_sampled.q, sarsa.q)


def test_a_policys_weights_are_normalised_over_legal_actions_and_follow_the_schedule():
    job = JOB | {"algo": "expected-sarsa", "temperature": "linear:3:0.3"}

    assert_same_runs(train(MODEL, policy=boltzmann, **job), train(MODEL, policy="softmax", **job), 1e-13)


@pytest.mark.parametrize("engine", ["fused", "eager"])
def test_a_policy_that_weighs_no_legal_action_still_takes_a_legal_one(engine):
    def blind_to_the_mask(q, mask):
        return (q == q.amax(-1, keepdim=True)).to(q.dtype)

    agent = ts.Agent(1, 3, algo="expected-sarsa", policy=blind_to_the_mask, alpha=0, gamma=1, engine=engine)
    agent.q[0] = torch.tensor([0.0, -2.0, -4.0])

    assert {agent.act(0, mask=[0, 1, 1]) for _ in range(20)} == {1, 2}
    assert agent.update(0, 1, 0, 0) == -3 - -2


def test_a_rule_that_writes_into_its_input_does_not_change_the_table():
    def clobbering(next):
        value = expectation(next)
        next.q.zero_()
        return value

    for engine in ("fused", "eager"):
        assert_same_runs(
            train(MODEL, algo=clobbering, engine=engine, **JOB),
            train(MODEL, algo="expected-sarsa", **JOB),
            1e-13,
        )


def test_an_operation_that_the_engine_lacks_is_named_and_run_eagerly():
    with pytest.warns(ts.SlowEngineWarning, match=r"unfusable cannot be fused.*lgamma"):
        result = train(MODEL, algo=unfusable, **JOB)

    assert result.engine == "eager"
    assert_same_runs(result, train(MODEL, algo="expected-sarsa", **JOB), 1e-13)


def test_engine_fused_refuses_instead():
    with pytest.raises(ts.InputError, match=r"engine fused is not possible.*lgamma"):
        train(MODEL, algo=unfusable, engine="fused", **JOB)
    with pytest.raises(ts.InputError, match=r"engine fused is not possible.*lgamma"):
        ts.Agent(2, 2, algo=unfusable, engine="fused")


def branching(next):
    return next.q[:, 0] if next.q[:, 0] > 0 else next.q[:, 1]


def test_an_agent_follows_python_branches_eagerly():
    with pytest.warns(ts.SlowEngineWarning, match="reads a tensor's value"):
        agent = ts.Agent(3, 2, algo=branching, alpha=0, gamma=1)
    agent.q[1:] = torch.tensor([[2.0, 3.0], [-5.0, 7.0]])

    assert agent.engine == "eager"
    assert [agent.update(0, 0, 0, 1), agent.update(0, 0, 0, 2)] == [2, 7]


GENERATOR = np.random.default_rng(0)


def rarely_other(draw):
    return lambda next: next.q[:, 1] if draw() < 1e-6 else next.q[:, 0]


@pytest.mark.parametrize(
    "rule",
    [
        lambda next: next.q[:, 0] * random.random(),
        lambda next: next.q[:, int(random.random() < 1e-6)],
        lambda next: next.q[:, int(np.random.rand() < 1e-6)],
        lambda next: next.q[:, int(GENERATOR.random() < 1e-6)],
        rarely_other(random.Random(0).random),
    ],
    ids=["a factor", "a rare branch", "numpy", "a global generator", "an enclosed generator"],
)
def test_randomness_from_outside_torch_is_not_frozen_into_a_kernel(rule):
    with pytest.warns(ts.SlowEngineWarning, match="cannot be fused"):
        assert ts.Agent(1, 2, algo=rule).engine == "eager"


def test_a_value_that_a_rule_closes_over_is_read_again_for_each_job():
    number, tensor = 1.0, torch.ones(1, dtype=torch.float64)
    model = ts.MDP.from_rows([0], [0], 0, 1.0, 0.0)

    def scaled(next):
        return next.q[:, 0] * number * tensor

    def learned():
        return train(model, algo=scaled, alpha=1, gamma=1, q_init=1, runs=1, steps=1).q.item()

    assert learned() == 1
    number = 2.0
    assert learned() == 2
    tensor *= 3
    assert learned() == 6


@pytest.mark.parametrize(
    ("own", "reason"),
    [
        ({"algo": branching}, "use torch.where, not if"),
        ({"algo": lambda next: next.q[:, 0] - next.q.mean()}, "cannot be used"),
        ({"algo": lambda next: next.q}, r"must return a tensor of shape \[runs\]"),
        ({"algo": lambda next: 1.0}, "not float"),
        ({"algo": lambda next: next.values}, r"failed in .*test_own_rules.py, line \d+: AttributeError"),
        ({"algo": q_sigma}, "needs a value for sigma"),
        ({"algo": mellowmax, "algo_args": {"omgea": 1}}, "omgea would have no effect"),
        ({"algo": "no_such_module:rule"}, "Cannot import no_such_module"),
        ({"policy": lambda q, mask: q}, "not negative"),
        ({"policy": lambda q, mask: q[:, 0]}, r"shape \[runs, actions\]"),
        ({"policy": lambda q, mask, epsilon, temperature: q.exp()}, "not both"),
        ({"policy": boltzmann, "epsilon": 0.1}, "epsilon would have no effect"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_own_code_that_cannot_work_is_refused_with_the_cause(own, reason):
    with pytest.raises(ts.InputError, match=reason):
        train(MODEL, **JOB, **own)


@pytest.mark.parametrize("swept", [{"runs": 1, "alpha": [0.1, 0.5]}, {"runs": [1, 4]}])
def test_a_rule_may_not_mix_the_runs_of_settings_that_share_a_batch(swept):
    def centred(next):
        return next.q.amax(-1) - next.q.mean()

    with pytest.raises(ts.InputError, match="different runs"):
        ts.sweep("cliff", algo=centred, steps=5, **swept)
