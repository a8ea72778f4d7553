import json
import random

import pytest

import stepsweep
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from orchestrator.logs.conversations.results import read_result
from orchestrator.runs.run import StoredRun
from suites.errors import InputError
from suites.runbook import prompts, solving
from suites.runbook.case import RunbookCase
from tests.orchestrator.agents import scripted_agent
from tests.orchestrator.agents.desk import EXAMPLES, IN_LOGS, desk, verdicts
from tests.orchestrator.logs.conversations import forms
from tests.orchestrator.logs.conversations.forms import Chat, Made, write_lines

REFUND = ["suite=runbook", f"suite.path={EXAMPLES / 'refund.yaml'}"]
ORDER = {"order": 1234567}  # beyond the range that the runbook draws from
FLAGGED = [
    [
        Made("get_order", ORDER, '{"paid": 20, "days_ago": 2}'),
        Made("check_fraud", ORDER, '{"flagged": true}'),
    ],
    [Made("escalate", ORDER | {"note": "Fraud"}, "Sent.")],
    [Made("close_ticket", ORDER | {"outcome": "escalated"}, '{"receipt": "RC-7"}')],
]
RIGHT = Chat("Please refund #1234567.", FLAGGED, "I passed it on. Your receipt is RC-7.")


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    """The scripted agent's attempts."""
    suite, found = resolve_suite(compose_tree(desk(tmp_path_factory.mktemp("desk"), IN_LOGS))), []
    for item in suite.items():
        task, world, turns = prompts.task(RunbookCase.of(item)), suite.environment(item), []
        script, results = scripted_agent.turns(task), None
        while isinstance(calls := scripted_agent.step(script, results), list):
            turns.append(
                [Made(name, given, *world.call(name, json.dumps(given), 0)) for name, given in calls]
            )
            results = [json.loads(each.result) for each in turns[-1]]
        found.append(Chat(task, turns, calls))
    return found


def scored(folder, *rows):
    stepsweep.import_generations(folder / "run", write_lines(folder / "log.jsonl", rows), *REFUND)
    return StoredRun.open(folder / "run").scored(["error"])


@pytest.mark.parametrize(
    "form", [forms.openai_chat, forms.openai_requests, forms.openai_responses, forms.anthropic]
)
def test_each_form_of_messages_gets_the_verdicts_of_a_sweep(tmp_path, chats, form):
    log = write_lines(tmp_path / "log.jsonl", [row for chat in chats for row in form(chat)])
    assert stepsweep.import_generations(tmp_path / "run", log, *REFUND).added == len(IN_LOGS)
    assert verdicts(tmp_path / "run") == IN_LOGS


def test_so_do_traces_whose_spans_are_shuffled_over_files_and_written_twice(tmp_path, chats):
    spans = [span for chat in chats for span in forms.spans(chat)]
    spans += spans[:9]
    random.Random(0).shuffle(spans)
    (logs := tmp_path / "logs").mkdir()
    write_lines(logs / "a.jsonl", [forms.otlp(spans[:20]), forms.otlp(spans[20:50])])
    (logs / "b.json").write_text(json.dumps(forms.otlp(spans[50:]), indent=2))
    assert stepsweep.import_generations(tmp_path / "run", logs, *REFUND).added == len(IN_LOGS)
    assert verdicts(tmp_path / "run") == IN_LOGS
    assert stepsweep.import_generations(tmp_path / "run", logs).added == 0


def test_a_conversation_about_a_generated_runbook_gets_its_item(tmp_path):
    settings = ["suite=runbook", "suite.steps=[7]", "suite.samples=2"]
    case = RunbookCase.of(list(resolve_suite(compose_tree(settings)).items())[1])
    solved = solving.solve(case.runbook, case.inputs)
    turns = [
        [Made(each.name, json.loads(each.arguments), each.result, each.failed)] for each in solved.log.calls
    ]
    log = write_lines(
        tmp_path / "log.jsonl", forms.anthropic(Chat(prompts.task(case), turns, solved.message))
    )
    stepsweep.import_generations(tmp_path / "run", log, *settings)
    rows = StoredRun.open(tmp_path / "run").scored(["item_id"])
    assert rows.select("item_id", "correct").rows() == [(case.item.item_id, True)]


@pytest.mark.parametrize(
    ("chat", "beside", "outcome"),
    [
        (RIGHT, {}, "correct"),
        (RIGHT._replace(task="Refund my order."), {"metadata": {"order": "1234567"}}, "correct"),
        (RIGHT, {"order": 7654321}, "skipped_prerequisite"),
        (RIGHT._replace(task="Refund #7654321."), {}, "cannot_be_judged"),
        (RIGHT._replace(turns=[]), {}, "stopped_early"),
        (RIGHT._replace(message="It is done."), {}, "missing_report"),
    ],
)
def test_the_shown_inputs_come_from_beside_the_conversation_or_from_what_the_user_said(
    tmp_path, chat, beside, outcome
):
    assert scored(tmp_path, forms.openai_chat(chat)[0] | beside)["outcome"].to_list() == [outcome]


