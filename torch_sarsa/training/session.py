"""One batch of runs in training, in this process."""

import time
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.engine import Memory
from torch_sarsa.engine.runner import eager, fused
from torch_sarsa.envs.stepping.live import LiveEnvironment, LiveStepper
from torch_sarsa.errors import InputError
from torch_sarsa.learners.build import LearnerFactory
from torch_sarsa.learners.columns import Members
from torch_sarsa.learners.metrics import Metrics
from torch_sarsa.learners.user_code import UserLearner
from torch_sarsa.machine.torch_defaults import kernel_threads, torch_threads
from torch_sarsa.study.plan import Batch
from torch_sarsa.study.study import Study
from torch_sarsa.training.loop import Loop
from torch_sarsa.training.tally import STEP_COLUMNS, Tally

CHUNK_SECONDS, STEPS_A_TURN = 0.2, 10_000
# Steps times actions of the first chunk, before the pace is known. On a GPU, where runs are slow but go side by side,
# it is that of each run.
FIRST_WORK, FIRST_WORK_ON_GPU = 16_000_000, 4096
# On smaller tensors torch's threads gain little, and on a busy machine they wait for each other at every operation.
THREADS_FROM = 2**18
# A run has diverged once a TD error is this many times larger than any return of the task can be.
DIVERGED = 1000


