"""What a fixed policy is worth: on a model, by playing it, or from a log."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from rich.console import RenderableType

from torch_sarsa.api.answers import GainAnswer
from torch_sarsa.api.relearning import can_learn_again, learned_from
from torch_sarsa.api.results import Results
from torch_sarsa.api.solving import solve
from torch_sarsa.api.sources import task_and_policies
from torch_sarsa.engine.calls import name_of
from torch_sarsa.envs.files.text import listed
from torch_sarsa.envs.logs.task import LogTask
from torch_sarsa.envs.model.mdp import Floats
from torch_sarsa.envs.policy.reading import Fixed, Pairs, read_policy
from torch_sarsa.envs.task import Task
from torch_sarsa.envs.wrapped import Continuing
from torch_sarsa.errors import InputError
from torch_sarsa.machine.torch_defaults import with_own_defaults
from torch_sarsa.offline.estimates import LogEstimate, fitted_value, weighted_value
from torch_sarsa.reports.notebook import html
from torch_sarsa.reports.text import estimate, number, plain, table
from torch_sarsa.scoring.episodes import OVERRULED, play_episodes
from torch_sarsa.scoring.statistics import FEWEST_RUNS, Spread
from torch_sarsa.settings.combine import NO_DISCOUNT
from torch_sarsa.settings.options import checked
from torch_sarsa.settings.parsers import whole
from torch_sarsa.settings.stored import Stored
from torch_sarsa.settings.wording import count
from torch_sarsa.study.defaults import default_gamma
from torch_sarsa.values.ordinary import OneRun

# How many episodes are played by default, on a simulator and on a live environment.
EPISODES, LIVE_EPISODES, MOST_EPISODES = 1000, 100, 100_000_000
# The steps over which a played policy's reward is averaged.
LONG_RUN = 10_000
Item = TypeVar("Item")
LOGGED = "logged"
# The share of a value that a time limit may cut off without a word.
NEGLIGIBLE = 1e-3


class Estimate(NamedTuple):
    """A number and its 95% interval. An end that nothing supports is infinite."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What a policy is worth, as `evaluate` returns it. Its value is the discounted return from the start.

    Attributes:
        mean, low, high: the value, and the two ends of its 95% interval.
        exact: whether the value is exact.
        policy, env, gamma: the names of the policy and the task, and the discount.
        method: how the value was found: `exact`, `sampled model`, `played` or `log`.
        estimates: a dict with the `value` and the undiscounted `return` within the time limit. From a log, the
            second is the value by `importance sampling`. Each has a `mean`, `low` and `high`.
        average_reward: whether the value is the gain instead: the reward per step in the long run.
        episodes: how many were played or logged.
        effective_size: how many episodes the importance weights are worth.
        notes: what the numbers leave out, in sentences.
        against, difference: the `Evaluation` of the second policy, and that of this one less the second.
    """

    policy: str
    env: str
    gamma: float
    method: str
    estimates: Mapping[str, Estimate]
    average_reward: bool = False
    episodes: int | None = None
    effective_size: float | None = None
    notes: list[str] = field(default_factory=list)
    against: "Evaluation | None" = None
    difference: "Evaluation | None" = None

    @property
    def mean(self) -> float:
        return self.estimates["value"].mean

    @property
    def low(self) -> float:
        return self.estimates["value"].low

    @property
    def high(self) -> float:
        return self.estimates["value"].high

    @property
    def exact(self) -> bool:
        return self.method == "exact"

    @property
    def measure(self) -> str:
        return "reward per step" if self.average_reward else f"value at γ {self.gamma:g}"

    def summary(self) -> dict[str, Any]:
        """Return what `eval --json` prints. A number that is not finite is None."""
        estimates = {
            name: {end: x if math.isfinite(x) else None for end, x in each._asdict().items()}
            for name, each in self.estimates.items()
        }
        others = {
            name: other and other.summary()
            for name in ("against", "difference")
            for other in [vars(self)[name]]
        }
        return vars(self) | estimates["value"] | {"exact": self.exact, "estimates": estimates} | others

    def shown(self, name: str) -> tuple[str, str]:
        """Return an estimate and its interval as text."""
        mean, low, high = self.estimates[name]
        if self.exact or not math.isfinite(high - low):
            return f"{mean + 0.0:.7g}" if mean == mean else "–", "exact" if self.exact else "unknown"
        return estimate(mean, low, high)

    def text(self) -> list[RenderableType]:
        """Return what `eval` prints."""
        parts, episodes = self._parts, count(self.episodes or 0, "episode")
        how = {"played": f"{episodes} played", "log": f"{episodes} logged", "exact": "its model"}
        titles = {"value": self.measure + ", by a fitted model" * (self.method == "log")}
        titles |= {"return": "undiscounted return", "importance sampling": "the same by importance sampling"}
        rows = [
            [each.policy * (name == "value"), titles[name], *each.shown(name)]
            for each in parts
            for name in each.estimates
        ]
        notes = [
            f"The importance weights of {each.policy} are worth {number(each.effective_size)} of the episodes."
            for each in parts[:2]
            if each.effective_size is not None
        ]
        notes += dict.fromkeys(note for each in parts for note in each.notes)
        title = plain(f"{self.env}, from {how.get(self.method, 'a sampled model')}", "bold")
        return [title, table(["policy", "", "mean", "95% interval"], rows, left=2), *map(plain, notes)]

    @property
    def _parts(self) -> "list[Evaluation]":
        return [each for each in (self, self.against, self.difference) if each]

    def _repr_html_(self) -> str:
        return html(self.text())

    def __repr__(self) -> str:
        parts = self._parts
        values = "; ".join("{} {} ({})".format(each.policy, *each.shown("value")) for each in parts)
        notes = dict.fromkeys(note for each in parts for note in each.notes)
        return "\n".join([f"<Evaluation on {self.env}, {self.measure}: {values}>", *notes])


@with_own_defaults
def evaluate(
    env: Any,
    policy: Any,
    gamma: float | None = None,
    *,
    against: Any = None,
    episodes: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Evaluation:
    """Return what a policy is worth: exactly where the task has a model, and otherwise with a 95% interval.

    Args:
        env: any task of `train`, or a log.
        policy: `"random"`; a result, an answer, a run folder or an exported file; one action for all states;
            [S] actions; [S, A] probabilities; a dict by state; or a function of the state. With a log,
            `"logged"` is the behaviour that it records.
        gamma: the discount. By default, the one that `train` uses on this task.
        against: a second policy to compare it with, on the same episodes or random numbers.
        episodes: play this many episodes, even on a model. By default 1,000, or 100 in a live environment.
        options: those that shape the task, such as `env_args`, `max_episode_steps`, `live`, `horizon` and
            `average_reward`.
    """
    task, sources = task_and_policies(env, options, [policy] if against is None else [policy, against], gamma)
    learned = learned_from(task, policy) if isinstance(against, str | None) else None
    gamma = learned.gamma if learned and gamma is None else gamma
    gamma, seed = checked("gamma", default_gamma(task) if gamma is None else gamma), checked("seed", seed)
    if (long_run := "average_reward" in task.ending) and gamma != 1:
        raise InputError(NO_DISCOUNT)
    if isinstance(task, LogTask):
        if episodes is not None:
            raise InputError(f"{task.name} is a log, in which no episodes can be played.")
        if learned and learned.gamma == gamma and against in (None, LOGGED):
            found = _held_out(task, gamma, *learned.estimates())[: 3 if against else 1]
        else:
            found = _from_log(task, sources, gamma)
    elif task.unwrapped.model and episodes is None:
        found = _on_model(task, [read_policy(each, task) for each in sources], gamma)
    else:
        usual = (LIVE_EPISODES if task.live else EPISODES) // (10 if long_run else 1)
        count = checked("episodes", usual if episodes is None else episodes, whole(1, MOST_EPISODES))
        found = _by_playing(task, [read_policy(each, task) for each in sources], gamma, count, seed)
    names = [_name(each) for each in sources]
    names = ["policy", "against"] if names[:1] == names[1:] else names
    own, *others = (
        Evaluation(name, task.name, gamma, average_reward=long_run, **each)
        for name, each in zip([*names, "difference"], found, strict=False)
    )
    return replace(own, against=others[0], difference=others[1]) if others else own


def held_out_text(results: Results) -> Iterator[RenderableType]:
    """Yield what each setting's greedy policy is worth, if it was trained on a log."""

    rows, doubts = [], list[str]()
    for result in results:
        record = result.record
        if record.study.replays and record.scored and can_learn_again(record):
            found = evaluate(record.study.task, result, against=LOGGED)
            parts = [each.shown("value") for each in (found, found.against, found.difference) if each]
            rows.append([result.label, *("unknown" if y == "unknown" else f"{x} ({y})" for x, y in parts)])
            doubts += found.notes[1:]
    if rows:
        yield plain("\nValue of the start, with its 95% interval", "bold")
        yield table(["greedy policy of", "held out", "logged behaviour", "difference"], rows)
        yield from map(plain, dict.fromkeys(doubts))


