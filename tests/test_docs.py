"""The manual's links and keys exist, and its examples can be typed as they stand."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.config.reference import sections
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from stepsweep import load_suite
from tests.orchestrator.harness import serving, stepsweep

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    assert page == PAGES[0] or f"({page.relative_to(ROOT)})" in text_of(PAGES[0])


def test_every_key_that_the_manual_names_exists():
    keys = {key.name for section in sections().values() for key in section}
    groups = "|".join({key.split(".")[0] for key in keys if "." in key})
    key_like = re.compile(rf"(?<![\w/-])(?:{groups})\.\w++(?!\()")  # and no call of a method
    named = {name for page in PAGES for name in key_like.findall(text_of(page))}
    known = {".".join(key.split(".")[:2]) for key in keys}
    assert "suite.samples" in named
    assert {name for name in named - known if not name.endswith((".py", ".md"))} == set()


@pytest.mark.slow
def test_the_python_examples_run(tmp_path):
    program = "".join(re.findall(r"(?s)```python\n(.*?)```", text_of(ROOT / "docs/python.md")))
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert "B is lower than A" in printed


@pytest.mark.slow
def test_the_walk_from_a_worksheet_to_a_pull_request_and_to_production(tmp_path):
    shutil.copytree(ROOT / "examples/workflows/tax", tmp_path, dirs_exist_ok=True)
    page = text_of(ROOT / "docs/workflows.md")
    lines = "".join(re.findall(r"(?s)```sh\n(.*?)```", page)).replace("\\\n", "").splitlines()
    commands = [shlex.split(line)[1:] for line in lines]
    said = {words[0]: stepsweep(*words, cwd=tmp_path, expect=int(words[0] == "gate")) for words in commands}
    assert "count a loss only down to -3000" in said["plan"]
    assert "Imported 16" in said["import"] and "line 12" in said["import"]
    assert "Scores by release" in said["report"] and "1 logged row did not fit" in said["report"]
    assert re.search(
        r"(?s)Take sim-medium .*a month; median .*2\. sim-large .*pass: sim-small", said["prescribe"]
    )
    for words in ("gate: FAIL", "Change from the baseline:** -", "Steps that newly fail", "expected ", "`$"):
        assert words in text_of(tmp_path / "gate.md")
    assert (tmp_path / "baseline.parquet").stat().st_size < 200_000

    (program,) = re.findall(r"(?s)```python\n(.*?)```", page)
    suite = load_suite("custom", path=tmp_path / "worksheet.yaml").suite
    with serving(make_app(suite.simulate, Behaviour())) as url:
        env = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=env, text=True)
    assert float(printed) == 52.5
