"""Output, printed commands and the scripts, on systems other than this one."""

import io
import os
import runpy
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest

from torch_sarsa.cli.app import main
from torch_sarsa.reports.text import command
from torch_sarsa.settings.wording import as_flags, quoted, typed

PROJECT = Path(__file__).parents[2]


def test_a_policy_sent_to_a_pipe_of_windows_keeps_its_arrows(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setattr(sys, "argv", ["torch-sarsa", "solve", "cliff"])
    monkeypatch.setattr("torch_sarsa.cli.app.gc", Mock())
    monkeypatch.setattr(sys, "setswitchinterval", Mock())
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with pytest.raises(SystemExit):
        main()
    pipe.flush()
    assert set("→↓↑") <= set(pipe.buffer.getvalue().decode())


@pytest.mark.parametrize(
    ("word", "shown"),
    [
        (r"runs\cliff-1", r"runs\cliff-1"),
        ("--q-init", "--q-init"),
        ("-0.5", "-0.5"),
        ("-a.b", '"-a.b"'),
        ("mine:f,mine:g", '"mine:f,mine:g"'),
        ("@all", '"@all"'),
        ("it's 5% & (more); a|b>c^", '''"it's 5% & (more); a|b>c^"'''),
        ("my runs\\", '"my runs\\\\"'),
        (r"\\host\c$\runs", r'"\\host\c$\runs"'),
        ('a" & calc “$(calc) `n%PATH%\n', '"a? & calc ??(calc) ?n?PATH%?"'),
    ],
)
def test_a_word_stays_one_word_of_text_in_cmd_and_powershell(monkeypatch, word, shown):
    monkeypatch.setattr("torch_sarsa.settings.wording.sys", Mock(platform="win32"))
    assert quoted(word) == shown


def test_a_command_for_windows_never_starts_with_a_quote(monkeypatch):
    monkeypatch.setattr("torch_sarsa.settings.wording.sys", Mock(platform="win32"))
    monkeypatch.setattr(
        shutil, "which", lambda _, path=None: path and r"C:\My Python\Scripts\torch-sarsa.exe"
    )
    shown = r'C:\My" Python\Scripts\torch-sarsa.exe" resume "a b"'
    assert command("torch-sarsa", "resume", "a b") == shown


@pytest.mark.skipif(sys.platform == "win32", reason="quoted otherwise")
def test_an_argument_of_a_task_is_quoted_in_advice():
    with as_flags():
        assert typed(env_args={"name": "a; b"}) == "--env-arg 'name=a; b'"


def test_pythons_without_a_build_of_torch_are_known():
    usual = {"version": (3, 12), "system": "linux", "machine": "x86_64", "bits": 64, "kind": "CPython"}
    script = runpy.run_path(str(PROJECT / "scripts/has_torch.py"))
    obstacle = partial(script["obstacle"], **usual, libc=("glibc", "2.28"))
    assert [minor for minor in range(8, 18) if not obstacle(version=(3, minor))] == [11, 12, 13, 14]
    assert obstacle(system="darwin") and not obstacle(system="darwin", machine="arm64", libc=("", ""))
    assert obstacle(system="win32", bits=32) and obstacle(kind="PyPy")
    assert all(obstacle(libc=libc) for libc in (("", ""), ("musl", "1.2.5"), ("glibc", "2.9")))


FAKE_PYTHON = """#!/bin/sh
case "$*" in
  *has_torch.py) {verdict} ;;
  *"-m venv"*) mkdir -p .venv/Scripts; cp "$0" .venv/Scripts/python; echo "${{0##*/}} $*" >> calls ;;
  *) echo "$0 $*" >> calls ;;
esac
"""


@pytest.mark.skipif(sys.platform == "win32", reason="its programs are shell scripts")
def test_setup_passes_over_a_python_without_torch_and_finds_the_scripts_of_windows(tmp_path):
    shutil.copytree(
        PROJECT / "scripts", tmp_path / "scripts", ignore=shutil.ignore_patterns("suites", "base*")
    )
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(PROJECT / name, tmp_path)
    (programs := tmp_path / "programs").mkdir()
    for name in ("bash", "dirname", "cat", "cksum", "tee", "mkdir", "cp"):
        (programs / name).symlink_to(shutil.which(name))

    def run_with(python, verdict):
        (programs / python).write_text(FAKE_PYTHON.format(verdict=verdict))
        (programs / python).chmod(0o755)
        variables = {"PATH": str(programs), "OSTYPE": "msys", "TORCH_INDEX": "INDEX"}
        return subprocess.run([tmp_path / "scripts/setup"], env=variables, capture_output=True, text=True)

    refused = run_with("python3", "echo it is Python 3.15; exit 1")
    assert refused.returncode == 1 and "python3: it is Python 3.15" in refused.stderr
    assert not (tmp_path / ".venv").exists()
    assert run_with("py", "exit 0").returncode == 0
    install = ".venv/Scripts/python -m pip install --quiet --constraint constraints.txt"
    assert (tmp_path / "calls").read_text().splitlines() == [
        "py -3.14 -m venv .venv",
        f"{install} --no-deps --index-url INDEX torch",
        f"{install} --editable .",
        ".venv/Scripts/python -m compileall -q torch_sarsa",
    ]
