"""The step-by-step contract, for every suite that meets it."""

import asyncio
import pickle
import random
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pytest

from providers.messages import Reply
from suites.arithmetic.datasets import Dataset
from suites.arithmetic.items import make_item
from suites.arithmetic.procedure import Calculation, Procedure
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.base import Generation
from suites.errors import InputError
from suites.manual.settings import ManualSettings
from suites.manual.suite import ManualSuite
from suites.procbench.settings import ProcBenchSettings
from suites.procbench.suite import ProcBenchSuite
from suites.procbench.tasks import TASKS
from suites.simulation.faults import LAPSES, Faults
from suites.stepping import Chunk, StepValue
from suites.strategies.chunks import take_in_chunks
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite

EXAMPLES = Path(__file__).parents[2] / "examples" / "workflows"
ARITHMETIC = ArithmeticSettings(("int_1_10", "float_0_1"), ("mixed",), (1, 4), (1, 11), 2, variant="sound")
SUITES = {
    "arithmetic": ArithmeticSuite(ARITHMETIC),
    "procbench": ProcBenchSuite(ProcBenchSettings(steps=(2, 7), samples=1)),
    **{
        name: WorkflowSuite(WorkflowSettings(EXAMPLES / f"{name}.yaml", samples=1))
        for name in ("invoice", "loan", "runbook")
    },
    "nested": WorkflowSuite(WorkflowSettings(Path(__file__).parent / "workflow" / "nested.yaml")),
}
every_suite = pytest.mark.parametrize("name", SUITES)


