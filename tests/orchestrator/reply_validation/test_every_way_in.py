"""The same replies get the same verdicts and honest bounds: live, in a batch, and from three kinds of log."""

import random
import re
from collections import namedtuple

import pytest
from rich.console import Console

import stepsweep
from analysis.tables.summary import print_summary
from orchestrator.cli import main
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from providers.simulator.protocols.base import ErrorInfo
from tests.orchestrator.harness import grid
from tests.orchestrator.logs.samples import inspect_log, lines
from tests.orchestrator.reply_validation.vendor import HELLO, ITEMS, NAN, SUITE, item_of, right, said, vendor
from tests.orchestrator.sweeping import sweep

MODEL_FAILURES = [
    said("<answer>0</answer>"),
    said(None, tokens=5000),
    said("", tokens=0),
    said("", "length", 5000),
    said("", reasoning="It must be 3, or 4."),
    said(None, refusal="I cannot help with that."),
    ErrorInfo(400, "tool_use_failed", "Failed to call a function. Please adjust your prompt."),
    ErrorInfo(400, "json_validate_failed", "Failed to generate JSON. Please adjust your prompt."),
    ErrorInfo(400, "invalid", "Could not finish: max_tokens or model output limit was reached."),
]
SERVER_FAULTS = [
    NAN,
    said("", tokens=0),
    said(None, "abort"),
    said(None, "content_filter"),
    ErrorInfo(500, "server_error", "The engine died."),
]
# What the model was able to do with an item, what the client got, and whether the server spoiled that.
Exchange = namedtuple("Exchange", "item is_right outcome spoiled")
Logged = namedtuple("Logged", "text reasoning finish tokens error")


def drawn(seed):
    """The exchanges, and the number of the item from which the server garbles everything."""
    rng = random.Random(seed)
    skill, trouble = rng.uniform(0.3, 0.8), rng.choice([0, 0.15, 0.3])
    breaks_at, exchanges = rng.choice([14, len(ITEMS)]), []
    for item in ITEMS:
        is_right = rng.random() < skill
        outcome = right(item) if is_right else rng.choice(MODEL_FAILURES)
        fault = NAN if item.sample >= breaks_at else rng.random() < trouble and rng.choice(SERVER_FAULTS)
        exchanges.append(Exchange(item, is_right, fault or outcome, bool(fault)))
    return exchanges, breaks_at


def swept(run, exchanges, breaks_at, batch):
    def answer(body):
        if item := item_of(body):
            return exchanges[item.sample].outcome
        is_broken = any(each.sample >= breaks_at for each in map(item_of, server.bodies) if each)
        return NAN if is_broken else HELLO

    limits = "model_defaults.limits.concurrency=1", "model_defaults.limits.attempts=2"
    with vendor(answer) as server:
        sweep(run, server, f"models.endpoint.batch={batch}", *limits, samples=len(ITEMS))


def logged(outcome):
    if isinstance(outcome, ErrorInfo):
        said_by_server = {"error": {"code": outcome.code, "message": outcome.message}}
        return Logged("", None, None, None, f"Error code: {outcome.status} - {said_by_server}")
    (choice,) = outcome["choices"]
    message, tokens = choice["message"], outcome["usage"]["completion_tokens"]
    text = message["content"] or message.get("refusal") or ""
    return Logged(text, message.get("reasoning"), choice["finish_reason"], tokens, None)


def own_log(folder, exchanges):
    columns = ("response", "reasoning", "finish_reason", "output_tokens", "error")
    rows = (
        {"id": each.item.item_id, "dataset": each.item.dataset, **each.item.data}
        | dict(zip(columns, logged(each.outcome), strict=True))
        for each in exchanges
    )
    return lines(folder / "own.jsonl", rows)


def inspects_log(folder, exchanges):
    samples = []
    for each in exchanges:
        reply = logged(each.outcome)
        sample = {"id": each.item.sample + 1, "epoch": 1, "input": SUITE.prompt(each.item), "output": {}}
        if reply.error:
            samples.append(sample | {"error": {"message": reply.error}})
            continue
        parts = [
            {"type": "reasoning", "reasoning": reply.reasoning or ""},
            {"type": "text", "text": reply.text},
        ]
        stop = {"length": "max_tokens", "abort": "unknown"}.get(reply.finish, reply.finish)
        choice = {"message": {"role": "assistant", "content": parts}, "stop_reason": stop}
        usage = {"input_tokens": 100, "output_tokens": reply.tokens}
        samples.append(sample | {"output": {"model": "sim-m", "choices": [choice], "usage": usage}})
    return inspect_log(folder / "inspect.eval", samples)


def lm_evals_log(folder, exchanges):
    """It records nothing but the text."""
    rows = (
        {
            "doc_id": each.item.sample,
            "doc": {},
            "arguments": {"gen_args_0": {"arg_0": SUITE.prompt(each.item)}},
            "resps": [[logged(each.outcome).text]],
        }
        for each in exchanges
    )
    return lines(folder / "model/samples_task_2027-01-01T06-00-00.jsonl", rows)


def verdicts(run):
    """For each item: right, wrong, in doubt, or not scored."""
    rows = stepsweep.open_run(run).scores().select("item_id", "first_correct", "doubt").rows()
    found = {
        item_id: {True: "right", False: "in doubt" if doubt else "wrong", None: "not scored"}[is_right]
        for item_id, is_right, doubt in rows
    }
    return [found[item.item_id] for item in ITEMS]


def summary(run):
    console = Console(record=True, width=500)
    print_summary(results_of(StoredRun.open(run)), console)
    return console.export_text()


@pytest.mark.parametrize("seed", range(6))
def test_every_way_in_gives_the_same_verdicts_and_bounds_that_hold_the_true_score(tmp_path, seed):
    exchanges, breaks_at = drawn(seed)
    for way, batch in (("live", "false"), ("batch", "true")):
        swept(tmp_path / way, exchanges, breaks_at, batch)
    for write in (own_log, inspects_log, lm_evals_log):
        log = write(tmp_path / "logs", exchanges)
        assert main(["import", str(tmp_path / write.__name__), str(log), *grid(len(ITEMS))[:-1]]) == 0
    truth = sum(each.is_right for each in exchanges) / len(exchanges)

    for way in ("live", "batch", "own_log", "inspects_log", "lm_evals_log"):
        for each, verdict in zip(exchanges, verdicts(tmp_path / way), strict=True):
            if each.spoiled:
                assert verdict in ("not scored", "in doubt"), (way, each)
            else:
                assert verdict in (("right",) if each.is_right else ("wrong", "in doubt")), (way, each)
        low, high = stepsweep.open_run(tmp_path / way).table().select("counted_wrong", "counted_right").row(0)
        assert low - 1e-9 <= truth <= high + 1e-9, way
        if low < high:
            assert re.search(rf"{100 * low:.1f} (or|to) {100 * high:.1f}", summary(tmp_path / way)), way
    if breaks_at == len(ITEMS):
        assert verdicts(tmp_path / "live") == verdicts(tmp_path / "batch")
