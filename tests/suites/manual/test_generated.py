import json
import random
import re
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import msgspec
import pytest
import yaml

from providers.messages import Request
from suites.base import Generation, digest
from suites.errors import InputError
from suites.manual.generated import GeneratedManual
from suites.manual.rules import Inspection, Override, Rule, read_rules, solve
from suites.manual.settings import MAX_HOPS, ManualSettings
from suites.manual.suite import ManualSuite
from tests.suites.manual.support import rehearse


def generated(**settings):
    return ManualSuite(ManualSettings(**settings))


def test_the_shipped_config_is_the_default():
    keys = yaml.safe_load((Path(__file__).parents[3] / "conf/suite/manual.yaml").read_text())
    assert keys.pop("factory") == "manual"
    assert keys == asdict(ManualSettings()) == asdict(msgspec.convert(keys, ManualSettings))


@pytest.mark.parametrize(
    "settings",
    [{"hops": (33,)}, {"hops": ()}, {"manual": Path("m.md")}, {"cases": Path("c")}, {"question": "?"}],
)
def test_settings_that_do_not_go_together_are_refused(settings):
    with pytest.raises(InputError, match="suite"):
        ManualSettings(**settings)


def test_the_engine_on_a_worked_case():
    rules = [
        Rule("§1.1", "A tonnage", 50, 5, -1, 30, 60, (None, "§2.1", None), 10, Override(39, "§2.2", -3)),
        Rule("§2.1", "B wear", 50, 2, 4, 30, 60, ("§2.2", None, None), override=Override(20, "§2.2", 9)),
        Rule("§2.2", "C wear", 50, 7, 8, 30, 60, (None, None, None)),
    ]

    def levels(tonnage, wear):
        case = Inspection("A", {"A tonnage": tonnage, "B wear": wear})
        return [hop.level for hop in solve({rule.id: rule for rule in rules}, case)]

    assert levels(29, 0) == [9]
    assert levels(61, 0) == [15]
    assert levels(60, 30) == [15, 19]
    assert levels(30, 20) == [9, 13, 21]
    assert levels(50, 20) == [9, 13, 10]
    assert levels(50, 21) == [9, 13, 22]


@pytest.mark.parametrize("size", [100, 240, 5000])
def test_the_text_says_what_the_engine_does(size):
    made = GeneratedManual(7, size)
    sections = [each for each in made.manual().sections.values() if each.parent]
    assert read_rules("\n".join(f"## {each.heading}\n{each.text}" for each in sections)) == made.rules
    assert len(sections) == size
    for each in sections:
        assert set(each.references) == set(re.findall(r"§\d+\.\d+", each.text))
    for hops in range(1, MAX_HOPS + 1):
        assert len(made.item(hops, 0).data["sections"]) == hops


def test_items_are_stable_as_the_grid_grows():
    small, large = generated(hops=(4,), samples=3), generated(hops=(2, 4, 9), samples=5)
    assert list(small.items()) == [item for item in large.items() if item.steps == 4][:3]
    assert small.identity() == large.identity() != generated(seed=1).identity()


def test_items_are_the_same_in_every_release():
    assert digest(json.dumps([item.data for item in generated(samples=2).items()])) == "13fa35d8f65a3e87"


@pytest.mark.parametrize("strategy", ["agentic_rag", "react", "harness", "ledger", "oracle", "whole_manual"])
def test_a_faultless_reader_is_always_right(strategy):
    scores = rehearse(generated(hops=(1, 3, 12), samples=4, sections=600), strategy)
    assert {(each["outcome"], each["sections_found"], each["bad_calls"] or 0) for each in scores} == {
        ("correct", 1.0, 0)
    }


def test_one_search_cannot_reach_a_long_path():
    scores = rehearse(generated(hops=(1, 12), samples=5), "rag")
    assert [each["outcome"] for each in scores] == ["correct"] * 5 + ["not_found"] * 5


def test_the_simulated_error_rate_is_the_one_asked_for():
    scores = rehearse(generated(hops=(1,), samples=400), "react", error_rate=0.25)
    assert sum(not each["exact_match"] for each in scores) == pytest.approx(100, abs=26)


