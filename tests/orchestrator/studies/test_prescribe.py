"""`prescribe` against a simulated model, and servers that lose some of its replies."""

import asyncio
import zlib
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

import stepsweep
from orchestrator.cli import main
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from tests.orchestrator.studies.asking import SMALL, filtered, model_for, prompt_of

CLAIMS = ("suite=custom", f"suite.path={Path(__file__).parents[3]}/examples/claims/claims.yaml")
EASY = ("prescribe.steps=4", "prescribe.target=0.8")


def rejected(_reply):
    raise ValueError("The prompt was flagged.")


@pytest.mark.parametrize(("lose", "cause"), [(filtered, "filtered"), (rejected, "rejected")])
@pytest.mark.slow
def test_a_pilot_prompt_that_is_always_lost_does_not_hold_up_the_verdict(lose, cause, tmp_path):
    def lose_the_first(request, reply):
        return request == server.requests[0] and lose(reply)

    with model_for(*SMALL, change=lose_the_first) as server:
        answer = stepsweep.prescribe(*server.overrides, *EASY, f"out={tmp_path}")
    (advice,) = answer.advice
    assert answer.finished and advice.status == "confirmed" and list(advice.pilot.unmeasured) == [cause]
    assert "had no verdict" in str(answer)


def test_a_pilot_that_is_all_filtered_is_not_called_out_of_reach(tmp_path):
    with model_for(*SMALL, change=lambda _, reply: filtered(reply)) as server:
        answer = stepsweep.prescribe(*server.overrides, *EASY, f"out={tmp_path}")
    assert answer.advice[0].reachable is None and not answer.finished and "filtered" in str(answer)


@pytest.mark.slow
def test_items_that_are_filtered_count_against_a_confirmation(tmp_path):
    is_confirming = False

    def filter_a_third(request, reply):
        return is_confirming and zlib.crc32(prompt_of(request).encode()) % 3 == 0 and filtered(reply)

    with model_for(*SMALL, change=filter_a_third) as server:
        asked = [*server.overrides, *EASY, f"out={tmp_path}"]
        assert stepsweep.prescribe(*asked, "prescribe.confirm=false").advice[0].status == "predicted"
        is_confirming = True
        answer = stepsweep.prescribe(*asked)
    (advice,) = answer.advice
    assert (advice.status, advice.reachable, answer.finished) == ("unmeasured", None, False)
    assert advice.measured.n == advice.measured.right + advice.measured.unmeasured["filtered"]
    assert "could not be measured" in str(answer) and "To sweep with" not in str(answer)


def test_the_plain_strategy_gets_the_same_items_and_the_gate_judges_no_pilot(tmp_path, capsys):
    with model_for(*SMALL) as server:

        async def cell():
            asked = ["prescribe.steps=4", "prescribe.target=0.97", "prescribe.largest_chunk=1"]
            return stepsweep.prescribe(*server.overrides, *asked, f"out={tmp_path}")

        answer = asyncio.run(cell())
    (advice,) = answer.advice
    assert advice.plain.n == advice.measured.n > 100 and advice.plain_is_enough
    assert answer.table.select("n", "plain_n", "reachable").row(0) == (advice.plain.n, advice.plain.n, True)
    results = results_of(StoredRun.open(tmp_path))
    judged = (
        results.rows.filter(~results.study.is_pilot()).group_by("strategy").agg(pl.col("item_key").sort())
    )
    assert len(judged) == 2 and judged["item_key"].n_unique() == 1
    assert main(["gate", str(tmp_path), "--min", "0.97"]) == 0
    assert "pilot@" not in capsys.readouterr().out


def test_a_plain_strategy_that_passes_is_advised_where_stepwise_cannot(tmp_path):
    def only_whole_traces(request, reply):
        return "<answer>" not in prompt_of(request) and replace(reply, text="I cannot do that.")

    with model_for(*SMALL, change=only_whole_traces) as server:
        asked = ["prescribe.steps=2", "prescribe.target=0.9", "stepwise.redraws=0", f"out={tmp_path}"]
        answer = stepsweep.prescribe(*server.overrides, *asked)
    (advice,) = answer.advice
    assert (advice.status, advice.reachable) == ("out_of_reach", True) and advice.plain.low >= 0.9
    assert "reaches 90% at 2 steps under plain trace" in str(answer)


def test_it_prescribes_for_a_sheet_and_warns_of_its_own_prompts(tmp_path, capsys):
    with model_for(*CLAIMS) as server:
        assert main(["prescribe", *server.overrides, "prescribe.target=0.99", f"out={tmp_path}"]) == 0
    said = capsys.readouterr()
    assert "too few fresh items" in said.out and "system.txt" in said.err
