"""Logs as production writes them: nested, with ids and times, and with rows that do not fit."""

import json
from pathlib import Path

import polars as pl
import pytest

import stepsweep
from analysis.viewer.selection import Selector
from orchestrator.cli import main
from orchestrator.logs.tracing import trace_in
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun

WORKFLOW = """
name: fees
inputs:
  amount: {type: integer, min: 1, max: 500}
steps:
  - {name: total, instruction: Double the amount., value: amount * 2}
"""
SUITE = ("suite=custom", "suite.path=fees.yaml")
MARKS = {"trace_id": "t-1", "timestamp": "2026-03-01T23:30:00-02:00", "release": "2.10"}
ASKED = [{"role": "system", "content": "Be exact."}, {"role": "user", "content": 'Inputs: {"amount": 7}'}]
SAID = "<answer>14</answer>"
REQUEST, USAGE = {"model": "m", "messages": ASKED}, {"input_tokens": 5, "output_tokens": 3}
CHAT = {"choices": [{"message": {"role": "assistant", "content": SAID}, "finish_reason": "stop"}]}
BLOCKS = [{"type": "thinking", "thinking": "<answer>0</answer>"}, {"type": "text", "text": SAID}]
ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": SAID}]}
SHAPES = {
    "input and output": ({"input": {"messages": ASKED}, "output": {"content": SAID}, "model": "m"}, ()),
    "inputs in metadata": ({"input": "Go.", "output": SAID, "metadata": {"amount": 7, "model": "m"}}, ()),
    "inputs as the input": ({"input": {"amount": 7}, "output": {"total": 14}, "model": "m"}, ()),
    "openai": ({"request": REQUEST, "response": CHAT}, ()),
    "http": ({"request": {"body": REQUEST}, "response": {"status_code": 200, "body": CHAT}}, ()),
    "anthropic": (
        {"request": REQUEST, "response": {"type": "message", "content": BLOCKS, "stop_reason": "end_turn"}},
        (),
    ),
    "responses": (
        {"request": {"model": "m", "input": ASKED}, "response": {"status": "completed", "output": [ITEM]}},
        (),
    ),
    "gemini": (
        {
            "request": {"model": "m", "contents": [{"parts": [{"text": ASKED[1]["content"]}]}]},
            "response": {"candidates": [{"content": {"parts": [{"text": SAID}]}, "finishReason": "STOP"}]},
        },
        (),
    ),
    "paths": (
        {"span": {"llm.name": "m", "args": [{"sum": 7}], "out": [SAID]}},
        ("log.response=span.out[0]", "log.inputs.amount=span.args[0].sum", 'log.model=span."llm.name"'),
    ),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fees.yaml").write_text(WORKFLOW)


def write(records, name="log.jsonl"):
    Path(name).write_text("".join(f"{r if isinstance(r, str) else json.dumps(r)}\n" for r in records))
    return name


def call(amount, wrong=False, **metadata):
    return {
        "input": {"model": "m", "messages": [{"role": "user", "content": json.dumps({"amount": amount})}]},
        "output": {"content": f"<answer>{amount * 2 + wrong}</answer>", "usage": USAGE},
        "metadata": {"trace_id": f"t-{amount}", **metadata},
    }


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_generation(shape):
    record, paths = SHAPES[shape]
    stepsweep.import_generations("run", write([record | MARKS]), *SUITE, *paths)
    rows = stepsweep.open_run("run").scores()
    assert rows["model", "final_correct", "trace_id", "logged_at", "release", "day"].rows() == [
        ("m", True, "t-1", "2026-03-02T01:30:00+00:00", "2.10", "2026-03-02")
    ]


@pytest.mark.parametrize(
    ("time", "kept"),
    [
        (1772415000, "2026-03-02T01:30:00+00:00"),
        (1772415000.25, "2026-03-02T01:30:00.250000+00:00"),
        ("1772415000250", "2026-03-02T01:30:00.250000+00:00"),
        (1772415000250000000, "2026-03-02T01:30:00.250000+00:00"),
        ("2026-03-02 01:30", "2026-03-02T01:30:00"),
        ("02/03/2026 01:30", "02/03/2026 01:30"),
    ],
)
def test_a_time_is_never_guessed(time, kept):
    assert trace_in({"Created At": time}) == (None, kept, None)


def test_a_log_is_grouped_by_release_in_any_container_and_keeps_its_ids_in_an_export():
    records = [call(n, wrong=n > 7, release="v1" if n <= 5 else "v2") for n in range(1, 11)]
    Path("page.json").write_text(json.dumps({"data": records}, indent=1))
    pl.DataFrame(records).write_parquet("log.parquet")
    for name in (write(records), "page.json", "log.parquet"):
        stepsweep.import_generations(f"of-{name}", name, *SUITE)
        table = stepsweep.open_run(f"of-{name}").table(by=["release"])
        assert table["release", "final_correct"].rows() == [("v1", 1.0), ("v2", 0.4)]
    viewer = Selector(results_of(StoredRun.open("of-page.json")), search=pl.Series)
    assert viewer.rows[viewer.query({"trace_id": "t-9"}).matches]["release"].to_list() == ["v2"]
    main(["export", "of-log.jsonl", "out.csv"])
    stepsweep.import_generations("again", "out.csv")
    wrong = stepsweep.open_run("again").generations().filter(~pl.col("final_correct")).collect()
    assert sorted(wrong["trace_id"]) == ["t-10", "t-8", "t-9"] and set(wrong["input_tokens"]) == {5}


def test_a_failed_request_is_failed_and_an_empty_reply_is_wrong():
    records = [
        call(1) | {"output": {"error": {"message": "Rate limit reached"}}},
        call(2) | {"output": None, "status": 503},
        call(3) | {"output": {"content": None}},
    ]
    stepsweep.import_generations("run", write(records), *SUITE)
    rows = stepsweep.open_run("run").scores().sort("trace_id")
    assert rows["cause", "final_correct"].rows() == [("logged", None), ("logged", None), (None, False)]


def test_rows_that_do_not_fit_are_listed_and_with_consent_counted_everywhere(capsys):
    unfit = ['{"input": {"mess', call(900), call(5) | {"output": None}, call(6) | {"input": "Hello"}, "17"]
    good = [call(n) for n in range(1, 61)]
    log = write([good[0], *unfit, *good[1:]])
    with pytest.raises(stepsweep.InputError, match="5 of 65 rows do not fit") as refusal:
        stepsweep.import_generations("run", log, *SUITE)
    causes = ["not valid JSON", "above its max", "no response", "of no case", "no JSON object"]
    for line, (said, cause) in enumerate(zip(str(refusal.value).splitlines(), causes, strict=False), 2):
        assert said.startswith(f"log.jsonl, line {line}: ") and cause in said
    assert not Path("run/run.json").exists()

    result = stepsweep.import_generations("run", log, *SUITE, allow_unfit=True)
    assert (result.added, len(result.unfit), result.models) == (60, 5, ("m",))
    row = stepsweep.open_run("run").table().row(0, named=True)
    assert (row["ok"], row["failed"], row["counted_wrong"]) == (60, 5, pytest.approx(60 / 65))
    stepsweep.import_generations("clean", write(good, "clean.jsonl"), *SUITE)
    assert main(["gate", "clean"]) == 0
    for command in (
        "report run --tables",
        "compare clean run",
        "gate run --up-to 1",
        "gate clean --baseline run",
    ):
        capsys.readouterr()
        assert main(command.split()) == command.startswith("gate")
        assert "5 logged rows" in " ".join(capsys.readouterr().out.split())

    write([good[0], *unfit, *good[1:], call(61)])
    assert stepsweep.import_generations("run", log, allow_unfit=True).added == 1
    assert len(stepsweep.open_run("run").scores()) == 66


def test_a_flat_table_and_a_runbooks_conversations_may_have_rows_that_do_not_fit():
    Path("log.csv").write_text(f"amount,response,Trace ID\n7,{SAID},a\nseven,{SAID},b\n")
    stepsweep.import_generations("flat", "log.csv", *SUITE, allow_unfit=True)
    assert stepsweep.open_run("flat").scores().sort("trace_id")["cause"].to_list() == [None, "unfit"]

    refund = Path(__file__).parents[3] / "examples/runbooks/refund.yaml"
    loaded = stepsweep.load_suite("runbook", path=refund, samples=1).suite
    inputs = json.loads(loaded.prompt_fields(next(loaded.items()))["inputs"])
    record = {"input": {"messages": ASKED}, "output": {"content": "Done."}, "metadata": inputs | MARKS}
    moved = {"sent": ASKED, "got": "Done.", "case": inputs} | MARKS
    paths = ("log.prompt=sent", "log.response=got", "log.inputs=case")
    for run, first, keys in (("nested", record, ()), ("mapped", moved, paths)):
        log = write([first, '{"cut', {"other": 1}])
        stepsweep.import_generations(
            run, log, "suite=runbook", f"suite.path={refund}", *keys, allow_unfit=True
        )
        rows = stepsweep.open_run(run).scores().sort("status")
        assert rows["cause", "trace_id"].rows() == [("unfit", None), ("unfit", None), (None, "t-1")]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("log.respons=output", "response"),
        ("log.response=output[", "no JMESPath"),
        ("log.release=metadata.relase", "finds nothing"),
        ("log.response=output.contnet", "finds nothing"),
    ],
)
def test_a_mistyped_path_is_refused(key, message):
    with pytest.raises(stepsweep.InputError, match=message):
        stepsweep.import_generations("run", write([call(1)]), *SUITE, key, allow_unfit=True)
