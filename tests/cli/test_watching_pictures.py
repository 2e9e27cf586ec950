"""What TensorBoard and the figures show of runs while they learn."""

import io
import random
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import Normalize
from PIL import Image
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams.backend_context import Context
from tensorboard.summary.writer.record_writer import RecordWriter

import torch_sarsa as ts
from command_line import refusal, run
from run_folders import scalars
from torch_sarsa.reports.event_records import framed
from torch_sarsa.reports.figures.cells import SHADES
from torch_sarsa.reports.figures.curves import SCORE_NAMES
from torch_sarsa.reports.figures.snapshots import snapshot_figures

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def corridor():
    """Three steps lead to a goal that pays 1, and no other step pays."""
    rows = [f"{s},go,{s + 1},1,{int(s == 2)},{s == 2}" for s in range(3)]
    Path("line.csv").write_text("\n".join(["state,action,next_state,probability,reward,terminated", *rows]))


def test_values_spread_back_from_the_goal_one_state_an_episode(corridor):
    result = ts.train(
        "line.csv", env_args={"start": "0"}, alpha=1, gamma=0.5, runs=1, episodes=3, snapshots=3
    )

    drawn = [figure.axes[0] for _, figure in snapshot_figures(result.record, 0, most=10)]

    assert [axes.lines[0].get_ydata()[:3].tolist() for axes in drawn] == [
        [0, 0, 1],
        [0, 0.5, 1],
        [0.25, 0.5, 1],
    ]
    assert drawn[1].get_title().endswith("after 2 episodes")
    assert len({axes.get_ylim() for axes in drawn}) == 1


def test_a_grid_has_a_frame_and_a_place_on_the_slider_for_each_snapshot():
    run("train maze --runs 2 --episodes 6 --snapshots 3 --out run")
    run("show run --gif values.gif --run 1")

    (result,) = ts.load("run")
    scale = Normalize(0, float(result.snapshots[:, 1].max()))
    for (_, figure), q in zip(
        snapshot_figures(result.record, 1, most=10), result.snapshots[:, 1], strict=True
    ):
        shades, paid = figure.axes[0].images[0].get_array().reshape(-1, 4), q.amax(-1).numpy() > 0
        assert paid.any() and np.array_equal(shades[paid], SHADES(scale(q.amax(-1).numpy()[paid])))
    assert Image.open("values.gif").n_frames == 3
    assert [image.step for image in EventAccumulator("run/tensorboard/sarsa").Reload().Images("policy")] == [
        2,
        4,
        6,
    ]


def test_a_surface_is_animated_too():
    ts.train("mountain-car", runs=1, steps=200, snapshots=2, score=False).animate("car.gif", run=0)

    assert Image.open("car.gif").n_frames == 2


@pytest.mark.usefixtures("no_figures")
def test_what_cannot_be_animated_says_why():
    run("train cliff --runs 1 --episodes 1 --out run")

    assert "--snapshots" in refusal("show run --gif values.gif")
    with pytest.raises(ts.InputError, match="two numbers"):
        ts.train("CartPole-v1", runs=1, steps=4, bins=2, snapshots=2, score=False).animate("pole.gif")


@pytest.mark.parametrize(("env", "score"), [("cliff", "greedy_return"), ("maze", "greedy_steps")])
def test_the_overview_ends_at_the_summary_and_counts_steps_where_returns_are_alike(env, score):
    result = ts.train(env, algo="q-learning", runs=7, episodes=100)

    ends = {
        axes.get_ylabel().split(" (")[0]: axes.lines[0].get_ydata()[-1] for axes in result.plot().axes[1:3]
    }

    assert ends == {SCORE_NAMES[name]: result.stat(name).median for name in (score, "value_error")}


@pytest.mark.usefixtures("no_figures")
def test_the_return_comes_first_and_the_td_error_next():
    run("train cliff --runs 2 --episodes 4 --out run")

    logged = scalars("run")["sarsa"]
    first = ("return/mean", "td_error/abs_mean", "td_error/mean", "td_error/std")
    assert [logged[tag] for tag in sorted(logged)[:4]] == [logged[tag] for tag in first]


@pytest.mark.usefixtures("no_figures")
def test_hparams_over_several_jobs_has_every_swept_column_and_the_task():
    run("train cliff --n-step 1,2 --runs 1 --episodes 1 --out runs/a")
    run("train windy --q-init 0,1 --runs 1 --episodes 1 --out runs/b")

    provider = MultiplexerDataProvider(EventMultiplexer().AddRunsFromDirectory("runs").Reload(), "runs")
    board, request = Context(TBContext(data_provider=provider)), RequestContext()
    found = board.experiment_from_metadata(
        request,
        "",
        True,
        board.hparams_metadata(request, ""),
        board.hparams_from_data_provider(request, "", None),
    )

    columns = {column.name: column for column in found.hparam_infos}
    assert {"n_step", "q_init"} <= columns.keys()
    assert sorted(columns["Task"].domain_discrete) == ["cliff", "windy"]
    assert "result/mean_return" in {metric.name.tag for metric in found.metric_infos}


def test_records_are_framed_as_tensorboard_frames_them():
    rng = random.Random(0)
    records = [rng.randbytes(rng.choice([1, 8, 33, 380, 381, rng.randrange(3000)])) for _ in range(200)]
    writer = RecordWriter(expected := io.BytesIO())
    for record in records:
        writer.write(record)

    assert framed(records) == expected.getvalue()
