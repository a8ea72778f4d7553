"""Rows that the first release stored as results, and imported ones, meet the fair-try rules too."""

import json
import shutil
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

import stepsweep
from orchestrator.cli import main
from orchestrator.planning.plan import Plan
from orchestrator.store import shards
from orchestrator.store.folder import Folder
from orchestrator.store.merge import consolidate
from orchestrator.store.rows import Row, rows_to_table
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from tests.orchestrator.harness import stored_config
from tests.suites.arithmetic.running import item_of

RELEASED = Path(__file__).parents[2] / "store/runs/format-1/arithmetic"
ECHO = {
    "name": "echo",
    "description": "Returns its text.",
    "parameters": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
}
CALCULATE = {"name": "calculate", "description": "", "parameters": {}}
CALL = {"id": "a", "name": "echo", "arguments": "{}"}


def turn(response, **more):
    return {"kept": 0, "sent": [{"role": "user", "content": "Go."}], "response": response, **more}


def turns(*each):
    return {"turns": json.dumps(each)}


def released_run(tmp_path, changes):
    """A copy in which the latest result has other values. Gives its generation id too."""
    run = shutil.copytree(RELEASED, tmp_path / "run")
    (file,) = (run / "generations").iterdir()
    rows = pl.read_parquet(file)
    chosen = rows.filter(status="ok").sort("finished_at")["generation_id"][-1]
    is_chosen = pl.col("generation_id") == chosen
    changed = {
        name: pl.when(is_chosen).then(pl.lit(value, rows.schema[name])).otherwise(name)
        for name, value in ({"turns": None} | changes).items()
    }
    table = rows.with_columns(**changed).to_arrow().cast(pq.read_schema(file))
    pq.write_table(table, file)
    return run, chosen


def row_of(run, generation_id):
    return (
        stepsweep.open_run(run).generations().collect().filter(generation_id=generation_id).row(0, named=True)
    )


def left(run):
    return sum(len(each.queue) for each in Plan(stored_config(run, [], None), Folder.at(run)).model_plans())


@pytest.mark.parametrize(
    ("changes", "cause", "resent"),
    [
        ({"response": "", "reasoning": None, "output_tokens": 0}, None, False),
        ({"finish_reason": "recitation"}, "filtered", False),
        ({"finish_reason": "malformed_response"}, "aborted", True),
        ({"finish_reason": "who_knows"}, None, False),
        ({"prompt": "the rule " * 10_000, "input_tokens": 2050}, "prompt_cut", True),
        ({"served_model": "another"}, "other_model", True),
        (turns(turn("<tool_call>{}</tool_call>", tools=[CALCULATE])), "unsupported", True),
        (
            turns(turn("7", tools=[CALCULATE]), turn("hello", tools=[ECHO]), turn("hi", tools=[])),
            "unsupported",
            True,
        ),
        (turns(turn("S3 =", finish_reason="safety"), turn("7")), "filtered", False),
        (turns(turn("7", tools=[CALCULATE]), turn("", tools=[ECHO], tool_calls=[CALL])), None, False),
        ({"response": "", "reasoning": "Hm", "finish_reason": "length"}, None, False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_released_row_that_was_no_fair_try_is_out_of_accuracy(tmp_path, changes, cause, resent):
    run, chosen = released_run(tmp_path, changes)
    row = row_of(run, chosen)
    counted = stepsweep.open_run(run).status()["models"][row["model"]]["failed_by_cause"]
    if cause:
        assert (row["status"], row["paper_first_correct"], counted[cause]) == ("failed", None, 1)
        assert row["error"].startswith(f"{cause}: ") and row["response"] is not None
    else:
        assert (row["status"], row["error"]) == ("ok", None)
    assert left(run) == 12 + resent


@pytest.mark.parametrize("changes", [{"finish_reason": "abort"}, {"served_model": "another"}])
def test_the_fair_try_that_a_resume_makes_replaces_it_for_good(tmp_path, changes):
    run, chosen = released_run(tmp_path, changes)
    old = row_of(run, chosen)
    new = Row(*(old[name] for name in Row.__struct_fields__[:9]), response="7", finished_at=2**51)
    shards.write(Folder.at(run), shards.WORKING, [rows_to_table([new])])
    consolidate(Folder.at(run))
    assert (row_of(run, chosen)["response"], left(run)) == ("7", 12)


def test_merging_keeps_the_verdict_and_the_text(tmp_path):
    run, chosen = released_run(tmp_path, {"finish_reason": "safety"})
    before = row_of(run, chosen)
    other = Row("g", "m", "s", "d", "1", "0" * 16, 5, "trace", 0, "failed", "timeout: no")
    shards.write(Folder.at(run), shards.WORKING, [rows_to_table([other])])
    consolidate(Folder.at(run))
    assert row_of(run, chosen) == before
    assert pl.read_parquet(run / "generations").filter(generation_id=chosen)["status"].item() == "failed"


def imported(tmp_path, *replies):
    """Each reply is to the same item, whose answer is 7."""
    item = ArithmeticSuite(ArithmeticSettings()).record(item_of(3, 4, "1 + 2"))
    lines = (json.dumps({"model": "m", **item, **each}) for each in replies)
    (tmp_path / "made.jsonl").write_text("\n".join(lines))
    assert main(["import", str(tmp_path / "run"), str(tmp_path / "made.jsonl")]) == 0
    return stepsweep.open_run(tmp_path / "run")


def test_an_import_is_judged_and_still_finished(tmp_path):
    right = {"response": "<answer>7</answer>"}
    status = imported(tmp_path, right, {"response": ""}, right | {"finish_reason": "SAFETY"}).status()
    assert (status["done"], status["finished"]) == (2, True)
    assert status["models"]["m"]["failed_by_cause"] == {"filtered": 1}


GUESS = {"response": "Perhaps <answer>7</answer>, but", "finish_reason": "length"}


def final_correct(run):
    cut = run.generations().collect().filter(finish_reason="length")
    return cut.select("first_correct", "final_correct").row(0)


@pytest.mark.parametrize(
    ("other", "thinks_first"),
    [
        ({"response": "Hm.</think><answer>7</answer>"}, True),
        ({"response": "<answer>7</answer>", "reasoning": "Hm."}, True),
        ({"response": "<think>Hm.</think><answer>7</answer>"}, False),
        ({"response": "<answer>7</answer>"}, False),
    ],
)
def test_later_replies_show_that_an_unmarked_cut_off_one_was_reasoning(tmp_path, other, thinks_first):
    assert final_correct(imported(tmp_path, GUESS)) == (True, True)
    assert final_correct(imported(tmp_path, other)) == (True, not thinks_first)


def test_an_answer_after_the_reasoning_stands_though_the_cap_fell_later(tmp_path):
    closed = {"response": "Hm.</think><answer>7</answer>"}
    assert final_correct(imported(tmp_path, closed, closed | {"finish_reason": "length"})) == (True, True)
