"""Carries a planned job through: training, what is shown meanwhile, and the reports at its end."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from rich.console import Console

from torch_sarsa.api.results import Results
from torch_sarsa.envs.observed.first_seen import FirstSeen
from torch_sarsa.envs.task import Task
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
from torch_sarsa.study.study import Study


class Job(ExitStack):
    """Holds the ranks, and the folder's lock and the signals once there is a folder, until it is left."""

    def __init__(self, distributed: bool, progress: bool | Console) -> None:
        super().__init__()
        self.ranks, self.signals = self.enter_context(closing(join_ranks(distributed))), Signals()
        self._screen = None
        if progress and self.ranks.leads:
            self._screen = console(stderr=True) if progress is True else progress

    def check_can_share(self, task: Task) -> None:
        if self.ranks.size > 1 and isinstance(task.states, FirstSeen):
            raise InputError(
                f"{task.name} gives rows to observations as they are first seen, which several processes "
                "cannot agree on. Train it in one process."
            )

    def hold_signals(self) -> None:
        self.enter_context(self.signals.held())

    def in_memory(self, manifest: Manifest, factories: list[LearnerFactory]) -> Results:
        return self._train(manifest, factories, None)

    def in_folder(
        self,
        manifest: Manifest,
        factories: list[LearnerFactory],
        folder: Folder,
        checkpoint_seconds: float,
        earlier_study: str = "",
    ) -> Results:
        with _saying_how_to_resume(folder, manifest):
            log = None
            if self.ranks.leads:
                from torch_sarsa.reports.tensorboard_log import TensorBoardLog

                log = TensorBoardLog(
                    folder.path, manifest.study, manifest.first_labels or manifest.study.labels
                )
                folder.write(manifest)
                folder.write_study(study_text(manifest), earlier_study)
            saving = Saving(folder, checkpoint_seconds, self.signals, log or Log())
            results = self._train(manifest, factories, saving)
            with self.signals.at_once():
                if manifest.findings is None:
                    with self._bar("Fresh runs") as moved:
                        manifest.findings = findings(manifest, results.records, self.ranks, moved)
                if log:
                    from torch_sarsa.reports.folder_reports import write_reports

                    folder.write(manifest)
                    write_reports(folder.path, results.records, results.summary(), manifest.rank_by, log)
        return results

    def _train(self, manifest: Manifest, factories: list[LearnerFactory], saving: Saving | None) -> Results:
        out = saving.folder.path if saving else None
        if self._screen:
            from torch_sarsa.reports.progress import announce

            announce(self._screen, manifest.study, {entry.engine for entry in manifest.entries}, out)
        with self._bar("Training") as moved:
            return Results(manifest, Trainer(manifest, factories, self.ranks, saving, moved).run(), out)

    def _bar(self, title: str) -> AbstractContextManager[Progress | None]:
        if not self._screen:
            return nullcontext()
        from torch_sarsa.reports.progress import bar

        return bar(title)


@contextmanager
def _saying_how_to_resume(folder: Folder, manifest: Manifest) -> Iterator[None]:
    how = how_to_resume(folder.path, manifest.study)
    try:
        yield
    except Interrupted as stop:
        stop.args = (f"Stopped and saved. {how}",)
        raise
    except InputError as error:
        if any(entry.file for entry in manifest.entries):
            error.args = (f"{error}\nThe last checkpoint is whole. {how}",)
        raise
    except (Stopped, OSError) as error:
        cause = error if isinstance(error, Stopped) else f"Cannot write to {folder.path}: {reason(error)}."
        raise Stopped(f"{cause} The last checkpoint is whole. {how}") from error


def how_to_resume(path: Path, study: Study) -> str:
    words: list[object] = ["resume", path.absolute() if str(path).startswith("-") else path]
    for option in CODE_OPTIONS:
        if own := [
            name for name in dict.fromkeys(row[option] for row in study.described) if ":" in str(name)
        ]:
            words += [f"--{option}", ",".join(own)]
    unnamed_env = study.own_env and not study.source
    if study.own_env and study.source:
        words += ["--env", study.source]
    if unnamed_env or any("__main__:" in w or "<" in w for w in map(str, words[2:])):
        named = "".join(f", {word[2:]}=..." for word in map(str, words[2::2]))
        named += ", env=..." * unnamed_env
        return f"To carry on, name your own code again:\n  torch_sarsa.resume({str(path)!r}{named})"
    return f"To carry on:\n  {command('torch-sarsa', *words)}"
