"""Plays episodes of a fixed policy, each with random numbers of its own."""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torch_sarsa.engine import Memory, State, pick, repeat, when
from torch_sarsa.engine.calls import name_of
from torch_sarsa.engine.runner import eager, fused
from torch_sarsa.engine.trial import Trial, obstacle_in
from torch_sarsa.envs.generators import Generators
from torch_sarsa.envs.model.mdp import Floats
from torch_sarsa.envs.policy.acting import Chances, chances_of
from torch_sarsa.envs.policy.reading import Fixed
from torch_sarsa.envs.simulator.stepping import SimulatorEnvironment
from torch_sarsa.envs.stepping.environment import Environment
from torch_sarsa.envs.stepping.live import LiveEnvironment, LiveStepper
from torch_sarsa.envs.stepping.wrappers import ContinuingEnvironment
from torch_sarsa.envs.task import Task
from torch_sarsa.errors import InputError, SlowEngineWarning
from torch_sarsa.machine.torch_defaults import kernel_threads
from torch_sarsa.rules.policies import draw_from
from torch_sarsa.rules.random import Stream
from torch_sarsa.scoring.play import PLAY_SEED
from torch_sarsa.study.plan import BATCH_BYTES

# Runs that play at once: on the eager engine, for each thread of a kernel, and in live environments.
MOST_AT_ONCE, RUNS_A_THREAD, MOST_LIVE = 2**12, 128, 16
# The most episodes in a batch, and steps of all runs in one call of the kernel, between which a signal is answered.
MOST_IN_BATCH, STEPS_A_CALL = 120_000, 300_000
MOST_LOGGED = 50_000_000
PLAYED = ("value", "total", "length")
LOGGED = dict.fromkeys(("state", "action", "next_state"), torch.int32)
LOGGED |= dict.fromkeys(("reward", "propensity"), torch.float64)
LOGGED |= dict.fromkeys(("terminated", "truncated"), torch.bool)
OVERRULED = "In {:,} of the episodes an action was illegal, and a random legal one took its place."


class Episodes(State):
    """N runs that each play several episodes in turn, so that none waits for another's long one.

    The task and the policy draw from separate streams, so that two policies meet the same luck.

    Attributes:
        seeds: [N, each, 8], the words from which both streams start in each episode.
        done, goal: [N], the episodes that are over, and that are to be played.
        value, total: [N], the episode's rewards so far, with and without the discount.
        illegal: [N], whether the policy has somewhere in the episode given no chance to any legal action.
        overruled: [N], in how many episodes it did.
        lost: [N], the largest discount at which an episode was cut off.
        taken: [N], the steps since `advance` was last called, of which it takes at most `most`.
        steps: the `LOGGED` columns, [N, most], if they are kept; or else `played`, the `PLAYED` columns, [N, each].
    """

    def __init__(
        self,
        env: Environment,
        chances: Chances,
        observation: Tensor,
        gamma: float,
        each: int,
        most: int,
        keep: bool,
    ) -> None:
        runs = len(env.length)
        self.env, self.chances, self.observation = env, chances, observation
        self.luck, self.choices = (Stream(np.zeros(runs, np.int64), np.arange(runs)) for _ in range(2))
        self.value, self.total, self.weight, self.propensity, self.lost = torch.zeros(
            5, runs, dtype=torch.float64
        )
        self.state, self.action, self.done, self.goal = torch.zeros(4, runs, dtype=torch.int32)
        self.taken, self.length, self.overruled = torch.zeros(3, runs, dtype=torch.int32)
        self.illegal = torch.zeros(runs, dtype=torch.bool)
        self.gamma = torch.full((runs,), gamma, dtype=torch.float64)
        self.most = torch.full((runs,), most, dtype=torch.int32)
        self.seeds = Memory.zeros(runs, each, 8, dtype=torch.int32)
        self.steps = tuple(Memory.zeros(runs, most, dtype=dtype) for dtype in LOGGED.values() if keep)
        self.played = tuple(Memory.zeros(runs, each) for _ in PLAYED if not keep)

    def begin(self) -> None:
        self._reset()
        when(self.done < self.goal, self._choose)

    def advance(self) -> None:
        repeat(lambda: (self.done < self.goal) & (self.taken < self.most), self._step)

    def step_once(self) -> None:
        when(self.done < self.goal, self._step)

    def _reset(self) -> None:
        luck, choices = self.luck, self.choices
        words = self.seeds[self.done].unbind(-1)
        luck.a, luck.b, luck.c, luck.d, choices.a, choices.b, choices.c, choices.d = words
        self.zero("value", "total", "length", "illegal")
        self.weight = torch.ones_like(self.weight)
        # An episode owes nothing to the one that its run happened to play before.
        if isinstance(self.env, ContinuingEnvironment):
            self.env.zero("goes_on")
        if isinstance(inner := self.env.unwrapped, SimulatorEnvironment) and inner.begun is not None:
            inner.zero("begun")
        self.observation = self.env.reset(luck).to(self.observation.dtype)

    def _step(self) -> None:
        observation, reward, terminated, truncated, _ = self.env.step(self.action, self.luck)
        self.observation = observation.to(self.observation.dtype)
        step = self.state, self.action, self.observation, reward, self.propensity, terminated, truncated
        for column, entry in zip(self.steps, step, strict=False):
            column[self.taken] = entry
        self.value, self.total = self.value + self.weight * reward, self.total + reward
        self.weight, self.taken, self.length = self.weight * self.gamma, self.taken + 1, self.length + 1
        when(terminated | truncated, lambda: self._finish(terminated))
        when(self.done < self.goal, self._choose)

    def _finish(self, terminated: Tensor) -> None:
        for column, entry in zip(self.played, (self.value, self.total, self.length.double()), strict=False):
            column[self.done] = entry
        self.lost = torch.where(terminated, self.lost, self.lost.maximum(self.weight))
        self.done = self.done + 1
        when(self.done < self.goal, self._reset)

    def _choose(self) -> None:
        if self.observation.ndim == 1:
            self.state = self.observation
        mask = self.env.mask(self.state)
        chances = self.chances.among_legal(weights := self.chances.weights(self.observation, mask), mask)
        if mask is not None:
            illegal = self.illegal | ~(mask & (weights > 0)).any(-1)
            self.overruled, self.illegal = self.overruled + (illegal & ~self.illegal).int(), illegal
        self.action = draw_from(chances, self.choices).int()
        if self.steps:
            self.propensity = pick(chances, self.action)


