"""Turns whatever a user gives as a fixed policy into one that is checked against a task."""

import warnings
from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from torch_sarsa.engine.calls import called, name_of
from torch_sarsa.envs.logs.task import LogTask
from torch_sarsa.envs.model.by_step import ByStep
from torch_sarsa.envs.model.labels import Named, Numbered, labels_from_json, labels_to_json
from torch_sarsa.envs.model.mdp import Flags, Floats
from torch_sarsa.envs.model.policies import as_probabilities, checked
from torch_sarsa.envs.observed.first_seen import FirstSeen
from torch_sarsa.envs.observed.forms import nested
from torch_sarsa.envs.policy.files import is_policy_file, read_stored
from torch_sarsa.envs.policy.matching import WHOLE, Finder, labelled, matched, state_value
from torch_sarsa.envs.task import Task, with_spaces
from torch_sarsa.errors import InputError, unknown
from torch_sarsa.settings.code import extra_parameters, imported
from torch_sarsa.settings.options import checked as checked_option
from torch_sarsa.settings.parsers import number
from torch_sarsa.settings.prediction import is_fixed
from torch_sarsa.settings.stored import Stored
from torch_sarsa.settings.wording import count
from torch_sarsa.values.features import Tiling
from torch_sarsa.values.ordinary import OneRun
from torch_sarsa.values.space import Space

RANDOM, DICT = "random", "The dict"
# `random`, arrays in the task's own order, or a function where the states cannot be listed.
Fixed = str | Callable[..., Any]


@dataclass(frozen=True)
class Pairs:
    """The states and actions of a task, and [S, A], those that a policy may take."""

    states: Sequence[str]
    actions: Sequence[str]
    mask: Flags

    @classmethod
    def of(cls, task: Task) -> "Pairs":
        states, model = task.states or (), task.unwrapped.model
        mask = model.mask if model else True
        if isinstance(task, LogTask):
            mask = task.log.visits.any(1).repeat(len(task.actions))
        return cls(states, task.actions, np.resize(mask, (len(states), len(task.actions))))

    def evenly(self) -> Floats:
        return np.asarray(self.mask / np.maximum(self.mask.sum(-1, keepdims=True), 1))


def probabilities(given: Any, task: Task) -> Floats:
    """Return the checked [S, A] probabilities of a policy, on a task whose states can be listed."""
    policy = read_policy(given, task)
    return policy.arrays["probabilities"].copy() if isinstance(policy, Stored) else Pairs.of(task).evenly()


def read_policy(given: Any, task: Task, whole: bool = True) -> Fixed:
    """Return the policy in the task's own terms.

    Args:
        given: `random`; an action for all states; [S] actions; [S, A] probabilities; a dict from a state to an
            action or to probabilities; a file; `Stored` arrays; or a function of a state, or its name.
        whole: or else a row may sum to less than 1, where the policy says nothing or takes actions that the task lacks.
    """
    if isinstance(given, str) and not isinstance(given, Stored) and given not in task.actions:
        if given.lower() == RANDOM:
            return RANDOM
        given = _from_text(given, task)
    given = read_stored(given) if is_policy_file(given) else given
    if isinstance(task.states, ByStep) and not isinstance(given, Stored) and not _sees_step(given, task):
        given = read_policy(given, task.unwrapped, whole)
    listed = task.states is not None and not isinstance(task.unwrapped.states, FirstSeen)
    if isinstance(given, Stored):
        return _from_stored(given, task, whole)
    if isinstance(given, OneRun) and task.ranges:
        _check_fits(given.space, task)
    if callable(given) and not listed:
        return given  # type: ignore[no-any-return]
    single = [given] if isinstance(given, str | int) else given
    if isinstance(single, list) and len(single) == 1 and not isinstance(single[0], list | np.ndarray):
        return _always(Finder.of(task, "action")(single[0]), task)
    if task.states is None:
        raise InputError(
            f"The states of {task.name} cannot be listed, so a policy is random, an action, a result, "
            "an exported table with bins, or a function of the state."
        )
    if isinstance(given, Mapping) and given:
        return _from_stored(_from_dict(given, task), task, whole)
    if not listed:
        raise InputError(f"The states of {task.name} have no order. Give the policy as a dict or a function.")
    if callable(given):
        return _in_order(name_of(given).strip("<>"), _tabulated(given, task), task)
    given = given.detach().cpu().numpy() if isinstance(given, torch.Tensor) else given
    return _in_order("array", _by_label(given, task), task)


def _from_text(text: str, task: Task) -> Any:
    if is_policy_file(text) or ":" in text:
        return text if is_policy_file(text) else imported(text)
    if "," in text or WHOLE.fullmatch(text):
        return [part.strip() for part in text.split(",")]
    raise InputError(
        f"{unknown('policy', text, [RANDOM, *task.actions])} It may also be a run folder, an exported file, "
        "or a function."
    )


