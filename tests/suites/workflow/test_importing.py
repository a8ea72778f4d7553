"""Finding a workflow's item in a logged prompt, among examples and inside wrappers."""

import json

import pytest

import stepsweep
from orchestrator.cli import main
from suites.errors import InputError
from tests.orchestrator.logs.samples import inspect_log, lines

FEE = """name: fee
inputs: {amount: {type: number, decimals: 2}}
cases: [{amount: 12}, {amount: 125}, {amount: 12.5}]
steps:
  - {name: fee, instruction: Double the amount., value: amount * 2}
"""


@pytest.fixture
def fee(tmp_path):
    (tmp_path / "fee.yaml").write_text(FEE)
    return stepsweep.load_suite("custom", path=tmp_path / "fee.yaml").suite


def amounts(suite, tmp_path, prompts):
    log = lines(tmp_path / "log.jsonl", [{"prompt": prompt, "response": "1"} for prompt in prompts])
    return [json.loads(each.item.data["inputs"])["amount"] for each in suite.read_generations(log)]


@pytest.mark.parametrize(
    "wording",
    [
        'Inputs: {"amount": N}. Reply as in {"amount": 125, "fee": 250}',
        'Inputs: {"amount": N}. Reply as in {"amount": 125}',
        'Given {"amount": 125} you say 250, and given {"amount": 1} you say 2. Now: {"amount": N}',
        'Inputs: {"amount": N}. Their form is {"amount": "a number"}',
    ],
)
def test_an_example_in_the_prompt_is_not_taken_for_its_inputs(fee, tmp_path, wording):
    prompts = [wording.replace("N}", f"{amount}}}") for amount in (12, 125, 7)]
    assert amounts(fee, tmp_path, prompts) == [12, 125, 7]


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        (['{"amount": 12} or {"amount": 125}'], "line 1: its prompt shows several sets of inputs"),
        (['{"amount": 1} as in {"amount": 2}', '{"amount": 3} as in {"amount": 4}'], "several sets"),
        (['{"amount": 1} as in {"amount": 2}', '{"amount": "n/a"} as in {"amount": 2}'], "line 2: .*amount"),
        (['The amount is 12. Reply as in {"amount": 125, "fee": 250}'], "that of no case"),
    ],
)
def test_a_prompt_whose_inputs_cannot_be_told_is_refused(fee, tmp_path, prompts, message):
    with pytest.raises(InputError, match=message):
        amounts(fee, tmp_path, prompts)


def test_the_workflows_own_prompt_is_found_inside_a_wrapper(tmp_path):
    (tmp_path / "prompt.txt").write_text("Double {amount}")
    (tmp_path / "fee.yaml").write_text(f"{FEE}prompt: prompt.txt\n")
    suite = stepsweep.load_suite("custom", path=tmp_path / "fee.yaml").suite
    prompts = [f"Double 125\n250\n\nDouble {amount}. Think first." for amount in (12, 125, 12.5)]
    assert amounts(suite, tmp_path, prompts) == [12, 125, 12.5]
    assert suite.logged_item("Q: Double 12.75", {}) is None


@pytest.mark.usefixtures("fee")
def test_a_bare_value_is_found_and_a_sample_that_never_ran_fails_the_gate(tmp_path):
    output = {"choices": [{"message": {"content": "<answer>250</answer>"}, "stop_reason": "stop"}]}
    sample = {"id": 1, "epoch": 1, "input": "125", "output": output}
    sample["messages"] = [{"role": "user", "content": "What is the fee on 125?"}]
    log, run = inspect_log(tmp_path / "a.eval", [sample], planned=[1, 2]), tmp_path / "run"
    result = stepsweep.import_generations(run, log, "suite=custom", f"suite.path={tmp_path}/fee.yaml")
    assert (result.added, result.missing) == (1, 1)
    assert stepsweep.open_run(run).scores().select("status", "final_correct").rows() == [
        ("ok", True),
        ("missing", None),
    ]
    assert main(["gate", str(run), "--min", "0.1", "--baseline", str(run)]) == 1