class Session:
    """Builds the loop, and advances it a fraction of a second at a time.

    Args:
        saved: the tensors of `state` to carry on from.
        prepare: may change the new loop before its first action is chosen.
    """

    def __init__(
        self,
        study: Study,
        factory: LearnerFactory,
        batch: Batch,
        saved: Mapping[str, Tensor] | None = None,
        prepare: Callable[[Loop], None] | None = None,
    ) -> None:
        self.study, self.factory, self.batch = study, factory, batch
        self.runs, self.edges = sum(piece.size for piece in batch), study.edges[batch[0].setting]
        self.loop = loop = self._build()
        self.stepper = None
        if isinstance(env := loop.env.unwrapped, LiveEnvironment):
            self.stepper = LiveStepper(study.task.unwrapped.in_gymnasium().make_live, env)
        if prepare:
            prepare(loop)
        if saved:
            loop.begin()
            self._restore(saved)
        if self.stepper:
            stream = loop.agent.rng
            self.stepper.reset(((stream.top_bits(31).long() << 31) | stream.top_bits(31)).tolist())
        if self.stepper or not saved:
            loop.begin()
        method = "step_once" if self.stepper else "advance"
        self._cursor, self._fewest, self._turn = 0, self.runs, STEPS_A_TURN
        if factory.engine == "eager":
            small = max(x.numel() for *_, x in loop.walk() if isinstance(x, Tensor)) < THREADS_FROM
            self._run, self._pace = eager(getattr(loop, method), threads=1 if small else None), 1
        else:
            (self._run,) = fused(loop, method, lanes=factory.lanes, threads=1 if self.stepper else None)
            first = FIRST_WORK if factory.like.device == "cpu" else FIRST_WORK_ON_GPU * self.runs
            self._pace = 1 if self.stepper else max(1, first // factory.work)
            if factory.like.device == "cpu" and not self.stepper:
                self._fewest = 16 * factory.lanes * kernel_threads()

    def advance(self, goal: int | np.ndarray, steps: int | None = None) -> None:
        """Take runs on for a moment, or all of them for so many steps, none beyond `goal` closed bins.

        Where runs are very many they take turns, so that each works long enough to repay loading its table.
        """
        loop, began, before = self.loop, time.perf_counter(), self.steps().copy()
        waiting = np.flatnonzero(self.closed() < goal)
        if not len(waiting):  # Other ranks may still be on their way.
            return
        if steps is None:
            if len(waiting) > (most := max(self._fewest, self._pace // self._turn)):
                waiting = np.roll(waiting, -np.searchsorted(waiting, self._cursor))[:most]
                self._cursor = waiting[-1] + 1
            steps = max(1, self._pace // len(waiting))
        stop = before.copy()
        stop[waiting] += steps
        with torch_threads(1):  # Its other threads would go on spinning, on the cores that the kernel needs.
            loop.goal.copy_(torch.as_tensor(goal))
            loop.stop.copy_(torch.from_numpy(stop))
        if self.stepper:
            with self.stepper.generators:
                self._step_live(self.stepper, loop.goal.tolist(), steps)
        else:
            self._run()
        taken = int((self.steps() - before).sum())
        self._pace = max(1, min(16 * self._pace, int(taken / (time.perf_counter() - began) * CHUNK_SECONDS)))
        # Runs that soon reach the goal need no long turns, and each call takes time for all runs.
        self._turn = min(STEPS_A_TURN, 1 + 4 * taken // len(waiting))

    def steps(self) -> np.ndarray:
        return self.loop.agent.clock.steps.cpu().numpy()

    def parameters(self) -> dict[str, Tensor]:
        """Return what the runs have learned, by the names that `values.choose` knows."""
        return self._read_parameters()

    def closed(self) -> np.ndarray:
        return self.loop.tally.closed.cpu().numpy()

    def progress(self) -> tuple[int, int]:
        """Return the steps of all runs so far, and their count in the budget's unit."""
        spent = self.loop.agent.clock.count(self.factory.like.unit)
        return int(self.steps().sum()), int(spent.cpu().numpy().sum())

    def state(self) -> dict[str, Tensor]:
        """Return what a checkpoint holds."""
        return dict(self.loop.checkpoint())

    def sound(self, bins: slice = slice(None)) -> Tensor:
        """Return [N, bins], false from the bin on in which a run diverged."""
        step_bins = self.loop.tally.step_bins.tensor[:, : bins.stop].cpu().numpy()
        largest, total = (step_bins[..., STEP_COLUMNS.index(name)] for name in ("td_max", "td_abs"))
        bound = DIVERGED * self.value_bound()
        # The bins are float32, in which a sound error of a task with vast rewards is infinite too.
        bound[bound > np.finfo(np.float32).max] = np.inf
        fine = (largest <= bound[:, None]) & (total == total)
        return torch.from_numpy(fine if fine.all() else np.logical_and.accumulate(fine, 1))[:, bins]

    def value_bound(self) -> np.ndarray:
        """Return [N], a size that no sound value exceeds."""
        return np.asarray(self._start_size + self.loop.env.largest_reward.cpu().numpy() * self._horizon)

    def close(self) -> None:
        if self.stepper:
            self.stepper.close()

    @cached_property
    def _read_parameters(self) -> Callable[[], dict[str, Tensor]]:
        learner = self.loop.agent.learner
        return learner.reader() if isinstance(learner, UserLearner) else learner.parameters

    @cached_property
    def _start_size(self) -> np.ndarray:
        sizes = [1 + abs(self.study.settings[piece.setting].start_value) for piece in self.batch]
        return np.repeat(sizes, [piece.size for piece in self.batch])

    @cached_property
    def _horizon(self) -> np.ndarray:
        """[N], the most rewards that a value can add up."""
        like, gamma = self.factory.like, self.loop.agent.gamma.detach().cpu().numpy().astype(float)
        return np.asarray(1 / np.maximum(1 - gamma, 1 / (like.steps or like.budget * self.study.task.limit)))

    def _build(self) -> Loop:
        study, factory, task, space = self.study, self.factory, self.study.task, self.study.space
        env = task.environment(self.runs, factory.dtype)
        members = [
            Members(study.settings[piece.setting], range(piece.start, piece.stop)) for piece in self.batch
        ]
        device = torch.device(factory.like.device)
        tally = Tally(
            self.runs, self.edges, factory.like.unit, torch.float32 if device.type == "mps" else torch.float64
        )
        if factory.like.metrics:
            tally.add_metrics(Metrics(factory.like, space, self.runs, tally.returns.dtype))
        tried = None
        if space.n_states:
            tried = Memory.zeros(self.runs, space.n_states, space.n_actions, dtype=torch.bool)
        loop = Loop(env, factory.agent(members, env.legal), tally, tried)
        loop.agent.masked = env.mask(loop.state) is not None
        loop.move_to(device)
        return loop

    def _restore(self, saved: Mapping[str, Tensor]) -> None:
        self.loop.own_variables()
        for path, tensor in self.loop.checkpoint():
            old = saved.get(path)
            if old is None and path.startswith("learner.alpha."):  # It has been replaced.
                continue
            if old is not None and path.endswith("_bins"):
                tensor = tensor[:, : old.shape[1]]
            if old is not None and path.startswith("tally."):  # It has no float64 on mps.
                old = old.to(tensor.dtype)
            if old is None or old.shape != tensor.shape or old.dtype != tensor.dtype:
                raise InputError(f"The checkpoint does not fit its settings or environment, in {path}.")
            tensor.copy_(old)
        self.loop.tally.fit_budget()
        eager(self.loop.close_bin_if_due)()  # The budget may have been lowered to where the runs stand.
        if self.stepper:
            self.stepper.collect()

    def _step_live(self, stepper: LiveStepper, goal: list[int], steps: int) -> None:
        loop, run, step = self.loop, self._run, stepper.step
        in_place = self.factory.engine == "fused" and not stepper.remote
        actions, closed = (tensor.cpu().numpy().data for tensor in (loop.action, loop.tally.closed))
        for _ in range(steps):
            if not in_place:
                actions, closed = (tensor.cpu().numpy().data for tensor in (loop.action, loop.tally.closed))
            if not step(actions, closed, goal):
                break
            run()