def _sees_step(given: Any, task: Task) -> bool:
    rows = len(task.states or ())
    if isinstance(given, OneRun):
        return given.space.n_states == rows
    if callable(given):
        return "step" in extra_parameters(given, 1)
    return isinstance(given, Sized) and not isinstance(given, str | Mapping) and len(given) == rows


def _check_fits(space: Space, task: Task) -> None:
    counts = [len(each.ranges or ()) for each in (task, task.unwrapped)]
    if space.n_actions != len(task.actions) or len(space.ranges or ()) not in counts:
        raise InputError(
            f"This module was learned on {space}, but {task.name} has {count(counts[0], 'number')} "
            f"and {count(len(task.actions), 'action')}."
        )


def _always(action: int, task: Task) -> Fixed:
    label = task.actions[action]
    if task.ranges:
        one_cell = Tiling(((0, 1),) * len(task.ranges), (1,) * len(task.ranges), 1)
        about = {"tiling": asdict(one_cell), "actions": labels_to_json(task.actions)}
        return Stored.of(label, {"probabilities": np.eye(len(task.actions))[[action]]}, **about)
    if isinstance(task.states, FirstSeen):
        return lambda state: label
    return _in_order(label, np.full(len(task.states or ()), action), task)


def _in_order(source: str, policy: Any, task: Task) -> Stored:
    pairs = Pairs.of(task)
    return labelled(source, {"probabilities": as_probabilities(pairs, policy)}, pairs.states, pairs.actions)


def _from_stored(given: Stored, task: Task, whole: bool) -> Stored:
    if "actions" not in given.about or not (given.parameters or "probabilities" in given.arrays):
        raise InputError(f"{given.source} holds values to start from, and no policy.")
    observed = given.about.get("tiling") or given.about.get("settings")
    counts = [len(each.ranges or ()) for each in (task, task.unwrapped)]
    if observed and task.states is None and len(observed["ranges"]) not in counts:
        numbers = count(len(observed["ranges"]), "number")
        raise InputError(f"{given.source} observes {numbers}, and {task.name} {len(task.ranges or ())}.")
    if "probabilities" not in given.arrays:
        if task.states is not None or list(labels_from_json(given.about["actions"])) != list(task.actions):
            raise InputError(f"{given.source} is no policy for the observations and actions of {task.name}.")
        return given
    table, rest = matched(given, "probabilities", task)
    absent, table = np.isnan(table).all(-1), np.nan_to_num(table)
    pairs = (
        Pairs.of(task)
        if task.states
        else Pairs(Numbered((len(table),)), task.actions, np.ones(table.shape, bool))
    )
    if whole and rest.any():
        actions = labels_from_json(given.about["actions"])
        used = given.arrays["probabilities"].any(0) & (Finder.of(task, "action").places(actions) < 0)
        raise InputError(f"In {given.source}: {unknown('action', actions[int(used.argmax())], task.actions)}")
    if whole:
        silent = ~np.any(table, axis=1) & np.any(pairs.mask, axis=1)
        table = checked(pairs, np.where(silent[:, None], pairs.evenly(), table))
        # Without a model, a state for which the source lists no action is taken to be an end.
        silent &= absent | bool(task.unwrapped.model)
        if silent.any() and len(missing := np.flatnonzero(silent & _met(task, table))):
            lack = f"{given.source} has no action for {count(len(missing), 'state')}"
            lack += f", such as {pairs.states[missing[0]]}"
            if given.source == DICT and task.model:
                raise InputError(f"{lack}, which the policy can come to. Give an action for each.")
            warnings.warn(f"{lack}. It acts at random there.", stacklevel=1)
    if task.states is None:
        about = {**given.about, "actions": labels_to_json(task.actions)}
        return Stored.of(given.source, {"probabilities": table}, **about)
    return labelled(
        given.source, {"probabilities": table}, task.states, task.actions, log=given.about.get("log")
    )


def _met(task: Task, table: Floats) -> Flags:
    """Return [S], the states that the policy can come to, as far as that is known."""
    if (model := task.model) is None:
        met = np.full(len(table), not task.states)
        met[task.in_use()[1]] = True
        return met
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import dijkstra

    taken = (table.ravel()[model.pair] > 0) & ~model.terminated
    links = model.pair[taken] // model.n_actions, model.next_state[taken]
    graph = coo_array((np.ones(taken.sum()), links), shape=(model.n_states,) * 2)
    return np.asarray(dijkstra(graph, indices=np.flatnonzero(model.start), min_only=True) < np.inf)


