import random

import pytest

from providers.messages import Message, Reply
from suites.base import Generation
from suites.locating import locate
from suites.probing import ALONE, CONDITIONS, CORRUPTED_HISTORY, RIGHT_HISTORY, ProbedStep, altered
from suites.simulation.follow_ups import respond
from tests.suites.test_stepping import SUITES, every_suite, items_of
from tests.suites.workflow.scripting import converse

ARITHMETIC = SUITES["arithmetic"]


def longest(name):
    return max(items_of(name), key=lambda item: item.steps)


@every_suite
@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("error_rate", [0, 1])
def test_each_way_of_asking_is_answered_and_judged(name, condition, error_rate):
    suite, item = SUITES[name], longest(name)
    question = [Message("user", converse(suite, suite.default_strategies[0], item, lambda _: "")[1])]
    for number in (1, item.steps // 2 + 1, item.steps):
        step = ProbedStep(suite, item, number)
        reply = respond(
            suite, step.request(condition, question, None), {"error_rate": error_rate}, random.Random(0)
        )
        assert (
            step.stepper.agree(step.due, step.stepper.value_in(step.state, step.due.label, reply))
            != error_rate
        )


def test_corruption_spares_what_the_step_reads_and_only_alone_is_told_its_operands():
    item = longest("arithmetic")
    step, question = ProbedStep(ARITHMETIC, item, item.steps), [Message("user", "Go.")]
    right, corrupted = (
        step.request(name, question, None).messages[1].content.splitlines()
        for name in (RIGHT_HISTORY, CORRUPTED_HISTORY)
    )
    changed = {line.split()[2] for line, other in zip(right, corrupted, strict=True) if line != other}
    assert changed and changed.isdisjoint(step.stepper.operands(step.state, 1))
    assert "Known values" in step.request(ALONE, question, None).messages[-1].content
    assert "Known values" not in step.request(RIGHT_HISTORY, question, None).messages[-1].content


def test_a_value_that_the_cap_may_have_cut_is_not_read():
    step = ProbedStep(ARITHMETIC, longest("arithmetic"), 1)
    texts = ("S3 = 1", "S3 = 12\nS4 = 1")
    found = [step.stepper.value_in(step.state, "S3", Reply(text, finish_reason="length")) for text in texts]
    assert found == [None, ("S3", "12")]


@every_suite
@pytest.mark.parametrize("notation", ["chain", "markdown", "table"])
def test_the_first_wrong_value_is_found_in_the_text(name, notation):
    suite, item, rng = SUITES[name], longest(name), random.Random(3)
    faults = {"error_rate": 0.5, "notation": notation}
    generation, _ = converse(
        suite, suite.default_strategies[0], item, lambda r: suite.simulate(r, faults, rng)
    )
    index = suite.grade(item, generation)["first_error_step"] - 1
    place = locate(suite, item, generation, index)
    marked = generation.response[place.value_start : place.value_end]
    assert marked and marked.replace('"', "") in suite.explain(item, generation)[index].given


def test_the_same_number_on_other_lines_is_not_taken_for_it():
    item = longest("arithmetic")
    text = "I expect 777.\nS3 = 777 - 0 = 777\nS4 = 777"
    place = locate(ARITHMETIC, item, Generation(text), 0)
    assert (text[place.start : place.value_start], text[place.end :]) == ("S3 = 777 - 0 = ", "S4 = 777")


def test_a_corrupted_number_is_never_the_right_one():
    rng = random.Random(0)
    assert all(altered(value, rng) != value for value in range(-12, 3) for _ in range(50))
