import math
import random
from collections import Counter
from functools import cache
from pathlib import Path
from typing import get_args

import pytest
import yaml

from providers.messages import Request
from providers.simulator.behaviour import Behaviour
from suites.arithmetic import simulated
from suites.arithmetic.datasets import Dataset
from suites.arithmetic.items import generate, unpack
from suites.errors import InputError
from suites.simulation.faults import LAPSES, Faults, Notation
from tests.suites.arithmetic.running import Runner

DATASETS = [
    Dataset("int_1_10", "mixed", 3),
    Dataset("float_0_1", "mixed", 7),
    Dataset("int_10_100", "mixed", 2),
]
TYPES = ["arithmetic_slip", "wrong_operand", "wrong_operation", "swapped_operands"]
EVERY_TYPE = dict.fromkeys(TYPES, 1)


@cache
def sound_items(steps=12, samples=20):
    return list(generate(DATASETS, [steps], samples, variant="sound"))


def first_error_chances(faults, steps, look_back=1):
    chances = [faults.error_chance(step, look_back) for step in range(1, steps + 1)]
    return [chance * math.prod(1 - each for each in chances[:at]) for at, chance in enumerate(chances)]


def error_free_chance(faults, steps, look_back=1):
    no_lapse = 1 - sum(faults.lapse_chances(steps).values())
    return no_lapse * (1 - sum(first_error_chances(faults, steps, look_back)))


def assert_rate(count, total, chance):
    assert abs(count - total * chance) <= 4 * math.sqrt(total * chance * (1 - chance)), (count, total, chance)


@pytest.mark.parametrize(
    "name", ["trace", "answer_only", "few_shot", "scratchpad", "chunked", "calculator", "constrained"]
)
def test_the_default_is_flawless_under_every_strategy(name):
    items = list(generate([*DATASETS, Dataset("int_10_100", "multiply", 1)], [1, 34], 12, seed=1))
    assert {"sound", "undefined"} <= {item.axes["soundness"] for item in items}
    runner = Runner(name, chunk_steps=4)
    for item in items:
        if item.axes["soundness"] != "overflow":
            attempt = runner.simulated(item)
            assert attempt.has(outcome="correct", paper_first_correct=True, first_error_step=None)
            assert attempt.has(no_trace=name == "answer_only", premature_answer=False, extra_steps=False)


@pytest.mark.parametrize("digits", [None, 2, 4, 8])
@pytest.mark.parametrize("notation", get_args(Notation))
def test_rounding_and_notation_plant_no_error(notation, digits):
    runner, right = Runner("trace"), []
    for item in sound_items()[::3]:
        attempt = runner.simulated(item, notation=notation, digits=digits)
        assert attempt.has(first_error_step=None, no_trace=False)
        written = attempt.generation.response.partition("<answer>")[2].removesuffix("</answer>")
        answer = math.nan if written == "undefined" else float(written)
        right.append(abs(answer - float(item.data["expected_output"])) < 0.001)
        assert attempt.has(paper_first_correct=right[-1])
    # Rounding to few digits is no step error, but it does cost answers.
    assert all(right) == (digits in (None, 8))


@pytest.mark.parametrize("notation", get_args(Notation))
@pytest.mark.parametrize("kind", TYPES)
def test_a_planted_error_is_found_at_its_step_with_its_type(kind, notation, monkeypatch):
    runner, found = Runner("trace"), Counter()
    for number, item in enumerate(sound_items()):
        step = number % item.steps + 1
        monkeypatch.setattr(Faults, "draw_errors", lambda *_, step=step: [step])
        faults = {"error_types": {kind: 1}, "notation": notation, "digits": [None, 3, 8][number % 3]}
        attempt = runner.simulated(item, **faults)
        assert attempt.has(first_error_step=step)
        found[attempt.scores["first_error_type"]] += 1
    # Where the type cannot happen, as with a swap in a sum, the error is a slip.
    assert set(found) <= {kind, "arithmetic_slip"}
    assert found[kind] >= found.total() * (0.25 if kind == "swapped_operands" else 0.85)


DIAGNOSES = {
    "missing_answer": {"outcome": "missing_answer", "first_error_step": None},
    "premature_answer": {"outcome": "premature_answer", "under_executed": False, "first_error_step": None},
    "self_corrected": {"outcome": "self_corrected", "final_correct": True, "first_error_step": None},
    "stopped_early": {"outcome": "premature_answer", "first_error_type": "stopped_early"},
    "skipped_step": {"under_executed": True, "first_error_type": "skipped_step"},
    "extra_steps": {"outcome": "extra_steps", "first_error_step": None},
    "no_trace": {"no_trace": True, "missing_answer": False},
    "wrong_answer": {"outcome": "wrong_answer"},
    "looping": {"looping": True, "truncated": True, "first_error_type": "stopped_early"},
}


