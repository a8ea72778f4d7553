import pickle
import re

import pytest

from providers.messages import Reply
from suites.base import Embedder
from suites.errors import InputError
from suites.manual.attempt import MAX_CALLS_A_TURN
from suites.manual.browsing.view import LISTED_PER_PAGE
from suites.manual.sections import PAGE_CHARACTERS
from tests.suites.manual.support import MARKDOWN, calls, opens, play, suite_of

RIGHT = "12 less 2. <answer>10</answer>"
WRONG = "<answer>12</answer>"


@pytest.fixture
def suite(tmp_path):
    return suite_of(tmp_path)


def result(request):
    return request.messages[-1].content


def tools(request):
    return [tool.name for tool in request.tools]


def records(kind, value):
    return calls(("record_constraint", {"kind": kind, "value": value, "source": "2.1"}))


def test_rag_sends_the_best_sections_in_one_call(suite):
    scores, [request], notes = play(suite, "rag", RIGHT)
    assert notes["opened"] == ["3.1", "2.1"]
    assert "over $5,000 | add 1" in result(request) and "Burglary of a shop." in result(request)
    assert (scores["outcome"], scores["sections_found"], request.tools) == ("correct", 1.0, ())


def test_a_wrong_answer_is_put_down_to_finding_or_to_following(tmp_path):
    scores, _, _ = play(suite_of(tmp_path, top_k=1), "rag", WRONG)
    assert (scores["outcome"], scores["first_error_name"]) == ("not_found", "2.1")
    assert play(suite_of(tmp_path), "rag", WRONG)[0]["outcome"] == "not_followed"
    assert play(suite_of(tmp_path, "input,answer\nBurglary,10\n"), "rag", WRONG)[0]["outcome"] == "wrong"


def test_oracle_hands_over_exactly_the_sections_needed(suite):
    scores, [request], _ = play(suite, "oracle", WRONG)
    assert re.findall(r"## \[(.*?)\]", result(request)) == ["2.1", "3.1"]
    assert scores["outcome"] == "not_followed"


def test_oracle_refuses_cases_without_sections(tmp_path):
    suite = suite_of(tmp_path, "id,input,answer,sections\na,x,1,2.1\nb,y,2,\n")
    with pytest.raises(InputError, match="b has none"):
        suite.strategies()["oracle"]()


def test_a_manual_with_no_words_cannot_be_searched(tmp_path):
    with pytest.raises(InputError, match="no words"):
        suite_of(tmp_path, "input,answer\nx,1\n", "# A\n...").strategies()["rag"]()


def test_whole_manual_is_never_cut(tmp_path):
    suite = suite_of(tmp_path, manual=MARKDOWN + "\nword " * 20_000 + "The end.")
    scores, [request], _ = play(suite, "whole_manual", WRONG)
    assert result(request).count("word") == 20_000 and "The end." in result(request)
    assert scores["outcome"] == "not_followed"


def test_agentic_rag_searches_and_opens(tmp_path):
    replies = (calls(("search", {"query": "burglaries"})), opens("§3.1(a)"), RIGHT)
    scores, requests, notes = play(suite_of(tmp_path), "agentic_rag", *replies)
    assert tools(requests[0]) == ["search", "open_section"]
    assert "The base level is 12" in result(requests[1]) and "Subtract 2" in result(requests[2])
    assert requests[1].messages[-1].answers == replies[0].tool_calls[0]
    assert (scores["outcome"], notes["opened"]) == ("correct", ["2.1", "3.1"])


