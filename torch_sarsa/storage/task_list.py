"""The folder of a job with several tasks. It lists them, and holds an ordinary run folder for each."""

import json
from collections.abc import Sequence
from pathlib import Path

from torch_sarsa.errors import InputError
from torch_sarsa.storage.files import reason, write_whole
from torch_sarsa.storage.folder import MANIFEST, STUDY, TASKS, Folder, file_name
from torch_sarsa.study.tasks import TaskName

FORMAT = 1
STUDY_TEXT = f"""\
# Each task has its own {STUDY}, in its folder. Options added here apply to them all.
tasks = "{TASKS}"
"""


def task_folders(path: Path, names: Sequence[TaskName]) -> list[Folder]:
    """Return the run folder of each task. A job of one task has no names, and is its own folder."""
    paths = [path / f"{place}-{file_name(name.label)}" for place, name in enumerate(names, start=1)]
    return [Folder(each) for each in paths or [path]]


def write_task_list(path: Path, names: Sequence[TaskName]) -> None:
    text = json.dumps({"format": FORMAT, "tasks": [name._asdict() for name in names]}, indent=2)
    try:
        write_whole(path / TASKS, f"{text}\n".encode())
        write_whole(path / STUDY, STUDY_TEXT.encode())
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {reason(error)}.") from None


def read_task_list(path: Path) -> list[TaskName]:
    """Return the names of a folder's tasks; none if it is not that of a job with several."""
    try:
        if not (path / TASKS).is_file() or (path / MANIFEST).is_file():
            return []
        document = json.loads((path / TASKS).read_bytes())
        newer = document["format"] > FORMAT
        names = [] if newer else [TaskName(**each) for each in document["tasks"]]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {reason(error)}.") from None
    except (ValueError, KeyError, TypeError):
        newer, names = False, []
    if newer:
        raise InputError(f"{path} has a newer format than this release reads. Upgrade torch-sarsa.")
    if {tuple(map(type, name)) for name in names} != {(str, str, dict, int, bool)}:
        raise InputError(f"{path} is damaged: {TASKS} cannot be read. Each task's own folder may still open.")
    return names
