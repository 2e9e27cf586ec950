"""The `torch-sarsa` program. Commands import torch only once they run."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer

from torch_sarsa.cli import exact, judging, listing, plotting, reproduce, saved, train
from torch_sarsa.cli.leaving import leave_at_once
from torch_sarsa.cli.options import DECLARED, GroupedHelp
from torch_sarsa.errors import InputError, Interrupted, Message, SlowEngineWarning
from torch_sarsa.machine.limits import core_limit
from torch_sarsa.reports.text import console, plain
from torch_sarsa.settings.wording import as_flags, with_flags

app = typer.Typer(
    help="SARSA, Expected SARSA and Q-learning, with the exact answer beside every result.",
    no_args_is_help=True,
    add_completion=False,
    # The boxed help cuts long option names short in 80 columns.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"torch-sarsa {import_module('torch_sarsa').__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


def _with_plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            with warnings.catch_warnings(), as_flags():
                warnings.showwarning = _show_warning
                command(*args, **kwargs)
        except Message as error:
            if error.echo:
                # Failing too would have torchrun end the process that reports it, perhaps before it has.
                return
            # A study file has keywords, as Python does.
            flags = () if kwargs.get("config") else {*DECLARED, *kwargs}
            text = error if isinstance(error, Interrupted) else f"Error: {with_flags(str(error), flags)}"
            console(stderr=True).print(plain(text), soft_wrap=True)
            raise typer.Exit(_exit_code(error)) from None

    return run


def _exit_code(error: Message) -> int:
    if isinstance(error, Interrupted):
        return 128 + error.signal
    return 2 if isinstance(error, InputError) else 1


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    kind = "Note" if category in (SlowEngineWarning, UserWarning) else category.__name__
    console(stderr=True).print(plain(f"{kind}: {message}", "yellow"))


COMMANDS: dict[str, Callable[..., None]] = {
    "train": train.train,
    "solve": exact.solve,
    "explain": exact.explain,
    "show": saved.show,
    "plot": plotting.plot,
    "eval": saved.evaluate,
    "collect": judging.collect,
    "resume": train.resume,
    "reproduce": reproduce.reproduce,
    "envs": listing.envs,
}
for name, function in COMMANDS.items():
    app.command(name, cls=GroupedHelp)(_with_plain_errors(function))


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write to a pipe in cp1252, which has no arrows.
            stream.reconfigure(encoding="utf-8", errors="replace")
    if limit := core_limit():
        # torch, NumPy and Arrow all read this as they are imported.
        os.environ.setdefault("OMP_NUM_THREADS", str(limit))
    # Importing makes half a million objects that all stay, and Python would search them for garbage again and again.
    gc.set_threshold(1_000_000)
    # Python imports while LLVM compiles in another thread, which would wait 5 ms for its turn after every call.
    sys.setswitchinterval(2e-4)
    try:
        app(prog_name="torch-sarsa")
    except SystemExit as end:
        if not end.code:
            leave_at_once(sys._getframe(1))
        raise
    finally:
        # Collecting torch's objects one by one would delay the exit by half a second.
        gc.freeze()
