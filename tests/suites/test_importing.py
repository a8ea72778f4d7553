"""What importing is like in every suite: failed requests, and finding the item that a row is about."""

import json
from pathlib import Path

import pytest

import stepsweep
from orchestrator.cli import main
from suites.arithmetic.prompts import load_prompts
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.errors import InputError
from suites.importing import PromptReader
from suites.procbench import prompts
from suites.procbench.settings import ProcBenchSettings
from suites.procbench.suite import ProcBenchSuite

SMALL = ProcBenchSettings(steps=(2, 5), samples=2)


def written(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def right_reply(item):
    *intermediate, final = item.data["states"]
    return f"<answer>{json.dumps({'intermediate': intermediate, 'final': final})}</answer>"


def test_a_failed_request_is_not_a_wrong_answer(tmp_path):
    item = next(ProcBenchSuite(SMALL).items())
    rows = [
        {"response": right_reply(item), "error": None, "status": 200, "prompt": prompts.prompt(item)},
        {"response": "Bad gateway", "status": 502},
        {"response": None, "error": {"message": "Rate limit reached"}},
        {"response": None, "error": "timeout"},
    ]
    log = written(tmp_path / "log.jsonl", [{"task": item.dataset, "id": item.item_id, **row} for row in rows])
    command = [
        "import",
        str(tmp_path / "run"),
        str(log),
        "suite=procbench",
        "suite.steps=[2]",
        "suite.samples=1",
    ]
    assert main(command) == main(command) == 0
    run = stepsweep.open_run(tmp_path / "run")
    status = run.status()
    assert (status["done"], status["models"]["imported"]["failed_by_cause"]) == (1, {"logged": 3})
    done = run.generations().collect().filter(status="ok")
    assert done.select("final_match", "prompt").rows() == [(True, prompts.prompt(item))]


def test_a_procbench_prompt_gives_its_item():
    suite = ProcBenchSuite(SMALL)
    for item in suite.items():
        own = "Do this.\r\n{instruction}\r\n{question}\r\nThanks.".format(**suite.prompt_fields(item))
        for prompt in (prompts.prompt(item), prompts.few_shot_prompt(SMALL.seed, item), own):
            assert suite.logged_item(prompt, {}).data == item.data
    assert suite.logged_item("What is 2 + 2?", {}) is None


def test_a_procbench_row_of_another_seed_is_refused(tmp_path):
    item = next(ProcBenchSuite(ProcBenchSettings(steps=(5,), samples=1, seed=1)).items())
    row = {"task": item.dataset, "id": item.item_id, "prompt": prompts.prompt(item), "response": "x"}
    with pytest.raises(InputError, match="line 1: its question is that of none"):
        list(ProcBenchSuite(SMALL).read_generations(written(tmp_path / "log.jsonl", [row])))


def test_an_arithmetic_prompt_gives_its_item():
    suite = ArithmeticSuite(ArithmeticSettings(steps=(5,), samples=1))
    render = load_prompts(None)["trace"].render
    for item in suite.items():
        found = suite.logged_item(render(item), {})
        assert found.data == item.data and found.dataset != "imported"
    other = next(ArithmeticSuite(ArithmeticSettings(steps=(7,), samples=1)).items())
    found = suite.logged_item(render(other), {})
    assert (found.dataset, found.data) == ("imported", other.data)
    assert suite.logged_item("x = 1, y = 2", {}) is None


def read(tmp_path, rows):
    item = next(ProcBenchSuite(SMALL).items())
    named = [{"task": item.dataset, "id": item.item_id, "response": "a reply", **row} for row in rows]
    return list(ProcBenchSuite(SMALL).read_generations(written(tmp_path / "log.jsonl", named)))


@pytest.mark.parametrize(
    "rows",
    [
        [{"status": "active"}, {"status": "cancelled"}, {"status": "expired", "response": ""}],
        [{"status": "completed"}, {"status": "failed"}],
        [{"status_code": 100}, {"status_code": 500}],
        [{"error": None}, {"error": True}, {"error": 0.03}, {"error": "expected 450, got 400"}],
        [{"error": None}, {"error": "JSONDecodeError: Expecting value"}],
    ],
)
def test_a_column_that_is_not_about_requests_removes_no_row_and_is_named(tmp_path, rows):
    found = read(tmp_path, rows)
    assert not any(each.error for each in found)
    assert [bool(each.warning) for each in found] == [False, *[True] * (len(rows) - 1)]


@pytest.mark.parametrize(
    "rows",
    [
        [{"status": "completed"}, {"status": "cancelled", "response": ""}],
        [{"status": 200}, {"status": 529, "response": "Overloaded"}],
        [{"error": None}, {"error": "Connection reset by peer", "response": "S1 = "}],
        [{"status": "active"}, {"status": "active", "error": "no luck", "response": None}],
    ],
)
def test_a_column_about_requests_marks_those_that_failed(tmp_path, rows):
    assert [bool(each.error) for each in read(tmp_path, rows)] == [False, True]


def test_a_spreadsheets_error_in_a_column_that_is_not_read_does_no_harm(tmp_path):
    item = next(ProcBenchSuite(SMALL).items())
    (tmp_path / "log.csv").write_text(f"task,id,response,note\n{item.dataset},{item.item_id},a,#N/A\n")
    assert [each.item for each in ProcBenchSuite(SMALL).read_generations(tmp_path / "log.csv")] == [item]


def test_a_response_that_excel_has_cut_gets_a_warning(tmp_path):
    texts = ["a" * 32_766, "a" * 32_767, "a" * 32_768, "😀" + "a" * 32_765]
    found = read(tmp_path, [{"response": text} for text in texts])
    assert ["Excel" in (each.warning or "") for each in found] == [False, True, False, True]


@pytest.mark.parametrize("name", ["arithmetic", "procbench", "custom", "manual"])
def test_a_table_carries_what_a_verdict_needs_in_every_suite(tmp_path, name):
    settings = {
        "arithmetic": {"inputs": ["int_1_10"], "operations": ["add"], "steps": [5], "samples": 1},
        "procbench": {"tasks": ["sort"], "steps": [2], "samples": 1},
        "custom": {"path": str(Path(__file__).parents[2] / "examples/claims/claims.yaml")},
        "manual": {"samples": 1},
    }[name]
    item = stepsweep.load_suite(name, **settings).items()[0]
    naming = (
        json.loads(item.data["inputs"]) if name == "custom" else {"dataset": item.dataset, "id": item.item_id}
    )
    naming |= {key: item.data[key] for key in ("algorithm", "x", "y") if name == "arithmetic"}
    kept = {
        "finish_reason": "length",
        "reasoning": "So 1",
        "input_tokens": 9000,
        "output_tokens": 5,
        "served_model": "m",
    }
    rows = [{**naming, **kept, "response": ""}, {**naming, "response": "a" * 32_767}]
    overrides = [f"suite={name}", *(f"suite.{key}={json.dumps(value)}" for key, value in settings.items())]
    result = stepsweep.import_generations(tmp_path / "run", written(tmp_path / "log.jsonl", rows), *overrides)
    stored = stepsweep.open_run(tmp_path / "run").generations().collect().sort("repeat")
    assert stored.select("status", "item_id", *kept).row(0) == ("ok", item.item_id, *kept.values())
    assert "1 of its rows (2): the response has exactly 32,767" in str(result)


def test_an_example_after_an_arithmetic_question_is_not_taken_for_it():
    suite = ArithmeticSuite(ArithmeticSettings(steps=(5,), samples=1))
    items = list(suite.items())[:5]
    prompts = [f"{load_prompts(None)['trace'].render(item)}\nFor example, x = 71, y = 72." for item in items]
    reader = PromptReader(lambda prompt: suite.logged_item(prompt, {}), lambda: prompts)
    assert [reader.item(prompt).data for prompt in prompts] == [item.data for item in items]
