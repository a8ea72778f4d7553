import random
from functools import cache
from pathlib import Path

import pytest

from providers.messages import Request
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite
from tests.suites.workflow.scripting import simulated_scores

EXAMPLES = Path(__file__).parents[3] / "examples" / "workflows"
NAMES = ["invoice", "loan", "runbook"]
# Each answer was worked out from the example's instructions, apart from its expressions.
WORKED = [
    (
        "invoice",
        "{country: NO, days_since_invoice: 10, freight: 12.50, lines: ["
        "{item: FILTER-A2, billed_quantity: 12, missing_on_arrival: 2, surcharge_percent: 2},"
        "{item: BOLT-M8, billed_quantity: 20, missing_on_arrival: 0, surcharge_percent: 4}]}",
        "180.20",  # net 127 + 7 + 12.50, VAT 36.63, discount 2.93
    ),
    (
        "loan",
        "{principal: 1000, monthly_payment: 600, credit_grade: D, existing_customer: no}",
        "46.23",  # interest 15.00 and 6.23, fee 25
    ),
    (
        "runbook",
        "{service: checkout, requests_per_second: 1000, errors_per_second: 30, replicas: 8,"
        " minutes_since_deploy: 46, release: 300, deploy_changed_schema: false}",
        "scale to 12 and page incident commander",
    ),
]


@cache
def example(name):
    suite = WorkflowSuite(WorkflowSettings(path=EXAMPLES / f"{name}.yaml", samples=2))
    return suite, list(suite.items())


@pytest.mark.parametrize(("name", "case", "answer"), WORKED, ids=NAMES)
def test_a_worked_case(load, name, case, answer):
    text = (EXAMPLES / f"{name}.yaml").read_text().replace("\nrequire:", "\n# require:")
    suite = load(f"{text}\ncases: [{case}]\n")
    assert [suite.record(item)["answer"] for item in suite.items()] == [answer]


@pytest.mark.parametrize("name", NAMES)
def test_a_flawless_simulated_model_gets_every_step_at_every_length(name):
    suite, items = example(name)
    assert len({item.steps for item in items}) >= 3
    for item in items:
        scores = simulated_scores(suite, "trace", item, {"reasoning": "apart"})
        assert (scores["all_steps_correct"], scores["steps_checked"]) == (True, item.steps)
        scores = simulated_scores(suite, "answer_only", item, {})
        assert (scores["final_correct"], scores["no_trace"], scores["all_steps_correct"]) == (
            True,
            True,
            None,
        )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("fault", "score", "value"),
    [
        ("error_rate", "first_error_step", 1),
        ("missing_answer", "outcome", "missing_answer"),
        ("premature_answer", "outcome", "premature_answer"),
        ("self_corrected", "outcome", "self_corrected"),
        ("stopped_early", "first_error_type", "stopped_early"),
        ("skipped_step", "outcome", "under_executed"),
        ("extra_steps", "outcome", "extra_steps"),
        ("no_trace", "no_trace", True),
        ("wrong_answer", "outcome", "wrong_answer"),
        ("looping", "looping", True),
    ],
)
def test_a_simulated_fault_is_found(name, fault, score, value):
    suite, items = example(name)
    assert {simulated_scores(suite, "trace", item, {fault: 1})[score] for item in items} == {value}


@pytest.mark.parametrize("text", ["9999-12-31", "1234-56-78"])
def test_a_slip_can_be_made_in_a_date_that_has_no_next_day(load, text):
    suite = load(
        f"name: one\ninputs: {{}}\nsteps: [{{name: ends, instruction: Do it., value: \"'{text}'\"}}]\n"
    )
    (item,) = suite.items()
    assert [each.decides for each in suite.coverage([item]).steps] == [1]
    assert simulated_scores(suite, "trace", item, {})["final_correct"]
    assert not simulated_scores(suite, "trace", item, {"error_rate": 1})["final_correct"]


def test_the_simulated_model_leaves_another_workflow_alone():
    (invoice, _), (loan, items) = example("invoice"), example("loan")
    assert invoice.simulate(Request.of(loan.record(items[0])["prompt"]), {}, random.Random(0)) is None
