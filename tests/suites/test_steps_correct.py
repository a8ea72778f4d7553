"""`steps_correct` judges the steps alone, alike in every suite that has them."""

import random
import re
from pathlib import Path

import pytest

from providers.messages import Request
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.base import Generation
from suites.procbench.settings import ProcBenchSettings
from suites.procbench.suite import ProcBenchSuite
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite
from tests.suites.workflow.scripting import converse

WORKFLOW = Path(__file__).parents[2] / "examples/workflows/runbook.yaml"
ARITHMETIC = ArithmeticSuite(ArithmeticSettings(steps=(5,), samples=1))
CUSTOM = WorkflowSuite(WorkflowSettings(WORKFLOW, samples=1))
PROCBENCH = ProcBenchSuite(ProcBenchSettings(steps=(5,), samples=1))
every_suite = pytest.mark.parametrize("suite", [ARITHMETIC, CUSTOM, PROCBENCH], ids=lambda suite: suite.name)


def simulated(suite, strategy=None, **faults):
    item = next(iter(suite.items()))
    strategy = strategy or suite.default_strategies[0]
    _, prompt = converse(suite, strategy, item, lambda _: "")
    reply = suite.simulate(Request.of(prompt), faults, random.Random(0))
    return item, converse(suite, strategy, item, lambda _: reply.text)[0]


@every_suite
def test_it_needs_every_step_and_no_answer_tag(suite):
    item, flawless = simulated(suite)
    untagged = Generation(re.sub("</?answer>", "", flawless.response))
    assert "steps_correct" in suite.measures.summary
    assert suite.grade(item, flawless)["steps_correct"] is True
    assert suite.grade(item, untagged)["steps_correct"] is True
    assert suite.grade(*simulated(suite, error_rate=1))["steps_correct"] is False
    assert suite.grade(item, Generation(""))["steps_correct"] is False


@pytest.mark.parametrize("suite", [ARITHMETIC, CUSTOM], ids=lambda suite: suite.name)
def test_the_answer_makes_no_difference(suite):
    item, flawless = simulated(suite)
    steps, tag, answer = flawless.response.rpartition("<answer>")
    scores = suite.grade(item, Generation(f"{steps}<answer>-12345</answer>"))
    assert (scores["steps_correct"], scores["final_correct"]) == (True, False)
    scores = suite.grade(item, Generation(tag + answer))
    assert (scores["steps_correct"], scores["final_correct"]) == (False, True)


@pytest.mark.parametrize(
    ("suite", "strategy"), [(ARITHMETIC, "answer_only"), (CUSTOM, "answer_only"), (PROCBENCH, "one_go")]
)
def test_it_is_null_where_no_steps_were_asked_for(suite, strategy):
    assert suite.grade(*simulated(suite, strategy))["steps_correct"] is None
