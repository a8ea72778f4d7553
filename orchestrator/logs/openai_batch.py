"""The files of an OpenAI batch. Its output holds no prompts, so those come from its input."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.logs.sample import LoggedSample, json_lines, question_of
from providers.protocols import PROTOCOLS
from providers.protocols.base import ReportedError
from suites.base import Generation
from suites.errors import InputError

INPUT_KEYS, OUTPUT_KEYS = {"custom_id", "body"}, {"custom_id", "response"}
_PROTOCOLS = {"response": "openai_responses", "text_completion": "openai_completions"}


class Asked(NamedTuple):
    model: str | None
    prompt: str


def read_inputs(paths: Sequence[Path]) -> dict[str, Asked]:
    asked: dict[str, Asked] = {}
    for path in paths:
        for where, row in json_lines(path):
            body = row["body"]
            prompt = question_of(body.get("messages") or body.get("input") or body.get("prompt"))
            if asked.setdefault(row["custom_id"], request := Asked(body.get("model"), prompt)) != request:
                raise InputError(f"{where}: another request has this custom_id. Import one batch at a time.")
    return asked


def read(path: Path, asked: Mapping[str, Asked]) -> Iterator[LoggedSample]:
    # Without the input, a failed line names no model, and takes that of the lines around it.
    named = (_body(row).get("model") for _, row in json_lines(path))
    usual = None if asked else next(filter(None, named), None)
    for where, row in json_lines(path):
        name, body = row["custom_id"], _body(row)
        model, prompt = asked.get(name, Asked(body.get("model") or usual, ""))
        status = (row["response"] or {}).get("status_code")
        error = row.get("error") or body.get("error") or (status != 200 and f"status {status}")
        if not error:
            try:
                reply = PROTOCOLS[_PROTOCOLS.get(body.get("object", ""), "openai")].parse(
                    json.dumps(body).encode()
                )
            except ReportedError as reported:
                error = reported.error
            else:
                tokens = reply.input_tokens, reply.output_tokens
                yield LoggedSample(where, model, prompt, Generation.of(reply), name, {}, None, *tokens)
                continue
        message = error.get("message") if isinstance(error, dict) else None
        yield LoggedSample(where, model, prompt, Generation(""), name, error=str(message or error))


def _body(row: Mapping[str, Any]) -> Mapping[str, Any]:
    return (row["response"] or {}).get("body") or {}
