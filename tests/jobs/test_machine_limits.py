"""CPU quotas and memory limits, on made-up cgroup trees."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace

import psutil
import pytest
import torch

import torch_sarsa as ts
from learning_checks import threads
from torch_sarsa.engine.llvm.compile import CpuKernel
from torch_sarsa.machine import limits
from torch_sarsa.machine.torch_defaults import torch_threads

V2 = "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = """22 1 8:1 / / rw - ext4 /dev/sda1 rw
31 25 0:27 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
32 25 0:28 {top} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 25 0:29 {top} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory"""
UNLIMITED = "9223372036854771712"
# Each is: this process's groups, the mounts, the files under them, and the cores and bytes that they leave.
TREES = {
    "no cgroups": ("", "", {}, None, 10**9),
    "a container, v2": (
        "0::/",
        V2,
        {"cpu.max": "250000 100000", "memory.max": "9000", "memory.current": "5000"}
        | {"memory.stat": "anon 3000\nactive_file 300\ninactive_file 700"},
        3,
        5000,
    ),
    "systemd, limited further out": (
        "0::/user.slice/job.scope",
        V2,
        {"user.slice/job.scope/cpu.max": "max 100000", "user.slice/cpu.max": "20000 50000"}
        | {"user.slice/job.scope/memory.max": "max", "user.slice/job.scope/memory.current": "10"}
        | {"user.slice/memory.high": "800", "user.slice/memory.current": "100", "other/memory.max": "1"},
        1,
        700,
    ),
    "Slurm, v1": (
        "5:cpuset:/\n4:cpu,cpuacct:/slurm/job/step\n3:memory:/slurm/job/step",
        V1.format(top="/"),
        {
            "cpu,cpuacct/slurm/job/step/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/slurm/job/step/cpu.cfs_period_us": "9",
        }
        | {"cpu,cpuacct/slurm/job/cpu.cfs_quota_us": "500", "cpu,cpuacct/slurm/job/cpu.cfs_period_us": "100"}
        | {"memory/slurm/job/step/memory.limit_in_bytes": UNLIMITED}
        | {"memory/slurm/job/memory.limit_in_bytes": "4000", "memory/slurm/job/memory.usage_in_bytes": "900"}
        | {"memory/slurm/job/memory.stat": "inactive_file 1\ntotal_inactive_file 200"},
        5,
        3300,
    ),
    "inside a container that sees its own part of v1": (
        "4:cpu,cpuacct:/docker/abc/inner\n3:memory:/docker/abc/inner",
        V1.format(top="/docker/abc"),
        {"cpu,cpuacct/inner/cpu.cfs_quota_us": "200", "cpu,cpuacct/inner/cpu.cfs_period_us": "100"}
        | {"memory/memory.limit_in_bytes": "600", "memory/memory.usage_in_bytes": "700"},
        2,
        0,
    ),
}


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    """Makes this a machine of 64 cores and 10⁹ free bytes, with the tree of this name."""

    def make(name, affinity=64):
        groups, mounts, files, *left = TREES[name]
        files = {f"sys/fs/cgroup/{path}": text for path, text in files.items()}
        for path, text in ({"proc/self/cgroup": groups, "proc/self/mountinfo": mounts} | files).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        monkeypatch.setattr(limits, "ROOT", tmp_path)
        monkeypatch.setattr(psutil, "cpu_count", lambda: 64)
        monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(affinity), raising=False)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**9))
        forget()
        return left

    def forget():
        limits.core_limit.cache_clear()
        limits._groups.cache_clear()

    yield make
    forget()


@pytest.mark.parametrize("name", TREES)
def test_the_tightest_of_all_groups_around_the_process_holds(pretend, name):
    assert pretend(name) == [limits.core_limit(), limits.free_memory()]


def test_affinity_holds_where_it_is_tighter_than_the_quota(pretend):
    pretend("Slurm, v1", affinity=4)
    assert limits.core_limit() == 4


def test_kernels_get_no_more_threads_than_the_quota_unless_asked(pretend, monkeypatch):
    pretend("a container, v2")
    monkeypatch.setattr("torch_sarsa.study.plan.free_memory", lambda: 10**9)
    bind, used, before = CpuKernel.bind, [], torch.get_num_threads()
    monkeypatch.setattr(CpuKernel, "bind", lambda *args: used.append(args[-1]) or bind(*args))
    torch.set_num_threads(7)
    try:
        monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
        ts.train("cliff", runs=1, steps=5)
        monkeypatch.setenv("OMP_NUM_THREADS", "7")
        ts.train("cliff", runs=1, steps=5)
        assert (used, torch.get_num_threads()) == ([3, 7], 7)
    finally:
        torch.set_num_threads(before)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch may not show OpenMP's functions")
def test_a_job_on_one_thread_leaves_other_python_threads_theirs():
    seen = set()

    class Looking(ts.ValueLearner):
        def learn(self, step, rng):
            with ThreadPoolExecutor(1) as newcomer:
                seen.add((torch.get_num_threads(), newcomer.submit(torch.get_num_threads).result()))
            return step.reward

    with threads(3):
        ts.train("cliff", algo=Looking, runs=1, steps=2, engine="eager")
        assert torch.get_num_threads() == 3

    assert (1, 3) in seen and {other for _, other in seen} == {3}


def test_threads_come_back_after_an_error():
    with threads(3):
        with pytest.raises(ZeroDivisionError), torch_threads(1):
            raise ZeroDivisionError
        assert torch.get_num_threads() == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_what_ulimit_leaves_can_be_taken_and_no_more():
    program = """
import mmap, pytest
from torch_sarsa.machine.limits import free_memory
with pytest.raises(OSError):
    mmap.mmap(-1, free_memory() + 2**23)
mmap.mmap(-1, free_memory() - 2**23)
"""
    subprocess.run(
        ["bash", "-c", 'ulimit -v 300000; exec "$@"', "-", sys.executable, "-c", program], check=True
    )


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="nothing forks here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_waits_for_none_of_its_parents_threads_and_still_trains_on_all(monkeypatch):
    bind, used = CpuKernel.bind, []
    monkeypatch.setattr(CpuKernel, "bind", lambda *args: used.append(args[-1]) or bind(*args))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")

    def work():
        ts.solve("gridworld", env_args={"size": 100}, gamma=0.5, epsilon=0.1)
        q = ts.train("Taxi-v4", runs=200, steps=10).q
        assert set(used) == {2}
        assert q.shape == (200, 500, 6) and ForkingPickler.dumps((q, ts.Agent(100_000, 4)))

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    with threads(2):
        torch.ones(10**6).sum()
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize(
    "job",
    [
        {"env": "FrozenLake-v1"},
        {"env": "CartPole-v1"},
        {"env": "CartPole-v1", "live": True},
        {"env": "access-control", "average_reward": True},
    ],
)
def test_a_worker_can_hand_back_a_result_that_it_has_scored(job):
    result = ts.train(**job, runs=2, steps=50)
    table = result.table()

    assert repr(pickle.loads(pickle.dumps(result)).table()) == repr(table)
