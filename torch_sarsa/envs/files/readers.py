"""From the name of a file to the task in it."""

from collections.abc import Mapping
from pathlib import Path

from torch_sarsa.envs.files import grid_map, sheet
from torch_sarsa.envs.files.other_formats import refuse_other_format
from torch_sarsa.envs.files.text import read_text
from torch_sarsa.envs.files.transition_table import EXPECTED_COLUMNS, columns_named, read_transition_table
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.envs.task import ModelTask, Task
from torch_sarsa.errors import InputError

MAP, TABLE = "grid map", "transition table"
# What a file usually holds, by its suffix. Its contents have the last word.
READERS = {".txt": MAP, ".lay": MAP, ".map": MAP, ".csv": TABLE, ".tsv": TABLE}
_MAX_MEGABYTES = {MAP: grid_map.MAX_MEGABYTES, TABLE: sheet.MAX_MEGABYTES}


def file_task(path: Path, env_args: Mapping[str, object]) -> Task:
    return ModelTask.of(path.name, *_read(path, env_args))


def _read(path: Path, env_args: Mapping[str, object]) -> tuple[MDP, list[str]]:
    if (usual := READERS.get(path.suffix.lower())) is None:
        if path.is_file():
            refuse_other_format(path)
        raise InputError(
            f"Cannot read {path}: a grid map must end in .txt, .lay or .map, and a transition table in .csv or .tsv."
        )
    text = read_text(path, usual, _MAX_MEGABYTES[usual])
    if columns_named(path, text) >= (1 if usual == TABLE else 3):
        return read_transition_table(path, text, env_args)
    refuse_other_format(path, text)
    try:
        return grid_map.read_grid_map(path, text, env_args)
    except InputError as error:
        if usual == MAP or "legend" in env_args:
            raise
        reason = f"{path} has no header row that names its columns, so it was read as a grid map."
        raise InputError(f"{reason} ({EXPECTED_COLUMNS})\n{error}") from None
