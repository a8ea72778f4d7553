"""What importing is like in every suite: failed requests, and finding the item that a row is about."""

import json

import pytest

import stepsweep
from orchestrator.cli import main
from suites.arithmetic.prompts import load_prompts
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.errors import InputError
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
