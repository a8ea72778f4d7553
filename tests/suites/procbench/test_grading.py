import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from providers.messages import Request
from suites.base import Generation, Item
from suites.procbench.settings import ProcBenchSettings
from suites.procbench.suite import ProcBenchSuite
from tests.suites.workflow.scripting import converse, simulated_scores

SUITE = ProcBenchSuite(ProcBenchSettings(steps=(2, 9), samples=1))
ITEMS = list(SUITE.items())
METRICS = ("prefix_match_length", "prefix_accuracy", "sequential_match", "final_match")


def item_of(*states):
    return Item("copy", "0", len(states), 0, {}, {"question": "", "states": list(states)})


def tag(*states):
    return f"<answer>{json.dumps({'intermediate': states[:-1], 'final': states[-1]})}</answer>"


def scores(reply, *states):
    return SUITE.grade(item_of(*states), Generation(reply))


@pytest.mark.parametrize(
    ("states", "metrics", "outcome", "step", "kind"),
    [
        ("abcd", (4, 1.0, True, True), "correct", None, None),
        ("axcd", (1, 0.25, False, True), "correct", 2, "wrong_state"),
        ("abxy", (2, 0.5, False, False), "step_error", 3, "wrong_state"),
        ("abcx", (3, 0.75, False, False), "wrong_answer", 4, "wrong_state"),
        ("ab", (2, 0.5, False, False), "under_executed", 3, "stopped_early"),
        ("acd", (1, 0.25, False, True), "correct", 2, "skipped_step"),
        ("abcde", (4, 0.8, False, False), "extra_steps", 4, "extra_state"),
        ("0abcd", (0, 0.0, False, True), "correct", 1, "extra_state"),
    ],
)
def test_metrics(states, metrics, outcome, step, kind):
    found = scores(tag(*states), *"abcd")
    assert tuple(found[name] for name in METRICS) == metrics
    assert (found["outcome"], found["first_error_step"], found["first_error_type"]) == (outcome, step, kind)
    assert found["lucky"] == (outcome == "correct" and states != "abcd")


@pytest.mark.parametrize(
    "reply",
    [
        '<answer>\n```json\n{"intermediate": [["0011", 7]], "final": 1200}\n```\n</answer>',
        "<ANSWER>{'intermediate': [['0011', '7']], 'final': '1200'}</ANSWER>",
        '<answer>{"intermediate": [["0011", 7,],], "final": 1200.0,}</answer>',
        '<answer>{intermediate: [(0011, 07)], final: "1,200"}</answer>',
        "<answer>{“intermediate”: [[“0011”, 7]], “final”: 1200}</answer>",
        '<answer>{"intermediate": [["0011", 7], // it\'s step 1\n], "final": 1200}</answer>',
        '<answer>"intermediate": [["0011", 7]], "final": 1200</answer>',
        'So:\n```json\n{"final": 1200, "intermediate": [["0011", 7]]}\n```\nThat\'s all.',
        f"{tag('wrong', 1)} No: {tag(['0011', 7], 1200)} in <answer></answer> tags",
        'As {"final": ... so:\n```json\n{"intermediate": [["0011", 7]], "final": 1200}\n```',
        '{"result": {"intermediate": [["0011", 7]], "final": 1200}, "rejected": {"final": 1}}',
        f"{tag('wrong', 1)}</think>{tag(['0011', 7], 1200)}",
    ],
)
def test_readable_forms(reply):
    assert scores(reply, ["0011", 7], 1200)["sequential_match"]


@pytest.mark.parametrize(
    ("expected", "written"),
    [("0011", 11), ("ab", "AB"), (5, 25), (5, -5), (5, 5.5), ([1, 2], "12"), ("", None)],
)
def test_near_misses_are_wrong(expected, written):
    assert scores(tag("a", written), "a", expected)["outcome"] == "wrong_answer"


UNREADABLE = {
    "set aside": '{"rejected_option": {"intermediate": ["a"], "final": "b"}}',
    "set aside in a tag": '<answer>{"alternative": {"final": "b"}}</answer>',
    "listed": '[{"final": "c"}, {"final": "b"}]',
    "one or the other": '<answer>{"final": "b"} or {"final": "c"}</answer>',
    "one tag or the other": f"{tag('a', 'c')} or {tag('a', 'b')}",
    "empty": "",
    "prose": "The final state is b.",
    "no final": '<answer>{"intermediate": ["a"]}</answer>',
    "placeholder": '<answer>{"intermediate": [...], "final": ...}</answer>',
    "cut off": '<answer>{"intermediate": ["a"], "final": "b',
    "only in reasoning": "<think>" + tag("a", "b"),
    "code": "<answer>{'final': __import__('os').getcwd()}</answer>",
    "deep": '<answer>{"final": ' + "[" * 500_000 + "]" * 500_000 + "}</answer>",
    "open strings": '{"final": "' + '\\"' * 500_000,
    "open objects": '{"final":' * 100_000,
    "open tags": "<answer>{" * 100_000,
    "commas": '{"final": ' + ", " * 300_000,
    "comments": '{"final": ' + ",#" * 300_000,
}


