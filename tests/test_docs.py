"""Runs the examples of every page in order: `python` and `sh` blocks, and files named just above a block."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from torch_sarsa.cli.app import app
from torch_sarsa.study import defaults, tuning

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?:`(?P<file>\w+\.\w+)`:\n\n)?^```(?P<kind>\w+)\n(?P<code>.*?)^```", re.DOTALL | re.MULTILINE
)


def blocks(page):
    return list(BLOCK.finditer(page.read_text("utf-8")))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(b["kind"] in ("python", "sh") for b in blocks(page))],
    ids=lambda p: p.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "rules", raising=False)
    for budget in (defaults.MODEL, defaults.LIVE, defaults.NETWORK, defaults.CONTINUOUS_NETWORK):
        monkeypatch.setitem(budget, "steps", 300)
    monkeypatch.setattr(tuning, "MOST_STEPS", 300)
    namespace, ran = {"__name__": "example"}, 0
    for block in blocks(page):
        if block["file"]:
            Path(block["file"]).write_text(block["code"], "utf-8")
        if block["kind"] == "python":
            exec(compile(block["code"], page.name, "exec"), namespace)
            ran += 1
        for line in block["code"].splitlines() if block["kind"] == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            if program in ("torch-sarsa", "scripts/run"):
                result = CliRunner().invoke(app, words, catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.output}"
                ran += 1
    assert ran


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], target


def test_descending_on_alpha_lowers_the_error(capsys):
    runpy.run_path(str(ROOT / "examples" / "tune_alpha.py"))

    errors = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert errors[-1] < 0.6 * errors[0]
