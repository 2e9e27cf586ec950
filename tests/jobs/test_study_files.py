"""A study file sets options, and the one in a run folder repeats its job."""

from pathlib import Path

import pytest

import torch_sarsa as ts
from command_line import document, refusal, run
from run_folders import assert_same_learning, csv_rows, summary

pytestmark = pytest.mark.usefixtures("workdir", "no_figures")

SMALL = "--runs 3 --episodes 10"


def settings_of(line):
    return [result["settings"] for result in document(line)["results"]]


@pytest.mark.parametrize(
    "options",
    [
        f"{SMALL} --algo sarsa,q-learning --alpha 0.1..0.3..0.1 --rank-by greedy-return",
        f"{SMALL} --policy epsilon-greedy,softmax --temperature 0.5,2 --seed 7 --no-score",
        f"{SMALL} --algo rules:blend,sarsa --algo-arg weight=0.25,0.5",
        "windy --env-arg king_moves=true --runs 3 --steps 200 --max-episode-steps 30",
        f"FrozenLake-v1 --env-arg is_slippery=False {SMALL}",
        "CartPole-v1 --bins 3 --steps 200 --no-score",
        f"map.txt --env-arg slip=0.2 {SMALL}",
    ],
)
def test_a_folders_study_file_repeats_its_job(options):
    Path("map.txt").write_text("S..\n#*G\n")
    Path("rules.py").write_text("def blend(next, weight):\n    return weight * next.q.amax(-1)\n")
    run(f"train {options} --out first")
    Path("map.txt").unlink()

    run("train --config first/study.toml --out again" + " --algo rules:blend,sarsa" * ("rules" in options))

    assert_same_learning(ts.load("again"), ts.load("first"))
    assert csv_rows("again/curves.csv") == csv_rows("first/curves.csv")
    first = summary("first")
    if "map.txt" in options:  # The saved model has its slip built in.
        first["results"][0]["settings"]["env_args"], first["notes"] = {}, []
    assert summary("again") == first


def test_the_study_file_of_an_extended_job_gives_the_same_tables():
    run(f"train {SMALL} --epsilon linear:1:0.1 --out first")
    run("resume first --episodes 20")

    assert_same_learning(ts.sweep(config="first/study.toml"), ts.load("first"))


def test_a_damaged_model_is_not_trained_on_again():
    ts.train(ts.MDP.from_rows([0], [0], 0, 1, 1, actions=["go"]), runs=3, steps=100, out="first")
    model = Path("first/model.safetensors")
    model.write_bytes(model.read_bytes().replace(b'\\"go\\"', b'\\"no\\"'))

    assert "does not match its checksum" in refusal("train --config first/study.toml")


def test_options_override_the_file():
    Path("study.toml").write_text(
        'env = "windy"\nalpha = [0.1, 0.2]\nepisodes = 500\nruns = 3\ndouble = true\nepsilon = 0.3\n'
        "[env_args]\nking_moves = true\nstochastic_wind = true\n"
    )
    line = "train --config study.toml --alpha 0.4 --steps 50 --no-double --env-arg stochastic_wind=false"

    (used,) = settings_of(line)
    (soft,) = settings_of(f"{line} --policy softmax")

    assert (used["alpha"], used["steps"], used["episodes"], used["double"]) == (0.4, 50, None, False)
    assert (used["runs"], used["epsilon"]) == (3, 0.3)
    assert used["env_args"] == {"king_moves": True, "stochastic_wind": "false"}
    assert (soft["policy"], soft["epsilon"]) == ("softmax", None)
    assert "epsilon would have no effect" in refusal(f"{line} --policy softmax --epsilon 0.2")


