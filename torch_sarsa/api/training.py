"""Train, resume and load."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from torch_sarsa.analysis.record import Record, collect
from torch_sarsa.api.job import Job, how_to_resume
from torch_sarsa.api.results import Result, Results
from torch_sarsa.errors import InputError
from torch_sarsa.jobs.unfinished import so_far
from torch_sarsa.learners.build import LearnerFactory
from torch_sarsa.scoring.batch_results import Tensors
from torch_sarsa.scoring.greedy import GreedyScorer
from torch_sarsa.settings.options import Handling, checked
from torch_sarsa.settings.parsers import flag
from torch_sarsa.storage.checkpoints import check_can_rank, lowest_budget
from torch_sarsa.storage.folder import Folder, new_folder_under
from torch_sarsa.storage.manifest import Entry, Manifest, fingerprint
from torch_sarsa.storage.resuming import prepare_to_resume, with_code
from torch_sarsa.storage.study_file import study_text, with_study_file
from torch_sarsa.study.plan import learner_factories, plan
from torch_sarsa.study.study import make_study

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class NewFolderIn:
    """As `out`: a new folder in this one, named after the task and the time."""

    parent: Path


def train(env: Any = None, *, config: PathLike | None = None, **options: Any) -> Result:
    """Train one setting for many runs, and return its result. Nothing is written unless `out` is given.

    Args:
        env: a built-in name (`cliff` by default), a Gymnasium id, a `.txt` grid map, a `.csv` transition table,
            an `MDP`, a `gymnasium.Env`, or a function that makes one.
        options: those of `sweep`, each with a single value.
    """
    return _start(env, config, options, single=True)[0]


def sweep(env: Any = None, *, config: PathLike | None = None, **options: Any) -> Results:
    """Train every combination of the options that are given as lists.

    Args:
        config: a TOML study file, which the other arguments override. Code that it names runs only with
            `allow_code=True`.
        options: every option of `torch-sarsa train`, such as `algo`, `alpha`, `episodes`, `runs` and `out`; also
            `progress=True` to show the settings and a progress bar, and `distributed=True` to share the runs
            among the processes of `torchrun`, of which only rank 0 gets the results.
    """
    return _start(env, config, options, single=False)


def load(
    path: PathLike,
    *,
    env: Any = None,
    algo: Any = None,
    policy: Any = None,
    values: Any = None,
    features: Any = None,
) -> Results:
    """Open a run folder, running no code that it names. Give that code again where it is needed.

    A job that has not finished opens as far as it got, which the `progress` of the results says.
    """
    folder = Folder(Path(path))
    manifest, batches = folder.read_whole()
    advice = how_to_resume(folder.path, manifest.study)
    given = {"env": env, "algo": algo, "policy": policy, "values": values, "features": features}
    study = manifest.study = with_code(manifest.study, given, required=False)
    if not batches:
        raise InputError(f"{path} is not finished, and has saved no checkpoint yet. {advice}")
    if manifest.findings is None:
        own_env = study.own_env and env is None and study.task.model is None
        own_values = any(each.lacks_values for each in study.settings)
        score = manifest.score and not own_env and not own_values
        return Results(*so_far(manifest, batches, score, advice), folder.path)
    scorer, records = GreedyScorer(manifest.study), dict[int, Record]()
    scorer.best_return = manifest.findings["best_return"]
    for number, tensors in enumerate(batches):
        collect(manifest, scorer, records, number, tensors)
    return Results(manifest, [records[index] for index in sorted(records)], folder.path)


def resume(
    path: PathLike,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    alpha: float | None = None,
    env: Any = None,
    algo: Any = None,
    policy: Any = None,
    values: Any = None,
    features: Any = None,
    checkpoint_seconds: float | None = None,
    progress: bool | Console = False,
    distributed: bool = False,
) -> Results:
    """Finish an interrupted run folder, or give its runs a new total of `episodes` or `steps`.

    The total may be lower than before, so long as no run has passed it.

    Args:
        alpha: a new, constant step size for the extension.
        env, algo, policy, values, features: the user's own code, which must be named again.
    """
    folder = Folder(Path(path))
    code = {"env": env, "algo": algo, "policy": policy, "values": values, "features": features}
    batches: list[Tensors] = []  # Only the leading rank reads them.
    with Job(distributed, progress) as job:

        def open_folder() -> tuple[Manifest, int]:
            folder.check_is_run()
            job.enter_context(folder.locked())
            saved, batches[:] = folder.read_whole()
            return saved, lowest_budget(saved, batches)

        def make_ready() -> tuple[list[LearnerFactory], Handling]:
            job.check_can_share(manifest.study.task)
            factories = prepare_to_resume(manifest, code, episodes, steps, alpha, lowest)
            return factories, Handling.take_from({"checkpoint_seconds": checkpoint_seconds})

        def check_budget() -> None:
            check_can_rank(manifest, batches)
            keep = manifest.keep_tables
            plan(
                manifest.study,
                factories,
                keep_tables=keep,
                out=folder.path,
                memory=None,
                ranks=job.ranks.size,
            )

        manifest, lowest = job.ranks.announce(open_folder)
        earlier_study = study_text(manifest)
        factories, handling = job.ranks.each(make_ready)
        if episodes or steps:
            job.ranks.announce(check_budget)
        batches.clear()  # Their files are about to be replaced.
        job.hold_signals()
        return job.in_folder(manifest, factories, folder, handling.checkpoint_seconds, earlier_study)


@dataclass(frozen=True)
class _Request:
    """What the user asked for, checked. The manifest has no batches yet."""

    manifest: Manifest
    factories: list[LearnerFactory]
    handling: Handling
    out: Path | NewFolderIn | None

    @classmethod
    def read(cls, options: dict[str, Any], config: PathLike | None, single: bool) -> "_Request":
        options = {name: value for name, value in options.items() if value is not None}
        default_out = options.pop("out") if isinstance(options.get("out"), NewFolderIn) else None
        allow_code = checked("allow_code", options.pop("allow_code", False), flag)
        options, optional = (
            (options, set()) if config is None else with_study_file(config, options, allow_code)
        )
        env, out = options.pop("env", "cliff"), options.pop("out", None)
        if isinstance(env, str) and not env.strip():
            raise InputError("env is empty. Name a task, such as cliff.")
        handling = Handling.take_from(options)
        if not isinstance(out, str | os.PathLike | None):
            raise InputError(f"out must be the path of a folder, not {out!r}.")
        out = default_out if out is None else Path(out).expanduser()
        study = make_study(env, options, optional)
        if single and len(study.settings) > 1:
            raise InputError("train returns one result. For lists of values, use sweep.")
        if study.tensors and out:
            raise InputError(
                f"A run folder cannot hold {', '.join(study.tensors)} as a tensor. Leave out `out`."
            )
        manifest = Manifest(study, [], handling.keep_tables, handling.score, handling.rank_by)
        return cls(manifest, learner_factories(study), handling, out)

    def lay_out(self, job: Job, engines: list[str]) -> tuple[list[Entry], Folder | None]:
        """Plan the batches, and make the folder if they fit."""
        manifest, out, fresh = self.manifest, self.out, isinstance(self.out, NewFolderIn)
        path = out.parent if isinstance(out, NewFolderIn) else out
        if path and not fresh:
            Folder(path).check_unused()
        keep, memory = self.handling.keep_tables, self.handling.memory
        batches = plan(
            manifest.study, self.factories, keep_tables=keep, out=path, memory=memory, ranks=job.ranks.size
        )
        manifest.entries = [Entry(batch, engines[batch[0].setting]) for batch in batches]
        if path is None:
            return manifest.entries, None
        folder = Folder(new_folder_under(path, manifest.study.task.name) if fresh else path)
        job.enter_context(folder.created(manifest, made_here=fresh))
        return manifest.entries, folder


def _start(env: Any, config: PathLike | None, options: dict[str, Any], single: bool) -> Results:
    progress, distributed = options.pop("progress", False), options.pop("distributed", False)
    if single and distributed:
        raise InputError("train returns one result, which only one rank would have. Use sweep.")
    with Job(distributed, progress) as job:
        ranks = job.ranks
        request = ranks.each(lambda: _Request.read({"env": env, **options}, config, single))
        manifest, factories = request.manifest, request.factories
        ranks.each(lambda: job.check_can_share(manifest.study.task))
        engines = ranks.each(lambda: [factory.engine for factory in factories])
        if ranks.size > 1 and len(set(ranks.share(fingerprint(manifest)))) > 1:
            raise ranks.from_all(
                InputError("The processes of this job were given different options or files.")
            )
        if request.out:
            job.hold_signals()
        manifest.entries, folder = ranks.announce(lambda: request.lay_out(job, engines))
        if folder is None:
            return job.in_memory(manifest, factories)
        return job.in_folder(manifest, factories, folder, request.handling.checkpoint_seconds)