class Player(ExitStack):
    """Plays any number of episodes, a batch of up to `room` at a time. Episode i of a seed is the same in any batch.

    Args:
        wanted: about how many there will be.
        keep: their steps.
    """

    def __init__(self, task: Task, policy: Fixed, gamma: float, seed: int, wanted: int, keep: bool) -> None:
        super().__init__()
        self.seed, self.first, chances = seed ^ PLAY_SEED, 0, chances_of(policy, task, torch.float64)
        # The user's policy may draw from a global generator.
        self.enter_context(Generators(seed))
        self.fused = not task.obstacle and _can_fuse(chances, task)
        size = sum(tensor.nbytes for tensor in task.environment(1, torch.float64).tensors().values())
        enough = RUNS_A_THREAD * kernel_threads() if self.fused else MOST_AT_ONCE
        most = min(MOST_LIVE if task.live else enough, MOST_AT_ONCE)
        self.runs = runs = max(1, min(wanted, most, task.max_copies, BATCH_BYTES // size))
        # These do not depend on how many episodes are wanted, so that one kernel serves for any number.
        each, steps = 1 if task.live else MOST_IN_BATCH // most, STEPS_A_CALL // most
        self.room, env = runs * each, task.environment(runs, torch.float64)
        seen = torch.zeros(runs, len(task.ranges), dtype=torch.float64) if task.ranges else env.length.clone()
        self.episodes = Episodes(env, chances, seen, gamma, each, steps, keep)
        self.stepper = None
        if isinstance(env.unwrapped, LiveEnvironment):
            self.stepper = LiveStepper(task.unwrapped.in_gymnasium().make_live, env.unwrapped)
            self.callback(self.stepper.close)
        methods = "begin", "step_once" if self.stepper else "advance"
        if not self.fused:
            self._begin, self._advance = (eager(getattr(self.episodes, x), threads=1) for x in methods)
        else:
            self._begin, self._advance = fused(self.episodes, *methods, threads=1 if self.stepper else None)

    def batch(self, count: int) -> Iterator[None]:
        """Play the next `count` episodes, in the order of the runs, and yield whenever more steps are `taken`."""
        episodes, each = self.episodes, -(-count // self.runs)
        fresh = Stream(np.array([self.seed]), 2 * self.first + np.arange(2 * self.runs * each))
        self.first += count
        if not self.fused:
            episodes.own_variables()
        seeds = episodes.seeds.tensor.numpy().reshape(self.runs, -1, 4)
        for place, word in enumerate((fresh.a, fresh.b, fresh.c, fresh.d)):
            seeds[:, : 2 * each, place] = word.numpy().reshape(self.runs, -1)
        if self.stepper:
            self.stepper.reset(((fresh.top_bits(31).long() << 31) | fresh.top_bits(31))[1::2].tolist())
        episodes.done.zero_()
        episodes.goal.copy_((count - each * torch.arange(self.runs)).clamp(0, each))
        self._begin()
        while (episodes.done < episodes.goal).any():
            episodes.taken.zero_()
            self._advance_live(self.stepper) if self.stepper else self._advance()
            yield

    def _advance_live(self, stepper: LiveStepper) -> None:
        episodes, goal = self.episodes, self.episodes.goal.tolist()
        with stepper.generators:
            for _ in range(int(episodes.most[0])):
                if not stepper.step(episodes.action.tolist(), episodes.done.tolist(), goal):
                    break
                self._advance()


class Played(NamedTuple):
    """The `PLAYED` columns, with an entry for each episode, and the `overruled` and `lost` of all runs together."""

    value: Floats
    total: Floats
    length: Floats
    overruled: int
    lost: float


def play_episodes(task: Task, policy: Fixed, gamma: float, count: int, seed: int) -> Played:
    columns = np.empty((len(PLAYED), count))
    with Player(task, policy, gamma, seed, count, keep=False) as player:
        episodes = player.episodes
        while size := min(player.room, count - (first := player.first)):
            for _ in player.batch(size):
                pass
            for column, own in zip(columns, episodes.played, strict=True):
                column[first : first + size] = own.tensor.numpy()[:, : int(episodes.goal[0])].ravel()[:size]
    value, total, length = columns
    return Played(value, total, length, int(episodes.overruled.sum()), float(episodes.lost.max()))


def record_episodes(
    task: Task, policy: Fixed, seed: int, count: float, steps: float
) -> dict[str, NDArray[Any]]:
    """Return the `LOGGED` columns of the first `count` episodes, or of their first `steps` steps."""
    # A piece is what one run did in one call: the run, that call's columns, and its place in them.
    pieces, total = [], 0
    with Player(task, policy, 1.0, seed, int(min(count, steps)), keep=True) as player:
        episodes, threads = player.episodes, player.enter_context(ThreadPoolExecutor(kernel_threads()))
        buffers = [column.tensor.numpy() for column in episodes.steps]
        while player.first < count and total < steps:
            first, before, lengths, own = player.first, total, np.zeros(player.runs, np.int64), []
            size = min(player.room, count - first, (steps - total) / (total / first if first else task.limit))
            for _ in player.batch(math.ceil(size)):
                busy = np.flatnonzero(taken := episodes.taken.numpy())
                kept = list(threads.map(itemgetter((busy, slice(taken.max()))), buffers))
                own += [(run, kept, (place, slice(taken[run]))) for place, run in enumerate(busy.tolist())]
                lengths += taken
                if min(total := before + int(lengths.sum()), steps) > MOST_LOGGED:
                    raise InputError(
                        f"The episodes have taken {MOST_LOGGED:,} steps, the most that are collected. "
                        "Ask for fewer, or shorten them with max_episode_steps."
                    )
                # Only the first steps count, in the order of the episodes.
                episodes.goal.numpy()[before + lengths.cumsum() >= steps] = 0
            pieces += sorted(own, key=itemgetter(0))

        def joined(column: int) -> NDArray[Any]:
            dtype = np.int64 if buffers[column].dtype == np.int32 else None
            whole = np.concatenate([kept[column][at] for _, kept, at in pieces], dtype=dtype)
            return whole[: int(min(steps, total))]

        if overruled := int(episodes.overruled.sum()):
            warnings.warn(OVERRULED.format(overruled), stacklevel=1)
        return dict(zip(LOGGED, threads.map(joined, range(len(LOGGED))), strict=True))


class _Asking(Trial):
    """Asks a policy about some observations."""

    def __init__(self, chances: Chances, task: Task, runs: int) -> None:
        low, high = np.clip(task.ranges or (), -10, 10).T
        self.observation = torch.tensor(np.random.default_rng(0).uniform(low, high, (runs, len(low))))
        self.chances, self.dtype = chances, chances.dtype
        self.given = torch.zeros(runs, chances.n_actions, dtype=self.dtype)

    def step(self) -> None:
        self.given = self.chances(self.observation, None)


def _can_fuse(chances: Chances, task: Task) -> bool:
    if chances.obstacle or (function := chances.function) is None:
        return not chances.obstacle
    if not task.ranges:
        return False
    if obstacle := obstacle_in(lambda runs: _Asking(chances, task, runs), [function], name_of(function)):
        warnings.warn(f"{obstacle}. It runs on the slower eager engine.", SlowEngineWarning, stacklevel=1)
    return not obstacle