def _name(source: Any) -> str:
    if isinstance(source, Stored):
        return source.source
    if callable(source):
        return "policy" if isinstance(source, OneRun) else name_of(source).strip("<>")
    text = str(source) if isinstance(source, str) or hasattr(source, "__fspath__") else "policy"
    return text if len(text) <= 40 else f"{text[:37]}..."


def _on_model(task: Task, policies: Sequence[Fixed], gamma: float) -> list[dict[str, Any]]:
    answers = [solve(task, gamma, policy=policy) for policy in policies]
    numbers: list[dict[str, Any]] = [
        {"value": x.gain}
        if isinstance(x, GainAnswer)
        else {"value": x.start_value, "return": x.policy_return}
        for x in answers
    ]
    numbers = [{name: math.nan if x is None else x for name, x in each.items()} for each in numbers]
    numbers += [{name: a[name] - b[name] for name in a} for a, b in pairwise(numbers)]
    sampled, found = answers[0].estimated, []
    for each in numbers:
        notes = ["The model was sampled, so these are estimates, with no interval."] * sampled
        if not math.isfinite(each["value"]):
            notes.append(
                "A policy may never end, so at γ 1 it has no finite value. Its return has a time limit."
            )
        estimates = {
            name: Estimate(x, *((-math.inf, math.inf) if sampled else (x, x))) for name, x in each.items()
        }
        found.append(
            {"method": "sampled model" if sampled else "exact", "estimates": estimates, "notes": notes}
        )
    return found


