"""Logs that were not made by our own tasks. Those of the real tools are in test_peer_tools.py."""

import json
import zipfile

import pytest

import stepsweep
from orchestrator.cli import main

SETTINGS = ["suite.inputs=[int_1_10]", "suite.operations=[add]", "suite.steps=[5]", "suite.samples=3"]
SUITE = stepsweep.load_suite("arithmetic", inputs=["int_1_10"], operations=["add"], steps=[5], samples=3)
ITEMS = SUITE.items()


def answer(item):
    return f"<answer>{item.data['expected_output']}</answer>"


def lines(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def imported(tmp_path, *files):
    assert main(["import", str(tmp_path / "run"), *files, *SETTINGS]) == 0
    return stepsweep.open_run(tmp_path / "run").generations().collect().sort("item_id", "repeat")


def batch_output(names):
    message = {"role": "assistant", "content": answer(ITEMS[0])}
    body = {"model": "m-2025", "choices": [{"message": message, "finish_reason": "stop"}]}
    return [
        {"custom_id": names[2], "response": None, "error": {"code": "batch_expired", "message": "Too late"}},
        {"custom_id": names[0], "response": {"status_code": 200, "body": body}, "error": None},
        {"custom_id": names[1], "response": {"status_code": 429, "body": {}}, "error": None},
    ]


def test_a_batch_is_matched_through_its_input(tmp_path):
    requests = [
        {"custom_id": name, "body": {"model": "m", "messages": SUITE.messages(item)}}
        for name, item in zip("abc", ITEMS, strict=True)
    ]
    files = lines(tmp_path / "out.jsonl", batch_output("abc")), lines(tmp_path / "in.jsonl", requests)
    assert imported(tmp_path, *files).select("model", "item_id", "first_correct", "error").rows() == [
        ("m", "5-0", True, None),
        ("m", "5-1", None, "logged: status 429"),
        ("m", "5-2", None, "logged: Too late"),
    ]


def test_a_batch_needs_no_input_where_its_ids_name_items(tmp_path):
    output = batch_output([f"{item.dataset}/{item.item_id}" for item in ITEMS])
    rows = imported(tmp_path, lines(tmp_path / "out.jsonl", output))
    assert rows.select("model", "status").rows() == [("m-2025", "ok"), *[("m-2025", "failed")] * 2]


def test_lm_evals_filters_are_not_repeats(tmp_path):
    row = {"doc_id": 0, "doc": {}, "arguments": {"gen_args_0": {"arg_0": SUITE.prompt(ITEMS[1])}}}
    rows = [row | {"resps": [[answer(ITEMS[1]), ""]], "filter": name} for name in ("strict", "loose")]
    lines(tmp_path / "org__name/samples_task_2026.jsonl", rows)
    found = imported(tmp_path, str(tmp_path / "org__name"))
    assert found.select("model", "item_id", "status").rows() == [
        ("org/name", "5-1", "ok"),
        ("org/name", "5-1", "failed"),
    ]


def test_an_unfinished_inspect_log(tmp_path):
    parts = [{"type": "reasoning", "reasoning": "attachment://k"}, {"type": "text", "text": answer(ITEMS[0])}]
    usage = {"input_tokens": 5, "input_tokens_cache_read": 90, "output_tokens": 7}
    output = {"choices": [{"message": {"content": parts}, "stop_reason": "max_tokens"}], "usage": usage}
    samples = [{"output": output, "attachments": {"k": "Hmm"}}, {"error": {"message": "Bad gateway"}}]
    with zipfile.ZipFile(tmp_path / "a.eval", "w") as log:
        log.writestr("_journal/start.json", json.dumps({"eval": {"model": "openai/m"}}))
        for number, (item, sample) in enumerate(zip(ITEMS, samples, strict=False)):
            content = {"id": number, "input": SUITE.messages(item), **sample}
            log.writestr(f"samples/{number}_epoch_1.json", json.dumps(content))
    rows = imported(tmp_path, str(tmp_path / "a.eval"))
    assert rows.select("reasoning", "finish_reason", "input_tokens", "error").rows() == [
        ("Hmm", "length", 95, None),
        (None, "stop", None, "logged: Bad gateway"),
    ]


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("a.eval", [{}], "not a log of Inspect's"),
        ("in.jsonl", [{"custom_id": "a", "body": {}}], "Give its output file too"),
        ("out.jsonl", batch_output("abc"), "line 1: the id c names no item. Give the batch's input"),
        ("samples.jsonl", [{"doc_id": 0, "resps": []}], "not laid out as that tool writes"),
    ],
)
def test_a_file_that_cannot_be_read_leaves_no_run(tmp_path, capsys, name, rows, message):
    assert main(["import", str(tmp_path / "run"), lines(tmp_path / name, rows), *SETTINGS]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()
