"""From the name of a file to the task in it."""

from collections.abc import Mapping
from pathlib import Path

from torch_sarsa.envs.files.grid_map import read_grid_map
from torch_sarsa.envs.files.transition_table import read_transition_table
from torch_sarsa.envs.task import ModelTask, Task
from torch_sarsa.errors import InputError

READERS = {".txt": read_grid_map, ".csv": read_transition_table}


def file_task(path: Path, env_args: Mapping[str, object]) -> Task:
    if path.suffix.lower() not in READERS:
        raise InputError(f"Cannot read {path}: a grid map must end in .txt, and a transition table in .csv.")
    return ModelTask.of(path.name, *READERS[path.suffix.lower()](path, env_args))
