"""`solve` beside the mdpsolver package, which is written in C++."""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import binom

import torch_sarsa as ts
from suites.learning import field, maze
from suites.problems import random_mdp

PEER = Path(__file__).parents[1] / "baselines" / "dynamic_programming.py"


def queue(places: int) -> ts.MDP:
    """Customers cost while they wait, and faster service costs more."""
    length, speed, event = np.indices((places, 5, 3))
    chance = np.choose(event, [0.35, 0.2 + 0.1 * speed, 0.45 - 0.1 * speed])
    after = np.choose(event, [length + 1, length - 1, length]).clip(0, places - 1)
    return ts.MDP.from_outcomes(chance, after, -0.1 * length - speed**2, start=0)


def tandem(places: int) -> ts.MDP:
    """Two such queues, one after the other."""
    first, second, action, event = np.indices((places, places, 4, 4))
    fast = np.divmod(action, 2)
    chance = np.choose(event, [0.25, 0.2 + 0.15 * fast[1], 0.2 + 0.15 * fast[0], 0.35 - 0.15 * sum(fast)])
    passed = (event == 1) & (first > 0) & (second < places - 1)
    after = (np.minimum(first + (event == 0), places - 1) - passed) * places
    after += second + passed - ((event == 2) & (second > 0))
    reward = -0.1 * first - 0.2 * second - 2 * fast[1] - 3 * fast[0]
    return ts.MDP.from_outcomes(*(each.reshape(-1, 4, 4) for each in (chance, after, reward)), start=0)


def inventory(room: int) -> ts.MDP:
    stock, order, demand = np.indices((room, 30, 20))
    stock = np.minimum(stock + order, room - 1)
    sold = np.minimum(stock, demand)
    reward = 4 * sold - 2 * order - 5 * (order > 0) - 0.01 * stock
    return ts.MDP.from_outcomes(binom.pmf(demand, 19, 0.5), stock - sold, reward, start=0)


def dense(states: int, actions: int) -> ts.MDP:
    """Every action can lead to every state."""
    random = np.random.default_rng(0)
    weights = random.random((actions, states, states))
    return ts.MDP.from_arrays(weights / weights.sum(-1, keepdims=True), random.normal(size=(states, actions)))


# A γ of None is the average reward.
CASES: dict[str, tuple[Callable[[], ts.MDP], list[float | None]]] = {
    "random, 50,000 x 10 x 10": (partial(random_mdp, 50_000, 10, 10, 0), [0.99, None]),
    "random, 100,000 x 4 x 2": (partial(random_mdp, 100_000, 4, 2, 0), [0.999]),
    "random, 2,000 x 50 x 30": (partial(random_mdp, 2_000, 50, 30, 0), [0.95]),
    "random, 10,000 x 100 x 3": (partial(random_mdp, 10_000, 100, 3, 0), [0.95, None]),
    "random, 1,000 x 10 x 5": (partial(random_mdp, 1_000, 10, 5, 0), [0.99, None]),
    "random, 20 x 3 x 3": (partial(random_mdp, 20, 3, 3, 0), [0.95]),
    "dense, 1,000 x 4": (partial(dense, 1_000, 4), [0.95, None]),
    "map 40x40": (partial(field, 40, step_reward=-1, slip=0.2), [0.99]),
    "map 300x300": (partial(field, 300, step_reward=-1, slip=0.2), [0.9, 0.99]),
    "lake 200x200": (partial(field, 200, "*", 0.1, slip=0.2), [0.98]),
    "maze 119x119": (partial(maze, 60, step_reward=-1, slip=0.1), [0.99]),
    "queue of 20,000": (partial(queue, 20_000), [0.9, 0.99]),
    "queue of 2,000": (partial(queue, 2_000), [None]),
    "two queues of 150": (partial(tandem, 150), [0.99]),
    "inventory of 2,000": (partial(inventory, 2_000), [0.99, None]),
}


def as_lists(model: ts.MDP) -> dict[str, list]:
    """The peer has no endings and no illegal actions. Both lead to one more state, which pays nothing."""
    size = model.n_states + int(model.terminated.any())
    after = np.where(model.terminated, size - 1, model.next_state)
    # This merges a pair's outcomes that lead to the same state, which the peer needs.
    moves = csr_array((model.probability, (model.pair, after)), shape=(size * model.n_actions, size))

    def nested(column: np.ndarray, idle: float) -> list:
        pairs = [column[first:last].tolist() or [idle] for first, last in pairwise(moves.indptr.tolist())]
        return [pairs[first : first + model.n_actions] for first in range(0, len(pairs), model.n_actions)]

    rewards = np.bincount(model.pair, model.probability * model.reward, size * model.n_actions)
    return {
        "rewards": rewards.reshape(size, -1).tolist(),
        "tranMatProbs": nested(moves.data, 1.0),
        "tranMatColumns": nested(moves.indices, size - 1),
    }


def peer(model: ts.MDP, gammas: list[float | None]) -> list[tuple[float, float, str, list[int]]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model")
        file.write_bytes(pickle.dumps((as_lists(model), gammas)))
        subprocess.run([sys.executable, PEER, file], check=True, stdout=subprocess.DEVNULL)
        return pickle.loads(file.read_bytes())


def solving() -> None:
    """The whole `ts.solve` call, beside the peer's fastest method at tolerance 1e-6: alone, and with its loading."""
    print(f"  {'':38}{'first':>8}{'best':>8}{'peer':>8}{'':14}{'alone':>7}{'loading':>9}{'it loses':>10}")
    ts.solve("cliff")
    for name, (make, gammas) in CASES.items():
        model = make()
        for gamma, (load, seconds, method, policy) in zip(gammas, peer(model, gammas), strict=True):
            aim, times = {"gamma": gamma} if gamma else {"average_reward": True}, []
            for _ in range(3):
                # Nothing is known of a copy. Only a compiled sweep is kept, which the first time pays for.
                fresh, began = replace(model), time.perf_counter()
                answer = ts.solve(fresh, **aim)
                times.append(time.perf_counter() - began)
            loss = np.nan
            if policy:
                given = ts.solve(fresh, policy=np.array(policy[: model.n_states]), **aim)
                gap = answer.values - given.values if gamma else answer.gains - given.gains
                loss = float(gap.max())
                assert -1e-10 * float(answer.values.abs().max()) <= gap.min() and loss <= 1e-5, name
            label, own = f"{name}, {f'γ {gamma}' if gamma else 'average'}", min(times)
            print(
                f"  {label:38}{times[0]:8.4f}{own:8.4f}{seconds:8.4f} {method:13}"
                f"{seconds / own:6.1f}x{(load + seconds) / own:8.1f}x{loss:10.0e}",
                flush=True,
            )
