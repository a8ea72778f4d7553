"""`horizon` from Python and as a command, against a simulated model."""

import asyncio
import json
import re
import zlib
from dataclasses import replace
from pathlib import Path
from random import Random

import polars as pl
import pytest

import stepsweep
from analysis.tables.display import horizon_figure
from orchestrator.cli import main
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from tests.orchestrator.studies.asking import SMALL, filtered, model_for, prompt_of

CLAIMS = ("suite=custom", f"suite.path={Path(__file__).parents[3]}/examples/claims/claims.yaml")
ROUGH = ("horizon.precision=1.6", "horizon.longest=200")


def steps_in(request):
    return max(map(int, re.findall(r"\bS(\d+) =", prompt_of(request))))


def files_of(run):
    return {path: path.read_bytes() for path in Path(run).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A search that ran inside an event loop, as in a notebook. Its true horizon is 13.5."""
    out = tmp_path_factory.mktemp("horizon") / "run"
    with model_for(*SMALL, error_rate=0.05) as server:

        async def cell():
            return stepsweep.horizon(
                *server.overrides, *ROUGH, "models.endpoint.label='sim-<b>'", f"out={out}"
            )

        return asyncio.run(cell())


def test_the_answer_has_a_table_and_shows_a_label_as_text(searched):
    (found,) = searched.horizons
    assert searched.finished and found.low < 13.5 < found.high
    assert searched.table.select("model", "horizon", "simulated").rows() == [("sim-<b>", found.horizon, True)]
    assert "sim-&lt;b&gt; (simulated) falls to 50%" in searched._repr_html_()
    assert "<b>" not in searched._repr_html_()


def test_every_reader_gets_the_stored_answer_and_the_same_one_without_it(searched):
    record = Path(searched.path, "study.json")
    stored = record.read_bytes()
    assert json.loads(stored)["study"]["horizons"][0]["horizon"] == searched.horizons[0].horizon
    assert results_of(StoredRun.open(searched.path)).study == searched.study
    record.unlink()
    try:
        assert results_of(StoredRun.open(searched.path)).study == searched.study
    finally:
        record.write_bytes(stored)


def test_the_report_and_compare_give_the_searchs_own_estimate(searched, capsys):
    (found,) = searched.horizons
    assert main(["report", searched.path, "--tables"]) == 0
    assert main(["compare", searched.path, searched.path]) in (0, 1)
    tables, _, comparison = " ".join(capsys.readouterr().out.split()).partition("A: ")
    low, high = horizon_figure(found.low, "low"), horizon_figure(found.high, "high")
    estimate = f"{horizon_figure(found.horizon)} ({low} to {high})"
    assert estimate in tables and estimate in comparison and "never pooled" in tables


def test_with_no_models_it_reads_the_result_again_and_changes_nothing(searched, capsys):
    before = files_of(searched.path)
    assert main(["horizon", f"out={searched.path}"]) == 0
    assert capsys.readouterr().out.strip() == str(searched) and files_of(searched.path) == before


@pytest.mark.parametrize("again", [(), ("suite=arithmetic_small", *SMALL)])
def test_with_no_models_another_level_is_searched_for_with_the_stored_ones(again, tmp_path):
    with model_for(*SMALL, error_rate=0.1) as server:
        first = stepsweep.horizon(*server.overrides, "horizon.precision=3", f"out={tmp_path}")
        second = stepsweep.horizon(*again, "horizon.level=0.2", f"out={tmp_path}")
    assert list(StoredRun.open(tmp_path).manifest.models) == ["sim-m"]
    assert second.horizons[0].horizon > first.horizons[0].horizon and "falls to 20%" in str(second)


def test_a_filter_on_long_items_is_named_and_gives_no_horizon(tmp_path, capsys):
    def filter_most(request, reply):
        return steps_in(request) > 6 and zlib.crc32(prompt_of(request).encode()) % 5 and filtered(reply)

    with model_for(*SMALL, change=filter_most) as server:
        assert main(["horizon", *server.overrides, *ROUGH, f"out={tmp_path}"]) == 1
    said = capsys.readouterr().out
    assert "could not be measured" in said and re.search(r"have no verdict \(\d+ filtered\)", said)
    (found,) = results_of(StoredRun.open(tmp_path)).study.horizons
    assert (found.horizon, found.high) == (None, None) and found.low < 9 and found.unmeasured_from > 6


@pytest.mark.parametrize("loss", ["filtered", "rejected"])
def test_losing_the_wrong_replies_does_not_lengthen_a_horizon(loss, tmp_path):
    flawless = stepsweep.load_suite("arithmetic").suite

    def lose_wrong(request, reply):
        if reply.text != flawless.simulate(request, {}, Random(0)).text:
            if loss == "rejected":
                raise ValueError("The prompt was flagged.")
            return filtered(reply)

    with model_for(*SMALL, change=lose_wrong, error_rate=0.05) as server:
        answer = stepsweep.horizon(*server.overrides, *ROUGH, f"out={tmp_path}")
    (found,) = answer.horizons
    assert (found.place, list(found.unmeasured), answer.left) == ("unmeasured", [loss], 0)
    assert found.low <= 13.5 and not answer.finished


def test_it_searches_a_sheet_that_has_an_id_and_an_axis(tmp_path):
    with model_for(*CLAIMS) as server:
        answer = stepsweep.horizon(*server.overrides, f"out={tmp_path}")
    rows = stepsweep.open_run(tmp_path).scores()
    assert answer.finished and answer.horizons[0].place == "beyond"
    assert rows["item_id"].str.starts_with("C-").all() and rows["region"].null_count() == 0


def test_a_conversation_is_judged_by_its_last_call_against_the_cap(tmp_path):
    def run_out_of_context(request, reply):
        cut = len(request.messages) > 8
        text, calls = ("", ()) if cut else (reply.text, reply.tool_calls)
        return replace(
            reply, text=text, tool_calls=calls, finish_reason="length" if cut else reply.finish_reason
        )

    asked = ["strategies=[calculator]", "decoding.max_tokens=45", "horizon.longest=16", "horizon.precision=2"]
    with model_for(*SMALL, change=run_out_of_context) as server:
        answer = stepsweep.horizon(*server.overrides, *asked, f"out={tmp_path}")
    cut = stepsweep.open_run(tmp_path).scores().filter(pl.col("finish_reason") == "length")
    assert cut["output_tokens"].min() > 0.9 * 45 and answer.horizons[0].limit == "context"


@pytest.mark.parametrize(
    ("key", "low", "limit"), [("decoding.max_tokens", 100, "output cap"), ("context", 500, "context")]
)
def test_raising_the_limit_as_it_advises_makes_a_new_search(key, low, limit, tmp_path, capsys):
    asked = ["horizon.longest=40", "horizon.precision=2", f"out={tmp_path}"]
    with model_for(*SMALL) as server:
        first = stepsweep.horizon(*server.overrides, *asked, f"++models.endpoint.{key}={low}")
        assert first.horizons[0].limit == limit
        advised = str(first).partition("search again: stepsweep ")[2].splitlines()[0]
        assert main(advised.replace("=N", "=8000").split()) == 0
    assert "is still above 50% at 40 steps" in capsys.readouterr().out
