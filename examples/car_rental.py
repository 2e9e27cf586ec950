"""Jack's car rental, example 4.2 of Sutton & Barto. Prints the last policy of their figure 4.2.

A day has four Poisson draws, which are too many for `from_function` to go through. But the two lots are
independent, so the model is the product of two small ones.

python examples/car_rental.py
"""

from itertools import product

import numpy as np
from scipy.stats import poisson

import torch_sarsa as ts

CARS = np.arange(21)
MOVES = range(-5, 6)
RENT, MOVING_COST = 10, 2


def capped(mean, most):
    """Return the probability of each value of min(a Poisson draw, most)."""
    return np.append(poisson.pmf(range(most), mean), poisson.sf(most - 1, mean))


def lot(requests, returns):
    """Return P[cars in the morning, cars at night], and the rent expected from each morning."""
    P, rent = np.zeros((len(CARS), len(CARS))), np.zeros(len(CARS))
    for cars in CARS:
        for rented, chance in enumerate(capped(requests, cars)):
            P[cars, cars - rented :] += chance * capped(returns, CARS[-1] - cars + rented)
            rent[cars] += chance * RENT * rented
    return P, rent


def car_rental() -> ts.MDP:
    """The state is the cars at each lot. The action moves some overnight from the first to the second."""
    (P1, rent1), (P2, rent2) = lot(requests=3, returns=3), lot(requests=4, returns=2)
    P, R, legal = [], [], []
    for moved in MOVES:
        first, second = (CARS - moved).clip(0, CARS[-1]), (CARS + moved).clip(0, CARS[-1])
        P.append(np.kron(P1[first], P2[second]))
        R.append(np.add.outer(rent1[first], rent2[second]).ravel() - MOVING_COST * abs(moved))
        legal.append(np.outer(moved <= CARS, -moved <= CARS).ravel())
    states = list(product(CARS.tolist(), repeat=2))
    return ts.MDP.from_arrays(P, np.transpose(R), mask=np.transpose(legal), states=states, actions=MOVES)


if __name__ == "__main__":
    policy = np.array(MOVES)[ts.solve(car_rental(), gamma=0.9).policy].reshape(len(CARS), -1)
    print("Cars to move. Rows: cars at the first lot, 20 down to 0. Columns: at the second, 0 to 20.")
    for row in policy[::-1]:
        print("".join(f"{moved:3}" for moved in row))