@pytest.mark.parametrize("strategy", ["react", "whole_manual"])
@pytest.mark.parametrize(
    ("faults", "outcome", "kind"),
    [
        ({"error_rate": 1}, "not_followed", "wrong_level"),
        ({"error_rate": 1, "error_types": {"swapped_operands": 1}}, "not_followed", "wrong_turn"),
        ({"error_rate": 1, "error_types": {"wrong_turn": 1}}, "not_followed", "wrong_turn"),
        ({"error_rate": 1, "error_types": {"wrong_level": 1}}, "not_followed", "wrong_level"),
        ({"stopped_early": 1}, "not_followed", "stopped_early"),
        ({"extra_steps": 1}, "not_followed", "wrong_turn"),
        ({"wrong_answer": 1}, "not_followed", None),
        ({"missing_answer": 1}, "missing_answer", None),
        ({"looping": 1}, "truncated", None),
    ],
)
def test_each_planted_fault_is_named(strategy, faults, outcome, kind):
    scores = rehearse(generated(hops=(4,), samples=6), strategy, **faults)
    found = Counter((each["outcome"], each["first_error_type"]) for each in scores if not each["exact_match"])
    assert list(found) == [(outcome, kind)]
    assert {each["hops_checked"] for each in scores} == {0 if outcome == "truncated" else 4}


def test_other_suites_requests_are_left_alone():
    assert generated().simulate(Request.of("S1 = x + y"), {}, random.Random(0)) is None


@pytest.fixture(scope="module")
def item():
    """Four hops, with an exception at the third and a look-alike of the second."""
    items = generated(hops=(4,), samples=400, sections=1000).items()
    return next(i for i in items if i.data["path"][2]["overridden_by"] and i.data["path"][1]["look_alikes"])


def answer(item, path, opened=None):
    lines = "\n".join(f"- **Section {section[1:]}**: level {level} (reading 52)" for section, level in path)
    notes = {"opened": item.data["sections"] if opened is None else opened}
    return Generation(f"<path>\n{lines}\n</path><answer>999</answer>", notes=notes)


def test_the_first_departure_is_placed_and_named(item):
    needed, hops = item.data["sections"], item.data["path"]
    right = [(section, hop["level"]) for section, hop in zip(needed, hops, strict=True)]
    other_way = next(way for way in hops[0]["ways"] if way != needed[1])
    ignored = (needed[2], hops[1]["level"] + hops[2]["own_change"])
    for generation, outcome, step, kind in [
        (answer(item, [*right[:2], ignored]), "not_followed", 3, "exception_ignored"),
        (answer(item, [right[0], (hops[1]["look_alikes"][0], 1)]), "not_followed", 2, "look_alike"),
        (answer(item, [right[0], right[2]]), "not_followed", 2, "skipped"),
        (answer(item, [("§99.9", 1)]), "not_followed", 1, "wrong_section"),
        (answer(item, [right[0], (other_way, 1)], [needed[0], other_way]), "not_followed", 1, "wrong_turn"),
        (answer(item, right[:2], needed[:2]), "not_found", 3, "not_found"),
        (answer(item, [], needed[:1]), "not_found", 2, "not_found"),
    ]:
        scores = generated().grade(item, generation)
        assert (scores["outcome"], scores["first_error_step"], scores["first_error_type"]) == (
            outcome,
            step,
            kind,
        )
        assert scores["first_error_name"] == needed[step - 1]


def test_the_steps_are_judged_apart_from_the_answer(item):
    right = [(name, hop["level"]) for name, hop in zip(item.data["sections"], item.data["path"], strict=True)]
    lucky = Generation(f"<answer>{right[-1][1]}</answer>")
    for generation, steps, exact in [
        (answer(item, right), True, False),
        (answer(item, right[:-1]), False, False),
        (answer(item, [(right[0][0], -50), *right[1:]]), False, False),
        (lucky, False, True),
    ]:
        scores = generated().grade(item, generation)
        assert (scores["steps_correct"], scores["exact_match"]) == (steps, exact)


def test_explain_sets_the_path_beside_what_was_opened(item):
    needed = item.data["sections"]
    path = [(needed[0], item.data["path"][0]["level"]), (needed[1], -50)]
    views = generated().explain(item, answer(item, path, needed[:2]))
    assert [view.verdict for view in views] == ["ok", "wrong", "missing", "missing", "wrong"]
    assert "(opened)" in views[1].instruction and "(not opened), under the exception" in views[2].instruction
    assert views[1].given == f"{needed[1]}: -50"
