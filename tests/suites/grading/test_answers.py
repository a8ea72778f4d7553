"""Reasoning, however it is marked, is never the final answer."""

import asyncio
import random
from dataclasses import replace

import pytest

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from suites.grading.answers import reasoning_mark, starts_inside_reasoning, without_reasoning

MARKS = [
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("\n<thinking>", "</thinking>"),
    ("Here is my thought process:", "Here is my response:"),
]
SUITES = {
    "arithmetic": ["suite=arithmetic", "suite.variant=sound", "suite.steps=[5]", "suite.samples=1"],
    "procbench": ["suite=procbench", "suite.tasks=[sort]", "suite.steps=[2]", "suite.samples=1"],
    "custom": ["suite=custom", "suite.path=examples/workflows/invoice.yaml", "suite.samples=1"],
    "manual": ["suite=manual", "suite.samples=1"],
}


@pytest.mark.parametrize(("opening", "closing"), MARKS)
def test_reasoning_is_left_out_closed_or_not(opening, closing):
    guess = f"{opening}Perhaps <answer>7</answer>."
    assert without_reasoning(f"{guess}{closing}I cannot tell.") == "I cannot tell."
    assert without_reasoning(guess) == ""
    assert opening.strip().startswith(reasoning_mark(guess))
    assert not starts_inside_reasoning(guess + closing)


@pytest.mark.parametrize(
    "text",
    [
        "<answer>7</answer><reasoning>3 + 4</reasoning>",
        "analysis: the sum is <answer>7</answer>",
        "Analysis\n<answer>7</answer> Here is my response: done. I think so.",
    ],
)
def test_ordinary_words_are_not_marks(text):
    assert without_reasoning(text) == text and reasoning_mark(text) is None


def test_a_closing_mark_alone_shows_that_the_template_opened_it():
    assert starts_inside_reasoning("Hm.</think>7") and not starts_inside_reasoning("7")


@pytest.mark.parametrize("name", SUITES)
def test_no_suite_takes_an_answer_in_the_reasoning_as_final(name):
    suite = resolve_suite(compose_tree(SUITES[name], None))
    item, strategy = next(suite.items()), suite.strategies()[suite.default_strategies[0]]()

    async def ask(request):
        return suite.simulate(request, {}, random.Random(0))

    right = asyncio.run(strategy.run(item, ask))
    column = "final_correct" if "final_correct" in suite.measures.scores else suite.measures.headline
    for opening, closing in MARKS:
        after = replace(right, response=f"{opening}Hm.{closing}{right.response}")
        inside = replace(right, response=f"{opening}So {right.response}{closing}I cannot tell.")
        assert (suite.grade(item, after)[column], suite.grade(item, inside)[column]) == (True, False)
