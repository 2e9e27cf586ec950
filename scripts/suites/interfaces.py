"""What users wait for besides the learning itself, and how time and memory grow."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np

import torch_sarsa as ts
from suites.problems import random_mdp
from suites.timing import compare, ours, seconds
from torch_sarsa.storage.folder import Folder

README_JOB = "train cliff --algo sarsa,expected-sarsa,q-learning"
QUICK_COMMANDS = (
    *("--help", README_JOB, "train FrozenLake8x8-v1", "train Taxi-v4"),
    *("show saved", "eval saved", "resume saved --episodes BUDGET", "solve cliff"),
)
QUICK_CALLS = ("ts.Agent(48, 4)", "ts.train('cliff')", "ts.solve('cliff')")
# With their default budgets, the last two would mostly time the learning, which other suites do.
LARGE_COMMANDS = (
    *(
        "solve 300x300.txt --env-arg slip=0.2",
        "solve 300x300.txt --env-arg slip=2/3",
        "solve million-rows.csv",
    ),
    *("train million-rows.csv --runs 2 --steps 1000000", "train 1000x1000.txt --runs 2 --steps 1000000"),
)
# Linux's VmHWM is this process's own peak; ru_maxrss would include its parent's.
MEASURED = """
import time, torch_sarsa as ts
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
ts.train("cliff", runs=32, steps=10)
before, began = peak(), time.perf_counter()
{}
print(f"{{time.perf_counter() - began:8.2f}} s {{peak() - before:8.0f}} MB beyond the first {{before:.0f}}")
"""


def commands() -> None:
    """Whole commands, from the start of Python to its exit, and what each takes beyond `import torch`."""
    with tempfile.TemporaryDirectory() as folder:

        def python(*args: str) -> float:
            line = [sys.executable, *args]
            return seconds(lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True))

        def command(line: str) -> float:
            return python("-m", "torch_sarsa", *line.replace("BUDGET", str(next(budgets))).split())

        def call(code: str) -> float:
            return python("-c", f"import torch_sarsa as ts; {code}")

        budgets = count(510)
        _write_files(Path(folder))
        command(f"{README_JOB} --out saved")
        quick = {"import torch": partial(python, "-c", "import torch")}
        quick |= {line: partial(command, line) for line in QUICK_COMMANDS}
        quick |= {code: partial(call, code) for code in QUICK_CALLS}
        # They take turns, so that a slow minute of the machine slows them all.
        turns = [[work() for work in quick.values()] for _ in range(3)]
        best = dict(zip(quick, np.min(turns, 0), strict=True))
        for label, took in best.items():
            print(f"  {label:60}{took:8.2f} s{took - best['import torch']:+8.2f} s", flush=True)
        for line in LARGE_COMMANDS:
            print(f"  {line:60}{command(line):8.2f} s", flush=True)


def _write_files(folder: Path) -> None:
    for size, holes in ((300, 0.1), (1000, 0.03)):
        cells = np.where(np.random.default_rng(size).random((size, size)) < holes, "H", "F")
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
    timed = mock.patch.object(
        Folder, "save_batch", lambda *args, **how: spent.append(seconds(partial(save, *args, **how)))
    )
    for interval in (10, 0):
        spent.clear()
        with tempfile.TemporaryDirectory() as folder, timed:
            long = job | {"steps": 8_000_000, "checkpoint_seconds": interval}
            whole = seconds(ours("Taxi-v4", runs=1024, out=folder, **long))
        print(
            f"  checkpoint_seconds {interval}: {len(spent)} saves take {sum(spent) / whole:.1%} of {whole:.0f} s"
        )


def _many_batches(settings: int) -> list[float]:
    """Return the seconds to save, to load and sum up, and to extend a sweep with a batch for each setting."""
    alphas = np.linspace(0.1, 1, settings).tolist()
    with tempfile.TemporaryDirectory() as out:
        return [
            seconds(lambda: ts.sweep("cliff", alpha=alphas, runs=2, episodes=5, memory=0.014, out=out)),
            seconds(lambda: ts.load(out).summary()),
            seconds(lambda: ts.resume(out, episodes=6)),
        ]


def growth() -> None:
    """Time as a saved sweep grows; then time and peak memory as a job does, each in a new process."""
    _many_batches(2)
    for name, few, many in zip(
        ("sweep", "load", "resume"), _many_batches(60), _many_batches(600), strict=True
    ):
        print(f"  {name:8}of 60 and 600 batches {few:8.2f} s{many:8.2f} s{many / few:8.1f}x", flush=True)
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
