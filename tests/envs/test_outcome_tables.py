import gymnasium
import pytest

from envs.model_reading import best_return, by_label
from torch_sarsa.envs.catalog import load_task
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.errors import InputError

P = {
    "low": {"wait": [(1.0, "low", 1, False)], "search": [(0.25, "flat", -3, True), (0.75, "high", 2, False)]},
    "high": {"search": [(1.0, "low", 4, False)], "wait": []},
}


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4"])
def test_a_toy_text_table_is_worth_what_its_environment_is(name):
    env = gymnasium.make(name).unwrapped
    model = MDP.from_table(env.P, start=env.initial_state_distrib)

    assert model.states.values == tuple(env.P)
    assert best_return(model, 50) == pytest.approx(best_return(load_task(name).model, 50))


def test_any_keys_serve_and_a_missing_action_is_illegal():
    model = MDP.from_table(P, start={"low": 0.25, "high": 0.75})

    assert by_label(model) == {
        ("low", "wait"): {("low", 1, False): 1},
        ("low", "search"): {("flat", -3, True): 0.25, ("high", 2, False): 0.75},
        ("high", "search"): {("low", 4, False): 1},
    }
    assert dict(zip(model.states, model.start, strict=True)) == {"flat": 0, "high": 0.75, "low": 0.25}


def test_lists_serve_as_well_as_dicts():
    model = MDP.from_table([[[(1, 1, 5, False)]], [[(1, 1, 7, True)]]], start=1)

    assert best_return(model) == 7


@pytest.mark.parametrize(
    ("table", "start", "message"),
    [
        ({0: {0: [(1, 0, 0)]}}, 0, r"P\[0\]\[0\] must list \(probability"),
        ({0: {0: (1, 0, 0, True)}}, 0, "must list"),
        ({0: {0: [(0, 0, 0, True)], 1: [(1, 0, 0, True)]}}, 0, "add up to 0"),
        ({0: {0: [(1, 7, 0, False)]}}, 0, "State '7' has no legal action"),
        ({0: 3}, 0, r"P\[0\] must be a dict or a list"),
        ({}, 0, "no outcomes"),
        (P, "medium", "medium is not one of the model's 3 states"),
        (P, [0.5, 0.5], "count from 0"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(table, start, message):
    with pytest.raises(InputError, match=message):
        MDP.from_table(table, start)
