import json
import re

import pytest

from providers.messages import Reply, ToolCall, UnsupportedFeature
from suites.arithmetic.datasets import Dataset
from suites.arithmetic.items import make_item
from suites.arithmetic.procedure import Procedure
from tests.suites.arithmetic.running import Runner, item_of

# S3 to S7 are 10, 30, 20, 23 and 230.
ITEM = item_of(7, 3, "1 + 2", "3 * 2", "4 - 3", "5 + 2", "6 * 3")
# S4 is 0, so S5 and S6 are undefined.
BY_ZERO = item_of(7, 3, "1 + 2", "3 - 3", "2 / 4", "5 + 2", "6 * 3")
TRACE = "Step 1: S3 = 10\nStep 2: S4 = 30\nStep 3: S5 = 20\nStep 4: S6 = 23\nStep 5: S7 = 230\n"
RIGHT = {"outcome": "correct", "paper_first_correct": True, "final_correct": True, "first_error_step": None}
STRATEGIES = ["trace", "answer_only", "few_shot", "scratchpad", "chunked", "calculator", "constrained"]


@pytest.mark.parametrize("name", ["trace", "answer_only", "few_shot", "scratchpad"])
def test_a_single_call_is_graded_as_the_model_wrote_it(name):
    attempt = Runner(name).scripted(ITEM, Reply("<answer>230</answer>", TRACE))
    assert attempt.has(**RIGHT, no_trace=False, paper_execution="exact")
    assert attempt.prompts[0].endswith(ITEM.data["algorithm"] + "\n\nx = 7, y = 3")
    assert Runner(name).scripted(ITEM, "").has(outcome="missing_answer", no_trace=True, paper_answered=False)


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_failed_request_passes_through(name):
    def fail(_):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        Runner(name).run(ITEM, fail)


def test_identity_follows_what_shapes_the_requests():
    def identities(**settings):
        return {name: Runner(name, **settings).strategy.identity for name in STRATEGIES}

    usual = identities()
    assert len({identity["prompt"] for identity in usual.values()}) == len(STRATEGIES)
    for settings, changed in [
        ({"shots": 3}, ["few_shot"]),
        ({"chunk_steps": 3}, ["chunked"]),
        ({"seed": 1}, []),
    ]:
        assert [
            name for name, identity in identities(**settings).items() if identity != usual[name]
        ] == changed


def test_the_authors_wording_serves_trace_and_answer_only(tmp_path):
    modes = {
        "reasoning": {"behavior": "Show it.", "output_rules": "Tag it."},
        "no_reasoning": {"behavior": "Do not reveal it.", "output_rules": "Tag it."},
    }
    path = tmp_path / "prompts.json"
    base = "{behavior} {output_rules}\nProcedure:\n{algo}\n\nInputs:\nx = {x}, y = {y}"
    path.write_text(json.dumps({"base": base, "modes": modes}))
    shown, hidden = (Runner(name, prompts=path).simulated(ITEM) for name in ("trace", "answer_only"))
    assert shown.prompts[0].startswith("Show it.") and shown.has(**RIGHT, no_trace=False)
    assert hidden.prompts[0].startswith("Do not reveal") and hidden.has(**RIGHT, no_trace=True)


def examples_shown(item, shots):
    """Each as an item of its own, with its worked text."""
    prompt = Runner("few_shot", shots=shots).scripted(item, "").prompts[0]
    found = re.findall(
        r"(function.*?Return S\d+)\n\nx = (\S+), y = (\S+)\n\n(Step.*?</answer>)", prompt, re.S
    )
    dataset = Dataset("int_1_10", "mixed", 2)
    return [
        (make_item(Procedure.parse(algorithm), json.loads(x), json.loads(y), dataset), text)
        for algorithm, x, y, text in found
    ]


def test_worked_examples_are_right_and_never_give_the_item_away():
    examples = examples_shown(ITEM, 6)
    assert len(examples) == 6
    for example, text in examples:
        assert Runner("trace").scripted(example, text).has(**RIGHT, no_trace=False, lucky=False)
        same_answer = item_of(float(example.data["expected_output"]) - 0.5, 0.5, "1 + 2")
        for item in (example, same_answer):
            others = [other for other, _ in examples_shown(item, 6)]
            assert len(others) == 6 and example not in others


