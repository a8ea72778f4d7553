"""The samples of an Inspect AI log, with every mark that Inspect puts on them."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from orchestrator.logs.inspect_files import Record, opened
from orchestrator.logs.sample import LoggedSample, Origin, prompts_of, with_stop
from providers.errors.attempts import reply_in_error
from providers.messages import FINISH_CONTEXT, FINISH_LENGTH
from suites.base import Generation, digest
from suites.errors import InputError
from suites.importing import text_of

_FINISHES = {"max_tokens": FINISH_LENGTH, "model_length": FINISH_LENGTH, "unknown": None}
_INPUT_TOKENS = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
_EXCEPTION = re.compile(r"""\w+\((['"].*['"])\)""", re.DOTALL)
_MOST_PLANNED = 10**7


def task_of(path: Path) -> str | None:
    """The name that a log shares with the logs that retried it, and with no other."""
    with opened(path) as (header, _):
        spec = header["eval"]
    task = spec.get("task_id") or spec.get("eval_id") or spec.get("run_id")
    return digest(task, spec["model"]) if task else None


def read(path: Path) -> Iterator[LoggedSample]:
    with opened(path) as (header, samples):
        spec, logged = header["eval"], set()
        if (spec.get("config") or {}).get("log_samples") is False:
            raise InputError(f"{path} holds no replies, since Inspect was run with --no-log-samples.")
        for sample in samples:
            logged.add(_place(sample["id"], sample.get("epoch", 1)))
            yield _sample(f"{path}, sample {sample['id']}", header, sample)
    yield from _absent(str(path), header, logged)


def _absent(where: str, header: Record, logged: set[str]) -> Iterator[LoggedSample]:
    """The samples that were planned, and that an error, a kill or early stopping kept from being logged."""
    spec = header["eval"]
    dataset, config = spec.get("dataset") or {}, spec.get("config") or {}
    ids, epochs = dataset.get("sample_ids") or (), config.get("epochs") or 1
    # Old logs list no ids, and a task may add samples as it runs.
    total = header.get("total_samples") or (header.get("results") or {}).get("total_samples")
    if not total and not ids and config.get("sample_id") is None:
        limit = config.get("limit")
        total = len(
            range(dataset.get("samples") or 0)[slice(*limit) if isinstance(limit, list) else slice(limit)]
        )
        total *= epochs
    if max(len(ids) * epochs, total or 0) > _MOST_PLANNED:
        raise InputError(f"{where} plans more than {_MOST_PLANNED:,} samples.")
    planned = {_place(name, epoch): str(name) for name in ids for epoch in range(1, epochs + 1)}
    for place, name in planned.items():
        if place not in logged:
            yield LoggedSample(where, spec["model"], id=name, origin=Origin(place, absent=True))
    for _ in range(len(logged | planned.keys()), total or 0):
        yield LoggedSample(where, spec["model"], origin=Origin(absent=True))


def _place(name: Any, epoch: int) -> str:
    return f"{name}, epoch {epoch}"


def _sample(where: str, header: Record, sample: Record) -> LoggedSample:
    spec, output = header["eval"], sample.get("output") or {}
    generation, error = outcome(sample)
    configs = [(header.get("plan") or {}).get("config"), spec.get("model_generate_config")]
    stops = next(filter(None, (config.get("stop_seqs") for config in configs if config)), None)
    usage = output.get("usage") or {}
    if not usage or _turns(sample) > 1:
        usage = (sample.get("model_usage") or {}).get(spec["model"]) or usage
    ended = sample.get("completed_at") or spec.get("created")
    time = datetime.fromisoformat(ended).astimezone(UTC).isoformat(timespec="microseconds") if ended else ""
    return LoggedSample(
        where,
        spec["model"],
        # A solver may have wrapped the input, so that only what was sent shows the item.
        list(dict.fromkeys([*prompts_of(_opening(sample)), *prompts_of(sample["input"])])),
        with_stop(generation, stops),
        str(sample["id"]),
        sample.get("metadata") or {},
        _withdrawal(sample) or error,
        sum(usage.get(key) or 0 for key in _INPUT_TOKENS) if usage else None,
        usage.get("output_tokens"),
        # Where Inspect makes up an output, it names the model that was asked for.
        output.get("model") or None if output.get("usage") else None,
        Origin(_place(sample["id"], sample.get("epoch", 1)), sample.get("uuid"), time),
    )


def outcome(sample: Record) -> tuple[Generation, str | None]:
    """What the model wrote, and why the request failed if it did."""
    nothing = Generation("", finish_reason=None)
    # Inspect may try again after the model's own mistake. The later try would be the best of several.
    for retry in sample.get("error_retries") or ():
        if reply_in_error(message := _message(retry)):
            return nothing, message
    output, limit = sample.get("output") or {}, (sample.get("limit") or {}).get("type")
    # A limit on tokens, messages, turns, time or cost is a cap like ours, and Inspect scores what it leaves.
    cut_off = FINISH_CONTEXT if limit == "context" else FINISH_LENGTH
    choice = next(iter(output.get("choices") or ()), None)
    error = _message(sample["error"]) if sample.get("error") and not _had_finished(sample) else None
    if choice is None:
        if limit and not error:
            return replace(nothing, finish_reason=cut_off), None
        return nothing, error or output.get("error") or "the log holds no reply"
    content, reason = choice["message"]["content"], choice.get("stop_reason")
    generation = Generation(text_of(content), _reasoning(content), _FINISHES.get(reason, reason))
    if reason == "model_length" and not (output.get("usage") or {}).get("output_tokens"):
        # Inspect writes the server's refusal of a long prompt as if it were the reply.
        if _turns(sample) > 1:
            return replace(nothing, finish_reason=FINISH_CONTEXT), None
        return generation, error or generation.response or "the prompt did not fit the context"
    if limit and reason == "tool_calls":
        generation = replace(generation, finish_reason=cut_off)
    return generation, error or output.get("error")


def _withdrawal(sample: Record) -> str | None:
    """Why a person took the sample out of Inspect's own results."""
    if invalidation := sample.get("invalidation"):
        return f"invalidated in Inspect: {invalidation.get('reason') or 'no reason was given'}"
    for score in (sample.get("scores") or {}).values():
        if score.get("reason") in ("excluded", "zeroed"):
            return f"{score['reason']} in Inspect: {score.get('explanation') or 'no reason was given'}"
    if (limit := sample.get("limit") or {}).get("type") == "operator":
        return f"stopped by Inspect's operator: {limit.get('reason') or 'no reason was given'}"
    return None


def _had_finished(sample: Record) -> bool:
    """Whether the error came from a scorer, which may well have failed on the model's malformed reply."""
    for event in sample.get("events") or ():
        if event.get("event") == "error":
            return False
        if event.get("event") in ("span_begin", "step") and event.get("type") in ("scorers", "scorer"):
            return True
    return False


def _message(error: Record) -> str:
    """The error's words, without the copy of the request that Inspect puts before them."""
    message = str(error.get("message") or "the sample failed")
    if "Request:" in message and (wrapped := _EXCEPTION.fullmatch(message)):
        with suppress(ValueError, SyntaxError):
            message = str(ast.literal_eval(wrapped[1]))
    return message.partition("\n\n")[2] or message if message.startswith("\nRequest:\n") else message


def _opening(sample: Record) -> list[Record]:
    """The messages that were sent before the model first wrote."""
    messages = sample.get("messages") or []
    written = (at for at, each in enumerate(messages) if each.get("source") == "generate")
    return messages[: next(written, len(messages))]


def _turns(sample: Record) -> int:
    messages = sample.get("messages") or ()
    return sum(each.get("role") == "assistant" and each.get("source") != "input" for each in messages)


def _reasoning(content: Any) -> str | None:
    """Redacted reasoning is ciphertext, and only its summary can be read."""
    parts = [part for part in content if "reasoning" in part] if isinstance(content, list) else []
    texts = ((not part.get("redacted") and part["reasoning"]) or part.get("summary") for part in parts)
    return "".join(filter(None, texts)) or None