def test_what_was_not_recorded_cannot_be_judged_and_each_such_trace_counts_against_the_gate(tmp_path):
    no_message = forms.spans(RIGHT)[:-1]
    bare = [forms.spans(RIGHT._replace(task=str(number)), recorded=False) for number in range(3)]
    right = forms.spans(RIGHT._replace(task="Refund 1234567."))
    rows = scored(tmp_path, *map(forms.otlp, (no_message, *bare, right)))
    assert sorted(rows["outcome"]) == ["cannot_be_judged"] * 4 + ["correct"]
    assert rows["unjudged"].str.contains("final message").sum() == 1
    assert rows["doubt"].count() == 0
    gated = stepsweep.gate(tmp_path / "run", min=0.5, min_samples=1)
    assert not gated.passed
    assert "n=5 on 4 items" in repr(gated)


def test_a_logged_crash_is_a_failed_request_unless_a_wrong_action_came_first(tmp_path):
    rows = scored(
        tmp_path,
        *(
            forms.openai_chat(RIGHT._replace(turns=turns, message=""))[0] | {"error": "It ran out of memory"}
            for turns in (FLAGGED[:1], FLAGGED[1:2])
        ),
    ).sort("status")
    assert rows.select("status", "outcome").rows() == [("failed", None), ("ok", "skipped_prerequisite")]


@pytest.mark.parametrize(
    "failure", [{"response": None, "error": "Overloaded"}, {"response": {"error": {"message": "Overloaded"}}}]
)
def test_a_request_that_failed_is_no_attempt_of_its_own(tmp_path, failure):
    first, second, *rest = forms.openai_requests(RIGHT)
    retried = scored(tmp_path, first, second | failure, second, *rest)
    assert retried.select("status", "outcome").rows() == [("ok", "correct")]
    (other := tmp_path / "given-up").mkdir()
    assert scored(other, first, second | failure).select("status", "outcome").rows() == [("failed", None)]


def test_a_result_that_was_cut_inside_a_character_is_read(tmp_path):
    cut = [Made("escalate", ORDER | {"note": "Fraud"}, "Sent \ud83d")]
    rows = scored(tmp_path, *forms.openai_chat(RIGHT._replace(turns=[FLAGGED[0], cut, FLAGGED[2]])))
    assert rows["outcome"].to_list() == ["correct"]


def test_equal_conversations_are_all_kept_and_a_log_that_has_grown_adds_only_its_new_ones(tmp_path):
    (row,) = forms.openai_chat(RIGHT)
    assert len(scored(tmp_path, row, row)) == 2
    assert len(scored(tmp_path, row, row, row["messages"])) == 3


def test_a_file_may_hold_one_conversation_with_a_message_on_each_line(tmp_path):
    assert scored(tmp_path, *forms.openai_chat(RIGHT)[0]["messages"])["correct"].to_list() == [True]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"text": "Hello"}, "line 2 holds no conversation"),
        ({"messages": [{"role": "assistant", "tool_calls": [{"id": "1"}]}]}, "line 2 is not laid out as"),
        ({"input": "Hi", "previous_response_id": "lost"}, "line 2 goes on from the response lost"),
        (forms.openai_chat(RIGHT)[0] | {"order": "soon"}, "line 2.*order"),
    ],
)
def test_one_bad_line_is_named_and_nothing_is_imported(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        scored(tmp_path, *forms.openai_chat(RIGHT), row)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("content", "result", "failed"),
    [
        ("{'paid': 1.5, 'late': False}", '{"paid": 1.5, "late": false}', False),
        ('"{\\"paid\\": 1.50}"', '{"paid": 1.50}', False),
        ('"007"', "007", False),
        ('{"type": "text", "text": "[1]"}', "[1]", False),
        ({"content": [{"type": "text", "text": "No."}], "isError": True}, "No.", True),
        ('{"error": null, "errors_found": 2}', '{"error": null, "errors_found": 2}', False),
        ('{"success": false}', '{"success": false}', True),
        ('{"job": 7, "status": "error"}', '{"job": 7, "status": "error"}', False),
        ("Error: not enough seats", "Error: not enough seats", True),
        ("TimeoutError('gateway')", "TimeoutError('gateway')", True),
        ("An error occurred while running the tool.", "An error occurred while running the tool.", True),
        ("Error rate is 2%", "Error rate is 2%", False),
    ],
)
def test_a_result_loses_its_wrappings_and_tells_whether_it_failed(content, result, failed):
    assert read_result(content) == (result, failed)
