"""What users wait for besides the learning itself, and how time and memory grow."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np

import torch_sarsa as ts
from suites.problems import random_mdp
from suites.timing import compare, ours, seconds
from torch_sarsa.storage.folder import Folder

README_JOB = ("train", "cliff", "--algo", "sarsa,expected-sarsa,q-learning")
# Linux's VmHWM is this process's own peak; ru_maxrss would include its parent's.
MEASURED = """
import time, torch_sarsa as ts
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
ts.train("cliff", runs=32, steps=10)
before, began = peak(), time.perf_counter()
{}
print(f"{{time.perf_counter() - began:8.2f}} s {{peak() - before:8.0f}} MB beyond the first {{before:.0f}}")
"""


def _timed(label: str, work: Callable[[], object], repeats: int = 3) -> None:
    print(f"  {label:60}{min(seconds(work) for _ in range(repeats)):8.2f} s", flush=True)


def commands() -> None:
    """Whole commands, from the start of Python to its exit."""
    with tempfile.TemporaryDirectory() as folder:

        def python(*args: str) -> None:
            subprocess.run([sys.executable, *args], cwd=folder, check=True, capture_output=True)

        def timed(*args: str) -> None:
            _timed(" ".join(args), lambda: python("-m", "torch_sarsa", *args))

        _write_files(Path(folder))
        _timed('python -c "import torch"', lambda: python("-c", "import torch"))
        timed("--help")
        timed(*README_JOB)
        for name in ("FrozenLake8x8-v1", "Taxi-v4"):
            timed("train", name)
            timed("train", name, "--no-score")
        python("-m", "torch_sarsa", *README_JOB, "--out", "saved")
        timed("show", "saved")
        timed("eval", "saved")
        budgets = count(510, 10)
        _timed(
            "resume saved --episodes N",
            lambda: python("-m", "torch_sarsa", "resume", "saved", "--episodes", str(next(budgets))),
        )
        timed("solve", "cliff")
        timed("solve", "300x300.txt", "--env-arg", "slip=2/3")
        timed("solve", "million-rows.csv")
        timed("train", "million-rows.csv")
        timed("train", "1000x1000.txt", "--runs", "2")


def _write_files(folder: Path) -> None:
    for size in (300, 1000):
        cells = np.where(np.random.default_rng(size).random((size, size)) < 0.03, "H", "F")
        cells[0, 0], cells[-1, -1] = "S", "G"
        (folder / f"{size}x{size}.txt").write_text("\n".join(map("".join, cells)))
    mdp = random_mdp(50_000, 4, outcomes=5)
    columns = *np.divmod(mdp.pair, 4), mdp.next_state, mdp.probability, mdp.reward, mdp.terminated
    header = "state,action,next_state,probability,reward,terminated"
    np.savetxt(
        folder / "million-rows.csv", np.column_stack(columns), "%.12g", ",", header=header, comments=""
    )


def studies() -> None:
    """Sweeps and saving, beside one setting that is kept in memory."""
    job = {"steps": 200_000, "gamma": 0.99, "epsilon": 0.1, "score": False}
    alone = {"one setting": ours("Taxi-v4", runs=1024, **job)}

    def sweep(**options: object) -> Callable[[], int]:
        def train() -> int:
            results = ts.sweep("Taxi-v4", **job, **options)
            return sum(int(result.scores["steps"].sum()) for result in results)

        return train

    # Other values of α would visit other states, and so differ in speed for that reason.
    many = sweep(alpha=0.1, seed="0..63", runs=64, keep_tables=False, memory=32)
    compare("64 settings, a quarter of them in memory at once", {"ours": many, **alone}, repeats=2)
    # Two whole jobs differ by more than the saves cost, so the saves are timed themselves.
    save, spent = Folder.save_batch, []
    timed = mock.patch.object(Folder, "save_batch", lambda *args: spent.append(seconds(lambda: save(*args))))
    for interval in (10, 0):
        spent.clear()
        with tempfile.TemporaryDirectory() as folder, timed:
            long = job | {"steps": 8_000_000, "checkpoint_seconds": interval}
            whole = seconds(ours("Taxi-v4", runs=1024, out=folder, **long))
        print(
            f"  checkpoint_seconds {interval}: {len(spent)} saves take {sum(spent) / whole:.1%} of {whole:.0f} s"
        )


def growth() -> None:
    """Time and peak memory, each in a new process."""
    jobs = [
        *(f'ts.train("cliff", runs=1000, episodes={episodes})' for episodes in (2_000, 20_000, 200_000)),
        *(f'ts.train("Taxi-v4", runs={runs}, steps=10_000)' for runs in (1_000, 10_000, 100_000)),
        *(
            f'ts.train("gridworld", env_args={{"size": {size}}}, runs=32, steps=1_000_000)'
            for size in (100, 316, 1000)
        ),
    ]
    for job in jobs:
        done = subprocess.run(
            [sys.executable, "-c", MEASURED.format(job)], check=True, capture_output=True, text=True
        )
        print(f"  {job:76}{done.stdout}", end="", flush=True)
