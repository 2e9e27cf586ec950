"""A task's model as one safetensors file, which also serves as ENV."""

import json
import os
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.envs.task import ModelTask
from torch_sarsa.errors import InputError


def is_model_file(env: object) -> bool:
    return isinstance(env, str | os.PathLike) and Path(env).suffix == ".safetensors"


def model_bytes(name: str, model: MDP) -> bytes:
    arrays, description = model.to_saved()
    return save(arrays, {"model": json.dumps({"name": name, **description})})


def read_model(path: str | os.PathLike[str]) -> ModelTask:
    try:
        with safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})["model"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        name = str(description["name"])
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"Cannot read a model from {path}: {error}") from None
    return ModelTask.of(name, MDP.from_saved(arrays, description))
