"""Transition tables in CSV files: one row an outcome, in this package's column names or CRAAM's."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from torch_sarsa.envs.files.numerals import MARKS, read_numbers
from torch_sarsa.envs.files.probabilities import adding_up
from torch_sarsa.envs.files.sheet import (
    HEADER_WITHIN,
    Column,
    Header,
    find_header,
    key,
    read_columns,
    split_lines,
)
from torch_sarsa.envs.files.table_cells import read_flags, read_labels
from torch_sarsa.envs.files.text import listed
from torch_sarsa.envs.model.arrays import Flags, Ints
from torch_sarsa.envs.model.layouts import MAX_PAIRS
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.envs.options import Option, flag, one_of, parse_options
from torch_sarsa.errors import InputError, unknown
from torch_sarsa.settings.wording import count

CRAAM = {"idstatefrom": "state", "idaction": "action", "idstateto": "next_state"}
ROLES = CRAAM | {
    "state": "state",
    "action": "action",
    "nextstate": "next_state",
    "probability": "probability",
    "prob": "probability",
    "reward": "reward",
    "cost": "reward",
    "terminated": "terminated",
    "terminal": "terminated",
    "done": "terminated",
}
REQUIRED = ("state", "action", "next_state", "probability", "reward")
EXPECTED_COLUMNS = "A transition table has state, action, next_state, probability, and reward or cost."
# Finding the nearest label is slow, so a suggestion looks at only this many.
_SUGGEST_AMONG = 5_000


def _state_names(value: object) -> str | list[str]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        raise ValueError("one or more states")
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [str(name) for name in value]
    return str(value)


OPTIONS = {
    "start": Option(None, _state_names, several=True),
    "terminal": Option(None, _state_names, several=True),
    "decimal": Option(None, one_of(*MARKS)),
    "case_sensitive": Option(False, flag),
}


def columns_named(path: Path, text: str) -> int:
    """Return how many columns of a table or log the best of the top lines names."""
    return _score(find_header(path, text[:100_000].split("\n", HEADER_WITHIN), _score).names)


def read_transition_table(path: Path, text: str, env_args: Mapping[str, object]) -> tuple[MDP, list[str]]:
    """Return the model in a CSV file, and sentences that say how it was read. `env_args` are among `OPTIONS`."""
    options = parse_options("transition table", OPTIONS, env_args)
    columns = _columns(path, split_lines(path, text))
    header = columns["state"].header
    name_of = {role: key(header.names[column.position]) for role, column in columns.items()}

    states, (state, next_state) = read_labels(
        [columns["state"], columns["next_state"]], options["case_sensitive"]
    )
    actions, (action,) = read_labels([columns["action"]], options["case_sensitive"])
    if len(states) * len(actions) > MAX_PAIRS:
        size = f"{len(states):,} states x {len(actions):,} actions"
        raise InputError(f"{path} has {size}, more than the limit of {MAX_PAIRS:,} pairs.")
    probability, reward = read_numbers([columns["probability"], columns["reward"]], options["decimal"])
    probability, repairs = adding_up(columns["probability"], probability, state, action, states, actions)

    declared = _flag_states(options["terminal"], states, "terminal")
    can_act = (np.bincount(state, minlength=len(states)) > 0) & ~declared
    terminated = (~can_act if name_of["state"] in CRAAM else declared)[next_state]
    if "terminated" in columns:
        terminated |= read_flags(columns["terminated"])
    probability[declared[state]] = 0
    _check_exits(columns["next_state"], (probability > 0) & ~terminated, next_state, can_act, states)

    start = can_act if options["start"] is None else _flag_states(options["start"], states, "start")
    if not start.any():
        raise InputError(f"{path} is left with no state to start in.")
    model = MDP.from_rows(
        state,
        action,
        next_state,
        probability,
        0.0 - reward if name_of["reward"] == "cost" else reward,
        terminated,
        start=start / start.sum(),
        states=states,
        actions=actions,
    )
    notes = [_description(model, len(state), can_act)]
    if name_of["reward"] == "cost":
        notes.append("Each cost is negated, so a cost of 5 is a reward of -5.")
    used = {column.position for column in columns.values()}
    if ignored := [repr(name) for place, name in enumerate(header.names) if name and place not in used]:
        notes.append(f"Ignored {count(len(ignored), 'column')}: {listed(ignored)}.")
    return model, notes + repairs


def _description(model: MDP, rows: int, can_act: Flags) -> str:
    def named(flags: Flags, noun: str) -> str:
        labels = [repr(model.states[state]) for state in np.flatnonzero(flags).tolist()]
        return f"{count(len(labels), noun)} ({listed(labels)})"

    size = f"{count(rows, 'row')}, {count(model.n_states, 'state')} and {count(model.n_actions, 'action')}"
    ends = f"The episode ends on {count(int(model.terminated.sum()), 'row')}"
    terminal = (
        "no state is terminal" if can_act.all() else f"the table has {named(~can_act, 'terminal state')}"
    )
    return (
        f"Read as a table of {size}, with {named(model.start > 0, 'start')}. "
        f"{ends if model.terminated.any() else 'No row ends the episode'}, and {terminal}."
    )


def _columns(path: Path, lines: list[str]) -> dict[str, Column]:
    header = find_header(path, lines, _score)
    return read_columns(header, lines, _positions(header))


def _score(names: list[str]) -> int:
    keys = set(map(key, set(names)))
    return max(len(keys & ROLES.keys()), 4 * _is_log(keys))


def _is_log(keys: Collection[str]) -> bool:
    """Whether the columns are s, a, r, sp, where a state may take several columns."""
    return "a" in keys and "r" in keys and any(name.startswith("sp") for name in keys)


def _positions(header: Header) -> dict[str, int]:
    """Return the position of each column that matters. Others, such as notes, are left alone."""
    keys = [key(name) for name in header.names]
    if "idoutcome" in keys:
        problem = (
            "idoutcome means that the file holds several models. Keep the rows of one, and drop the column."
        )
        raise header.error(keys.index("idoutcome"), problem)
    positions: dict[str, int] = {}
    for place, name in enumerate(keys):
        if name in ROLES and (first := positions.setdefault(ROLES[name], place)) != place:
            both = f"{header.names[first]!r} and {header.names[place]!r}"
            raise header.error(place, f"{both} both give the {ROLES[name]}. Keep one.")

    absent = [name for name, role in ROLES.items() if role not in positions]
    for place, name in enumerate(keys):
        if name not in ROLES and (near := get_close_matches(name, absent, n=1, cutoff=0.8)):
            meant = "cost" if near[0] == "cost" else ROLES[near[0]]
            raise header.error(place, f"unknown column {header.names[place]!r}. Did you mean {meant!r}?")
    missing = [role for role in REQUIRED if role not in positions]
    if missing and _is_log(keys):
        raise header.error(None, f"s, a, r, sp is a log of samples, not a model. {EXPECTED_COLUMNS}")
    if missing == ["probability"]:
        raise header.error(
            None,
            "there is no probability column, so this looks like a log of samples, not a model. "
            "If each row is the only outcome of its action, add a probability column of ones.",
        )
    if missing:
        raise header.error(None, f"there is no column for {', '.join(missing)}. {EXPECTED_COLUMNS}")
    return positions


def _check_exits(column: Column, goes_on: Flags, next_state: Ints, can_act: Flags, states: list[str]) -> None:
    """Refuse a next state without rows, which would turn a typo into a free exit."""
    if (stranded := goes_on & ~can_act[next_state]).any():
        row = int(stranded.argmax())
        label = states[next_state[row]]
        others = [states[state] for state in np.flatnonzero(can_act)[:_SUGGEST_AMONG]]
        near = get_close_matches(label, others, n=1, cutoff=0.7)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise column.error(
            row,
            f"state {label!r} has no rows of its own.{hint} If it ends "
            f"the episode, say so in a terminated column or with the argument terminal={label}.",
        )


def _flag_states(named: str | list[str] | None, states: Sequence[str], option: str) -> Flags:
    """Return [S] flags from a label, a list of labels, or labels separated by commas."""
    flags = np.zeros(len(states), np.bool_)
    if named is None:
        return flags
    index = {label: state for state, label in enumerate(states)}
    if isinstance(named, str):
        named = [named] if named.strip() in index else named.split(",")
    for label in map(str.strip, named):
        if label not in index:
            raise unknown(f"{option} state", label, states[:_SUGGEST_AMONG])
        flags[index[label]] = True
    return flags
