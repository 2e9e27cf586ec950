"""A job changes only the files that it wrote, and a running TensorBoard follows it."""

import os
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

import torch_sarsa as ts
from command_line import refusal, run
from run_folders import in_small_chunks

pytestmark = pytest.mark.usefixtures("workdir", "no_figures")
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")

TRAIN = "train gridworld --runs 2 --steps 40 --curve-points 2 --no-score --out run"


def steps_shown(board):
    board.AddRunsFromDirectory("run/tensorboard").Reload()
    return {name: [point.step for point in board.Tensors(name, "rates/alpha")] for name in board.Runs()}


def test_tensorboard_shows_each_point_once_whether_or_not_it_was_running():
    # The second label gains its schedule's horizon when the job is extended.
    run(f"{TRAIN} --epsilon 0.1,linear:1:0.1")
    running = EventMultiplexer(size_guidance={"tensors": 0})
    names = list(steps_shown(running))

    for total in (60, 80):
        run(f"resume run --steps {total}")
        expected = {name: list(range(20, total + 1, 20)) for name in names}
        assert steps_shown(running) == steps_shown(EventMultiplexer(size_guidance={"tensors": 0})) == expected


def test_tensorboard_follows_a_job_that_began_on_a_machine_whose_clock_is_ahead():
    run(TRAIN)
    (events,) = Path("run/tensorboard/sarsa").iterdir()
    events.rename(events.with_suffix(".9" + "0" * 18))
    running = EventMultiplexer(size_guidance={"tensors": 0})
    steps_shown(running)

    run("resume run --steps 60")

    assert steps_shown(running) == {"sarsa": [20, 40, 60]}


def test_resuming_keeps_the_files_that_the_user_put_in_the_folder():
    run(TRAIN)
    names = [
        "tensorboard/notes.txt",
        "tensorboard/sarsa/events.out.tfevents.1700000000.host.1.0",
        "tensorboard/another job/events.out.tfevents.1700000000000000000",
        "tables/batch0-0.safetensors.backup",
        "tables/batch0-notes.txt",
        "tables/.tmp-notes",
    ]
    for name in names:
        Path("run", name).parent.mkdir(exist_ok=True)
        Path("run", name).write_text("mine")

    run("resume run --steps 60")

    assert [Path("run", name).read_text() for name in names] == ["mine"] * len(names)
    assert not Path("run/tables/batch0-0.safetensors").exists()


def test_a_study_file_is_set_aside_only_if_the_user_changed_it():
    run(f"{TRAIN} --alpha 0.1,0.2")
    run("resume run --steps 60")
    assert not list(Path("run").glob("study-*"))
    edited = Path("run/study.toml").read_text() + "# Try more runs.\n"
    Path("run/study.toml").write_text(edited)

    run("resume run --steps 80")

    assert Path("run/study-edited-1.toml").read_text() == edited
    assert "steps = 80" in Path("run/study.toml").read_text()


def test_a_job_that_is_refused_late_removes_only_what_it_wrote(monkeypatch):
    def write_a_note_and_fail(count):
        if count == 2:
            Path("run/notes.txt").write_text("mine")
            raise ts.InputError("The environment is wrong.")

    in_small_chunks(monkeypatch, write_a_note_and_fail, steps=25)
    run(TRAIN, code=2)

    assert list(Path("run").iterdir()) == [Path("run/notes.txt")]


@needs_links
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_in_place_of_a_file_is_replaced_and_not_written_through(link):
    run(TRAIN)
    (outside := Path("outside.txt").absolute()).write_text("mine")
    written = ["study.toml", "summary.json", "curves.csv", "overview.png", "tables/batch0-1.safetensors"]
    paths = [*(Path("run", name) for name in written), *Path("run/tensorboard/sarsa").iterdir()]
    partials = [path.with_name(f".partial-{path.name}") for path in (*paths, Path("run/manifest.json"))]
    for path in paths + partials:
        path.unlink(missing_ok=True)
        link(outside, path)

    run("resume run --steps 60")

    assert outside.read_text() == "mine"
    assert ts.load("run")[0].x.tolist() == [20, 40, 60]


@needs_links
@pytest.mark.parametrize("name", ["tables", "tensorboard", "tensorboard/sarsa", ".lock"])
def test_a_link_that_a_job_would_write_through_is_refused(name):
    run(TRAIN)
    Path("run", name).rename("outside")
    Path("run", name).symlink_to(Path("outside").absolute())

    assert f"{name} is a link" in refusal("resume run --steps 60")
    run("show run")


@needs_links
def test_a_lock_that_is_another_name_for_a_users_file_is_refused():
    run(TRAIN)
    Path("outside.txt").write_text("mine")
    Path("run/.lock").unlink()
    os.link("outside.txt", "run/.lock")

    assert "should be an empty file" in refusal("resume run")
