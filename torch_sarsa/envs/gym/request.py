"""What the user has said about how to read an environment."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch_sarsa.envs.task import LiveTask


@dataclass(frozen=True)
class Request:
    """The options of `load_task`, and two more.

    Attributes:
        like: a saved task, whose states and masks are kept.
        options: for each reset.
    """

    limit: int | None
    live: bool
    action_mask: bool | None = None
    as_numbers: bool = False
    max_states: int | None = None
    like: LiveTask | None = None
    options: Mapping[str, Any] | None = None
