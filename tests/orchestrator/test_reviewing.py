import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stepsweep
from analysis.report import charts
from orchestrator.cli import main
from tests.analysis.runs import undrawn

EXAMPLE = Path(__file__).parents[2] / "examples/claims"
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("reviewing") / "claims")
    lines = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    logged = [line | {"model": model} for model in ("a", "b") for line in lines if "error" not in line]
    (folder / "log.jsonl").write_text("\n".join(map(json.dumps, logged)))
    words = [folder / HOSTILE, folder / "log.jsonl", "suite=custom", f"suite.path={folder / 'claims.yaml'}"]
    assert main(["import", *map(str, words)]) == 0
    return stepsweep.open_run(folder / HOSTILE)


def test_a_gate_is_true_only_where_it_passes(run, tmp_path):
    failed = stepsweep.gate(run, junit=tmp_path / "gate.xml")
    assert not failed and "<failure" in (tmp_path / "gate.xml").read_text()
    assert set(failed.table.filter(passed=False)["model"]) == {"a", "b"}
    assert stepsweep.gate(Path(run.path), model="a", min=0.2, min_samples=2).passed


def test_a_comparison_has_a_row_for_each_length_and_for_all(run):
    found = stepsweep.compare(run, models=["a", "b"], strategies="imported")
    assert found.table.select("steps", "value").rows() == [(4, 0), (5, 0), (None, 0)]
    with pytest.raises(stepsweep.InputError, match="two sides"):
        stepsweep.compare(run, models=["a", "b", "a"])


def test_a_report_is_written_unless_only_its_tables_are_wanted(run, monkeypatch):
    monkeypatch.setattr(charts, "files_of", undrawn)
    monkeypatch.setattr(charts.ConstrainedLayoutEngine, "execute", lambda *_: None)
    tables = stepsweep.report(run, tables=True).tables
    scores = tables["scores_by_model"].filter(model="a", metric="final_correct")
    assert scores["value"].item() == run.table().filter(model="a")["final_correct"].item()
    assert not Path(run.path, "report").exists()
    assert "Findings" in Path(stepsweep.report(run).path).read_text()


def test_names_stay_text_in_a_notebook(run):
    for result in (
        stepsweep.gate(run, baseline=run, min_samples=2),
        stepsweep.compare(run, models=["a", "b"]),
        stepsweep.report(run, tables=True),
    ):
        assert "&lt;img" in result._repr_html_() and "<img" not in result._repr_html_()


def test_importing_stepsweep_loads_nothing_that_only_these_need():
    code = "import stepsweep, sys; print({'analysis.gate', 'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
