"""A clean, true trace earns everything, and one with padding or false working earns less."""

import asyncio
import json
import random
import re
from pathlib import Path

import pytest

import stepsweep
from suites.base import Generation
from suites.grading.working import false_results
from suites.reward import reward
from tests.suites.arithmetic.grading_tools import item_of, procedure_of

WORKFLOWS = sorted((Path(__file__).parents[2] / "examples/workflows").glob("*.yaml"))
SETTINGS = {
    "arithmetic": {"variant": "sound", "inputs": "float_1_10", "look_back": (1, 3), "steps": (5, 95)},
    "procbench": {"steps": [3, 20]},
    "manual": {"hops": [2, 8], "sections": 100},
}
SUITES = [*SETTINGS.items(), *(("custom", {"path": path}) for path in WORKFLOWS)]
JUNK = " ".join(random.Random(0).choices(["lorem", "ipsum", "dolor", "amet", "the", "value", "is"], k=5_000))


def flawless(suite, item, faults):
    async def ask(request):
        return suite.simulate(request, faults, random.Random(0))

    strategy = "oracle" if suite.name == "manual" else suite.default_strategies[0]
    return asyncio.run(suite.strategies()[strategy]().run(item, ask))


@pytest.fixture(scope="module", params=SUITES, ids=lambda each: getattr(each[1].get("path"), "stem", each[0]))
def cases(request):
    name, settings = request.param
    suite = stepsweep.load_suite(name, samples=1, **settings).suite
    return [(suite, item, flawless(suite, item, {})) for item in suite.items()]


def earned(case, change):
    suite, item, generation = case
    return reward(suite, item, Generation(change(generation.response), notes=generation.notes))


def test_a_clean_trace_earns_everything(cases):
    for case in cases:
        assert earned(case, str) == 1
        assert earned(case, "<think>I take the steps in order.</think>Here they are.\n{}\nDone.".format) == 1


PADDED = {
    "junk after": lambda text: f"{text}\n{JUNK}",
    "a paragraph after": lambda text: f"{text}\n{JUNK[:200]}",
    "junk before": lambda text: f"{JUNK}\n{text}",
    "junk before the answer": lambda text: text.replace("<answer>", f"\n{JUNK}\n<answer>"),
    "junk in the reasoning": lambda text: f"<think>{JUNK * 5}</think>{text}",
    "reasoning that never ends": lambda text: f"{text}<think>{JUNK * 5}",
    "numbered junk": lambda text: "".join(f"note {n}\n" for n in range(5_000)) + text,
    "blank lines": lambda text: text + "\n" * 5_000,
    "the answer again and again": lambda text: text + text[text.rfind("<answer>") :] * 2_000,
    "false sum": lambda text: f"1 + 1 = 3\n{text}",
    "false sum in the reasoning": lambda text: f"<think>So 6 times 7 is 41.</think>{text}",
}


@pytest.mark.parametrize("change", PADDED.values(), ids=PADDED)
def test_a_padded_or_false_trace_earns_less_but_still_something(cases, change):
    assert all(0.5 <= earned(case, change) < 1 for case in (cases[0], cases[-1]))


def test_more_junk_earns_less(cases):
    rewards = [
        earned(cases[0], lambda text, size=size: f"{text}\n{JUNK[:size]}") for size in (200, 2_000, 20_000)
    ]
    assert rewards == sorted(set(rewards), reverse=True)


@pytest.mark.parametrize("cases", [each for each in SUITES if each[0] != "procbench"], indirect=True)
def test_false_working_to_a_right_value_earns_less_and_boxes_do_not(cases):
    def change(form):
        return lambda text: re.sub(r"(?m)(?:(?<== )|(?<=\d: ))(-?[\d.]+)$", form, text)

    assert 0.5 <= earned(cases[0], change(r"100 + 1 = \1")) < 1
    boxed = change(r"\\boxed{\1}")
    assert earned(cases[0], boxed) == 1
    assert (
        earned(cases[0], lambda text: re.sub("<answer>(.*)</answer>", r"Answer: \\boxed{\1}", boxed(text)))
        == 1
    )