def _by_playing(
    task: Task, policies: Sequence[Fixed], gamma: float, count: int, seed: int
) -> list[dict[str, Any]]:
    if isinstance(task, Continuing):
        inner = replace(task.inner, limit=LONG_RUN) if task.model else task.inner
        task = replace(task, limit=LONG_RUN, inner=inner)
    played = [play_episodes(task if callable(x) else task.frozen(), x, gamma, count, seed) for x in policies]
    note = (
        f"Played episodes stop at the time limit of {task.limit:,} steps, and later rewards are not counted."
    )
    samples = [{"value": each.value, "return": each.total} for each in played]
    if isinstance(task, Continuing):
        samples = [{"value": each.total / each.length} for each in played]
        note = f"Each episode gives the mean reward of its first {LONG_RUN:,} steps."
    notes = [note] * any(each.lost > NEGLIGIBLE for each in played)
    if overruled := max(each.overruled for each in played):
        notes.append(OVERRULED.format(overruled))
    largest = float(np.abs(model.reward).max()) if (model := task.unwrapped.model) else 0.0
    found = []
    for first, *other in _singly_and_paired(samples):
        reach = {
            name: max(largest, *(max(each[name].max(), -each[name].min()) for each in (first, *other)))
            for name in first
        }
        estimates = {
            name: _mean_of(x - other[0][name] if other else x, reach[name]) for name, x in first.items()
        }
        found.append({"method": "played", "estimates": estimates, "episodes": count, "notes": notes})
    return found


def _singly_and_paired(items: list[Item]) -> list[list[Item]]:
    return [items] if len(items) == 1 else [items[:1], items[1:], items]


def _mean_of(samples: Floats, reach: float) -> Estimate:
    """Where most episodes agree exactly, a rare one may still be as far off as `reach`, the size of a return."""
    mean = float(samples.mean())
    if len(samples) < FEWEST_RUNS or not 0 < reach < math.inf:
        return Estimate(mean, -math.inf, math.inf)
    (x := samples / reach).sort()
    agreed, ends = 2 * np.count_nonzero(x == x[len(x) // 2]) > len(x), (x[0], x[-1])
    x -= mean / reach
    spread = Spread(np.array(len(x)), np.array(mean / reach), np.square(x, x).sum(), *ends)
    low, high = spread.interval(-math.inf, math.inf, float(agreed))
    return Estimate(mean, float(low * reach), float(high * reach))


def _held_out(task: LogTask, gamma: float, own: LogEstimate, difference: LogEstimate) -> list[dict[str, Any]]:
    note = "The policy was learned from this log. So it is learned again from parts, and judged on the rest."
    return [
        {
            "method": "log",
            "estimates": {"value": Estimate(each.mean, each.low, each.high)},
            "episodes": len(task.log.first),
            "notes": list(filter(None, [note, own.doubt])),
        }
        for each in (own, fitted_value(task.log, None, gamma), difference)
    ]


def _from_log(task: LogTask, sources: Sequence[Any], gamma: float) -> list[dict[str, Any]]:
    log, tables, by_position = task.log, list[Floats | None](), list[str]()
    for source in sources:
        if isinstance(source, str) and source == LOGGED:
            tables.append(None)
            continue
        policy = read_policy(source, task, whole=False)
        if isinstance(policy, Stored) and log.shares_steps(policy.about.get("log")):
            raise InputError(
                f"{policy.source} was learned from steps of this log, which would overrate it. Use the estimate "
                "that solve or train gives, or learn from one part of log.split() and evaluate on the other."
            )
        if isinstance(policy, Stored) and policy.source == "array" and not log.defaults:
            by_position = [
                f"An array is read in the order of log.states, and of log.actions: {listed(log.actions)}."
            ]
        tables.append(
            policy.arrays["probabilities"] if isinstance(policy, Stored) else Pairs.of(task).evenly()
        )
    found = []
    for chances, *other in _singly_and_paired(tables):
        fitted, weighted = (value(log, chances, gamma, *other) for value in (fitted_value, weighted_value))
        both = {"value": fitted, "importance sampling": weighted}
        doubts = {"the fitted model": fitted.doubt, "importance sampling": weighted.doubt}
        notes = [f"By {how}: {doubt[0].lower()}{doubt[1:]}" for how, doubt in doubts.items() if doubt]
        if max(fitted.low, weighted.low) > min(fitted.high, weighted.high):
            notes.append("The two estimates disagree. Perhaps the states leave out something that matters.")
        estimates = {name: Estimate(each.mean, each.low, each.high) for name, each in both.items()}
        sizes = {"episodes": len(log.first), "effective_size": weighted.effective_size}
        found.append({"method": "log", "estimates": estimates, **sizes, "notes": notes + by_position})
    return found
