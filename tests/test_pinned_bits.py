"""The first release's results, to the bit: trained afresh, and carried on from what that release saved."""

import json
import pickle
import zipfile
from pathlib import Path

import pytest

import pinned_jobs
import torch_sarsa as ts

SAVED = Path(__file__).parent / "saved" / "format-1"
BITS = json.loads((SAVED / "every-method.json").read_text())


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with zipfile.ZipFile(SAVED / "every-method.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.mark.parametrize("name", BITS)
def test_a_seed_keeps_its_bits_and_a_released_folder_carries_on(name, released, no_figures):
    assert pinned_jobs.digest_of(pinned_jobs.train(name)) == BITS[name]["trained"]
    assert pinned_jobs.digest_of(ts.resume(released / name, steps=300)[0]) == BITS[name]["extended"]


@pytest.mark.parametrize("name", pinned_jobs.TABULAR)
def test_a_released_agent_carries_on_from_the_middle_of_an_episode(name, released):
    agent = pickle.loads((released / name / "agent.pickle").read_bytes())

    assert pinned_jobs.digest(pinned_jobs.drive(agent, 31, 60)) == BITS[name]["agent"]
