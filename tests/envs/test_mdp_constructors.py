import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse

from envs.model_reading import by_label, outcomes
from torch_sarsa.envs.catalog import load_task
from torch_sarsa.envs.model.labels import Numbered
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.errors import InputError

# Two actions, three states.
P = np.array([[[0.25, 0.75, 0], [0, 0.5, 0.5], [0, 0, 1]], [[1, 0, 0], [1, 0, 0], [0, 1, 0]]])
R = np.array([[1.0, 2], [3, 4], [5, 6]])
ROWS = {
    "state": [1, 0, 0, 0],
    "action": [0, 1, 0, 1],
    "next_state": [0, 1, 0, 1],
    "probability": [1, 0.25, 1, 0.75],
    "reward": [5, 1, 2, 3],
}


def test_rows_in_any_order_are_grouped_and_one_next_state_can_have_two_rewards():
    model = MDP.from_rows(**ROWS)

    assert outcomes(model, 0, 1) == {(1, 1, False): 0.25, (1, 3, False): 0.75}
    assert outcomes(model, 1, 0) == {(0, 5, False): 1}
    assert model.mask.tolist() == [[True, True], [True, False]]


def test_impossible_rows_are_dropped_and_the_start_avoids_states_without_actions():
    model = MDP.from_rows([0, 0], [0, 0], [1, 0], [1, 0], [2, np.nan], [True, False])

    assert model.reward.tolist() == [2]
    assert model.start.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"probability": [1, 0.25, 1, 0.5]}, "state '0', action '1' add up to 0.75"),
        ({"probability": [1, -0.5, 1, 1.5]}, "probability of state '0', action '1' is -0.5"),
        ({"probability": [1, np.nan, 1, 0.75]}, "probability .* is nan"),
        ({"probability": 0}, "at least one"),
        ({"reward": [np.inf, 1, 2, 3]}, "reward of state '1', action '0' is inf"),
        ({"reward": [1, 2]}, r"reward must have shape \[4\]"),
        ({"reward": list("abcd")}, "real numbers"),
        ({"reward": [[1], 2, 3, 4]}, "rectangular"),
        ({"state": [1, 0, 0, -1]}, "state must be from 0 to 1, not -1"),
        ({"state": [1, 0, 0, 0.5]}, "whole numbers"),
        ({"state": [10**12, 0, 0, 0]}, "limit"),
        ({"next_state": [0, 1, 0, 2]}, "State '2' has no legal action"),
        ({"next_state": [0, 1, 0, 2], "states": 2}, "next_state must be from 0 to 1, not 2"),
        ({"terminated": [0, 0, 0, 2]}, "true or false"),
        ({"noise": -1}, "noise"),
        ({"start": [0.5, 0.4]}, "add up to 1"),
        ({"start": 2, "states": 3}, "cannot start in state '2'"),
        ({"start": "lwo", "states": ["low", "high"]}, "Did you mean 'low'"),
        ({"states": ["a", "a"]}, "Two states have the label 'a'"),
    ],
)
def test_bad_rows_are_refused_with_the_cause(change, message):
    with pytest.raises(InputError, match=message):
        MDP.from_rows(**ROWS | change)


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ndarray.tolist,
        lambda array: torch.tensor(array, dtype=torch.float32, requires_grad=True),
        lambda array: [sparse.coo_matrix(matrix) for matrix in array],
        lambda array: tuple(sparse.csr_array(matrix) for matrix in array),
    ],
)
def test_matrices_of_every_kind_give_the_same_model(convert):
    model = MDP.from_arrays(convert(P), convert(np.arange(18.0).reshape(2, 3, 3)))

    assert outcomes(model, 1, 0) == {(1, 4, False): 0.5, (2, 5, False): 0.5}
    assert outcomes(model, 2, 1) == {(1, 16, False): 1}


def test_rewards_by_state_are_paid_on_leaving_and_those_by_pair_are_state_first():
    assert outcomes(MDP.from_arrays(P, [7, 8, 9]), 2, 1) == {(1, 9, False): 1}
    assert outcomes(MDP.from_arrays(P, R), 1, 1) == {(0, 4, False): 1}


def test_float32_thirds_are_rescaled():
    model = MDP.from_arrays(torch.full((1, 3, 3), 1 / 3), torch.zeros(3), start=torch.full((3,), 1 / 3))

    np.testing.assert_allclose([model.probability[0], model.start[0]], 1 / 3, rtol=1e-15)


