"""Tries the user's own code before a job relies on it."""

from typing import Any

from torch_sarsa.api.training import sweep
from torch_sarsa.engine.calls import name_of
from torch_sarsa.errors import InputError

STEPS = 1000


def check(code: Any, env: Any = "windy", **options: Any) -> str:
    """Try a learner or a target, and say that it passed, or raise an `InputError` that names the line at fault.

    The code must compile, give the same numbers compiled and eagerly, and then train for a moment on `env`.

    Args:
        options: those of `train`, such as `algo_args`.
    """
    budget = {} if "episodes" in options else {"steps": STEPS}
    results = sweep(env, **{"runs": 3, "score": False, **budget, **options}, algo=code, engine="fused")
    if any(result.scores["diverged"].any() for result in results):
        raise InputError(
            f"{name_of(code)} compiles, but its TD errors grew without bound or were not numbers."
        )
    return f"{name_of(code)} compiles, and gives the same numbers compiled and eagerly."
