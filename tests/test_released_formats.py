"""Folders that a release saved. They are never made again: every later release must open and extend them."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import torch_sarsa as ts

FOLDERS = sorted(path.parent for path in (Path(__file__).parent / "saved").glob("*/*/manifest.json"))


@pytest.fixture(params=FOLDERS, ids=lambda path: f"{path.parent.name}/{path.name}")
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "moved")


def test_there_are_folders_to_open():
    assert len(FOLDERS) >= 3


def test_it_opens_with_the_numbers_that_were_reported(folder):
    reported = json.loads((folder / "summary.json").read_text())

    results = ts.load(folder)

    assert len(results) == len(reported["results"])
    for result, entry in zip(results, reported["results"], strict=True):
        assert result.label == entry["label"]
        assert result.q.shape[0] == result.returns.shape[0] == entry["settings"]["runs"]
        for score in ("mean_return", "greedy_return"):
            found = result.stat(score)
            assert (found.mean, found.median) == pytest.approx((entry[score]["mean"], entry[score]["median"]))


def test_it_extends_as_if_it_had_never_stopped(folder):
    network = (
        {"activation": "relu", "optimizer": "rmsprop"} if "mlp" in (folder / "study.toml").read_text() else {}
    )
    unbroken = ts.sweep(config=folder / "study.toml", episodes=6, **network)

    for extended, expected in zip(ts.resume(folder, episodes=6), unbroken, strict=True):
        torch.testing.assert_close(extended.q, expected.q, rtol=0, atol=1e-12)
        assert torch.equal(extended.returns, expected.returns)
