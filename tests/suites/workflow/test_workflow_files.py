from collections import Counter
from pathlib import Path

import pytest

from suites.errors import InputError
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite

FILE = """\
name: demo
description: Prices are in €.
tables:
  rates: {NO: 0.25, 010: 0.10}
inputs:
  amount: {type: number, min: 1, max: 99}
  region: {type: text, choices: [NO, 010]}
steps:
  - name: tax
    instruction: Work out the tax.
    value: round(amount * rates[region], 2)
  - name: total
    instruction: Add it.
    value: amount + tax
"""
LOOP = """\
name: halving
inputs:
  start: {type: integer, min: 1, max: 500}
steps:
  - {name: left, instruction: Begin at start., value: start}
  - while: left > 1
    max_passes: 8
    instruction: While left is above 1
    steps:
      - {name: left, instruction: Halve it and round down., value: left // 2}
"""
CASES = FILE + "cases:\n  - {amount: 10.10, region: NO}\n  - {amount: '3', region: 010}\n"


def records(suite):
    return [suite.record(item) for item in suite.items()]


def test_listed_cases_are_all_run_with_their_own_digits(load):
    assert [(each["inputs"]["region"], each["trace"]) for each in records(load(CASES, samples=1))] == [
        ("NO", ["tax = 2.53", "total = 12.63"]),
        ("010", ["tax = 0.30", "total = 3.30"]),
    ]


def test_the_prompt_has_the_words_and_not_the_expressions(load):
    prompt = records(load(CASES))[0]["prompt"]
    assert all(
        part in prompt for part in ["in €.", "[tax] Work out the tax.", '"010": 0.10', '"amount": 10.10']
    )
    assert "round(" not in prompt


@pytest.mark.parametrize(
    "text", ["no", "yes", "on", "off", "007", "2024-01-02", "12:30", "0x1F", "1.2.3", "5%"]
)
def test_what_yaml_would_convert_stays_text(load, text):
    file = FILE.replace("tables:", f"tables:\n  entry: {text}").replace("amount + tax", "entry + '!'")
    assert records(load(file, samples=1))[0]["answer"] == text + "!"


