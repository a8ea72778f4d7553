"""`probe` on runs of a simulated model."""

import asyncio

import stepsweep
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from tests.orchestrator.studies.asking import SMALL, filtered, model_for

GRID = ("suite.steps=[12]", "suite.samples=30")


def test_the_steps_of_a_run_in_chunks_are_probed_alone(tmp_path):
    with model_for(*SMALL, fixed_error_rate=0.2) as server:
        run = stepsweep.sweep(*server.overrides, *GRID, "strategies=[chunked]", f"out={tmp_path}")

        async def cell():
            return stepsweep.probe(run.path, "probe.draws=1")

        answer = asyncio.run(cell())
    (probe,) = answer.probes
    assert probe.steps == run.scores()["first_error_step"].count() >= 20
    assert (probe.diagnosis.causes, list(probe.diagnosis.rates)) == (["hard_step"], ["alone"])
    assert "chunked takes several calls" in str(answer) and answer.table["alone"].to_list() == [0]
    assert results_of(StoredRun.open(answer.path)).study == answer.study


def test_it_says_why_a_run_that_shows_no_steps_has_none_to_probe(tmp_path):
    with model_for(*SMALL, error_rate=0.3) as server:
        run = stepsweep.sweep(*server.overrides, *GRID, "strategies=[answer_only]", f"out={tmp_path}")
        answer = stepsweep.probe(run.path)
    wrong = (~run.scores()["paper_first_correct"]).sum()
    assert f"Not probed: {wrong} generations with a wrong answer and no wrong step" in str(answer)
    assert answer.path is None and answer.finished


def test_no_cause_is_named_that_the_lost_replies_could_undo(tmp_path):
    is_probing = False

    def filter_all_but_one_draw(request, reply):
        return is_probing and server.requests.count(request) > 1 and filtered(reply)

    with model_for(*SMALL, change=filter_all_but_one_draw, fixed_error_rate=0.2) as server:
        run = stepsweep.sweep(*server.overrides, *GRID, f"out={tmp_path}")
        is_probing = True
        answer = stepsweep.probe(run.path, "probe.draws=4")
    (probe,) = answer.probes
    assert probe.diagnosis.rates["alone"].high < 0.5 and probe.diagnosis.causes == []
    assert f"{probe.unmeasured['filtered']} filtered" in str(answer)
