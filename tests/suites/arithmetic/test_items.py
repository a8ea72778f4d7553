import hashlib
import json
import math
from collections import Counter, defaultdict
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from suites.arithmetic.datasets import Dataset
from suites.arithmetic.items import generate, generate_item, record, unpack
from suites.arithmetic.procedure import Procedure
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.soundness import matches, working_answer
from suites.arithmetic.suite import ArithmeticSuite
from suites.errors import InputError
from tests.suites.arithmetic.grading_tools import procedure_of

DIGESTS = json.loads((Path(__file__).parents[2] / "data" / "arithmetic-digests.json").read_text())["sha256"]
FIRST = """function(x, y):
Let S1 = x
Let S2 = y
Step 1: S3 = S1 + S2
Step 2: S4 = S2 * S3
Step 3: S5 = S4 / S3
Step 4: S6 = S3 + S4
Step 5: S7 = S5 / S2
Final Step: Return S7"""


@pytest.mark.slow
def test_the_papers_grid_is_the_authors_with_its_known_confounds():
    hashers = defaultdict(hashlib.sha256)
    counts = defaultdict(Counter)
    ids = set()
    for item in generate(ArithmeticSettings().datasets()):
        hashers[item.dataset].update("{algorithm}|{x}|{y}|{expected_output}\n".format(**item.data).encode())
        ids.add((item.dataset, item.item_id))
        reference = float(item.data["expected_output"])
        counts[item.axes["soundness"]][item.steps] += 1
        counts["zero scores"][item.steps] += abs(reference) < 0.001
        if item.steps in (5, 95):
            answer = float(working_answer(*unpack(item)))
            both_undefined = math.isnan(answer) and math.isnan(reference)
            counts["8 digits"][item.steps] += abs(answer - reference) < 0.001 or both_undefined

    assert {name: hasher.hexdigest() for name, hasher in hashers.items()} == DIGESTS
    assert len(ids) == 55_000
    eight_digits = counts.pop("8 digits")
    assert {name: (count.total(), count[5], count[95]) for name, count in counts.items()} == {
        "undefined": (2_589, 2, 572),
        "overflow": (104, 0, 19),
        "unstable": (2_413, 1, 406),
        "sound": (49_894, 5_497, 4_503),
        "zero scores": (4_545, 125, 525),
    }
    assert [round(eight_digits[steps] / 55, 1) for steps in (5, 95)] == [95.1, 69.0]


@pytest.mark.parametrize("variant", ["paper", "strict"])
def test_the_quick_ways_to_records_and_to_a_plan_change_no_item(variant):
    """The paper's grid has values that are undefined, and some that are written with an exponent."""
    settings = ArithmeticSettings(steps=(5, 95), samples=2, look_back=(1, 3), variant=variant)
    suite = ArithmeticSuite(settings)
    every, records = list(suite.items()), list(suite.records())
    assert records == [(item.dataset, suite.record(item)) for item in every]
    for item, (_, found) in zip(every, records, strict=True):
        procedure, x, y = unpack(item)
        assert found["intermediate_values"] == list(map(str, procedure.evaluate(x, y)))
    suite.needs_axes = False
    assert [replace(item, axes={}) for item in suite.items()] == [replace(item, axes={}) for item in every]


def test_a_record_has_the_authors_fields():
    assert record(generate_item(Dataset("int_1_10", "mixed", 3), 5, 0)) == {
        "id": "5-0",
        "num_steps": 5,
        "algorithm": FIRST,
        "x": 4,
        "y": 1,
        "intermediate_values": ["4", "1", "5", "5", "1.0", "10", "1.0"],
        "expected_output": "1.0",
        "soundness": "sound",
    }


@pytest.mark.parametrize("variant", ["paper", "sound", "strict"])
@pytest.mark.parametrize("seed", [434, 7])
def test_items_stay_the_same_as_the_grid_grows(variant, seed):
    mixed, other = Dataset("int_1_10", "mixed", 2), Dataset("float_100_500", "mixed", 9)
    small = list(generate([mixed], [15, 8], 2, seed, variant))
    large = {
        (item.dataset, item.item_id): item
        for item in generate([other, mixed], [3, 8, 15], 102, seed, variant)
    }
    assert len(large) == 2 * 3 * 102
    assert [large[item.dataset, item.item_id] for item in small] == small


