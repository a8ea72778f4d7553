"""Logs that were not made by our own tasks. Those of the real tools are in test_peer_tools.py."""

import json
import shutil

import pytest

from orchestrator.cli import main
from tests.orchestrator.logs.samples import (
    ITEMS,
    SETTINGS,
    SUITE,
    WRONG,
    answer,
    batch_input,
    batch_line,
    counts,
    imported,
    inspect_log,
    inspect_sample,
    lines,
    lm_eval_log,
    rows_of,
    table,
)

RIGHT = [answer(item) for item in ITEMS]
KEY = "sk-proj-a1B2c3D4e5F6g7H8i9J0k1L2"
MALFORMED = {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": "f(1"}
LATER = "2027-01-01T07:00:00+00:00"


def batch_output(names):
    message = {"role": "assistant", "content": answer(ITEMS[0])}
    body = {"model": "m-2025", "choices": [{"message": message, "finish_reason": "stop"}]}
    return [
        {"custom_id": names[2], "response": None, "error": {"code": "batch_expired", "message": "Too late"}},
        {"custom_id": names[0], "response": {"status_code": 200, "body": body}, "error": None},
        {"custom_id": names[1], "response": {"status_code": 429, "body": {}}, "error": None},
    ]


def gate(folder):
    return main(["gate", str(folder / "run"), "--min", "0.1", "--min-samples", "1"])


def test_a_batch_is_matched_through_its_input(tmp_path):
    output = lines(tmp_path / "out.jsonl", batch_output(["r0", "r1", "r2"]))
    imported(tmp_path, output, batch_input(tmp_path / "in.jsonl"))
    assert rows_of(tmp_path).select("model", "served_model", "item_id", "first_correct", "error").rows() == [
        ("m", "m-2025", "5-0", True, None),
        ("m", None, "5-1", None, "logged: status 429"),
        ("m", None, "5-2", None, "logged: Too late"),
    ]


def test_a_batch_needs_no_input_where_its_ids_name_items(tmp_path):
    output = batch_output([f"{item.dataset}/{item.item_id}" for item in ITEMS])
    imported(tmp_path, lines(tmp_path / "out.jsonl", output))
    assert rows_of(tmp_path).select("model", "status").rows() == [
        ("m-2025", "ok"),
        *[("m-2025", "failed")] * 2,
    ]


def test_a_batchs_unanswered_requests_are_missing_until_a_later_file_answers_them(tmp_path):
    asked, first = batch_input(tmp_path / "in.jsonl"), lines(tmp_path / "a.jsonl", map(batch_line, range(3)))
    for _ in range(2):
        assert imported(tmp_path, asked, first).missing == 3
    assert counts(tmp_path) == (3, 0, 3) and gate(tmp_path) == 1
    imported(tmp_path, asked, lines(tmp_path / "errors.jsonl", [batch_line(3, error={"message": "Expired"})]))
    assert counts(tmp_path) == (3, 1, 2)
    retry = lines(tmp_path / "retry.jsonl", [batch_line(number, "b") for number in (3, 4, 5)])
    result = imported(tmp_path, asked, retry)
    assert (result.added, result.replaced, result.missing) == (2, 1, 0)
    assert imported(tmp_path, asked, first, tmp_path / "errors.jsonl", retry).added == 0
    assert counts(tmp_path) == (6, 0, 0) and gate(tmp_path) == 0
    # The same input is sent again on another day, and gets the same replies to two of its requests.
    imported(tmp_path, asked, lines(tmp_path / "next.jsonl", [batch_line(number, "c") for number in (0, 1)]))
    assert counts(tmp_path) == (8, 0, 4)


def test_a_batchs_input_that_comes_later_plans_only_what_has_no_reply(tmp_path):
    names = [f"{item.dataset}/{item.item_id}" for item in ITEMS]
    output = lines(tmp_path / "out.jsonl", [batch_line(at) | {"custom_id": names[at]} for at in range(4)])
    bodies = [{"model": "m", "messages": SUITE.messages(item)} for item in ITEMS]
    asked = [{"custom_id": name, "body": body} for name, body in zip(names, bodies, strict=True)]
    imported(tmp_path, output)
    result = imported(tmp_path, output, lines(tmp_path / "in.jsonl", asked))
    assert (result.added, result.missing) == (0, 2)


def test_every_choice_of_a_batchs_reply_is_kept(tmp_path):
    output = [batch_line(number) for number in range(6)]
    output[0]["response"]["body"]["choices"] *= 3
    imported(tmp_path, batch_input(tmp_path / "in.jsonl"), lines(tmp_path / "out.jsonl", output))
    assert counts(tmp_path) == (8, 0, 0)


def test_lm_evals_empty_replies_are_scored_and_its_filters_are_not_repeats(tmp_path):
    lm_eval_log(tmp_path / "org__name", [*RIGHT[:3], "", "", "LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER"])
    imported(tmp_path, tmp_path / "org__name")
    assert rows_of(tmp_path).select("model", "first_correct", "doubt").rows() == [
        *[("org/name", True, None)] * 3,
        *[("org/name", False, "silent")] * 3,
    ]


def test_lm_evals_results_name_the_model_and_the_number_of_samples(tmp_path):
    for second, model in enumerate("ab"):
        results = {"model_name": model, "n-samples": {"task": {"original": 900, "effective": 6}}}
        lm_eval_log(tmp_path / "out", RIGHT[: 6 - second], f"2027-01-01T06-00-0{second}.1", results)
    result = imported(tmp_path, tmp_path / "out")
    assert (result.models, result.added, result.missing, result.warnings) == (("a", "b"), 11, 1, ())
    lm_eval_log(tmp_path / "out", RIGHT, "2027-01-01T06-00-01.1")
    imported(tmp_path, tmp_path / "out")
    assert counts(tmp_path) == (12, 0, 0)


def test_lm_eval_runs_with_equal_replies_are_kept_and_a_moved_file_is_known(tmp_path):
    first = lm_eval_log(tmp_path / "m", RIGHT)
    assert imported(tmp_path, first).added == 6
    assert imported(tmp_path, lm_eval_log(tmp_path / "m", RIGHT, "2027-01-02T06-00-00.1")).added == 6
    assert imported(tmp_path, shutil.copy(first, tmp_path)).added == 0
    assert imported(tmp_path, first.rename(tmp_path / "mine.jsonl")).added == 0
    assert set(rows_of(tmp_path)["model"]) == {"m"}


def test_a_stop_string_that_closed_the_answer_is_put_back(tmp_path):
    cut = RIGHT[0].removesuffix("</answer>")
    config = {"stop_seqs": ["</answer>"]}
    theirs = inspect_log(tmp_path / "a.eval", [inspect_sample(0, cut)], model_generate_config=config)
    imported(tmp_path, theirs, lm_eval_log(tmp_path / "m", [cut], until=["</answer>"]))
    assert rows_of(tmp_path)["response"].to_list() == [RIGHT[0]] * 2


def test_inspects_reasoning_and_tokens_are_kept(tmp_path):
    parts = [{"type": "reasoning", "reasoning": "attachment://k"}, {"type": "text", "text": RIGHT[0]}]
    first = inspect_sample(0, parts, "max_tokens", attachments={"k": "Hmm"})
    first["output"]["usage"]["input_tokens_cache_read"] = 90
    hidden = {"type": "reasoning", "reasoning": "gAAAAB", "redacted": True}
    others = [inspect_sample(1, [hidden | {"summary": "I add."}]), inspect_sample(2, [hidden])]
    imported(tmp_path, inspect_log(tmp_path / "a.eval", [first, *others]))
    assert rows_of(tmp_path).select("reasoning", "finish_reason", "input_tokens", "served_model").rows() == [
        ("Hmm", "length", 290, "m-2025"),
        ("I add.", "stop", 200, "m-2025"),
        (None, "stop", 200, "m-2025"),
    ]


def test_each_of_inspects_marks_gives_its_verdict(tmp_path):
    too_long = {"choices": [{"message": {"content": "Too long"}, "stop_reason": "model_length"}]}
    turns = [{"role": "assistant", "content": "a", "source": "generate"}] * 2
    scoring = [{"event": "span_begin", "type": "scorers"}, {"event": "error"}]
    request = f"\nRequest:\n{json.dumps({'model': 'm'}, indent=2)}\n\n"
    said = "Error code: 400 - " + str({"error": MALFORMED})
    rejected = f"BadRequestError({said!r})"
    malformed = {"message": f"ModelGenerateError({request + rejected!r})"}
    cases = [
        ({"error": {"message": "Bad gateway"}, "output": {}}, "logged: Bad gateway"),
        ({"error": {"message": "CancelledError()"}}, "logged: CancelledError()"),
        ({"error": {"message": "ValueError()"}, "events": scoring}, "stop"),
        ({"error": malformed, "output": {}}, "malformed_function_call"),
        ({"error_retries": [malformed]}, "malformed_function_call"),
        ({"error_retries": [{"message": "Bad gateway"}]}, "stop"),
        ({"invalidation": {"reason": "leak"}}, "logged: invalidated in Inspect: leak"),
        ({"scores": {"a": {"reason": "excluded", "explanation": "odd"}}}, "logged: excluded in Inspect: odd"),
        ({"limit": {"type": "operator", "reason": "no"}}, "logged: stopped by Inspect's operator: no"),
        *(({"limit": {"type": kind}, "output": {}}, "length") for kind in ("token", "message", "time")),
        ({"limit": {"type": "message"}}, "stop"),
        ({"output": too_long}, "logged: Too long"),
        ({"output": too_long, "messages": turns}, "context_exceeded"),
        ({"output": {}}, "logged: the log holds no reply"),
    ]
    samples = [inspect_sample(0, id=f"{at:02}", **marks) for at, (marks, _) in enumerate(cases)]
    imported(tmp_path, inspect_log(tmp_path / "a.eval", samples))
    found = [error or finish for error, finish in rows_of(tmp_path).select("error", "finish_reason").rows()]
    assert found == [verdict for _, verdict in cases]


def test_four_inspect_runs_with_equal_replies_are_all_kept(tmp_path):
    for task in "abcd":
        samples = [inspect_sample(number, WRONG if task == "d" else None) for number in range(6)]
        inspect_log(tmp_path / f"logs/{task}.eval", samples, task)
    assert imported(tmp_path, tmp_path / "logs").added == 24
    assert imported(tmp_path, inspect_log(tmp_path / "converted.json", samples, "d")).added == 0
    assert rows_of(tmp_path)["first_correct"].mean() == 0.75


@pytest.mark.parametrize("commands", [["ab"], ["ba"], ["a", "b", "a"], ["b", "a"]])
def test_a_retried_inspect_log_gives_each_sample_once(tmp_path, commands):
    error = inspect_sample(1, error={"message": "Bad gateway"}, output={})
    inspect_log(tmp_path / "a.eval", [inspect_sample(0), error], planned=range(1, 7))
    inspect_log(tmp_path / "b.eval", list(map(inspect_sample, range(6))), created=LATER, planned=range(1, 7))
    for names in commands:
        imported(tmp_path, *(tmp_path / f"{name}.eval" for name in names))
    assert counts(tmp_path) == (6, 0, 0) and set(rows_of(tmp_path)["repeat"]) == {0}
    assert gate(tmp_path) == 0


def test_a_sample_that_is_invalidated_after_its_import_is_withdrawn(tmp_path):
    imported(tmp_path, inspect_log(tmp_path / "a.eval", [inspect_sample(0, uuid="u")]))
    withdrawn = inspect_log(tmp_path / "a.eval", [inspect_sample(0, uuid="u", invalidation={"author": "a"})])
    assert imported(tmp_path, withdrawn).replaced == 1 and counts(tmp_path) == (0, 1, 0)
    retried = inspect_log(tmp_path / "b.eval", [inspect_sample(0, uuid="v")], created=LATER)
    merged = inspect_log(tmp_path / "c.eval", [inspect_sample(0, uuid="v")], "merged", LATER)
    imported(tmp_path, retried, withdrawn, merged)
    assert counts(tmp_path) == (1, 0, 0)


@pytest.mark.parametrize(
    ("spec", "missing"),
    [
        ({"planned": [1, 2, 3], "config": {"epochs": 2}}, 4),
        ({"planned": [1, 2, f"{ITEMS[2].dataset}/5-2"]}, 1),
        ({"dataset": {"samples": 50}, "config": {"limit": 5}}, 3),
    ],
)
def test_the_samples_that_inspect_planned_and_never_ran_are_missing(tmp_path, spec, missing):
    log = inspect_log(tmp_path / "a.eval", [inspect_sample(0), inspect_sample(1)], **spec)
    assert imported(tmp_path, log).missing == imported(tmp_path, log).missing == missing
    assert counts(tmp_path) == (2, 0, missing) and gate(tmp_path) == 1


def test_the_item_is_found_from_what_was_sent(tmp_path):
    sent = [f"Think hard.\n{SUITE.prompt(ITEMS[3])}\nThanks.", "It is 3.", "Check it."]
    messages = [
        {"role": role, "content": text}
        for role, text in zip(("user", "assistant", "user"), sent, strict=True)
    ]
    messages[1]["source"] = "generate"
    imported(tmp_path, inspect_log(tmp_path / "a.eval", [inspect_sample(3, input="3", messages=messages)]))
    assert rows_of(tmp_path).select("item_id", "prompt").rows() == [("5-3", sent[0])]


def test_a_folder_stands_for_every_log_in_it_and_names_what_it_skips(tmp_path, capsys):
    inspect_log(tmp_path / "logs/a.eval", [inspect_sample(0)], "a")
    inspect_log(tmp_path / "logs/b.json", [inspect_sample(1)], "b")
    lines(tmp_path / "logs/notes.jsonl", table())
    assert main(["import", str(tmp_path / "run"), str(tmp_path / "logs"), *SETTINGS]) == 0
    printed = capsys.readouterr()
    assert "Imported 2 generations" in printed.out and "notes.jsonl was skipped" in printed.err
    for day in "12":
        lines(tmp_path / f"days/{day}.jsonl", table())
    assert imported(tmp_path, tmp_path / "days").added == 12


def test_an_error_that_describes_the_models_attempt_is_scored_in_every_format(tmp_path):
    ours = lines(tmp_path / "ours.jsonl", table("R", response=None, error=MALFORMED, status=400))
    batch = lines(tmp_path / "out.jsonl", [batch_line(0, error=MALFORMED)])
    imported(tmp_path, ours, batch, batch_input(tmp_path / "in.jsonl"))
    assert (
        rows_of(tmp_path).select("status", "response", "first_correct").rows() == [("ok", "f(1", False)] * 2
    )


@pytest.mark.parametrize(
    ("error", "secret"),
    [
        (f"Incorrect API key provided: {KEY}.", KEY),
        ({"detail": f"sent\n{KEY}"}, KEY),
        ("x" * 280 + f" {KEY}", KEY[:12]),
        ("401 for https://me:hunter2hunter2@host/v1?api-key=abcDEF123456", "hunter2|abcDEF"),
        ("Invalid subscription 0f1e2d3c4b5a69788796a5b4c3d2e1f0", "0f1e2d3c"),
    ],
)
def test_a_secret_in_a_logged_error_is_masked(tmp_path, error, secret):
    ours = lines(
        tmp_path / "a.jsonl", table("R", response=error if isinstance(error, str) else "", error=error)
    )
    theirs = inspect_log(tmp_path / "a.eval", [inspect_sample(0, error={"message": str(error)}, output={})])
    imported(tmp_path, ours, theirs)
    rows = rows_of(tmp_path)
    assert rows["error"].str.contains("redacted").to_list() == [True, True]
    assert not (rows["error"] + rows["response"]).str.contains(secret).any()


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("a.eval", [{}], "not a log of Inspect's"),
        ("in.jsonl", [{"custom_id": "a", "body": {}}], "Give its output file too"),
        ("out.jsonl", batch_output("abc"), "line 1: the id c names no item. Give the batch's input"),
        ("out.jsonl", [batch_line(0) | {"response": {"status_code": 200, "body": {}}}], "line 1: its body"),
        ("samples.jsonl", [{"doc_id": 0, "resps": [["a"]]}], "not laid out as that tool writes"),
    ],
)
def test_a_file_that_cannot_be_read_leaves_no_run(tmp_path, capsys, name, rows, message):
    assert main(["import", str(tmp_path / "run"), str(lines(tmp_path / name, rows)), *SETTINGS]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()
