"""Nothing is imported before it is needed, unless Python would otherwise wait."""

import gc
import os
import subprocess
import sys
import threading

import pytest

import torch_sarsa as ts
from torch_sarsa.api import public
from torch_sarsa.engine.waiting import importing_meanwhile, interruptibly


def test_every_public_name_is_found_and_no_other():
    assert ts.__all__ == dir(ts) == sorted(public.__all__)
    assert all(getattr(ts, name) is getattr(public, name) for name in ts.__all__)
    assert not hasattr(ts, "CheckedMemory")


def test_learning_alone_imports_neither_scipy_nor_matplotlib():
    program = (
        "import sys, torch_sarsa as ts; ts.InputError; assert 'torch' not in sys.modules;"
        "ts.Agent(3, 2).act(0); ts.train('cliff', runs=1, episodes=1).q;"
        "assert not {'scipy', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_saving_imports_nothing_that_would_import_tensorflow():
    program = (
        "import sys, torch_sarsa.reports.folder_reports; assert 'torch.utils.tensorboard' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_help_and_the_list_of_tasks_import_no_torch():
    program = (
        "import sys; from torch_sarsa.cli.app import COMMANDS, app;"
        "[app(words, standalone_mode=False) for words in (['envs'], *([x, '--help'] for x in COMMANDS))];"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-X", "utf8", "-c", program], check=True, stdout=subprocess.DEVNULL)


def test_modules_are_imported_while_a_compiler_works(monkeypatch):
    imported = threading.Event()
    monkeypatch.setattr("torch_sarsa.engine.waiting.import_module", lambda name: imported.set())
    with importing_meanwhile(["later"]):
        assert interruptibly(lambda: imported.wait(60))


@pytest.mark.parametrize("enabled", [True, False])
def test_finding_a_name_leaves_the_garbage_collector_as_it_was(monkeypatch, enabled):
    frozen, was = gc.get_freeze_count(), gc.isenabled()
    monkeypatch.delitem(vars(ts), "Log", raising=False)
    (gc.enable if enabled else gc.disable)()
    try:
        assert ts.Log is public.Log
        assert (gc.isenabled(), gc.get_freeze_count()) == (enabled, frozen)
    finally:
        (gc.enable if was else gc.disable)()


SCRIPT = """
import atexit, os, sys
from torch_sarsa.cli.app import main

class Last:
    def __del__(self, write=os.write):
        write(1, b" taken apart")

sys.last = Last()
atexit.register(print, "handler", end="")
sys.exit(main())
"""


def ending(*words, cwd=None):
    """Return the code and output of Python, which buffers what it prints unless the environment says otherwise."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run([sys.executable, *words], cwd=cwd, env=environment, capture_output=True)
    return done.returncode, done.stdout.decode()


def test_a_quick_exit_runs_the_handlers_and_loses_no_output():
    code, said = ending("-c", SCRIPT, "envs")
    assert code == 0 and "cliff" in said and said.endswith("handler")
    assert ending("-c", SCRIPT, "nonsense")[0] == 2


def test_a_program_that_runs_the_command_carries_on_after_it():
    assert "function calls" in ending("-m", "cProfile", "-m", "torch_sarsa", "--help")[1]


def test_a_file_that_the_users_code_left_open_is_flushed(tmp_path):
    code = "import torch_sarsa as ts\nlog = open('own.txt', 'w')\nlog.write('kept')\n"
    code += "task = ts.MDP.from_outcomes([[[1.0]]], [[[0]]], [[[1.0]]], [[[True]]])"
    (tmp_path / "mine.py").write_text(code)
    assert ending("-m", "torch_sarsa", "solve", "mine.py:task", cwd=tmp_path)[0] == 0
    assert (tmp_path / "own.txt").read_text() == "kept"
