"""Small models for the tests of exact answers, and those answers by plain dense loops."""

import itertools

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from torch_sarsa.envs.catalog import load_task
from torch_sarsa.envs.model.mdp import MDP

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
seeds = st.integers(0, 2**32 - 1)


def model_of(*rows, start=0):
    """Each row is (state, action, next state, probability, reward, terminated)."""
    return MDP.from_rows(*map(np.array, zip(*rows, strict=True)), start=start)


def built_in(name, **env_args):
    return load_task(name, env_args).model


def river_swim():
    rows = [(0, 0, 0, 1, 5), (0, 1, 0, 0.7, 0), (0, 1, 1, 0.3, 0), (5, 1, 5, 0.3, 10_000), (5, 1, 4, 0.7, 0)]
    rows += [(s, 0, s - 1, 1, 0) for s in range(1, 6)]
    rows += [(s, 1, s + move, p, 0) for s in range(1, 5) for move, p in [(0, 0.6), (1, 0.3), (-1, 0.1)]]
    return model_of(*[(*row, False) for row in rows])


def random_model(seed, max_states=6, rewards=(-2, -1, 0, 0, 0, 1, 3)):
    """Masks, ties, loops, traps and unreachable states are all common."""
    rng = np.random.default_rng(seed)
    n_states, ending, rows = rng.integers(1, max_states + 1), rng.choice([0, 0.1, 0.3]), []
    for state in range(n_states):
        for action in rng.permutation(3)[: rng.integers(1, 4)]:
            for p in [[1.0], [1.0], [0.5, 0.5], [0.25, 0.25, 0.5], [1 / 3, 2 / 3]][rng.integers(5)]:
                rows.append(
                    (state, action, rng.integers(n_states), p, rng.choice(rewards), rng.random() < ending)
                )
    start = np.bincount(rng.integers(n_states, size=2), minlength=n_states) / 2
    return model_of(*rows, start=start)


def tangle(n_states, seed=0):
    """Every action leads to three states picked at random, so sparse LU would fill in."""
    rng = np.random.default_rng(seed)
    shape = (n_states, 2, 3)
    probability = rng.dirichlet(np.ones(3), shape[:2])
    return MDP.from_outcomes(probability, rng.integers(n_states, size=shape), rng.normal(size=shape))


def dense(model):
    """Return P [S, A, S] without what terminates, r [S, A] and the chance of terminating [S, A]."""
    shape = model.mask.shape
    moves, reward, ending = np.zeros((*shape, shape[0])), np.zeros(shape), np.zeros(shape)
    for outcome, p in enumerate(model.probability):
        pair = divmod(model.pair[outcome], model.n_actions)
        reward[pair] += p * model.reward[outcome]
        if model.terminated[outcome]:
            ending[pair] += p
        else:
            moves[pair][model.next_state[outcome]] += p
    return moves, reward, ending


def dense_chain(model, policy):
    moves, reward, ending = dense(model)
    return np.einsum("sa,sat->st", policy, moves), (policy * reward).sum(1), (policy * ending).sum(1)


def closure(moves):
    """[S, S]: whether some path, perhaps empty, leads from one state to the other."""
    return np.linalg.matrix_power((moves > 0) | np.eye(len(moves), dtype=bool), len(moves))


def deterministic_policies(model):
    for actions in itertools.product(*map(np.flatnonzero, model.mask)):
        yield np.eye(model.n_actions)[list(actions)]


def total_reward(moves, reward, ending):
    """Return a chain's undiscounted values, NaN where its rewards never stop, and each state's trend."""
    leads = closure(moves)
    recurrent = (leads <= leads.T).all(1) & ~(leads @ (ending > 0))
    average = np.linalg.matrix_power((moves + np.eye(len(moves))) / 2, 2**16) @ reward
    inner = moves * ~recurrent[:, None]
    values = np.linalg.solve(np.eye(len(moves)) - inner, reward * ~recurrent)
    values[leads @ (recurrent & (np.abs(reward) > 1e-12))] = np.nan
    return values, leads @ (recurrent & (average > 1e-9)), leads @ (recurrent & (average < -1e-9))


def within_limit(model, policy, limit):
    """Return a policy's expected return, length and chance of terminating."""
    moves, reward, ending = dense_chain(model, policy)
    mass, visits = model.start, 0
    for _ in range(limit):
        visits, mass = visits + mass, mass @ moves
    return visits @ reward, visits.sum(), visits @ ending


def even_greedy(model, q):
    q = np.where(model.mask, q, -np.inf)
    best = (q == q.max(-1, keepdims=True)) & model.mask
    return best / np.maximum(best.sum(-1, keepdims=True), 1)