def test_react_browses_and_a_listing_is_not_a_reading(suite):
    replies = (calls(("list_sections", "")), calls(("list_sections", {"section": "3"})), opens(2.1), WRONG)
    scores, requests, _ = play(suite, "react", *replies)
    assert tools(requests[0]) == ["list_sections", "open_section"]
    assert "[Chapter 2] Offences (2 parts)" in result(requests[1])
    assert "[3.1] Acceptance" in result(requests[2])
    assert "Refers to: [2.2] Armed robbery; [3.1] Acceptance" in result(requests[3])
    assert (scores["outcome"], scores["first_error_name"], scores["sections_found"]) == (
        "not_found",
        "3.1",
        0.5,
    )


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("search", {"query": "x"}, "no tool named 'search'"),
        ("open_section", '{"section": ', "one JSON object"),
        ("open_section", "[" * 5000, "one JSON object"),
        ("open_section", '["2.1"]', "one JSON object"),
        ("open_section", {}, "needs the argument section"),
        ("open_section", {"sections": "2.1"}, "Did you mean section"),
        ("open_section", {"section": ["2.1"]}, "must be one string"),
        ("open_section", {"section": "manual.md"}, "has no section"),
        ("open_section", '{"section": 2.10}', "no section '2.10'. Did you mean 2.1"),
        ("open_section", {"section": "2.1", "page": 2}, "only page 1"),
        ("open_section", {"section": "2.1", "page": -1}, "whole number"),
        ("open_section", {"section": "x" * 30_000}, "longer than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_call_goes_back_to_the_model(suite, name, arguments, message):
    scores, requests, notes = play(suite, "react", calls((name, arguments)), RIGHT)
    assert result(requests[1]).startswith("Error: ") and message in result(requests[1])
    assert (scores["outcome"], scores["bad_calls"], notes["opened"]) == ("correct", 1, [])


def test_every_call_of_a_flood_is_answered_but_few_are_run(suite):
    _, requests, notes = play(suite, "react", calls(*[("open_section", {"section": "2.1"})] * 20), RIGHT)
    assert sum(message.role == "tool" for message in requests[1].messages) == 20
    assert notes["bad_calls"] == 20 - MAX_CALLS_A_TURN


def test_long_sections_and_lists_come_in_pages(tmp_path):
    manual = MARKDOWN + "\nA long rule. " * 1000 + "".join(f"\n\n## 3.{n} Rule\n" for n in range(2, 61))
    suite = suite_of(tmp_path, manual=manual)
    lists = [calls(("list_sections", {"section": "Chapter 3", "page": page})) for page in (1, 2)]
    scores, requests, notes = play(suite, "react", *lists, opens("2.1"), opens("3.1"), WRONG)
    assert [result(request).count("\n[") for request in requests[1:3]] == [LISTED_PER_PAGE, 10]
    assert "(page 1 of 3)" in result(requests[4]) and len(result(requests[4])) < PAGE_CHARACTERS + 200
    assert (notes["opened_in_part"], scores["outcome"]) == (["3.1"], "wrong")
    pages = [opens("3.1", page=page) for page in (1, 2, 3)]
    scores, requests, _ = play(suite, "react", opens("2.1"), *pages, WRONG)
    assert sum(result(request).count("A long rule.") for request in requests) == 1000
    assert scores["outcome"] == "not_followed"


@pytest.mark.parametrize("strategy", ["agentic_rag", "react", "ledger", "harness"])
def test_running_out_of_steps_is_its_own_outcome(tmp_path, strategy):
    last = Reply(RIGHT, tool_calls=opens("3.1").tool_calls)
    first = "Find them." if strategy == "harness" else calls(("open_section", {}))
    scores, _, notes = play(suite_of(tmp_path, max_steps=3), strategy, first, opens("2.1"), last)
    assert (scores["outcome"], scores["answered"], notes["opened"]) == ("out_of_steps", False, ["2.1"])


def test_a_turn_that_the_cap_cut_off_ends_the_attempt(suite):
    cut = Reply("Let me", finish_reason="length", tool_calls=opens("2.1").tool_calls)
    assert play(suite, "react", cut)[0]["outcome"] == "truncated"


def test_an_answer_counts_though_the_reply_runs_on_to_the_cap(suite):
    for strategy in ("rag", "react"):
        assert play(suite, strategy, Reply(RIGHT + " so so", finish_reason="length"))[0]["exact_match"]


def test_harness_calls_the_specialists_in_order(suite):
    replies = ("Look for burglary.", opens("2.1"), "<think>secret</think>It is 2.1.")
    replies += ("Check.", opens("3.1"), "Also 3.1.", "Apply.", WRONG, "Audit.", "It should be 10.", RIGHT)
    scores, requests, notes = play(suite, "harness", *replies)
    both, one = ["list_sections", "open_section"], ["open_section"]
    assert list(map(tools, requests)) == [[], both, both, [], one, one, [], one, [], both, []]
    assert "Look for burglary." in result(requests[1])
    assert "It is 2.1." in result(requests[9]) and "secret" not in result(requests[9])
    assert "It should be 10." in result(requests[10])
    assert (scores["outcome"], notes["opened"]) == ("correct", ["2.1", "3.1"])


def test_a_specialists_answer_is_not_the_teams(tmp_path):
    assert play(suite_of(tmp_path, max_steps=2), "harness", "Go.", RIGHT)[0]["outcome"] == "out_of_steps"
    cut = Reply(RIGHT, finish_reason="length")
    assert play(suite_of(tmp_path), "harness", "Go.", cut)[0]["outcome"] == "truncated"


def test_ledger_shows_its_constraints_and_refuses_a_breach(suite):
    replies = (records("at_most", 11), records("must_open", "3.1"), WRONG, RIGHT, opens("3.1"), RIGHT)
    scores, requests, notes = play(suite, "ledger", *replies)
    assert all("1. at_most 11 (from 2.1)" in result(request) for request in requests[1:])
    assert "at_most" in result(requests[3]).partition("Ledger:")[0]
    assert "at_most" not in result(requests[4]).partition("Ledger:")[0]
    assert (scores["outcome"], notes["refusals"]) == ("correct", 2)


def test_a_refused_answer_is_no_answer_until_the_constraint_is_withdrawn(tmp_path):
    start = (records("forbids", "10.0"), RIGHT)
    assert play(suite_of(tmp_path, max_steps=2), "ledger", *start)[0]["outcome"] == "out_of_steps"
    withdraw = calls(("withdraw_constraint", {"number": 1}))
    assert play(suite_of(tmp_path), "ledger", *start, withdraw, RIGHT)[0]["outcome"] == "correct"


@pytest.mark.parametrize(
    ("kind", "value", "breach"),
    [("forbids", "E10.-", "E11.9, E10.9"), ("requires", "Z79", "E11.9"), ("primary", "E11", "Z79.4, E11.9")],
)
def test_ledger_holds_codes_by_their_start(tmp_path, kind, value, breach):
    suite = suite_of(tmp_path, "input,answer\nx,E119 Z794\n", answer_type="codes")
    replies = (records(kind, value), f"<answer>{breach}</answer>", "<answer>E11.9, Z79.4</answer>")
    scores, _, notes = play(suite, "ledger", *replies)
    assert (scores["outcome"], notes["refusals"]) == ("correct", 1)


@pytest.mark.parametrize(
    ("kind", "value"), [("at_least", "many"), ("primary", "1"), ("must_open", "8"), ("x", "1")]
)
def test_ledger_takes_no_constraint_that_it_cannot_check(suite, kind, value):
    _, requests, notes = play(suite, "ledger", records(kind, value), RIGHT)
    assert result(requests[1]).startswith("Error: ") and notes["ledger"] == []


EMBEDDED = []


async def embed_by_meaning(texts):
    EMBEDDED.extend(texts)
    return [[float("Burglary" in text or "housebreaking" in text), 0.1] for text in texts]


def test_vectors_find_what_keywords_cannot(tmp_path):
    cases = "input,answer\nhousebreaking,10\n"
    assert play(suite_of(tmp_path, cases, top_k=1), "rag", RIGHT)[2]["opened"] == []
    suite = suite_of(tmp_path, cases, embedder=Embedder("meaning", embed_by_meaning), top_k=1)
    assert play(suite, "rag", RIGHT)[2]["opened"] == ["2.1"]


def test_strategies_share_one_index_and_name_its_model(tmp_path):
    EMBEDDED.clear()
    suite = suite_of(tmp_path, embedder=Embedder("meaning", embed_by_meaning))
    made = {name: suite.strategies()[name]() for name in suite.strategies()}
    assert len(EMBEDDED) == 4
    sent = pickle.loads(pickle.dumps(made))
    assert sent["rag"].run.args[1] is sent["agentic_rag"].run.args[0].args[0]
    naming = [name for name, each in made.items() if each.identity.get("embeddings.model") == "meaning"]
    assert naming == ["rag", "agentic_rag"]
    assert len({each.identity["prompt"] for each in made.values()}) == len(made)


def test_a_model_that_is_shown_the_tools_and_uses_none_is_graded(tmp_path):
    answer = Reply("<answer>3</answer>", input_tokens=500)
    scores, _, _ = play(suite_of(tmp_path), "react", answer)
    assert (scores["predicted"], scores["outcome"]) == ("3", "not_found")
