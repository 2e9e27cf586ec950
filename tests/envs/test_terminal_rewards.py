import json

import numpy as np
import pytest
from scipy import sparse

from envs.model_reading import best_return, best_values
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.errors import InputError

CELLS = [(x, y) for x in (1, 2, 3, 4) for y in (1, 2, 3) if (x, y) != (2, 2)]
EXITS = {(4, 3): 1.0, (4, 2): -1.0}


def four_by_three():
    """Russell & Norvig's world: a move goes as meant 8 times in 10, and otherwise to one side."""
    P = np.zeros((4, 11, 11))
    for action, (dx, dy) in enumerate([(0, 1), (1, 0), (0, -1), (-1, 0)]):
        for state, (x, y) in enumerate(CELLS):
            for there, chance in [((x + dx, y + dy), 0.8), ((x + dy, y + dx), 0.1), ((x - dy, y - dx), 0.1)]:
                P[action, state, CELLS.index(there) if there in CELLS else state] += chance
    return P, np.array([EXITS.get(cell, -0.04) for cell in CELLS])


P, R = four_by_three()
ENDS = [CELLS.index(cell) for cell in EXITS]
LAYOUTS = {
    "by pair": lambda R: R[:, None].repeat(4, 1),
    "by move": lambda R: np.broadcast_to(R[:, None], P.shape),
    "sparse": lambda R: [sparse.csr_array(R[:, None].repeat(11, 1))] * 4,
}


def test_an_exit_pays_its_own_reward_once():
    assert best_return(MDP.from_arrays(P, R, terminal=ENDS, start=0)) == pytest.approx(0.7053, abs=5e-5)


@pytest.mark.parametrize("gamma", [0.5, 0.9, 1.0])
def test_every_value_obeys_bellmans_equation_for_rewards_by_state(gamma):
    expected = np.zeros(11)
    for _ in range(300):
        expected = np.where(np.isin(range(11), ENDS), R, R + gamma * (P @ expected).max(0))

    np.testing.assert_allclose(best_values(MDP.from_arrays(P, R, terminal=ENDS), 300, gamma), expected)


def test_an_episode_starts_at_an_exit_only_when_asked_to():
    assert MDP.from_arrays(P, R, terminal=ENDS).start.tolist() == [(c not in EXITS) / 9 for c in CELLS]
    assert best_return(MDP.from_arrays(P, R, terminal=ENDS, start=ENDS[1])) == -1


def test_an_exit_pays_even_where_the_mask_gives_it_no_action():
    mask = np.array([[cell not in EXITS] * 4 for cell in CELLS])
    model = MDP.from_arrays(P, R, terminal=ENDS, mask=mask, start=0)

    assert best_return(model) == pytest.approx(0.7053, abs=5e-5)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_exit_rewards_among_those_of_moves_are_asked_about_and_the_advice_works(layout):
    with pytest.raises(InputError, match=r"terminal=\{'\(4, 2\)': -1, \.\.\.\}"):
        MDP.from_arrays(P, layout(R), terminal=ENDS, states=CELLS)

    model = MDP.from_arrays(P, layout(R), terminal={"(4, 2)": -1, (4, 3): 1}, states=CELLS, start=(1, 1))
    assert best_return(model) == pytest.approx(0.7053, abs=5e-5)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_cost_for_every_move_is_not_charged_again_at_the_end(layout):
    model = MDP.from_arrays(P, layout(np.full(11, -1.0)), terminal=ENDS)

    assert not model.mask[ENDS].any()


def test_states_labelled_by_tuples_are_found_by_label_not_by_the_numbers_in_them():
    model = MDP.from_arrays(P, R, terminal=list(EXITS), states=CELLS, start=(1, 1))
    one_exit = MDP.from_arrays(P, R, terminal=(4, 3), states=CELLS)

    assert best_return(model) == pytest.approx(0.7053, abs=5e-5)
    assert set(one_exit.next_state[one_exit.terminated]) == {CELLS.index((4, 3))}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"terminal": [[4, 3], [4, 2]]}, "one by one"),
        ({"terminal": list(EXITS)}, r"Unknown terminal state '\(4, 3\)'"),
        ({"states": range(1, 12), "start": 1}, "an index or a label"),
        ({"states": range(1, 12), "terminal": [11]}, "such as '11'"),
        ({"actions": {"up", "right", "down", "left"}}, "no order"),
        ({"R": np.ma.masked_less(R, 0)}, "masked entries"),
        ({"terminal": np.ones(11, bool)}, "each is terminal"),
    ],
)
def test_input_with_two_readings_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        MDP.from_arrays(**{"P": P, "R": R} | arguments)


def test_how_the_arrays_were_read_is_said_and_saved():
    model = MDP.from_arrays([np.eye(2)[::-1], np.eye(2)], [0, 5], terminal=1)
    arrays, description = model.to_saved()

    assert ["one last step" in model.notes[0], "[action, state" in model.notes[1]] == [True, True]
    assert MDP.from_saved(arrays, json.loads(json.dumps(description))).notes == model.notes
