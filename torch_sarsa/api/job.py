"""Carries a planned job through: training, what is shown meanwhile, and the reports at its end."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console

from torch_sarsa.api.results import Results
from torch_sarsa.api.task_results import TaskResults
from torch_sarsa.engine.waiting import importing_meanwhile
from torch_sarsa.envs.observed.first_seen import FirstSeen
from torch_sarsa.errors import InputError, Interrupted, Stopped
from torch_sarsa.jobs.comparison import findings
from torch_sarsa.jobs.monitor import Log
from torch_sarsa.jobs.ranks import join_ranks
from torch_sarsa.jobs.signals import Signals
from torch_sarsa.jobs.trainer import Progress, Saving, Trainer
from torch_sarsa.learners.build import LearnerFactory
from torch_sarsa.reports.text import command, console
from torch_sarsa.settings.options import CODE_OPTIONS
from torch_sarsa.storage.files import reason
from torch_sarsa.storage.folder import Folder
from torch_sarsa.storage.manifest import Manifest
from torch_sarsa.storage.study_file import study_text
from torch_sarsa.storage.task_list import task_folders
from torch_sarsa.study.study import Study
from torch_sarsa.study.tasks import TaskName, task_columns

if TYPE_CHECKING:
    from torch_sarsa.reports.tensorboard_log import TensorBoardLog


class Part(NamedTuple):
    """One task of a job, ready to train. `earlier_study` is the text of its study file before it was resumed."""

    manifest: Manifest
    factories: list[LearnerFactory]
    checkpoint_seconds: float
    earlier_study: str = ""


class Job(ExitStack):
    """Holds the ranks, and the folder's lock and the signals once there is a folder, until it is left."""

    def __init__(self, distributed: bool, progress: bool | Console) -> None:
        super().__init__()
        self.ranks, self.signals = self.enter_context(closing(join_ranks(distributed))), Signals()
        self._screen = None
        if progress and self.ranks.leads:
            self._screen = console(stderr=True) if progress is True else progress

    def share_out(self, *studies: Study) -> None:
        """Take this rank's device, and refuse what several ranks cannot do together."""
        self.ranks.take(studies[0].settings[0].device)
        growing = [study.task.name for study in studies if isinstance(study.task.states, FirstSeen)]
        if self.ranks.size > 1 and growing:
            raise InputError(
                f"{growing[0]} gives rows to observations as they are first seen, which several processes "
                "cannot agree on. Train it in one process."
            )

    def hold_signals(self) -> None:
        self.enter_context(self.signals.held())

    def run(self, parts: Sequence[Part], names: Sequence[TaskName], out: Path | None) -> Results:
        """Train each task in turn. A job of one task has no `names`."""
        if out is None:
            return _joined(names, [self._train(part, None, None) for part in parts], None)
        manifests, folders = [part.manifest for part in parts], task_folders(out, names)
        with _saying_how_to_resume(out, manifests, names), importing_meanwhile(self._needed_later(manifests)):
            logs = self._open_logs(parts, folders, names) if self.ranks.leads else [None] * len(parts)
            trained = [self._in_folder(*each, out) for each in zip(parts, folders, logs, strict=True)]
            results = _joined(names, trained, out)
            if isinstance(results, TaskResults) and self.ranks.leads:
                from torch_sarsa.reports.folder_reports import write_task_reports

                with self.signals.at_once():
                    write_task_reports(out, results.records, results.drawn(), results.summary())
        return results

    def _needed_later(self, manifests: Sequence[Manifest]) -> list[str]:
        """Return the slow imports of a saved job, in pieces that are no longer than a kernel's compiling."""
        exact = any(each.score and each.study.task.model is not None for each in manifests)
        drawing = [
            f"matplotlib{part}" for part in ("", ".patches", ".text", ".collections", ".axes", ".figure")
        ]
        drawing.append("torch_sarsa.reports.folder_reports")
        return ["torch_sarsa.exact.score"] * exact + drawing * self.ranks.leads

    def _open_logs(
        self, parts: Sequence[Part], folders: Sequence[Folder], names: Sequence[TaskName]
    ) -> "Sequence[TensorBoardLog | None]":
        """Also save the plan of every task, so that a new budget holds for those that a stop keeps from beginning."""
        from torch_sarsa.reports.tensorboard_log import TensorBoardLog

        logs = [
            TensorBoardLog(folder.path, manifest.study, manifest.first_labels or manifest.study.labels, task)
            for (manifest, *_), folder, task in zip(parts, folders, task_columns(names) or [{}], strict=True)
        ]
        for part, folder in zip(parts, folders, strict=True):
            folder.write(part.manifest)
            folder.write_study(study_text(part.manifest), part.earlier_study)
        return logs

    def _in_folder(self, part: Part, folder: Folder, log: "TensorBoardLog | None", out: Path) -> Results:
        manifest = part.manifest
        results = self._train(part, Saving(folder, part.checkpoint_seconds, self.signals, log or Log()), out)
        with self.signals.at_once():
            if manifest.findings is None:
                with self._bar("Fresh runs") as moved:
                    manifest.findings = findings(manifest, results.records, self.ranks, moved)
            if log:
                from torch_sarsa.reports.folder_reports import write_reports

                folder.write(manifest)
                write_reports(folder.path, results.records, results.summary(), manifest.rank_by, log)
        return results

    def _train(self, part: Part, saving: Saving | None, out: Path | None) -> Results:
        manifest = part.manifest
        if self._screen:
            from torch_sarsa.reports.progress import announce

            announce(self._screen, manifest.study, {entry.engine for entry in manifest.entries}, out)
        with self._bar("Training") as moved:
            records = Trainer(manifest, part.factories, self.ranks, saving, moved).run()
        return Results(manifest, records, saving.folder.path if saving else None)

    def _bar(self, title: str) -> AbstractContextManager[Progress | None]:
        if not self._screen:
            return nullcontext()
        from torch_sarsa.reports.progress import bar

        return bar(title)


