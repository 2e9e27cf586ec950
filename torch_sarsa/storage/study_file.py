"""A study as a TOML file: `env`, and any option of `train` by its Python name."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from torch_sarsa.envs.files.readers import READERS
from torch_sarsa.errors import InputError, unknown
from torch_sarsa.settings.options import CODE_OPTIONS, HANDLING, OPTIONS, checked
from torch_sarsa.settings.parsers import alternatives, keywords
from torch_sarsa.settings.wording import typed
from torch_sarsa.storage.folder import MANIFEST, MODEL, Folder
from torch_sarsa.storage.manifest import Manifest
from torch_sarsa.study.study import TASK_OPTIONS

MAX_BYTES = 10 * 2**20
FILE_SUFFIXES = (*READERS, ".safetensors")


def with_study_file(
    path: str | os.PathLike[str], given: Mapping[str, Any], allow_code: bool
) -> tuple[dict[str, Any], set[str]]:
    """Return the file's options overridden by those `given`, and those that an override may leave without effect.

    Files that it names lie relative to it. Code that it names is refused, unless that is allowed or overridden.
    """
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MB, the limit for a study file.")
        written = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    options = {name.lower().replace("-", "_"): value for name, value in written.items()}
    if len(options) < len(written):
        raise InputError(f"{path} gives an option twice, in two spellings.")
    known = ["env", "out", *OPTIONS, *HANDLING]
    if strangers := [name for name in options if name not in known]:
        raise unknown("option", strangers[0], known)
    if "env" not in given and not str(options.get("env", "")).strip():
        own = " A saved run cannot name your own code." * (path.parent / MANIFEST).exists()
        raise InputError(
            f'{path} names no task.{own} Give ENV beside it, or add a line such as env = "cliff".'
        )
    if isinstance(options.get("env"), str) and options["env"].lower().endswith(FILE_SUFFIXES):
        options["env"] = path.parent / Path(options["env"]).expanduser()
    if isinstance(options.get("out"), str):
        options["out"] = path.parent / Path(options["out"]).expanduser()
    for name in ("env", *CODE_OPTIONS):
        if name not in given and not isinstance(options.get(name), Path) and ":" in str(options.get(name)):
            options[name] = _allowed(path, name, options[name], allow_code)
    if "env" not in given and options["env"] == path.parent / MODEL and (path.parent / MANIFEST).exists():
        Folder(path.parent).read()
    if "episodes" in given or "steps" in given:
        options |= {"episodes": None, "steps": None}
    for name in {"env_args", "algo_args"} & options.keys() & given.keys():
        given = {**given, name: checked(name, options[name], keywords) | checked(name, given[name])}
    optional = options.keys() - given.keys() if given.keys() & set(CODE_OPTIONS) else set()
    return options | dict(given), optional


def _allowed(path: Path, name: str, value: Any, allow_code: bool) -> Any:
    """Return an option that names code, with each `file.py:name` in it relative to the study file."""
    if not allow_code:
        raise InputError(
            f"The {name} of {path} is {value!r}. That is your own code or somebody else's, and a study file "
            f"runs none by itself. Give {name} again, or add {typed(allow_code=True)} if you trust the file."
        )
    listed = [value] if name == "env" else checked(name, value, alternatives)
    # A run folder holds no code: its study file has the names that were typed.
    base = Path() if (path.parent / MANIFEST).exists() else path.parent
    return _distinct(
        [str(base / each) if isinstance(each, str) and ".py:" in each else each for each in listed]
    )


def study_text(manifest: Manifest) -> str:
    """Return the file that repeats a job: what the user set, and each default that all its settings share."""
    study = manifest.study
    from_model = study.source is None and study.task.model is not None and not study.own_env
    options: dict[str, Any] = {"env": MODEL if from_model else study.source}
    for name in OPTIONS:
        values = [row[name] for row in study.described if row[name] not in (None, {})]
        if name == "lam" and (values or any(row.get("optimizer") for row in study.described)):
            options[name] = _distinct(["none" if row[name] is None else row[name] for row in study.described])
        elif name == "algo_args":
            keys = dict.fromkeys(key for numbers in values for key in numbers)
            swept = {key: _distinct([each[key] for each in values if key in each]) for key in keys}
            options[name] = swept or None
        elif values and (name in study.swept or values == values[:1] * len(study.described)):
            options[name] = _distinct(values)
    if from_model:
        options |= dict.fromkeys(set(TASK_OPTIONS) - {"max_episode_steps"})
    options |= {"keep_tables": manifest.keep_tables, "score": manifest.score, "rank_by": manifest.rank_by}
    notes = [
        f"# The saved run differs: its alpha was {alpha} up to {budget} {study.settings[0].unit}.\n"
        for alpha, budget in manifest.earlier_alphas
    ]
    return "".join(notes) + tomli_w.dumps(_without_none(options))


def _distinct(values: list[Any]) -> Any:
    distinct = list({repr(value): value for value in values}.values())
    return distinct[0] if len(distinct) == 1 else distinct


def _without_none(table: Mapping[str, Any]) -> dict[str, Any]:
    return {k: _without_none(v) if isinstance(v, Mapping) else v for k, v in table.items() if v is not None}
