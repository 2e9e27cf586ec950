"""Holds Ctrl-C and SIGTERM back until a job is at a point where it can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from torch_sarsa.errors import Interrupted


class Signals:
    """Notes signals while they are `held`.

    Attributes:
        received: the number of the signal that has come, or 0.
    """

    def __init__(self) -> None:
        self.received, self._at_once = 0, False

    @contextmanager
    def held(self) -> Iterator[None]:
        # Only the main thread may handle signals.
        numbers = (
            (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        )
        previous = [signal.signal(number, self._note) for number in numbers]
        try:
            yield
        finally:
            for number, handler in zip(numbers, previous, strict=True):
                signal.signal(number, handler)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Let a signal raise at once, during work that changes nothing and may take long."""
        self._at_once = True
        try:
            if self.received:
                raise Interrupted("Stopped.", self.received)
            yield
        finally:
            self._at_once = False

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.received = number
        if self._at_once:
            self._at_once = False
            raise Interrupted("Stopped.", self.received)