@pytest.mark.parametrize("reply", UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_reply_scores_zero_and_is_not_called_wrong(reply):
    found = scores(reply, "a", "b")
    assert tuple(found[name] for name in METRICS) == (0, 0.0, False, False)
    assert (found["outcome"], found["first_error_step"], found["steps_checked"]) == ("unreadable", None, 0)


def test_a_million_digits_are_only_wrong():
    assert scores(f'{{"final": {"9" * 10**6}}}', 1, 2)["outcome"] == "under_executed"


PIECES = ["<answer>", "</answer>", '{"final":', '"intermediate":', '"\\ud83d"', *"{}[]()\"',:\\#a1\n"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gets_every_score(text):
    item = item_of(["a", 1], 1)
    assert SUITE.grade(item, Generation(text)).keys() == SUITE.measures.scores.keys()
    views = SUITE.explain(item, Generation(text))
    assert [view.expected for view in views[:2]] == ["[a, 1]", "1"]
    assert all((view.given is None) == (view.verdict == "missing") for view in views)


def test_a_lone_surrogate_in_a_state_is_shown_as_text_that_can_be_stored():
    (view,) = SUITE.explain(item_of("ab"), Generation('{"final": "a\\ud83db"}'))
    assert view.verdict == "wrong"
    assert view.given in ("a?b", "a\ufffdb")


def test_explain_sets_each_state_beside_its_reference():
    views = SUITE.explain(item_of([1, 2], [3, 4], 7), Generation(tag([1, 2], [3, 5])))
    assert [(view.expected, view.given, view.verdict) for view in views] == [
        ("[1, 2]", "[1, 2]", "ok"),
        ("[3, 4]", "[3, 5]", "wrong"),
        ("7", None, "missing"),
    ]


@pytest.mark.parametrize(("final", "outcome"), [("c", "correct"), ("x", "wrong_answer")])
def test_one_go_has_only_the_final_match(final, outcome):
    item = item_of(*"abc")
    generation, prompt = converse(SUITE, "one_go", item, lambda _: f'<answer>{{"final": "{final}"}}</answer>')
    found = SUITE.grade(item, generation)
    assert "no intermediate states" in prompt
    assert (found[SUITE.measures.headline], found["outcome"]) == (final == "c", outcome)
    assert [found[name] for name in (*METRICS[:3], "first_error_step", "lucky")] == [None] * 5
    assert [view.expected for view in SUITE.explain(item, generation)] == ["c"]


def test_few_shot_shows_three_solved_examples_and_never_the_item():
    suite = ProcBenchSuite(ProcBenchSettings(tasks=("decode",), steps=(3,), samples=1))
    (item,) = suite.items()
    _, prompt = converse(suite, "few_shot", item, lambda _: "")
    examples = prompt.split("[Question]")[0].split("[Example]\n")[1:]
    assert [len(json.loads(each.split("answer>")[1][:-2])["intermediate"]) for each in examples] == [2, 3, 4]
    shown = json.loads(examples[0].split("answer>")[1][:-2])
    twin = Item("decode", "0", 3, 0, {}, {"question": "", "states": [*shown["intermediate"], shown["final"]]})
    assert examples[0] not in converse(suite, "few_shot", twin, lambda _: "")[1]


@pytest.mark.parametrize("strategy", ["standard", "few_shot", "one_go"])
def test_a_flawless_simulated_model_gets_every_task_right(strategy):
    for item in ITEMS:
        found = simulated_scores(SUITE, strategy, item, {"reasoning": "inline"})
        assert found["final_match"]
        assert found["sequential_match"] is (None if strategy == "one_go" else True)


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ("error_rate", "step_error"),
        ("missing_answer", "unreadable"),
        ("looping", "unreadable"),
        ("stopped_early", "under_executed"),
        ("skipped_step", "under_executed"),
        ("extra_steps", "extra_steps"),
        ("wrong_answer", "wrong_answer"),
        ("self_corrected", "correct"),
    ],
)
def test_a_simulated_fault_is_found(fault, outcome):
    for item in ITEMS:
        found = simulated_scores(SUITE, "standard", item, {fault: 1})
        assert (found["outcome"], found["looping"]) == (outcome, fault == "looping")


def test_the_simulated_model_leaves_other_prompts_alone():
    assert SUITE.simulate(Request.of("[Question]\nString: cba"), {}, random.Random(0)) is None
