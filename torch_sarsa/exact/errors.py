"""The two reasons why an exact answer cannot be given, and a cache that keeps refusals."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from torch_sarsa.errors import InputError

T = TypeVar("T")


class Unbounded(InputError):
    """At γ = 1, the value of the start is infinite or undefined."""


class TooLarge(InputError):
    """The exact answer would take more work than is allowed for it."""


def remembered(find: Callable[..., T]) -> Callable[..., T]:
    """Keep the function's last few answers, and its refusals too, which may take as long to come."""

    @lru_cache(8)
    def outcome(*args: Any) -> T | TooLarge:
        try:
            return find(*args)
        except TooLarge as refusal:
            # A new one has no traceback to keep the abandoned work alive.
            return TooLarge(*refusal.args)

    def call(*args: Any) -> T:
        if isinstance(found := outcome(*args), TooLarge):
            raise TooLarge(*found.args)
        return found

    return call
