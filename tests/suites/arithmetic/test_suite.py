import json
from pathlib import Path

import msgspec
import pytest
import yaml

from suites.arithmetic.prompts import load_prompts
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.errors import InputError
from tests.suites.arithmetic.grading_tools import item_of, procedure_of

ITEM = item_of(procedure_of("3 * 2"), 4, 0.5)
MODES = {
    "reasoning": {"behavior": "Think {hard}.", "output_rules": "Show it, café."},
    "no_reasoning": {"behavior": "Be quick.", "output_rules": "Hide it."},
}
BASE = "{behavior} {{a}}\n{output_rules}\n{algo}\nx = {x}, y = {y}\n"


def prompts_file(folder, text=None, encoding="utf-8", **changes):
    path = folder / "prompts.json"
    path.write_text(
        text or json.dumps({"base": BASE, "modes": MODES} | changes, ensure_ascii=False), encoding
    )
    return path


def suite(**settings):
    return ArithmeticSuite(ArithmeticSettings(**settings))


def test_the_config_file_holds_the_defaults():
    keys = yaml.safe_load((Path(__file__).parents[3] / "conf" / "suite" / "arithmetic.yaml").read_text())
    del keys["factory"]
    assert keys.keys() == vars(ArithmeticSettings()).keys()
    assert msgspec.convert(keys, ArithmeticSettings) == ArithmeticSettings()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": ("int_10_1",)}, "LOW below HIGH"),
        ({"inputs": ("ints_1_10",)}, "int_LOW_HIGH"),
        ({"steps": ()}, "suite.steps is empty"),
        ({"operations": ("add",), "look_back": (3,)}, "look-back 1 only"),
        ({"operations": ("multiply",), "variant": "sound"}, "no multiply"),
    ],
)
def test_an_empty_or_impossible_grid_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        ArithmeticSettings(**settings)


def test_a_value_listed_twice_makes_its_items_once():
    grid = suite(inputs=("int_1_10",) * 2, operations=("add",) * 2, look_back=(1, 1), steps=(5, 5), samples=2)
    assert [item.item_id for item in grid.items()] == ["5-0", "5-1"]


def test_our_prompt_ends_with_the_procedure_and_its_inputs():
    for prompt in load_prompts(None).values():
        assert prompt.render(ITEM).endswith(f"{ITEM.data['algorithm']}\n\nx = 4, y = 0.5")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_authors_prompt_is_filled_in(tmp_path, encoding):
    prompts = load_prompts(prompts_file(tmp_path, encoding=encoding))
    for strategy, mode in [("trace", "reasoning"), ("answer_only", "no_reasoning")]:
        assert prompts[strategy].render(ITEM) == BASE.format(
            **MODES[mode], algo=ITEM.data["algorithm"], x=4, y=0.5
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"text": '{\n"base": }'}, "line 2: not valid JSON"),
        ({"text": "[]"}, "modes.reasoning.behavior"),
        ({"modes": {"reasoning": MODES["reasoning"]}}, "modes.no_reasoning.behavior"),
        ({"base": 3}, "`base` is missing or is not text"),
        ({"base": "{algo} {x}"}, "lacks {y}"),
        ({"base": BASE + "{x.real}"}, "cannot fill {x.real}"),
        ({"base": BASE + "{"}, "unmatched brace"),
    ],
)
def test_a_bad_prompts_file_is_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"prompts.json.*{message}"):
        load_prompts(prompts_file(tmp_path, **changes))


def test_identity_follows_the_items_and_the_wording_but_not_the_grid(tmp_path):
    assert suite(samples=3, steps=(7,), tolerance=0.1).identity() == suite().identity()
    changed = [suite(), suite(seed=1), suite(variant="sound"), suite(prompts=prompts_file(tmp_path))]
    identities = [each.identity() for each in changed]
    identities.append(suite(prompts=prompts_file(tmp_path, base=BASE + "!")).identity())
    assert len({json.dumps(each) for each in identities}) == 5


def test_the_scorer_version_follows_what_grading_reads():
    assert suite(samples=3).scorer_version == suite().scorer_version
    assert (
        len({each.scorer_version for each in (suite(), suite(tolerance=0.1), suite(prompts=Path("gone")))})
        == 3
    )


def test_departures_from_the_paper_are_listed():
    assert suite(prompts=Path("gone")).measures.published.departures == ()
    assert suite(seed=1, variant="sound", steps=(5,), samples=2).measures.published.departures == (
        "our wording of the prompt, not the authors'",
        "the sound variant's items, not the paper's",
        "seed 1, not 434",
        "50 of the paper's 55 datasets",
        "lengths 5, not 5, 15, ... 95",
        "a sample of 2 per dataset and length, not 100",
    )
