from pathlib import Path

import pytest

from command_line import document, run

MAP = "S*.\n..G\n"
TABLE = "state,action,next_state,probability,cost,done\n" + "s,a,s,0.33,1,no\n" * 2 + "s,a,s,0.33,1,yes\n"


@pytest.mark.parametrize(
    ("name", "text", "arguments", "said"),
    [
        ("a.txt", MAP, "--env-arg legend=*=wall", "1 wall (*), 0 holes and 1 goal (G) paying 1"),
        ("a.csv", TABLE, "", "0.33, 0.33, 0.33 became 0.3333333"),
    ],
    ids=["map", "table"],
)
def test_every_command_says_how_the_file_was_read(tmp_path, monkeypatch, name, text, arguments, said):
    monkeypatch.chdir(tmp_path)
    Path(name).write_text(text)
    env = f"{name} {arguments}"

    assert (
        run(f"train {env} --alpha 0.5 --epsilon 0.1 --runs 2 --episodes 4 --out saved").output.count(said)
        == 1
    )
    for line in (
        f"solve {env}",
        f"explain {env} --steps 1",
        "resume saved --episodes 6",
        "show saved",
        "eval saved",
    ):
        assert run(line).output.count(said) == 1, line
        assert any(said in note for note in document(line)["notes"]), line