def _from_dict(given: Mapping[Any, Any], task: Task) -> Stored:
    states, actions = task.states or (), Finder.of(task, "action")
    find = states.row if isinstance(states, FirstSeen) else Finder.of(task, "state")
    labels = [states[find(state)] for state in given]
    table = np.array([row_of(choice, actions) for choice in given.values()])
    return labelled(DICT, {"probabilities": table}, labels, task.actions)


def row_of(choice: Any, actions: Finder) -> Floats:
    """Return [A] probabilities from an action, a list of probabilities, or a dict of them by action."""
    row = np.zeros(len(actions.labels))
    try:
        if isinstance(choice, Mapping):
            row[[actions(action) for action in choice]] = [
                checked_option("a probability", p, number(0, 1)) for p in choice.values()
            ]
        else:
            row[actions(choice)] = 1
    except InputError:
        with suppress(TypeError, ValueError):
            if (listed := np.array(getattr(choice, "tolist", lambda: choice)(), float)).shape == row.shape:
                return listed
        raise
    return row


def _tabulated(function: Callable[..., Any], task: Task) -> Floats:
    """Ask a function about each state. One that is written for tensors is asked about all of them at once."""
    pairs, actions, spaces = Pairs.of(task), Finder.of(task, "action"), with_spaces(task)
    table, acting = np.zeros(pairs.mask.shape), np.flatnonzero(pairs.mask.any(-1)).tolist()
    if isinstance(function, OneRun):
        q = np.where(pairs.mask, function(torch.arange(len(table))).detach().numpy(), -np.inf)
        return Pairs(pairs.states, pairs.actions, (q == q.max(-1, keepdims=True)) & pairs.mask).evenly()
    if isinstance(pairs.states, ByStep):
        return np.concatenate(
            [_tabulated(partial(function, step=t), task.unwrapped) for t in range(task.limit)]
        )
    states = [state_value(pairs.states, row) for row in acting]
    form = (
        spaces.forms.observation if spaces and spaces.forms and isinstance(pairs.states, Numbered) else None
    )
    try:
        choices = [called(function, nested(iter(np.ravel(x).tolist()), form) if form else x) for x in states]
    except InputError as error:
        try:
            choices = function(torch.tensor(states)).tolist()
            assert len(choices) == len(states)
        except Exception:
            raise error from error.__cause__
    for row, choice in zip(acting, choices, strict=True):
        try:
            table[row] = row_of(choice, actions)
        except InputError as error:
            raise InputError(f"In state {pairs.states[row]}, {name_of(function)} gave: {error}") from None
    return table


def _by_label(policy: Any, task: Task) -> Any:
    """Return a list of actions as indices. Numbers are indices already, unless the actions are the user's own."""
    if not (
        isinstance(policy, list | tuple) or (isinstance(policy, np.ndarray) and policy.dtype.kind in "UO")
    ):
        return policy
    own, acting = isinstance(task.actions, Named), np.any(Pairs.of(task).mask, axis=1)
    if any(isinstance(x, list | np.ndarray) for x in policy) or len(policy) != len(acting):
        return policy if np.ndim(policy[:1]) > 1 else np.zeros(len(policy))
    find, pairs = Finder.of(task, "action"), zip(policy, acting, strict=True)
    return [0 if not acts else find(x) if own or isinstance(x, str) else x for x, acts in pairs]


def read_policies(value: Any, task: Task, names: Sequence[str]) -> list[Any]:
    """Return the policies that an option of a sweep lists, with each fixed one read.

    A list of actions, or of rows of probabilities, is one policy if it has one for each state.

    Args:
        names: of the option's own choices. They stay as they are, and so do rules that choose by the values learned.
    """

    def is_name(x: Any) -> bool:
        return isinstance(x, str) and x.strip().lower().replace("_", "-") in names

    def is_action(x: Any) -> bool:
        text = isinstance(x, str) and (x in task.actions or WHOLE.fullmatch(x))
        return bool(text) or not (callable(x) or isinstance(x, str | Mapping) or is_policy_file(x))

    if isinstance(value, str) and not isinstance(value, Stored) and value not in task.actions:
        value = [part.strip() for part in value.split(",")]
    several = isinstance(value, list | tuple) and not (
        len(value) in (len(x.states or ()) for x in (task, task.unwrapped)) and all(map(is_action, value))
    )
    if several and len(value) > 1 and all(isinstance(x, int | float) for x in value):
        several = False  # Too few or too many actions are a mistake, and not a sweep.
    found = []
    for each in value if several else [value]:
        each = each if is_policy_file(each) else imported(each)
        word = isinstance(each, str) and not (
            isinstance(each, Stored) or is_policy_file(each) or is_action(each)
        )
        kept = is_name(each) or (callable(each) and not is_fixed(each)) or (word and each != RANDOM)
        found.append(each if kept else read_policy(each, task))
    return found