def test_neighbouring_seeds_share_no_items():
    dataset = Dataset("float_1_10", "mixed", 3)
    grids = [
        {item.data["algorithm"] for item in generate([dataset], [15], 20, seed)} for seed in (434, 435, 436)
    ]
    assert len(set.union(*grids)) == 60


def test_items_outside_the_paper_follow_its_rules():
    draws = [unpack(item) for item in generate([Dataset("int_100_1000", "mixed", 12)], [1, 200], 20)]
    assert all(type(value) is int and 100 <= value < 1000 for draw in draws for value in draw[1:])
    assert {len(draw.procedure.steps) for draw in draws} == {1, 200}
    assert max(draw.procedure.look_back for draw in draws) == 12
    later_steps = [step for draw in draws for step in draw.procedure.steps[1:]]
    assert all(1 != step.left != step.right != 1 for step in later_steps)


def test_integers_that_explode_are_refused():
    with pytest.raises(InputError, match="4,000 digits"):
        generate_item(Dataset("int_100_1000", "multiply", 1), 5_000, 0)
    with pytest.raises(InputError, match="4,000 digits"):
        procedure_of(*(f"{variable} * {variable}" for variable in range(3, 90))).evaluate(7, 3)


def test_an_integer_too_large_for_a_float_overflows_when_divided():
    squarings = (f"{variable} * {variable}" for variable in range(3, 12))
    assert procedure_of(*squarings, "12 / 2").evaluate(7, 3)[-1] == math.inf


def test_the_sound_variant_has_50_datasets_whose_steps_each_read_the_one_before():
    datasets = ArithmeticSettings(variant="sound").datasets()
    assert len(datasets) == 50
    for item in generate(datasets, [5, 95], 2, variant="sound"):
        procedure, x, y = unpack(item)
        values = procedure.evaluate(x, y)
        reach = item.axes["look_back"]
        for variable, step in enumerate(procedure.steps[1:], 4):
            other = variable - reach if 1 < reach <= variable - 3 else 2
            assert {step.left, step.right} == {variable - 1, other}
        assert all(1e-6 <= abs(value) <= 1e9 for value in values[3:])
        assert y != 1 and 0.01 <= abs(values[-1]) <= 1e4 and item.axes["soundness"] == "sound"


def test_a_sound_item_that_cannot_exist_is_refused():
    with pytest.raises(InputError, match="found no item of int_20000_30000-add-lb1"):
        generate_item(Dataset("int_20000_30000", "add", 1), 5, 0, variant="sound")


def test_a_procedure_is_read_whatever_its_spacing():
    spaced = "\r\n\r\n".join(f"  {line} " for line in FIRST.replace(" * ", "*").split("\n"))
    assert Procedure.parse(spaced).render() == FIRST


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (FIRST, "", r"function\(x, y\)"),
        ("Let S2 = y", "Let S2 = x", "Let S2 = y"),
        ("S2 * S3", "S2 ** S3", "Step 2: S4"),
        ("Step 3: S5", "Step 3: S6", "Step 3: S5"),
        ("S4 / S3", "S5 / S3", "no earlier line sets"),
        ("S4 / S3", "S0 / S3", "no earlier line sets"),
        ("Return S7", "Return S6", "Return S7"),
        ("Step 5: S7 = S5 / S2\n", "Step 5: S7 = S5 / S2\n" * 10_000, "limit"),
    ],
    ids=range(8),
)
def test_a_malformed_procedure_is_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        Procedure.parse(FIRST.replace(old, new))


@pytest.mark.parametrize(
    ("value", "reference", "right"),
    [
        ("100.009", 100.0, True),
        ("100.011", 100.0, False),
        ("100.009", 100, False),
        ("100000001", 10**8, True),
        ("1e400", 10**400, True),
        ("1e-10", 0.0, True),
        ("1e-10", 0, False),
        ("0", 1e-12, False),
        ("NaN", math.nan, True),
        ("NaN", 1.0, False),
        ("0", math.nan, False),
        ("1e999", math.inf, False),
    ],
)
def test_matching(value, reference, right):
    assert matches(Decimal(value), reference) is right
