"""The quick ways of reporting give what the plain ways do."""

import random
from itertools import permutations

import numpy as np
import pytest
import torch
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from torch.utils.tensorboard import summary as torchs

import torch_sarsa as ts
from torch_sarsa.reports import event_summaries
from torch_sarsa.reports.text import _apart_but_alike
from torch_sarsa.scoring import play


def test_scalars_are_encoded_as_protobuf_encodes_them():
    rng, tags, steps = np.random.default_rng(0), ["a", "δ/mean", "x" * 200], [0, 1, 127, 128, 2**40] * 8
    table = rng.choice([np.nan, 0.0, -1.5, 0.1, 1e300, -np.inf], (len(steps), len(tags)))
    for step, row, event in zip(
        steps, table.tolist(), event_summaries.scalars(steps, tags, table), strict=True
    ):
        expected = Event(step=step)
        for tag, value in zip(tags, row, strict=True):
            if value == value:
                expected.summary.value.add(tag=tag, simple_value=value)
        assert (event.step, list(event.summary.value)) == (step, list(expected.summary.value))


def test_summaries_are_those_that_torch_makes():
    values = np.random.default_rng(0).normal(size=99)
    edges = np.linspace(values.min() - 1e-6 * (1 - values.min()), values.max(), 31)
    assert event_summaries.histogram("h", values) == torchs.histogram("h", values, edges)
    assert event_summaries.text("t", "α\n") == torchs.text("t", "α\n")
    assert event_summaries.band(*"abcde") == torchs.custom_scalars({"a": {"b": ["Margin", list("cde")]}})

    def read(summary):
        (value,) = summary.value
        plugin = value.metadata.plugin_data
        return value.tag, plugin.plugin_name, HParamsPluginData.FromString(plugin.content)

    hparams = {"algo": "sarsa", "alpha": 0.5, "n_step": 3, "double": True}
    assert [*map(read, event_summaries.session(hparams))] == [*map(read, torchs.hparams(hparams, {})[1:])]


@pytest.mark.parametrize("seed", range(5))
def test_pairs_that_rounding_would_confuse_are_counted(seed):
    rng = random.Random(seed)
    middles = [rng.randrange(-40, 40) / 16 for _ in range(30)]
    numbers = [(x, x - rng.choice([0, 1 / 16, 1]), x + rng.choice([0, 1 / 16])) for x in middles]
    for places in (0, 1):
        alike = [
            a[2] < b[1] and round(a[0], places) == round(b[0], places) for a, b in permutations(numbers, 2)
        ]
        assert _apart_but_alike(numbers, places) == sum(alike)


@pytest.mark.parametrize("explore", [False, True])
@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("cliff", {"episodes": 60}),
        ("cliff", {"episodes": 60, "double": True}),
        ("gridworld", {"episodes": 3}),
        ("gridworld", {"episodes": 30, "horizon": 12}),
        ("FrozenLake-v1", {"episodes": 200}),
    ],
)
def test_playing_a_certain_episode_once_gives_the_means_of_many(monkeypatch, env, options, explore):
    limit = {} if "horizon" in options else {"max_episode_steps": 200}
    result = ts.train(env, runs=24, **options, **limit)
    quick = result.evaluate(7, explore=explore)
    monkeypatch.setattr(play, "_is_certain", lambda *_: False)
    torch.testing.assert_close(quick, result.evaluate(7, explore=explore), rtol=1e-12, atol=0)


def test_a_summary_can_be_changed_without_changing_the_next():
    results = ts.sweep("cliff", runs=2, episodes=2)
    results.summary()["results"][0]["settings"]["alpha"] = "spoilt"
    assert results.summary()["results"][0]["settings"]["alpha"] != "spoilt"