SAME = {
    "crlf": FILE.replace("\n", "\r\n"),
    "bom": FILE.encode("utf-8-sig"),
    "utf-16": FILE.encode("utf-16"),
    "windows-1252": FILE.encode("cp1252"),
    "comments": "# A note\n---\n" + FILE.replace("Add it.", "Add it.  # to the amount") + "...\n",
    "quotes": FILE.replace("Add it.", "'Add it.'").replace("amount + tax", '"( amount+tax )"'),
    "folded": FILE.replace("Work out the tax.", ">\n      Work out\n      the tax."),
    "merge": FILE.replace("{type: number, min: 1,", "{<<: {type: number, min: 1, max: 5},"),
    "anchor": FILE.replace("{NO:", "{&norway NO:").replace("[NO,", "[*norway ,"),
    "no-break spaces": FILE.replace(": ", ":\u00a0").replace(", 010", ",\u00a0010"),
    "name with signs": FILE.replace("demo", "../demo?"),
    "tag": FILE.replace("[NO,", "[!!str NO,"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_same_meaning_gives_the_same_identity_and_items(load, content):
    suite = load(FILE, samples=2)
    expected = suite.identity(), list(suite.items())
    suite = load(content, samples=2)
    assert (suite.identity(), list(suite.items())) == expected


@pytest.mark.parametrize(
    "change", [("Add it", "Sum it"), ("0.25", "0.26"), ("max: 99", "max: 98"), ("+ tax", "- tax"), ("€", "$")]
)
def test_another_meaning_gives_another_identity(load, change):
    assert load(FILE).identity() != load(FILE.replace(*change)).identity()


def test_samples_are_per_length_distinct_and_the_first_of_a_larger_run(load):
    larger = list(load(LOOP, samples=4).items())
    assert Counter(item.steps for item in larger) == {1: 1, 2: 2, **dict.fromkeys(range(3, 10), 4)}
    assert len({item.data["inputs"] for item in larger}) == len(larger)
    smaller = list(load(LOOP, samples=2, steps=(8, 9)).items())
    assert len(smaller) == 4
    assert all(item in larger for item in smaller)


def test_a_length_that_the_workflow_lacks_is_refused(load):
    with pytest.raises(InputError, match=r"takes 5 steps\. Choose from: 2"):
        list(load(CASES, steps=(5,)).items())


def test_draws_keep_to_the_ranges_and_the_requirement(load):
    file = FILE.replace("min: 1, max: 99", "min: -0.2, max: 0.2, decimals: 1") + "require: amount != 0\n"
    assert {each["inputs"]["amount"] for each in records(load(file))} == {-0.2, -0.1, 0.1, 0.2}


BOMB = "tables:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
MISTAKES = {
    "unknown name": (
        FILE.replace("+ tax", "+ taxx"),
        "line 14: step total, `value`: taxx .* Did you mean tax",
    ),
    "later step": (FILE.replace("round(amount", "round(total"), "line 11: step tax, .* earlier step"),
    "misspelt key": (
        FILE.replace("instruction: Add", "instructon: Add"),
        "line 13: step total .* instruction",
    ),
    "no value": (FILE.replace("    value: amount + tax\n", ""), "line 12: step total needs `value`"),
    "missing entry": (FILE.replace("[NO, 010]", "[SE]"), "line 9: step tax: the table has no entry 'SE'"),
    "failing case": (
        CASES.replace("amount + tax", "1 / (amount - 3)"),
        "step total: it divides by zero.\n.*case 2",
    ),
    "list as value": (FILE.replace("amount + tax", "range(3)"), "step total: one number, text or truth"),
    "duplicate key": (FILE.replace("010: 0.10", "NO: 0.10"), "line 4: `NO` is given twice"),
    "tab": (FILE.replace("    value: amount", "\tvalue: amount"), "line 14: indent with plain spaces"),
    "colon": (FILE.replace("Add it.", "Note: add it."), "line 13: this is not YAML"),
    "hash": (FILE.replace("Add it.", "Add tax #1 to it."), "line 13: step total, `instruction` is cut short"),
    "exponent": (FILE.replace("0.25", "1e3"), "rates.NO is 1e3, which can be read in more than one way"),
    "decimal comma": (FILE.replace("0.25", "0,25"), "line 4: .*25 has no value"),
    "thousands": (FILE.replace("[NO, 010]", "[1,500, 2,500]"), "line 7: 1,500 would be read as two values"),
    "octal": (FILE.replace("min: 1,", "min: 010,"), "line 6: input amount: min must be a plain number"),
    "empty range": (FILE.replace("min: 1,", "min: 100,"), "min of 100, above its max"),
    "no range": (FILE.replace(", max: 99", ""), "input amount needs `min` and `max`"),
    "unknown type": (FILE.replace("type: number", "type: numbr"), "Did you mean number"),
    "case out of range": (CASES.replace("10.10", "100"), "line 16: case 1: amount is 100, above its max"),
    "case lacks input": (CASES.replace(", region: NO", ""), "case 1 needs `region`"),
    "repeated case": (CASES + "  - {amount: 3, region: '010'}\n", "case 3 repeats case 2"),
    "name clash": (FILE.replace("name: total", "name: amount"), "amount is already an input"),
    "keyword": (FILE.replace("name: total", "name: class"), "class has a meaning"),
    "unknown answer": (FILE + "answer: totl\n", "Did you mean total"),
    "impossible requirement": (FILE + "require: amount < 0\n", "line 15: `require` held for none"),
    "endless loop": (LOOP.replace("left // 2", "left"), "line 6: `while: left > 1`: it still holds after 8"),
    "too many steps": (LOOP.replace("left // 2", "left").replace(": 8", ": 1000"), "may run 1,000 steps"),
    "unset on a path": (
        LOOP.replace("{name: left, instruction: Halve", "{name: half, instruction: Halve").replace(
            "while: left > 1\n    max_passes: 8", "if: left > 250"
        )
        + "  - {name: last, instruction: Copy half., value: half}\n",
        "step last: half has no value",
    ),
    "python tag": (FILE.replace("demo", "!!python/object/apply:os.getcwd []"), "tags.* are not supported"),
    "two documents": (FILE + "---\n" + FILE, "second document"),
    "anchors that explode": (FILE.replace("tables:\n", BOMB), "more than 100,000 values"),
    "anchor within itself": (
        FILE.replace("tables:", "tables: &all\n  me: *all"),
        "the anchor all holds itself",
    ),
    "deep": ("a: " + "[" * 40 + "]" * 40, "nested more than 30 deep"),
    "bottomless": ("a: " + "[" * 500_000, "nest"),
    "large": (FILE + "#" * 2**20, "the limit is 1,048,576"),
    "empty": ("# nothing\n", "is empty"),
    "not a mapping": ("a,b\n1,2\n", "must hold `key: value` pairs"),
    "control character": (FILE.replace("demo", "de\x07mo"), "control character"),
}


@pytest.mark.parametrize(("content", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_reported_with_its_place_and_cause(load, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        list(load(content).items())
    assert "workflow.yaml" in str(refusal.value)
    assert str(refusal.value).count("\n") <= 1


@pytest.mark.parametrize(
    ("path", "message"), [(None, "Add suite.path="), (Path("gone.yaml"), "does not exist")]
)
def test_the_file_is_needed_only_for_items(path, message):
    suite = WorkflowSuite(WorkflowSettings(path=path))
    assert suite.measures.headline == "final_correct"
    with pytest.raises(InputError, match=message):
        suite.identity()
