"""An agent with many states pays only for those that it has met."""

import pickle
import random

import pytest
import torch

import torch_sarsa as ts


def walk(agent, seed, steps=60):
    rng, state = random.Random(seed), 0
    for step in range(steps):
        reached = rng.randrange(9) * 1111
        agent.update(state, rng.randrange(2), rng.random(), reached, truncated=step == steps - 1)
        yield (state := reached)


@pytest.mark.parametrize("options", [{"planning_steps": 3}, {"lam": 0.9}, {"q_init": 1.0}])
def test_a_pickle_leaves_out_unused_room_and_learns_on_alike(options):
    agent = ts.Agent(10_000, 2, **options)
    list(walk(agent, 0))
    agent.q[1:50] = 0

    twin = pickle.loads(saved := pickle.dumps(agent))

    assert len(saved) < 1.3 * agent.q.nbytes
    for each in (agent, twin):
        list(walk(each, 1))
    assert torch.equal(twin.q, agent.q)


def test_a_table_that_was_cleared_stays_so_in_a_copy():
    agent = ts.Agent(10_000, 2, q_init=1.0)
    agent.q[1:] = 0

    assert pickle.loads(pickle.dumps(agent)).q.sum() == 2


@pytest.mark.parametrize("trace", ["replacing", "accumulating", "true-online"])
def test_the_table_of_an_agent_with_traces_has_every_pending_change(trace):
    agent = ts.Agent(10_000, 2, lam=0.5, trace=trace)
    for step, _ in enumerate(walk(agent, 0)):
        if step % 7 == 0:
            expected = torch.stack([agent.action_values(state * 1111) for state in range(9)])
            assert torch.equal(agent.q[::1111][:9], expected) and expected.any()
