"""Each run's statistics, summed over a bin of its budget and stored when the bin closes."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_sarsa.engine import Memory, State, when
from torch_sarsa.envs.model.mdp import Ints
from torch_sarsa.rules.schedules import Clock

EPISODE_COLUMNS = ("episodes", "returns", "lengths", "falls")
TD_SUMS = ("td_sum", "td_abs", "td_square", "td_max")
STEP_COLUMNS = (*TD_SUMS, "steps", "alpha", "exploration")


class Tally(State):
    """Runs need not be in the same episode: each carries its own sums and its own place among the bins.

    Args:
        edges: where each bin ends, in the budget's `unit`.

    Attributes:
        episode_bins, step_bins: [N, bins, columns]. The second is only ever plotted, so float32 is enough.
        closed: [N], how many bins are stored.
        final_returns, final_episodes: [N], sums over the episodes that end after `final_from`.
    """

    def __init__(self, runs: int, edges: Ints, unit: str, dtype: torch.dtype) -> None:
        self.unit = unit
        self.edges = Memory(torch.tensor(edges), shared=True)
        self.episode_bins = Memory.zeros(runs, len(edges), len(EPISODE_COLUMNS), dtype=dtype)
        self.step_bins = Memory.zeros(runs, len(edges), len(STEP_COLUMNS), dtype=torch.float32)
        self.closed, self.episode_falls = torch.zeros(2, runs, dtype=torch.int32).unbind()
        self.edge, self.steps_before = torch.full((runs,), edges[0]), torch.zeros(runs, dtype=torch.int64)
        self.final_from = torch.full((runs,), last_tenth(int(edges[-1])))
        self.episodes, self.returns, self.lengths, self.falls = torch.zeros(4, runs, dtype=dtype)
        self.td_sum, self.td_abs, self.td_square, self.td_max = torch.zeros(4, runs, dtype=dtype)
        self.episode_return, self.final_returns, self.final_episodes = torch.zeros(3, runs, dtype=dtype)

    def bins(self) -> tuple[Tensor, Tensor]:
        return self.episode_bins.tensor, self.step_bins.tensor

    def count_step(self, reward: Tensor, td_error: Tensor, fall: Tensor | None) -> None:
        error = td_error.detach().to(self.td_sum.dtype)
        size = error.abs()
        self.td_sum, self.td_abs = self.td_sum + error, self.td_abs + size
        self.td_square = self.td_square + error * error
        self.td_max = torch.where(size > self.td_max, size, self.td_max)
        self.episode_return = self.episode_return + reward
        if fall is not None:
            self.episode_falls = self.episode_falls + fall

    def count_episode(self, length: Tensor, clock: Clock) -> None:
        self.episodes, self.returns = self.episodes + 1, self.returns + self.episode_return
        self.lengths, self.falls = self.lengths + length, self.falls + self.episode_falls
        final = clock.count(self.unit) > self.final_from
        self.final_returns = torch.where(final, self.final_returns + self.episode_return, self.final_returns)
        self.final_episodes = torch.where(final, self.final_episodes + 1, self.final_episodes)
        self.forget_episode()

    def forget_episode(self) -> None:
        self.zero("episode_return", "episode_falls")

    def close_if_due(self, clock: Clock, rates: Callable[[], list[Tensor]]) -> None:
        def close() -> None:
            rest = [*(getattr(self, name) for name in TD_SUMS), clock.steps - self.steps_before, *rates()]
            self.step_bins[self.closed] = torch.stack([entry.detach().float() for entry in rest], -1)
            self.episode_bins[self.closed] = torch.stack(
                [getattr(self, name) for name in EPISODE_COLUMNS], -1
            )
            self.zero(*EPISODE_COLUMNS, *TD_SUMS)
            self.closed, self.steps_before = self.closed + 1, clock.steps
            self.edge = self.edges[self.closed]

        when(clock.count(self.unit) >= self.edge, close)

    def fit_budget(self) -> None:
        """Carry on from sums that were saved under a shorter budget, whose last tenth began earlier."""
        edges = self.edges.tensor
        start = last_tenth(int(edges[-1]))
        self.edge = edges[self.closed.clamp(0, len(edges) - 1)]
        if int(self.final_from[0]) != start:
            inside = self.episode_bins.tensor[:, 1:][:, edges[:-1] >= start].sum(1)
            self.final_episodes, self.final_returns = inside[:, 0], inside[:, 1]
            self.final_from = torch.full_like(self.final_from, start)


def last_tenth(budget: int) -> int:
    """Return the count after which the last tenth of a budget begins."""
    return budget * 9 // 10
