import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

import stepsweep
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from suites.base import seeded

LOAN = Path(__file__).parents[2] / "examples/workflows/loan.yaml"
SETTINGS = {
    "arithmetic": {"variant": "strict", "inputs": "int_1_10", "look_back": (1, 3), "steps": 8, "samples": 3},
    "procbench": {"tasks": ["sort", "rotate"], "steps": [6], "samples": 3},
    "custom": {"path": LOAN, "samples": 1},
}


@pytest.fixture(scope="module", params=SETTINGS)
def suite(request):
    return stepsweep.load_suite(request.param, **SETTINGS[request.param])


def flawless(suite, item):
    request = stepsweep.Request.of(suite.prompt(item))
    return suite.suite.simulate(request, {}, seeded(0)).text


def spoiled(step):
    return step._replace(value='"zzz"' if not step.value[-1].isdigit() else "987654")


def test_it_loads_neither_ray_nor_hydra():
    script = (
        "import sys, stepsweep; s = stepsweep.load_suite('manual', samples=1, hops=[1]); (i,) = s.items();"
        "s.reward(i, ''); print({'ray', 'hydra', 'omegaconf', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_its_items_are_a_sweeps():
    swept = resolve_suite(compose_tree(["suite=arithmetic", "suite.steps=[5]", "suite.samples=1"]))
    assert stepsweep.load_suite("arithmetic", steps=[5], samples=1).items() == list(swept.items())


def test_a_flawless_reply_earns_everything_even_inside_an_event_loop(suite):
    async def rewards():
        return {suite.reward(item, flawless(suite, item)) for item in suite.items()}

    assert asyncio.run(rewards()) == {1.0}
    assert all(suite.grade(item, flawless(suite, item))[suite.headline] for item in suite.items())


def test_a_copy_of_the_prompt_earns_nothing(suite):
    assert {suite.reward(item, suite.prompt(item)) for item in suite.items()} == {0.0}


def test_many_answers_earn_nothing_for_the_right_one_among_them(suite):
    for item in suite.items():
        right = suite.stepper(item).write_up([], suite.reference(item)[-1].value)
        for hedge in (
            f"<answer>1</answer>\n{right}",
            f"{right}\n<answer>1</answer>\n<answer>2</answer>\n{right}",
        ):
            assert suite.reward(item, hedge) == 0
        assert suite.reward(item, stepsweep.Generation(flawless(suite, item), finish_reason="length")) <= 0.5


def test_steps_after_an_error_earn_nothing_however_often_the_trace_is_restated(suite):
    for item in suite.items():
        steps, write_up = suite.reference(item), suite.stepper(item).write_up
        wrong = write_up([*steps[:2], spoiled(steps[2]), *steps[3:-1], spoiled(steps[-1])], "987654")
        once = suite.reward(item, wrong)
        assert once == pytest.approx(0.5 * 2 / item.steps)
        assert suite.reward(item, "\n".join([wrong] * 5)) <= once


def test_a_right_value_hidden_among_guesses_earns_nothing():
    suite = stepsweep.load_suite("arithmetic", **SETTINGS["arithmetic"])
    for item in suite.items():
        for form in (
            "{0} = {1}\n{0} = 1001\n{0} = 1002",
            "{0} = 1001 = {1} = 1002",
            "{0} = 1001 or {1} or 1002",
        ):
            assert suite.reward(item, "\n".join(form.format(*step) for step in suite.reference(item))) == 0


def test_stopping_early_earns_less_than_going_on(suite):
    for item in suite.items():
        steps, write_up = suite.reference(item), suite.stepper(item).write_up
        rewards = [
            suite.reward(item, write_up([*steps[:count], spoiled(steps[count])], "987654"))
            for count in range(len(steps))
        ]
        assert rewards == sorted(set(rewards))
        assert rewards[0] == 0


def test_training_items_are_never_the_papers_even_where_few_items_exist():
    def contents(items):
        return {(item.data["algorithm"], item.data["x"], item.data["y"]) for item in items}

    # This dataset has few different items of a length, and the paper drew 100 times from them.
    few = {"inputs": "int_1_10", "operations": "subtract", "look_back": 1, "steps": 5}
    paper = contents(stepsweep.load_suite("arithmetic", **few).items())
    assert contents(stepsweep.load_suite("arithmetic", **few, seed=1).items()) & paper
    training = contents(stepsweep.load_suite("arithmetic", **few, seed=1, samples=300).training_items())
    assert training
    assert not training & paper


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stepsweep.load_suite("arithmetics"), "Did you mean arithmetic?"),
        (lambda: stepsweep.load_suite("arithmetic", sample=1), "Did you mean suite.samples?"),
        (lambda: stepsweep.load_suite("procbench", "trace"), "no strategy trace"),
        (
            lambda: (s := stepsweep.load_suite("manual", "react", samples=1)).prompt(s.items()[0]),
            "more than one",
        ),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(stepsweep.InputError, match=message):
        call()
