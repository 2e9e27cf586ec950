"""A car races from S to F in as few moves as it can, after exercise 5.12 of Sutton & Barto.

python examples/racetrack.py
torch-sarsa train examples/racetrack.py:racetrack --env-arg skid=0.1
"""

from itertools import product

import torch_sarsa as ts

TRACK = """
######################
######..........######
####..............####
###................###
##......######......##
##.....########.....##
#.....##########.....#
#....############....#
#....############....#
#SSSS############FFFF#
######################
"""
TOP_SPEED = 5


def racetrack(skid: float = 0.2, track: str = TRACK) -> ts.MDP:
    """The state is (row, column, speed down, speed right). An action changes each speed by -1, 0 or 1.

    With probability `skid` the action fails. A car that leaves the track starts again, at rest.
    """
    cells = {(r, c): cell for r, line in enumerate(track.split()) for c, cell in enumerate(line)}
    starts = [(*place, 0, 0) for place, cell in cells.items() if cell == "S"]

    def step(state, action, rng):
        row, column, down, right = state
        if rng.random() >= skid:
            down = max(-TOP_SPEED, min(down + action[0], TOP_SPEED))
            right = max(-TOP_SPEED, min(right + action[1], TOP_SPEED))
        speed = max(abs(down), abs(right))
        for k in range(1, speed + 1):
            passed = (row + down * k / speed + 0.5) // 1, (column + right * k / speed + 0.5) // 1
            cell = cells.get(passed, "#")
            if cell == "F":
                return None, -1, True
            if cell == "#":
                return rng.choice(starts), -1, False
        return (row + down, column + right, down, right), -1, False

    return ts.MDP.from_function(step, lambda rng: rng.choice(starts), product((-1, 0, 1), repeat=2))


if __name__ == "__main__":
    model = racetrack()
    print(f"The best driver needs {-ts.solve(model, gamma=1).start_value:.2f} moves on average.")
    result = ts.train(model)
    print(result)
    print("From the left of the start line, the learner accelerates by", result.policy((9, 1, 0, 0)))
