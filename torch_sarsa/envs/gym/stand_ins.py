"""Which of Gymnasium's environments have a simulator of ours that does just what they do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, MountainCarEnv
from gymnasium.envs.toy_text import BlackjackEnv, blackjack

from torch_sarsa.envs.gym.calls import Env, is_unaltered
from torch_sarsa.envs.simulator.protocol import Simulator
from torch_sarsa.envs.simulator.tasks import simulated_task
from torch_sarsa.envs.task import SimulatedTask
from torch_sarsa.envs.textbook.acrobot import Acrobot
from torch_sarsa.envs.textbook.cart_pole import CartPole
from torch_sarsa.envs.textbook.dealt_blackjack import Blackjack
from torch_sarsa.envs.textbook.mountain_car import MountainCar

# The simulator, and the attribute that holds each argument which the two share.
STAND_INS: dict[type, tuple[type[Simulator], dict[str, str]]] = {
    CartPoleEnv: (CartPole, {"sutton_barto_reward": "_sutton_barto_reward"}),
    MountainCarEnv: (MountainCar, {"goal_velocity": "goal_velocity"}),
    AcrobotEnv: (Acrobot, {}),
    BlackjackEnv: (Blackjack, {"natural": "natural", "sab": "sab"}),
}
# Acrobot's numbers belong to its class, where a fresh copy would share a change to them.
ACROBOT = {
    **dict.fromkeys(("LINK_LENGTH_1", "LINK_MASS_1", "LINK_MASS_2", "LINK_MOI"), 1),
    **dict.fromkeys(("LINK_COM_POS_1", "LINK_COM_POS_2"), 0.5),
    **{"MAX_VEL_1": 4 * np.pi, "MAX_VEL_2": 9 * np.pi, "AVAIL_TORQUE": [-1, 0, 1]},
    **{"dt": 0.2, "torque_noise_max": 0, "book_or_nips": "book"},
}
DECK = [*range(1, 11), 10, 10, 10]
HIDDEN_NATURAL = (
    "Blackjack-v1 has no exact model, since a 21 of two cards pays more than one of three, yet looks the same. "
    "Its policies are scored by playing them. The built-in task blackjack tells the two apart and is exact. "
    "So is Blackjack-v1 if its arguments sab and natural are both false."
)
NO_EFFECT = {"state", "steps_beyond_terminated", "render_mode", "screen", "clock", "isopen"}


def stand_in_for(env: Env) -> Simulator | None:
    """Return our simulator of `env`, unless it has none, is to be watched, or has been changed in some way."""
    core: Any = getattr(env, "unwrapped", env)
    if type(core) not in STAND_INS or not is_unaltered(env) or core.render_mode == "human":
        return None
    simulator, attributes = STAND_INS[type(core)]
    arguments = {name: getattr(core, attribute) for name, attribute in attributes.items()}
    usual = vars(type(core)(**arguments)) | (ACROBOT if simulator is Acrobot else {})
    same = all(_equal(getattr(core, name, None), usual[name]) for name in usual.keys() - NO_EFFECT)
    same &= simulator is not Blackjack or _equal(blackjack.deck, DECK)
    plain = all(isinstance(value, int | float) for value in arguments.values())
    replaced = any(callable(getattr(type(core), name, None)) for name in vars(core))
    return simulator(**arguments) if same and plain and not replaced else None


def task_of(simulator: Simulator) -> SimulatedTask:
    task = simulated_task(simulator)
    return replace(task, notes=(HIDDEN_NATURAL,)) if isinstance(simulator, Blackjack) and task.notes else task


def saved_stand_in(name: str, fields: Mapping[str, Any]) -> SimulatedTask:
    return task_of({simulator.__name__: simulator for simulator, _ in STAND_INS.values()}[name](**fields))


def _equal(value: Any, usual: Any) -> bool:
    return bool(np.array_equal(value, usual) if isinstance(usual, np.ndarray | list) else value == usual)