def _joined(names: Sequence[TaskName], parts: Sequence[Results], out: Path | None) -> Results:
    return TaskResults(names, parts, out) if names and parts[0] else parts[0]


@contextmanager
def _saying_how_to_resume(out: Path, job: Sequence[Manifest], names: Sequence[TaskName]) -> Iterator[None]:
    how = how_to_resume(out, [manifest.study for manifest in job], names)
    try:
        yield
    except Interrupted as stop:
        stop.args = (f"Stopped and saved. {how}",)
        raise
    except InputError as error:
        if any(entry.file for manifest in job for entry in manifest.entries):
            error.args = (f"{error}\nThe last checkpoint is whole. {how}",)
        raise
    except (Stopped, OSError) as error:
        cause = error if isinstance(error, Stopped) else f"Cannot write to {out}: {reason(error)}."
        raise Stopped(f"{cause} The last checkpoint is whole. {how}") from error


def how_to_resume(path: Path, studies: Sequence[Study], names: Sequence[TaskName]) -> str:
    words: list[object] = ["resume", path.absolute() if str(path).startswith("-") else path]
    for option in CODE_OPTIONS:
        if own := dict.fromkeys(row[option] for row in studies[0].described if ":" in str(row[option])):
            words += [f"--{option}", ",".join(own)]
    for name, code in (studies[0].described[0]["metrics"] or {}).items():
        words += ["--metric", f"{name}={code}"]
    positions = [name.position for name in names] or [0]
    sources = {
        at: study.source for at, study in zip(positions, studies, strict=True) if study.own_env
    }.values()
    if not (unnamed_env := None in sources):
        words += [word for source in sources for word in ("--env", source)]
    if unnamed_env or any("__main__:" in w or "<" in w for w in map(str, words[2:])):
        options = dict.fromkeys(str(word)[2:].replace("metric", "metrics") for word in words[2::2])
        named = "".join(f", {option}=..." for option in options)
        named += ", env=..." * unnamed_env
        return f"To carry on, name your own code again:\n  torch_sarsa.resume({str(path)!r}{named})"
    return f"To carry on:\n  {command('torch-sarsa', *words)}"
