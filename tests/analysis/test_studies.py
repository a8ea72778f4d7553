"""A run that a question made shows that question's answer, whatever reads it."""

import pytest

import stepsweep
from analysis.compare import print_comparison
from analysis.questions.wording import paragraphs
from analysis.report import charts
from analysis.report.chapters import chapter
from analysis.tables.display import horizon_figure
from analysis.tables.summary import print_summary
from analysis.viewer.selection import Selector
from orchestrator.cli import main
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from tests.analysis.runs import undrawn


@pytest.mark.slow
def test_a_search_has_one_estimate_and_no_pooled_accuracy(tmp_path, printed, monkeypatch):
    monkeypatch.setattr(charts, "files_of", undrawn)
    monkeypatch.setattr(charts.ConstrainedLayoutEngine, "execute", lambda *_: None)
    run = str(tmp_path / "run")
    settings = ["models=[sim_05,sim_09]", "horizon.precision=1.6", "horizon.level=0.6", "report=false"]
    assert main(["horizon", *settings, f"out={run}"]) == 0
    results = results_of(StoredRun.open(run))
    comparison = stepsweep.compare(run, models=["sim-05", "sim-09"])
    found = results.study.horizon_of("sim-05", "trace")
    texts = [
        printed(print_summary, results, 200),
        printed(print_comparison, comparison, 200),
        stepsweep.gate(run, model="sim-05")._repr_html_(),
        stepsweep.report(run, tables=True)._repr_html_(),
    ]
    value = horizon_figure(found.horizon)
    interval = f"{horizon_figure(found.low, 'low')} to {horizon_figure(found.high, 'high')}"
    assert f"at about {value} steps (95% interval: {interval})" in str(paragraphs(results.study))
    for text in texts:
        assert f"{value} ({interval})" in text
        assert "60% horizon" in text and "90% horizon" not in text and "judged together" not in text
    written = chapter(results)
    assert written.answer == paragraphs(results.study) and not written.findings
    (picture,) = written.evidence.pictures
    assert f"{value} ({interval})" in [text.get_text() for text in picture.figure.axes[1].texts]
    assert written.facts["lengths run, in steps"] == ", ".join(map(str, sorted(set(results.rows["steps"]))))

    tables = [table for each in written.sections for table in (*each.tables, *each.more)]
    accuracies = [
        each.data
        for each in tables
        if results.measures.headline in each.data.get_column("metric", default=[])
    ]
    assert accuracies and all("steps" in each.columns for each in accuracies)
    pooled = (
        stepsweep.open_run(run).table().select(results.measures.headline, "outcome_correct", "counted_wrong")
    )
    assert pooled.rows() == [(None, None, None)] * 2
    assert comparison.overall.is_empty()
    assert [row["accuracy"] for row in Selector(results, list).progress] == [[], []]

    assert stepsweep.gate(run, model="sim-05", min=0.6, up_to=int(found.low))
    assert not stepsweep.gate(run, model="sim-05", min=0.6, up_to=int(found.low) + 1)
    assert comparison.ratio.value == results.study.horizon_of("sim-09", "trace").horizon / found.horizon


@pytest.mark.slow
def test_the_gate_leaves_out_the_pilots_of_a_prescription(tmp_path):
    run = str(tmp_path / "run")
    settings = ["models=[sim_05]", "prescribe.steps=20", "prescribe.target=0.8", "report=false"]
    assert main(["prescribe", *settings, f"out={run}"]) == 0
    results = results_of(StoredRun.open(run))
    (advice,) = results.study.advice
    verdicts = {each.strategy: each.passed for each in stepsweep.gate(run, min=0.8).verdicts}
    assert verdicts.keys() == {advice.measured.strategy, advice.plain.strategy}
    assert verdicts[advice.measured.strategy] and advice.status == "confirmed"
    with pytest.raises(stepsweep.InputError, match="Pilots are not judged"):
        stepsweep.gate(run, strategy=results.study.pilots[0])