@pytest.mark.parametrize("terminal", [2, [2], {2}, "c", ["c"], [False, False, True]])
def test_entering_a_terminal_state_ends_the_episode(terminal):
    mask = [[1, 0], [1, 1], [1, 1]]
    model = MDP.from_arrays(P, R, terminal=terminal, mask=mask, states=list("abc"), start="b")

    assert by_label(model)["b", "0"] == {("b", 3, False): 0.5, ("c", 3, True): 0.5}
    assert model.mask.tolist() == [[True, False], [True, True], [False, False]]
    assert model.start.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"P": P.swapaxes(0, 1)}, "swapaxes"),
        ({"P": sparse.csr_array(P[0])}, "one sparse matrix for each action"),
        ({"P": P * [[[1]], [[0]]]}, "state '0', action '1' add up to 0"),
        ({"R": R.T}, r"R must have shape .* not \[2, 3\]"),
        ({"terminal": [0, 0, 1]}, "booleans"),
        ({"mask": [[1, 1]]}, "mask must have shape"),
        ({"actions": ["only"]}, "2 actions, but 1 labels"),
    ],
)
def test_bad_matrices_are_refused_with_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        MDP.from_arrays(**{"P": P, "R": R} | arguments)


def test_padding_and_masked_actions_are_ignored():
    padded = {
        "probability": [[[0.5, 0.5], [1, 0], [0, 0]]],
        "next_state": [[[0, 0], [0, -1], [-1, -1]]],
        "reward": [[[1, 2], [3, np.nan], [0, 0]]],
        "terminated": [[[0, 1], [0, 0], [0, 0]]],
    }
    model = MDP.from_outcomes(**padded, mask=[[1, 1, 0]])

    assert outcomes(model, 0, 0) == {(0, 1, False): 0.5, (0, 2, True): 0.5}
    assert outcomes(model, 0, 1) == {(0, 3, False): 1}
    with pytest.raises(InputError, match="say so with mask"):
        MDP.from_outcomes(**padded)


def test_the_plain_constructor_is_checked_too():
    with pytest.raises(InputError, match="from_arrays"):
        MDP(P, R)
    with pytest.raises(InputError, match="offsets must rise"):
        replace(MDP.from_rows(**ROWS), offsets=[0, 3, 1, 4, 4])


def test_a_model_does_not_change_with_the_arrays_that_it_was_made_from():
    reward = np.array([1.0])
    models = [MDP.from_rows([0], [0], [0], 1, reward), MDP([0, 1], [1], [0], reward, [0], [1], ["s"], ["a"])]
    reward[0] = 2

    for model in models:
        assert model.reward[0] == 1
        assert not model.reward.flags.writeable


@pytest.mark.parametrize("name", ["cliff", "max-bias", "random-walk"])
def test_a_saved_or_pickled_model_comes_back_the_same(name):
    model = load_task(name).model
    arrays, description = model.to_saved()

    for copy in (
        MDP.from_saved(arrays, json.loads(json.dumps(description))),
        pickle.loads(pickle.dumps(model)),
    ):
        assert by_label(copy) == by_label(model)
        assert copy.grid == model.grid
        for field in ("start", "fall", "noise"):
            np.testing.assert_array_equal(getattr(copy, field), getattr(model, field))


@pytest.mark.parametrize(
    ("arrays", "description"),
    [
        ({"next_state": np.full(148, 48)}, {}),
        ({"offsets": np.arange(3)}, {}),
        ({}, {"states": {"shape": [-4, -12], "first": []}}),
        ({}, {"actions": None}),
        ({}, {"grid": {"rows": ["SG"], "moves": []}}),
        ({}, {"grid": {"rows": 3}}),
    ],
)
def test_a_damaged_saved_model_is_refused(arrays, description):
    saved = load_task("cliff").model.to_saved()

    with pytest.raises(InputError, match="damaged"):
        MDP.from_saved(saved[0] | arrays, saved[1] | description)


def test_numbered_labels_are_made_on_demand():
    assert Numbered((10**6, 10**6))[-2] == "(999999, 999998)"
    labels = Numbered((2, 2), first=(-1, 5))
    assert list(labels) == labels[:] == ["(-1, 5)", "(-1, 6)", "(0, 5)", "(0, 6)"]
    assert labels[np.int64(1)] == "(-1, 6)"
