"""Ends the program without taking torch apart first, which would take a tenth of a second."""

import atexit
import os
import sys
import traceback
from contextlib import suppress
from types import FrameType

from torch_sarsa.settings.code import IMPORTED


def leave_at_once(caller: FrameType) -> None:
    """End the process with success, unless somebody's code may have more to do.

    The user's own module may hold a file that is yet to be flushed. A profiler or a test may have run `caller`.
    """
    above = (frame for frame, _ in traceback.walk_stack(caller) if frame is not caller)
    if IMPORTED or sys.flags.inspect or any(frame.f_globals.get("__name__") != "runpy" for frame in above):
        return
    # Whatever goes wrong here, Python's own exit reports.
    with suppress(AttributeError, OSError, ValueError):
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
