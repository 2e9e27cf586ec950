"""How often Markov chains visit each of their states within a time limit."""

import numpy as np

from torch_sarsa.envs.model.mdp import Flags, Floats, Ints
from torch_sarsa.exact.chains import CALL, Budget, Chains

# Steps between looks at whether a chain repeats itself. Loops of 1, 2, 3, 4, 6 and 12 steps then do.
PERIOD = 12
# The most visits in all by which stopping early may be wrong.
TOLERANCE = 1e-13
# Dense multiply-adds that take as long as one sparse transition.
DENSE_SPEED = 16
MAX_DENSE = 2048


def expected_visits(chains: Chains, limit: int, budget: Budget) -> Floats:
    """Return Σₜ start · Pᵗ over t < `limit`, [R].

    Each chain is stepped until it has ended or repeats itself, which trained policies soon do. One that goes
    on for long enough to make it worth while is squared instead. The choice depends on that chain alone.
    """
    width = -(-chains.sizes // 8) * 8
    squaring = width.astype(np.float64) ** 3 * int(limit).bit_length() / DENSE_SPEED
    as_steps = squaring / (chains.sizes + chains.total(np.diff(chains.transition.indptr)))
    patience = np.where((width <= MAX_DENSE) & (as_steps < limit), 2 * PERIOD + as_steps / 8, np.inf)
    visits, done = _by_stepping(chains, limit, patience, budget)
    for size in np.unique(width[~done]):
        runs = np.flatnonzero(~done & (width == size))
        budget.spend(squaring[runs].sum())
        batch = max(1, 2**16 // size**2)
        for first in range(0, len(runs), batch):
            part, nodes = chains.select(runs[first : first + batch])
            visits[nodes] = _by_squaring(part, limit, size)
    return visits


def _by_stepping(chains: Chains, limit: int, patience: Floats, budget: Budget) -> tuple[Floats, Flags]:
    """Return the visits, and which runs they are complete for: those that settle within `patience` steps."""
    visits, done = np.zeros(len(chains.start)), np.zeros(len(patience), dtype=bool)
    runs: Ints = np.arange(len(done))
    nodes: Ints = np.arange(len(visits))
    mass, left = chains.start, limit
    while len(runs):
        forward = chains.transition.tocoo(copy=False).T
        so_far, live = np.zeros(len(mass)), np.ones(len(runs), dtype=bool)
        while 2 * chains.sizes[live].sum() > len(mass):
            steps = left % PERIOD or PERIOD
            budget.spend(steps * (forward.nnz + len(mass) + 3 * CALL))
            before, lap = mass, np.zeros(len(mass))
            for _ in range(steps):
                lap += mass
                mass = (forward @ mass).reshape(-1)
            left -= steps
            so_far += lap
            ended = chains.total(mass) * left <= TOLERANCE
            # P never lengthens a difference, so each further lap drifts by no more than this one did.
            drift = chains.total(np.abs(mass - before)) * float(left) ** 2
            repeats = ~ended & (drift <= TOLERANCE) & (steps == PERIOD)
            if repeats.any():
                so_far += lap * np.repeat(repeats * float(left // PERIOD), chains.sizes)
            done[runs[live & (ended | repeats)]] = True
            leaving = live & (ended | repeats | (limit - left >= patience[runs]))
            if leaving.any():
                live &= ~leaving
                mass *= np.repeat(live, chains.sizes)
        visits[nodes] += so_far
        chains, kept = chains.select(np.flatnonzero(live))
        runs, nodes, mass = runs[live], nodes[kept], mass[kept]
    return visits, done


def _by_squaring(chains: Chains, limit: int, width: int) -> Floats:
    """Return the visits from dense powers P, P², P⁴, ..., each padded to [width, width]."""
    real = np.arange(width) < chains.sizes[:, None]
    run, place = np.nonzero(real)
    moves = chains.transition.tocoo()
    power = np.zeros((len(real), width, width))
    power[run[moves.row], place[moves.row], place[moves.col]] = moves.data
    # At each bit, `span` covers the first 2^bit steps, and `visits` as many as the lower bits count.
    span, visits = np.zeros((2, len(real), 1, width))
    span[run, 0, place] = chains.start
    while True:
        if limit & 1:
            visits = span + visits @ power
        limit >>= 1
        if not limit:
            flat: Floats = visits[run, 0, place]
            return flat
        span = span + span @ power
        power = power @ power
