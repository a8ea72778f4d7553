"""Worked replies, and the training split that they come from."""

import json
from pathlib import Path

import pytest

import stepsweep
from orchestrator.cli import main
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_strategies, resolve_suite
from orchestrator.planning.estimates.dry_run import play
from providers.messages import Reply, ToolCall
from suites import split
from suites.waiting import run_to_end

EXAMPLES = Path(__file__).parents[3] / "examples"
LOAN, REFUND = EXAMPLES / "workflows/loan.yaml", EXAMPLES / "runbooks/refund.yaml"
ARITHMETIC = "suite=arithmetic suite.variant=strict suite.look_back=[3] suite.steps=[9] suite.samples=1"
# Each suite's keys, and its strategies.
SUITES = {
    "arithmetic": (
        ARITHMETIC,
        "trace,answer_only,few_shot,scratchpad,chunked,calculator,constrained,stepwise",
    ),
    "procbench": ("suite=procbench suite.steps=[7] suite.samples=1", "standard,few_shot,one_go,stepwise"),
    "workflow": (
        f"suite=custom suite.path={LOAN} suite.samples=1 suite.edge_cases=false",
        "trace,answer_only,stepwise",
    ),
    "generated runbook": ("suite=runbook suite.steps=[1,9] suite.samples=2", "tools,stepwise"),
    "own runbook": (f"suite=runbook suite.path={REFUND} suite.samples=1 suite.edge_cases=false", "tools"),
    "manual": ("suite=manual suite.hops=[3] suite.samples=2 suite.sections=100", "react,ledger"),
}
FEW_INPUTS = """
name: few
inputs:
  a: {type: integer, min: 1, max: 200}
steps:
  - {name: double, instruction: Double a., value: 2 * a}
"""


@pytest.fixture
def few_held_out(monkeypatch):
    monkeypatch.setattr(split, "HELD_OUT", 2)


def replies_in(rows):
    """The model's side of the exported rows, by the text of all that came before each reply."""
    replies = {}
    for row in rows:
        messages = row["prompt"] + row["completion"]
        for at, message in enumerate(messages):
            if message["role"] == "assistant" and at >= len(row["prompt"]):
                calls = tuple(
                    ToolCall(each["id"], each["function"]["name"], json.dumps(each["function"]["arguments"]))
                    for each in message.get("tool_calls", ())
                )
                before = tuple(each["content"] for each in messages[:at])
                replies[before] = Reply(message["content"], tool_calls=calls)
    return replies


@pytest.mark.parametrize("name", SUITES)
def test_a_model_that_repeats_the_worked_replies_gets_full_marks(name, few_held_out):
    keys, strategies = SUITES[name]
    overrides = [*keys.split(), f"strategies=[{strategies}]", "suite.split=train"]
    rows = json.loads(json.dumps(stepsweep.training_data("worked", *overrides)))
    suite = resolve_suite(tree := compose_tree(overrides))
    items = split.items_of_split(suite)
    for label, strategy in resolve_strategies(tree, suite).items():
        for item in items:
            place = label, item.dataset, item.item_id
            own = [row for row in rows if (row["strategy"], row["dataset"], row["item_id"]) == place]
            known = replies_in(own)

            def answer(request, known=known):
                return known[tuple(message.content for message in request.messages)]

            calls, generation = run_to_end(play(strategy, item, answer))
            scores = suite.grade(item, generation)
            assert (scores[suite.measures.headline], scores["outcome"]) == (True, "correct"), place
            assert scores.get("steps_correct") is not False
            assert ("tools" in own[0]) == bool(calls[0].request.tools)
            if "runbook" in name:
                assert len(own) == 1


