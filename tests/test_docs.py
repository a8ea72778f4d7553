"""The manual's links lead somewhere, and its walk through a workflow can be typed as it stands."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.orchestrator.harness import stepsweep

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
    assert page == PAGES[0] or f"(docs/{page.name})" in text_of(PAGES[0])


@pytest.mark.slow
def test_the_walk_from_a_production_prompt_to_a_gate(tmp_path):
    shutil.copytree(ROOT / "examples/claims", tmp_path, dirs_exist_ok=True)
    lines = "".join(re.findall(r"(?s)```sh\n(.*?)```", text_of(ROOT / "docs/workflows.md"))).splitlines()
    said = [stepsweep(*shlex.split(line)[1:], cwd=tmp_path) for line in lines]
    assert "You settle household insurance claims" in said[0] and "PASS sim-01" in said[-1]
    stepsweep("gate", "runs/rehearsal", "--model", "sim-13", "--min", "0.85", cwd=tmp_path, expect=1)
    assert (tmp_path / "runs/rehearsal/report/tables/scores_by_region.csv").exists()