@pytest.mark.parametrize("reasoning", ["none", "inline", "apart"])
@pytest.mark.parametrize("lapse", LAPSES)
def test_a_planted_lapse_is_diagnosed_as_itself(lapse, reasoning):
    runner = Runner("trace")
    for item, notation in zip(sound_items()[::2], get_args(Notation) * 5, strict=True):
        attempt = runner.simulated(item, **{lapse: 1}, reasoning=reasoning, notation=notation)
        assert attempt.has(**DIAGNOSES[lapse])


def test_the_configured_step_errors_come_back():
    settings = {"error_rate": 0.03, "step_growth": 0.2, "look_back_growth": 0.25, "error_types": EVERY_TYPE}
    items = [item for item in sound_items() if item.axes["look_back"] == 7]
    assert {unpack(item).procedure.look_back for item in items} == {7}
    runner = Runner("trace")
    firsts = Counter(runner.simulated(item, **settings).scores["first_error_step"] for item in items * 100)
    faults = Faults.of(settings)
    for step, chance in enumerate(first_error_chances(faults, 12, 7), 1):
        assert_rate(firsts[step], firsts.total(), chance)
    assert_rate(firsts[None], firsts.total(), error_free_chance(faults, 12, 7))


def test_the_configured_lapses_come_back():
    settings = {"missing_answer": 0.1, "self_corrected": 0.05, "extra_steps": 0.2, "lapse_growth": 0.05}
    runner = Runner("trace")
    outcomes = Counter(runner.simulated(item, **settings).scores["outcome"] for item in sound_items() * 25)
    for outcome, chance in {"missing_answer": 0.155, "self_corrected": 0.0775, "extra_steps": 0.31}.items():
        assert_rate(outcomes[outcome], outcomes.total(), chance)
    assert_rate(outcomes["correct"], outcomes.total(), error_free_chance(Faults.of(settings), 12))


def test_the_exact_chances_match_a_worked_case():
    faults = Faults.of({"error_rate": 0.1, "step_growth": 1, "look_back_growth": 0.5, "looping": 0.5})
    assert first_error_chances(faults, 3, look_back=3) == pytest.approx([0.2, 0.8 * 0.4, 0.8 * 0.6 * 0.6])
    assert error_free_chance(faults, 3, look_back=3) == pytest.approx(0.8 * 0.6 * 0.4 * 0.5)
    assert faults.error_chance(50) == 1


@pytest.mark.parametrize("name", ["chunked", "constrained", "calculator"])
def test_errors_reach_the_grader_through_the_other_strategies(name):
    runner = Runner(name, chunk_steps=5)
    attempts = [runner.simulated(item, error_rate=0.2, error_types=EVERY_TYPE) for item in sound_items()]
    found = {attempt.scores["first_error_type"] for attempt in attempts} - {None}
    assert found == set(TYPES) - ({"arithmetic_slip"} if name == "calculator" else set())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"eror_rate": 0.1}, "Did you mean error_rate"),
        ({"error_types": {"slip": 1}}, "faults.error_types.slip"),
        ({"error_rate": 2}, "faults.error_rate"),
        ({"notation": "morse"}, "faults.notation"),
        ({"looping": 0.6, "no_trace": 0.6}, "add up to 1.2"),
    ],
)
def test_bad_faults_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Faults.of(settings)


@pytest.mark.parametrize("prompt", ["Hello", "function(x, y):\nFinal Step: Return S3\nx = 1, y = 2"])
def test_another_suites_prompt_is_passed_over(prompt):
    assert simulated.respond(Request.of(prompt), {}, random.Random(1)) is None


def test_the_shipped_models_range_from_strong_to_weak():
    runner, accuracies = Runner("trace"), []
    for path in sorted((Path(__file__).parents[3] / "conf" / "models").glob("sim_*.yaml")):
        faults = Behaviour().for_model(yaml.safe_load(path.read_text())["extra_body"]["simulate"]).faults
        scores = [runner.simulated(item, **faults).scores["first_correct"] for item in sound_items()]
        accuracies.append(sum(scores) / len(scores))
    assert len(accuracies) == 14
    assert accuracies[0] > 0.9 and accuracies[-1] < 0.3