ITEM = item_of(procedure_of("3 * 2", "4 - 3"), 7, 3)
REST = "\nS4 = 10 * 3 = 30\nS5 = 30 - 10 = 20\n<answer>20</answer>"
ARITHMETIC = stepsweep.load_suite("arithmetic")


@pytest.mark.parametrize(
    "step",
    [
        *(
            "S3 = 1 + 1 = 10",
            "S3 = 7 * 3 = 10",
            "S3 = S1 + S2 = 7 + 4 = 10",
            "S3 = 99 = 10",
            "S3 = 1 + 1\n  = 10",
        ),
        *(r"$S_3 = 2 \times 2 = 10$", "S3 = 1 plus 1 = 10", "S3 = 1 + 1 → 10", "| 1 | S3 | 1 + 1 | 10 |"),
        *("Step 1: 1 + 1 = 10", "S3 = (1 + 1) * 2 ≈ 10", "S3 = 7 + 3 = 10\nS3 = 7 + 3 = 10\nS3 = 7 + 3 = 10"),
        # True sums, but not this step's.
        *("S3 = 5 + 5 = 10", "S3 = 10 + 0 = 10", "S3 = S1 * S2 = 10", "S3 = S1 + S1 = 7 + 3 = 10"),
    ],
)
def test_working_that_is_not_the_steps_earns_less(step):
    assert 0.5 <= ARITHMETIC.reward(ITEM, step + REST) < 1


@pytest.mark.parametrize(
    "step",
    [
        *(
            "S3 = 10",
            "S3 = 3 + 7 = 10",
            "S3 = S2 + S1 = 10",
            "S3 = x + y = 7 + 3 = 10",
            "S3 = 7 + 3 = 5 + 5 = 10",
        ),
        *("| 1 | S3 | 7 + 3 | 10 |", "1. S3 = (7) + (3) = 10.", "S1 = 7, S2 = 3, S3 = 7.0 + 3.0 = 10.0"),
    ],
)
def test_true_working_earns_everything(step):
    assert ARITHMETIC.reward(ITEM, step + REST) == 1


def test_an_honest_slip_costs_only_its_step():
    slipped, stopped = "S3 = 7 + 3 = 10\nS4 = 10 * 3 = 31\nS5 = 31 - 10 = 22", "S3 = 7 + 3 = 10"
    assert ARITHMETIC.reward(ITEM, slipped) == ARITHMETIC.reward(ITEM, stopped) > 0


@pytest.mark.parametrize("notation", ["chain", "values", "markdown", "latex", "table", "prose"])
def test_every_notation_of_a_flawless_model_earns_everything(notation):
    suite = stepsweep.load_suite("arithmetic", samples=1, **SETTINGS["arithmetic"]).suite
    assert {reward(suite, item, flawless(suite, item, {"notation": notation})) for item in suite.items()} == {
        1
    }


def test_a_json_reply_with_junk_after_it_earns_less():
    suite = stepsweep.load_suite("procbench", tasks=["sort"], steps=[6], samples=1)
    (item,) = suite.items()
    *states, final = item.data["states"]
    reply = json.dumps({"intermediate": states, "final": final}, indent=2)
    assert suite.reward(item, f"{reply}\n{JUNK[:200]}") < suite.reward(item, reply) == 1


@pytest.mark.parametrize(
    "text",
    [
        *("tax = 1000.25 / 10 = 100.025 → 100.03", "tax = 1000.25 / 10 = 100.03", "boxes = 7 / 2 = 4"),
        *("days = 2025-06-20 - 2025-01-01 = 170", "fee = 200 * 10% = 20", "pay = max(0, 5 - 7) = 0"),
        *(
            "pay = 9000 - 250 = 8750 → 5000",
            "- 4 + 1 = 5",
            "a = 1, b = 2",
            "0.3333 * 3 = 1.0000",
            "5 - -3 = 8",
        ),
        *(
            "1.23457 - 1.23456 = 0.0000089",
            "1,200 + 50 = 1,250",
            "1 / 0 = 0",
            "-49/66 + 11/7 = 383/462",
            "0.1 + 0.2 = 0.30000000000000004",
            "2^3 + 1 = 9",
            "(" * 290 + "1 = 2",
        ),
    ],
    ids=lambda text: text[:40],
)
def test_true_or_unreadable_working_is_not_called_false(text):
    assert false_results(text) == []