def test_a_file_typed_on_windows_is_read_and_names_files_beside_itself():
    Path("studies").mkdir()
    Path("studies/map.txt").write_text("S.G\n")
    text = 'Env = "map.txt"\r\nq-init = 2\r\nruns = 3\r\nepisodes = 10\r\nalpha = "0.1, 0.2"\r\n'
    Path("studies/study.toml").write_bytes(text.encode("utf-8-sig"))

    used = settings_of("train --config studies/study.toml")

    assert [(each["alpha"], each["q_init"]) for each in used] == [(0.1, 2), (0.2, 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("runs = 3\nalpha = 0,5", "line 2, column 10"),
        ("alhpa = 0.5", "Did you mean 'alpha'?"),
        ("alpha = nan", "alpha cannot be nan"),
        ("alpha = []", "alpha cannot be []"),
        ("runs = true", "runs cannot be True"),
        ("q_init = 1\nq-init = 2", "twice"),
        ("env = 5", "env must be"),
        ("env_args = 5", "env_args cannot be 5"),
        ("out = 5", "out must be"),
        ("[study]\nalpha = 0.5", "Unknown option 'study'"),
    ],
)
def test_a_bad_study_file_is_refused(text, cause):
    Path("study.toml").write_text(text if text.startswith(("env =", "[")) else f'{text}\nenv = "cliff"')

    assert cause in refusal("train --config study.toml")


def test_a_study_file_that_cannot_be_read_is_refused():
    Path("study.toml").write_text("runs = 3", encoding="utf-16")

    assert "UTF-8" in refusal("train --config study.toml")
    assert "Cannot read absent.toml" in refusal("train --config absent.toml")


@pytest.mark.parametrize("text", ["", "runs = 3", 'env = ""', 'env = " "'])
def test_a_study_file_without_a_task_trains_none_unless_one_is_given(text):
    Path("study.toml").write_text(text)

    assert "names no task" in refusal("train --config study.toml")
    assert ts.sweep("windy", config="study.toml", runs=2, steps=10).summary()["env"] == "windy"


def test_an_empty_name_is_no_task():
    assert "env is empty" in refusal("train ''")


@pytest.mark.parametrize(
    "line",
    [
        'env = "marker:Task-v0"',
        'env = "marker.py:Task"',
        'env = ["cliff", "marker:Task-v0"]',
        'env = "cliff"\nALGO = "sarsa,marker:rule"',
        'env = "cliff"\nalgo = ["sarsa", ["marker.py:rule"]]',
        'env = "cliff"\npolicy = "marker:rule"',
        'env = "cliff"\nvalues = "marker.py:rule"',
    ],
)
def test_a_study_file_runs_no_code_by_itself(line):
    Path("marker.py").write_text("open('imported', 'w').close()\n")
    Path("study.toml").write_text(line)

    assert "--allow-code" in refusal("train --config study.toml")
    with pytest.raises(ts.InputError, match="allow_code=True"):
        ts.sweep(config="study.toml")
    Path("study.toml").write_text(f"{line}\nallow_code = true")
    assert "Unknown option 'allow_code'" in refusal("train --config study.toml")
    assert not Path("imported").exists()


def test_the_code_of_a_study_file_runs_once_it_is_allowed():
    Path("studies").mkdir()
    Path("studies/greatest.py").write_text("def rule(next):\n    return next.q.amax(-1)\n")
    Path("studies/study.toml").write_text('env = "cliff"\nalgo = ["greatest.py:rule", "q-learning"]')

    run(f"train --config studies/study.toml --allow-code {SMALL} --out run")

    assert_same_learning(ts.load("run")[:1], ts.load("run")[1:])


def test_out_lies_relative_to_the_study_file_that_names_it():
    Path("studies").mkdir()
    Path("studies/study.toml").write_text('env = "cliff"\nout = "first"')

    run(f"train --config studies/study.toml {SMALL}")
    run(f"train --config studies/study.toml {SMALL} --out second")

    assert {str(path.parent) for path in Path().rglob("manifest.json")} == {
        str(Path("studies/first")),
        "second",
    }


def test_the_study_file_of_a_run_on_the_users_environment_repeats_it_once_that_is_allowed():
    Path("worlds.py").write_text("from toy_environments import Corridor\n")
    run("train worlds.py:Corridor --steps 100 --runs 2 --no-score --out first")

    run("train --config first/study.toml --allow-code --out again")

    assert_same_learning(ts.load("again"), ts.load("first"))