@pytest.mark.parametrize("name", ["arithmetic", "procbench", "workflow"])
def test_a_worked_reply_earns_the_whole_reward(name, few_held_out):
    keys = SUITES[name][0].split()
    suite = stepsweep.LoadedSuite(resolve_suite(compose_tree(keys)))
    rows = stepsweep.training_data("worked", *keys)
    for item, row in zip(suite.training_items(), rows, strict=True):
        assert row["prompt"] == suite.messages(item)
        assert suite.reward(item, row["completion"][0]["content"]) == 1


def test_a_worked_reply_has_the_form_that_its_prompt_asks_for_and_no_float_noise(few_held_out):
    keys = "suite=arithmetic suite.inputs=[float_0_1] suite.operations=[add] suite.steps=[9] suite.samples=9"
    for row in stepsweep.training_data("worked", *keys.split()):
        reply = row["completion"][0]["content"]
        assert reply.startswith("<steps>\nStep 1: S3 = S1 + S2 = ") and "\n</steps>\n<answer>" in reply
        assert "00000" not in reply and "99999" not in reply


def test_a_huge_answer_is_worked_to_every_digit(few_held_out):
    keys = "suite=arithmetic suite.inputs=[float_10_100] suite.operations=[multiply] suite.samples=3"
    assert len(stepsweep.training_data("worked", *keys.split(), "suite.steps=[12]")) == 3


def test_an_item_with_no_flawless_reply_is_left_out(few_held_out):
    # One search cannot find a long path.
    keys = ["suite=manual", "suite.hops=[1,16]", "suite.samples=3", "suite.sections=100", "suite.top_k=4"]
    assert {row["steps"] for row in stepsweep.training_data("worked", *keys)} == {1}


def test_no_short_training_item_is_one_that_a_larger_sweep_or_a_search_asks():
    def contents(items):
        return [(item.data["algorithm"], item.data["x"], item.data["y"]) for item in items]

    few = {"inputs": "int_1_20", "operations": "subtract", "look_back": 1, "steps": [1, 2]}
    training = contents(stepsweep.load_suite("arithmetic", **few, samples=300).training_items())
    swept = contents(stepsweep.load_suite("arithmetic", **few, samples=1000).items())
    search = stepsweep.load_suite("arithmetic", **few, variant="strict").suite.by_length()
    searched = contents([*search.draw(1, range(1000)), *search.draw(2, range(1000))])
    assert len(set(training)) == len(training) > 10
    assert not set(training) & {*swept, *searched}


def test_no_training_item_of_a_workflow_with_few_inputs_is_an_evaluation_item(tmp_path, monkeypatch):
    monkeypatch.setattr(split, "HELD_OUT", 5)
    (path := tmp_path / "few.yaml").write_text(FEW_INPUTS)
    suite = stepsweep.load_suite("custom", path=path, samples=50, most_cases=40)
    larger = stepsweep.load_suite("custom", path=path, samples=70)
    training, evaluation = (
        {item.data["inputs"] for item in each} for each in (suite.training_items(), larger.items())
    )
    assert training and not training & evaluation


def test_a_training_item_of_a_generated_manual_is_shown_its_own_manual(few_held_out):
    keys = {"hops": [1], "samples": 1, "sections": 100}
    suite, training = (stepsweep.load_suite("manual", **keys, split=each) for each in ("evaluation", "train"))
    (item,) = suite.training_items()
    assert training.items() == [item]
    assert suite.prompt(item) == training.prompt(item)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--training worked suite.split=evaluation", "Evaluation items are never exported"),
        (f"--training worked suite=custom suite.path={EXAMPLES}/claims/claims.yaml", "Your own cases"),
        (
            "--training worked suite.operations=[add] suite.look_back=[1] suite.steps=[1]",
            "kept for evaluation",
        ),
        ("--training worked --run some", "not from a run"),
        ("--training pairs", "Name a run"),
        ("--training labels --run some suite.samples=1", "Leave out suite.samples=1"),
        ("--run some", "--run goes with"),
        ("suite.split=training", "Did you mean train?"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(words, message, tmp_path, capsys):
    assert main(["datasets", str(tmp_path), *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
