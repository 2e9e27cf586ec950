"""A run folder stands alone, notices damage, and runs no code."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import torch_sarsa as ts
from command_line import document, refusal, resume_line, run
from run_folders import assert_same_learning, signal_after

pytestmark = pytest.mark.usefixtures("workdir", "no_figures")

SMALL = "--runs 3 --episodes 10"
RULES = """
from functools import partial

def blend(next, weight=1.0):
    return weight * next.q.amax(-1) + (1 - weight) * (next.policy * next.q).sum(-1)

def make(weight):
    return lambda next: blend(next, weight)

closure, bound = make(0.25), partial(blend, weight=0.25)
"""
ENVIRONMENT = """
import gymnasium, toy_environments
if "Mine-v0" not in gymnasium.registry:
    gymnasium.register("Mine-v0", toy_environments.Corridor, max_episode_steps=20)
"""


def test_a_moved_folder_opens_and_extends_without_its_environment_file():
    Path("map.txt").write_text("S..\n#*G\n")
    printed = document(f"train map.txt {SMALL} --alpha 0.5 --epsilon 0.1 --out first")
    longer = ts.sweep("map.txt", runs=3, episodes=20, alpha=0.5, epsilon=0.1)
    shutil.move("first", "moved")
    Path("map.txt").unlink()

    assert document("show moved") == printed | {"out": "moved"}
    assert_same_learning(ts.resume("moved", episodes=20), longer)


def test_whoever_can_read_the_manifest_can_read_the_tables():
    run(f"train {SMALL} --out run")

    (tables,) = Path("run/tables").iterdir()

    assert tables.stat().st_mode == Path("run/manifest.json").stat().st_mode


@pytest.mark.parametrize("pattern", ["manifest.json", "model.safetensors", "tables/*"])
def test_a_flipped_bit_or_a_lost_end_is_named(pattern):
    run(f"train {SMALL} --out run")
    (path,) = Path("run").glob(pattern)
    whole = path.read_bytes()
    places = [0, 40, len(whole) // 2, len(whole) - 4]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]

    for damaged in [*flipped, whole[:-20], b""]:
        path.write_bytes(damaged)
        for command in ("show", "resume"):
            assert f"run is damaged: {path.relative_to('run')} " in refusal(f"{command} run")
    path.unlink()
    assert path.name in refusal("eval run")


def test_a_newer_format_asks_for_an_upgrade():
    run(f"train {SMALL} --out run")
    manifest = Path("run/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))

    assert "has format 99" in refusal("show run")
    assert "Upgrade" in refusal("resume run")


@pytest.mark.parametrize("command", ["show", "eval", "resume"])
def test_what_is_no_run_folder_is_refused(command):
    Path("empty").mkdir()
    Path("file").write_text("words")

    assert "does not exist" in refusal(f"{command} absent")
    assert "has no manifest.json" in refusal(f"{command} empty")
    assert "not a run folder" in refusal(f"{command} file")


def test_a_users_rule_is_imported_only_when_it_is_named_again():
    Path("rules.py").write_text(RULES)
    run(f"train {SMALL} --algo rules:blend --out run")
    del sys.modules["rules"]

    run("show run")
    run("eval run --episodes 1 --explore")
    assert "--algo rules:blend" in refusal("resume run --episodes 20")
    assert "Give algo again" in refusal("train --config run/study.toml")
    assert "rules" not in sys.modules

    run("train --config run/study.toml --algo rules:blend --out again")
    assert_same_learning(ts.load("again"), ts.load("run"))


@pytest.mark.parametrize("name", ["closure", "bound"])
def test_the_printed_command_names_the_rule_as_the_user_did(name):
    Path("rules.py").write_text(RULES)
    with pytest.MonkeyPatch.context() as patch:
        signal_after(patch, 2, 2)
        line = resume_line(run(f"train {SMALL} --algo rules:{name} --out run", code=130).stderr)

    assert line == f"resume run --algo rules:{name}"
    run(line)
    direct = ts.sweep(runs=3, episodes=10, algo="rules:blend", algo_args={"weight": 0.25})
    assert_same_learning(ts.load("run"), direct)


def test_a_users_environment_is_imported_only_when_it_is_named_again():
    Path("mine.py").write_text(ENVIRONMENT)
    run("train mine:Mine-v0 --steps 200 --alpha 0.5 --out run")
    del sys.modules["mine"]

    run("show run --export policy.csv")
    for line in ("eval run", "resume run --steps 300", "train --config run/study.toml"):
        assert "your own code" in refusal(line)
    assert "mine" not in sys.modules

    assert document("eval run --env mine:Mine-v0 --episodes 2")["results"][0]["return"]["mean"] == -2
    assert document("resume run --steps 300 --env mine:Mine-v0")["updates"] == 900


def test_a_job_without_tables_keeps_its_scores_and_says_what_it_cannot_do():
    kept = document(f"train {SMALL} --out kept")

    assert document(f"train {SMALL} --no-keep-tables --out run")["results"] == kept["results"]
    for line in ("show run --export policy.csv", "eval run", "resume run --episodes 20"):
        assert "kept no tables" in refusal(line)


def test_python_writes_nothing_unless_asked(workdir):
    results = ts.sweep(alpha=[0.1, 0.5], runs=3, episodes=10)

    assert results.summary()["out"] is None
    assert not list(workdir.iterdir())