@cache
def items_of(name):
    items = list(SUITES[name].items())
    return items if name in ("arithmetic", "procbench") else items[:: 1 + len(items) // 4]


def cases(name):
    suite = SUITES[name]
    return [(suite, item, suite.stepper_type(item), suite.reference(item)) for item in items_of(name)]


def walk(suite, item, count, faults, requests=None):
    rng = random.Random(f"{item.dataset} {item.item_id}")
    stepper = pickle.loads(pickle.dumps(suite.stepper_type))(item)

    async def ask(request):
        if requests is not None:
            requests.append(request.messages[-1].content)
        return suite.simulate(request, faults, rng)

    return asyncio.run(take_in_chunks(stepper, partial(ask_for_chunk, stepper, count, ask), 3 * item.steps))


async def ask_for_chunk(stepper, count, ask, state):
    return stepper.read(state, count, await ask(stepper.request(state, count)))


def grade(suite, item, stepper, steps, state):
    return suite.grade(item, Generation(stepper.write_up(steps, state.answer)))


def test_every_procbench_task_is_covered():
    assert {item.dataset for item in items_of("procbench")} == set(TASKS)


@every_suite
@pytest.mark.parametrize(("count", "reasoning"), [(1, "none"), (3, "inline"), (1000, "apart")])
def test_a_flawless_model_follows_the_reference_to_the_right_answer(name, count, reasoning):
    for suite, item, stepper, reference in cases(name):
        requests = []
        steps, state = walk(suite, item, count, {"reasoning": reasoning}, requests)
        assert stepper.chunks_agree(Chunk(tuple(reference), True), Chunk(tuple(steps), state.finished))
        assert (state.steps_done, len(requests)) == (item.steps, -(-item.steps // count))
        assert state.answer == stepper.state_after(reference, item.steps).answer
        scores = grade(suite, item, stepper, steps, state)
        assert (scores["outcome"], scores["first_error_step"]) == ("correct", None)
        assert scores[suite.measures.headline]


@every_suite
def test_a_planted_error_is_kept_and_is_found_at_its_step(name, monkeypatch):
    for place, (suite, item, stepper, reference) in enumerate(cases(name)):
        wrong = place % item.steps + 1
        calls = iter(range(1, 10_000))
        monkeypatch.setattr(Faults, "draw_errors", lambda *_, c=calls, w=wrong: [1] * (next(c) == w))
        steps, state = walk(suite, item, 1, {})
        assert list(map(stepper.agree, reference, steps)).index(False) + 1 == wrong
        assert grade(suite, item, stepper, steps, state)["first_error_step"] == wrong
        if wrong < len(steps):
            assert stepper.state_after(steps, wrong).known[-1] == steps[wrong - 1]


@every_suite
def test_a_faulty_model_is_right_exactly_where_its_steps_agree(name):
    faults, flawless = {"error_rate": 0.15, **dict.fromkeys(LAPSES, 0.04)}, []
    for suite, item, stepper, reference in cases(name):
        steps, state = walk(suite, item, 2, faults)
        scores = grade(suite, item, stepper, steps, state)
        flawless.append(
            stepper.chunks_agree(Chunk(tuple(reference), True), Chunk(tuple(steps), state.finished))
        )
        assert flawless[-1] == (scores["outcome"] == "correct" and scores["first_error_step"] is None)
        assert state.finished or state.answer is None
    assert not all(flawless)


@every_suite
def test_any_step_can_be_asked_alone_from_the_reference_state(name):
    for suite, item, stepper, reference in cases(name):
        for done in range(item.steps):
            state = stepper.state_after(reference, done)
            reply = suite.simulate(stepper.request(state, 1), {}, random.Random(0))
            expected = Chunk((reference[done],), last=done + 1 == item.steps)
            assert stepper.chunks_agree(expected, stepper.read(state, 1, reply))


@every_suite
def test_a_reply_that_is_cut_off_or_lacks_steps_is_unreadable(name):
    for suite, item, stepper, _ in cases(name):
        state = stepper.start()
        one_step = suite.simulate(stepper.request(state, 1), {}, random.Random(0))
        assert stepper.read(state, 1, one_step)
        assert stepper.read(state, 1, replace(one_step, finish_reason="length")) is None
        assert item.steps == 1 or stepper.read(state, 2, one_step) is None
        for text in (
            "",
            "I would rather not.",
            "<answer>7</answer>",
            stepper.request(state, 1).messages[0].content,
        ):
            assert stepper.read(state, 1, Reply(text)) is None


@every_suite
def test_a_stepper_works_without_the_reference(name, monkeypatch):
    for suite, item, _, reference in cases(name):
        data = {key: value for key, value in item.data.items() if key not in ("states", "expected_output")}
        request = suite.stepper_type(item).request(suite.stepper_type(item).start(), 1000)
        reply = suite.simulate(request, {}, random.Random(0))
        with monkeypatch.context() as patch:
            for solver in (
                "arithmetic.procedure.Procedure.evaluate",
                "workflow_language.expressions.Evaluator.compute",
            ):
                patch.setattr(f"suites.{solver}", None)
            for task in TASKS.values():
                patch.setattr(type(task), "solve", None)
            stepper = suite.stepper_type(replace(item, data=data, steps=0))
            assert stepper.request(stepper.start(), 1000) == request
            state = stepper.advance(stepper.start(), stepper.read(stepper.start(), 1000, reply))
            assert state == stepper.state_after(reference, len(reference))


def test_the_state_stays_small_over_ten_thousand_steps():
    steps = [
        Calculation(1, "+", 2),
        *(
            Calculation(variable, "+", max(2, variable - 7) if variable % 900 == 0 else 1)
            for variable in range(3, 10_002)
        ),
    ]
    item = make_item(Procedure(tuple(steps)), 1, 2, Dataset("int_1_10", "add", 1))
    suite, requests = SUITES["arithmetic"], []
    _, state = walk(suite, item, 25, {}, requests)
    assert state.answer == item.data["expected_output"]
    assert max(map(len, requests)) < 2 * len(requests[0])
    assert len(suite.stepper_type(item).state_after(suite.reference(item), 9_000).known) <= 3


def test_in_a_workflow_the_model_chooses_the_branch():
    suite, item, stepper, _ = next(each for each in cases("runbook") if each[3][2].value == "true")
    state = stepper.state_after(suite.reference(item), 3)
    chunk = stepper.read(state, 1, Reply('breached = true\n- **decision#1** = "close alert"\nFINISHED'))
    assert chunk == Chunk((StepValue("decision#1", '"close alert"'),), last=True)
    state = stepper.advance(state, chunk)
    scores = grade(suite, item, stepper, [*suite.reference(item)[:3], *chunk.steps], state)
    assert (state.answer, scores["first_error_step"], scores["final_correct"]) == ('"close alert"', 4, False)
    # Without its number, the name does not say which branch was taken.
    assert stepper.read(stepper.start(), 1, Reply('decision = "close alert"')) is None


@pytest.mark.parametrize(
    ("name", "label", "expected", "given", "agrees"),
    [
        ("arithmetic", "S3", "0.3333333333333333", "0.33333333", True),
        ("arithmetic", "S3", "0.5", "1/2", True),
        ("arithmetic", "S3", "0.3333333333333333", "0.334", False),
        ("arithmetic", "S3", "1200000", "1,200,000", True),
        ("arithmetic", "S3", "1200000", "1200001", False),
        ("arithmetic", "S3", "undefined", "nan", True),
        ("arithmetic", "S3", "undefined", "0", False),
        ("runbook", "limit", "2.5", "2.50", True),
        ("runbook", "limit", "2.5", "2.51", False),
        ("runbook", "limit", "2.5", '"2.5"', False),
        ("runbook", "severity", '"SEV1"', '"sev1."', True),
        ("runbook", "severity", '"SEV1"', '"SEV2"', False),
    ],
)
def test_values_agree_within_the_suites_tolerance(name, label, expected, given, agrees):
    stepper = cases(name)[0][2]
    assert stepper.agree(StepValue(label, expected), StepValue(label, given)) is agrees
    assert not stepper.agree(StepValue(label, expected), StepValue("another", expected))


def test_a_model_that_never_stops_is_stopped():
    stepper = cases("procbench")[0][2]

    async def ask(_):
        return Reply('{"intermediate": ["ab"]}')

    steps, state = asyncio.run(take_in_chunks(stepper, partial(ask_for_chunk, stepper, 1, ask), 5))
    assert (len(steps), state.finished, state.answer) == (5, False, None)


def test_the_contract_is_optional():
    suite = ManualSuite(ManualSettings())
    assert suite.stepper_type is None
    with pytest.raises(InputError, match="step by step"):
        suite.reference(None)
