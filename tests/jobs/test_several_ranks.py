"""Real processes on loopback share a job, and leave what one process does."""

import os
import shlex
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import torch_sarsa as ts
from command_line import resume_line, run, strict_json
from real_processes import LOOPBACK, PATIENCE, free_port, on_ranks
from run_folders import assert_same_learning, in_small_chunks, scalars, signal_after, summary
from torch_sarsa.study.plan import Slice, learner_factories
from torch_sarsa.study.study import make_study
from torch_sarsa.training.session import Session

pytestmark = [
    pytest.mark.usefixtures("workdir", "no_figures"),
    pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals"),
]

JOB = "train gridworld --alpha 0.1,0.5 --runs 5 --steps 300 --curve-points 3"


def assert_same_as_alone(line, folder="run"):
    """Curves that are logged while training add the shards' sums in another order, so only their steps are compared."""
    run(f"{line} --out alone")
    assert_same_learning(ts.load(folder), ts.load("alone"))
    assert summary(folder) == summary("alone")
    shared, alone = (
        {
            (name, tag): [step for step, _ in points]
            for name, tags in scalars(f).items()
            for tag, points in tags.items()
        }
        for f in (folder, "alone")
    )
    assert shared == alone


def test_torchrun_prints_one_document_and_makes_one_folder():
    line = "train max-bias --runs 5 --episodes 20"
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}"
    )
    words = shlex.split(f"{launch} -m torch_sarsa {line} --json")

    ended = subprocess.run(
        [sys.executable, *words], env=os.environ | LOOPBACK, capture_output=True, text=True, timeout=PATIENCE
    )

    assert ended.returncode == 0, ended.stderr
    (folder,) = Path("runs").iterdir()
    assert strict_json(ended.stdout)["out"] == str(folder)
    assert ended.stderr.count("Saved in") == 1
    assert_same_as_alone(line, folder)


def test_uneven_shards_and_fewer_runs_than_ranks_give_the_same_tables():
    line = "train gridworld --runs 2,5 --steps 100,150 --curve-points 3 --memory 0.002"

    ended = on_ranks([f"{line} --out run"] * 3, dict.fromkeys(range(3), in_small_chunks))

    assert [each.code for each in ended] == [0, 0, 0]
    assert [each.stdout + each.stderr for each in ended[1:]] == ["", ""]
    assert_same_as_alone(line)


def test_a_job_whose_rank_dies_fails_and_resumes_on_another_number_of_ranks():
    dying = {0: in_small_chunks, 1: partial(signal_after, chunks=4, number=signal.SIGKILL)}

    leader, killed = on_ranks([f"{JOB} --checkpoint-seconds 0 --out run"] * 2, dying)

    assert (leader.code, killed.code) == (1, -signal.SIGKILL)
    assert "Another process of this job has died" in leader.stderr
    assert [each.code for each in on_ranks([resume_line(leader.stderr)] * 3)] == [0, 0, 0]
    assert_same_as_alone(JOB)


def test_a_signal_to_any_rank_saves_the_job_for_one_process_to_finish():
    signalled = {0: in_small_chunks, 1: partial(signal_after, chunks=4, number=signal.SIGTERM)}

    leader, other = on_ranks([f"{JOB} --out run"] * 2, signalled)

    assert (leader.code, other.stderr) == (143, "")
    run(resume_line(leader.stderr))
    assert_same_as_alone(JOB)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("--algo sarssa", "--algo sarssa", "Did you mean 'sarsa'?"),
        ("--out stdout0.log", "--out stdout0.log", "is in use"),
        ("cliff", "absent.csv", "On rank 1: "),
        ("--seed 1", "--seed 2", "different options or files"),
    ],
    ids=["on all ranks", "that only the leader sees", "on one rank", "that differs"],
)
def test_bad_input_is_reported_once(first, second, cause):
    leader, other = on_ranks([f"train {first}", f"train {second}"])

    assert leader.code == 2
    assert cause in leader.stderr
    assert other.stderr == ""
    assert not Path("runs").exists()


def test_a_shard_that_has_finished_can_be_advanced_while_others_catch_up():
    study = make_study("cliff", {"runs": 2, "steps": 10, "curve_points": 1})
    session = Session(study, learner_factories(study)[0], [Slice(0, 0, 2)])
    session.advance(1, steps=10)

    session.advance(1)

    assert session.progress() == (20, 20)
