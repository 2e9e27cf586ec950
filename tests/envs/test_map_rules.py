"""Exits, moves and wind on a map, against the textbooks' answers and a walk written cell by cell."""

import numpy as np
import pytest

from envs.model_reading import best_return, best_values, by_label
from torch_sarsa.envs.catalog import load_task

WINDY = "..........\n" * 3 + "S......G..\n" + "..........\n" * 3
WIND = {"wind": "0,0,0,1,1,1,2,2,1,0", "step_reward": -1, "goal_reward": -1}
BRIDGE = [["#", *[-100] * 5, "#"], [1, "S", *"    ", 10], ["#", *[-100] * 5, "#"]]
DISCOUNT = [[*"     "], [*" #   "], [" ", "#", 1, "#", 10], [*"S    "], [-10] * 5]
STEPS = [(-1, 0), (0, 1), (1, 0), (0, -1), (-1, 1), (1, 1), (1, -1), (-1, -1), (0, 0)]


@pytest.fixture
def read(tmp_path):
    def read(text, **env_args):
        (tmp_path / "map.txt").write_text(text)
        return load_task(tmp_path / "map.txt", env_args).model

    return read


def written(grid):
    return "\n".join(" ".join(str(cell).replace(" ", ".").rjust(4) for cell in row) for row in grid)


def walk(grid, row, column, down, right, wind):
    """Return where a move lands: one step unless a wall is there, then the wind, a cell at a time."""

    def inside(row, column):
        return min(max(row, 0), len(grid) - 1), min(max(column, 0), len(grid[0]) - 1)

    for step in [(down, right), *[(-np.sign(wind), 0)] * abs(wind)]:
        r, c = inside(row + step[0], column + step[1])
        if grid[r][c] != "#":
            row, column = row + step[0], c
    return inside(row, column)


def iterate(grid, gamma, slip, step_reward=0, moves=4, wind=None):
    """Return the optimal value of each floor cell, where an exit pays on the move into it."""
    values = {(r, c): 0.0 for r, row in enumerate(grid) for c, cell in enumerate(row) if cell in (" ", "S")}
    outcomes = {
        (r, c): [
            [
                (chance, walk(grid, r, c, *way, wind[c] if wind else 0))
                for chance, way in ((1 - slip, (y, x)), (slip / 2, (x, -y)), (slip / 2, (-x, y)))
            ]
            for y, x in STEPS[:moves]
        ]
        for r, c in values
    }

    def worth(cell):
        return step_reward + gamma * values[cell] if cell in values else grid[cell[0]][cell[1]]

    for _ in range(60):
        values = {
            cell: max(sum(chance * worth(there) for chance, there in action) for action in actions)
            for cell, actions in outcomes.items()
        }
    return values


def assert_values(model, expected, gamma):
    values = best_values(model, 60, gamma).reshape(len(model.grid.rows), -1)
    assert {cell: values[cell] for cell in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("moves", "steps"), [(4, 15), (8, 7), ("9", 7)])
def test_the_windy_gridworld_of_example_6_5_and_exercise_6_9(read, moves, steps):
    assert best_return(read(WINDY, moves=moves, **WIND)) == -steps


def test_the_ninth_move_leaves_it_to_the_wind(read):
    table = by_label(read(WINDY, moves=9, **WIND))

    assert table["(3, 0)", "stay"] == {("(3, 0)", -1, False): 1}
    assert table["(5, 7)", "stay"] == {("(3, 7)", -1, True): 1}


def test_the_changing_wind_of_exercise_6_10(read):
    built_in = load_task("windy", {"king_moves": True, "stochastic_wind": True}).model

    assert by_label(read(WINDY, moves=8, stochastic_wind="yes", **WIND)) == by_label(built_in)


def test_wind_does_not_blow_through_a_wall(read):
    table = by_label(read("G.\n#.\n..\nS.", wind=[3, -2], moves=9))

    assert table["(3, 0)", "stay"] == {("(2, 0)", 0, False): 1}
    assert table["(0, 1)", "stay"] == {("(2, 1)", 0, False): 1}


@pytest.mark.parametrize("grid", [BRIDGE, DISCOUNT], ids=["bridge", "discount"])
@pytest.mark.parametrize(("gamma", "slip"), [(0.9, 0.2), (0.3, 0.0)])
def test_berkeleys_grids(read, grid, gamma, slip):
    model = read(written(grid), slip=slip)

    assert_values(model, iterate(grid, gamma, slip), gamma)
    assert by_label(read(repr(grid).replace("], ", "],\n "), slip=slip, legend="space=floor")) == by_label(
        model
    )


def test_the_noisy_bridge_is_not_worth_crossing(read):
    model = read("#xxxxx#\naS....b\n#xxxxx#", legend="a=1,b=10,x=-100", slip=0.2)

    # One move left: 0.8 x 1 + 0.2 x -100.
    assert best_return(model, gamma=0.9) == pytest.approx(-19.2)
    assert model.grid.rows == ("#*****#", "GS....G", "#*****#")


def test_russell_and_norvigs_world(read):
    # Their last move costs 0.04 too.
    model = read(". . . 0.96\n. # . -1.04\nS . . .", step_reward=-0.04, slip=0.2)

    assert best_return(model) == pytest.approx(0.7053, abs=5e-5)


def test_an_exit_ends_the_episode_where_holes_restart_it(read):
    table = by_label(read("*Sx", legend="x=-5", hole_restarts=True))

    assert table["(0, 1)", "left"] == {("(0, 1)", -1, False): 1}
    assert table["(0, 1)", "right"] == {("(0, 2)", -5, True): 1}


@pytest.mark.parametrize("seed", range(12))
def test_random_maps_with_exits_moves_slip_and_wind(read, seed):
    rng = np.random.default_rng(seed)
    grid = [[(" ", " ", " ", " ", "#", "#", -3, 2.5)[k] for k in row] for row in rng.integers(0, 8, (5, 4))]
    grid[2][1], grid[0][3] = "S", 10
    rules = {
        "slip": 0.3,
        "step_reward": -0.1,
        "moves": (4, 8, 9)[seed % 3],
        "wind": rng.integers(-2, 4, 4).tolist(),
    }

    assert_values(read(written(grid), **rules), iterate(grid, 0.9, **rules), 0.9)