class TestChunked:
    runner = Runner("chunked", chunk_steps=2)

    def test_a_right_run_is_right_under_both_scorings(self):
        replies = TRACE.replace("\nStep 3", "|Step 3").replace("\nStep 5", "|Step 5") + "<answer>230</answer>"
        attempt = self.runner.scripted(ITEM, *replies.split("|"))
        assert attempt.has(**RIGHT, paper_execution="exact")
        assert attempt.generation.response == replies.replace("|", "\n\n")
        assert attempt.prompts[1].endswith(
            "S2 = 3\nS3 = 10\nS4 = 30\n\nStep 3: S5 = S4 - S3\nStep 4: S6 = S5 + S2"
        )
        assert ["<answer>" in prompt for prompt in attempt.prompts] == [False, False, True]

    def test_the_models_own_mistake_is_handed_back(self):
        attempt = self.runner.scripted(
            ITEM, "S3 = 10\nS4 = 31", "S5 = 21\nS6 = 24", "S7 = 240 <answer>240</answer>"
        )
        assert "S4 = 31" in attempt.prompts[1] and "S6 = 24" in attempt.prompts[2]
        assert attempt.has(outcome="step_error", first_error_step=2, paper_first_correct=False)

    @pytest.mark.parametrize("first", ["S3 = 10\nS4 = S3 * S2", "S3 = 10\nS4 = " + "3" * 9000], ids=len)
    def test_a_value_that_is_needed_and_missing_ends_the_attempt(self, first):
        attempt = self.runner.scripted(ITEM, first)
        assert attempt.generation.notes == {"missing_value": "S4"}
        assert attempt.has(outcome="missing_answer", under_executed=True, first_error_step=2)

    def test_a_missing_value_that_no_later_call_needs_does_not(self):
        attempt = self.runner.scripted(ITEM, "S3 = 10\nS4 = 30", "S6 = 23", "S7 = 230\n<answer>230</answer>")
        assert attempt.has(outcome="correct", first_error_type="skipped_step")

    def test_values_that_were_only_handed_back_are_not_the_models_trace(self):
        attempt = Runner("chunked", chunk_steps=5).scripted(ITEM, "<answer>230</answer>")
        assert attempt.has(outcome="correct", no_trace=True, paper_step_count=0)

    def test_a_chunks_own_result_is_not_the_answer(self):
        replies = "S3 = 10\nS4 = <answer>30</answer>", "S5 = 20\n$S6 = \\boxed{23}$"
        assert self.runner.scripted(ITEM, *replies, "S7 = 230\n<answer>230</answer>").has(**RIGHT)
        assert self.runner.scripted(ITEM, *replies, "S7 = \\boxed{230}").has(first_correct=True)
        assert self.runner.scripted(ITEM, *replies, "No idea.").has(outcome="missing_answer")

    def test_the_reply_outranks_the_reasoning_which_fills_its_gaps(self):
        attempt = self.runner.scripted(ITEM, Reply("S4 = 30", "S3 = 10\nS4 = 99"), "")
        assert "S3 = 10\nS4 = 30" in attempt.prompts[1]
        assert attempt.generation.reasoning == "S3 = 10\nS4 = 99"

    def test_a_fraction_is_not_worked_out_for_the_model(self):
        item = item_of(7, 3, "1 + 2", "3 / 2", "4 + 2")
        assert "S4 = 10/3\n" in self.runner.scripted(item, "S3 = 10\nS4 = 10/3", "").prompts[1]

    def test_undefined_is_handed_on(self):
        replies = "S3 = 10\nS4 = 0", "S5 = 3 / 0 = undefined", "<answer>undefined</answer>"
        attempt = self.runner.scripted(BY_ZERO, *replies)
        assert "S6 = undefined" in attempt.prompts[2] and attempt.has(**RIGHT)

    def test_a_reply_cut_by_the_cap_is_the_last(self):
        attempt = self.runner.scripted(ITEM, Reply("S3 = 10\nS4 = 3", finish_reason="length"))
        assert attempt.has(truncated=True, outcome="missing_answer", first_error_type="stopped_early")


def calling(*arguments, name="calculate", text=""):
    texts = (each if isinstance(each, str) else json.dumps(each) for each in arguments)
    calls = tuple(ToolCall(f"id{number}", name, each) for number, each in enumerate(texts))
    return Reply(text, finish_reason="tool_calls", tool_calls=calls, native={"signature": "kept"})


def operation(left, operator, right):
    return {"left": left, "operator": operator, "right": right}


class TestCalculator:
    runner = Runner("calculator")

    def test_results_go_back_and_the_models_text_is_graded(self):
        first = calling(operation(7, "+", 3), operation("10", "*", 3), text="Starting.")
        attempt = self.runner.scripted(ITEM, first, TRACE + "<answer>230</answer>")
        _, turn, *results = attempt.requests[1].messages
        assert turn == first.as_message()
        assert [(each.content, each.answers.id) for each in results] == [("10", "id0"), ("30", "id1")]
        assert attempt.generation.response.startswith("Starting.\n\nStep 1")
        assert attempt.has(**RIGHT, paper_execution="exact")

    def test_a_tools_result_is_neither_a_value_nor_an_answer(self):
        attempt = self.runner.scripted(ITEM, calling(operation(23, "*", 10)), "Done.")
        assert attempt.has(outcome="missing_answer", no_trace=True, paper_answered=False)

    @pytest.mark.parametrize(
        ("call", "result"),
        [
            (calling(operation(1, "/", 3)), "0.3333333333333333"),
            (calling(operation(10**30, "+", 1)), str(10**30 + 1)),
            (calling(operation(1, "/", 0)), "undefined"),
            (calling(operation(1e308, "*", 10)), "Error: the result is too large"),
            (calling(operation(10**3000, "*", 10**3000)), "Error: the result has over 4000 digits"),
            (calling(operation("S3", "+", 1)), "Error: left must be a finite number"),
            (calling(operation(1, "+", "2 + 2")), "Error: right must"),
            (calling(operation(True, "+", 1)), "Error: left must"),
            (calling(operation(float("nan"), "+", 1)), "Error: left must"),
            (calling(operation(2, "**", 9)), "Error: operator must be one of + - * /"),
            (calling(operation(2, ["+"], 9)), "Error: operator must"),
            (calling('{"left": 1,'), "Error: the arguments must be a JSON object"),
            (calling("[" * 100_000), "Error: the arguments must"),
            (calling(operation(1, "+", 1), name="python"), "Error: the only tool is calculate"),
        ],
    )
    def test_every_call_gets_a_result_or_an_error(self, call, result):
        attempt = self.runner.scripted(ITEM, call, "")
        assert attempt.prompts[1].startswith(result)
        assert attempt.generation.notes == {"tool_calls": 1, "tool_errors": int("Error" in result)}

    def test_calls_are_bounded(self):
        attempt = self.runner.run(ITEM, lambda _: calling(operation(1, "+", 1)))
        assert (len(attempt.requests), attempt.generation.finish_reason) == (21, "max_calls")
        assert attempt.has(outcome="missing_answer")

    def test_a_call_cut_by_the_cap_is_a_result(self):
        cut = calling('{"left": 1')
        cut.finish_reason = "length"
        assert self.runner.scripted(ITEM, cut).has(truncated=True)

    def test_a_model_that_passes_over_the_tool_is_graded_and_costs_one_call(self):
        unaided = TRACE + "<answer>230</answer>"
        attempt = self.runner.scripted(ITEM, Reply(unaided, input_tokens=90))
        assert attempt.has(**RIGHT) and attempt.generation.notes["tool_calls"] == 0


VALUES = {"S3": "10", "S4": "30", "S5": "20", "S6": "23", "S7": "230", "answer": "230"}


class TestConstrained:
    runner = Runner("constrained")

    @pytest.mark.parametrize(
        "text", [json.dumps(VALUES), "<think>Hm.</think>\n" + json.dumps(VALUES, indent=2)]
    )
    def test_a_right_reply_is_right_under_both_scorings(self, text):
        attempt = self.runner.scripted(ITEM, text)
        assert attempt.requests[0].schema["required"] == list(VALUES)
        assert attempt.generation.response.startswith(text)
        assert attempt.has(**RIGHT, no_trace=False, premature_answer=False)

    @pytest.mark.parametrize(
        ("change", "scores"),
        [
            ({"answer": "23"}, {"outcome": "wrong_answer"}),
            ({"S7": "33", "answer": "33"}, {"first_error_step": 5, "first_error_type": "wrong_operation"}),
            ({"answer": ""}, {"outcome": "missing_answer"}),
        ],
    )
    def test_the_answer_is_the_models_own(self, change, scores):
        assert self.runner.scripted(ITEM, json.dumps(VALUES | change)).has(
            paper_first_correct=False, **scores
        )

    def test_undefined_is_a_value(self):
        values = dict.fromkeys(VALUES, "undefined") | {"S3": "10", "S4": "0"}
        assert self.runner.scripted(BY_ZERO, json.dumps(values)).has(**RIGHT)

    @pytest.mark.parametrize(
        "text",
        [TRACE, f"```json\n{json.dumps(VALUES)}\n```", '{"answer": "230"}', json.dumps(VALUES | {"S3": 10})],
    )
    def test_a_server_that_ignores_the_schema_is_reported(self, text):
        with pytest.raises(UnsupportedFeature, match="JSON schema"):
            self.runner.scripted(ITEM, text)

    def test_a_cut_reply_is_a_result(self):
        cut = self.runner.scripted(ITEM, Reply('{"S3": "10", "S4": "3', finish_reason="length"))
        assert cut.has(truncated=True, outcome="missing_answer", first_error_type="stopped_early")
