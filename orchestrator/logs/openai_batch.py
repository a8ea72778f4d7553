"""The files of an OpenAI batch. Its output holds no prompts, so those come from its input."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.logs.sample import LoggedSample, Origin, json_lines, prompts_of, with_stop
from providers.protocols import PROTOCOLS
from providers.protocols.base import ReportedError
from providers.secret_finding import looks_random
from providers.wire_json import MalformedReply
from suites.base import Generation, digest
from suites.errors import InputError

INPUT_KEYS, OUTPUT_KEYS = {"custom_id", "body"}, {"custom_id", "response", "error"}
_PROTOCOLS = {"response": "openai_responses", "text_completion": "openai_completions"}


class Asked(NamedTuple):
    where: str
    model: str | None
    prompts: Sequence[str] = ()
    stop: Any = None


def read_inputs(paths: Sequence[Path]) -> dict[str, Asked]:
    asked: dict[str, Asked] = {}
    for path in paths:
        for where, row in json_lines(path):
            body = row["body"]
            prompts = prompts_of(body.get("messages") or body.get("input") or body.get("prompt"))
            request = Asked(where, body.get("model"), prompts, body.get("stop"))
            if asked.setdefault(row["custom_id"], request)._replace(where=where) != request:
                raise InputError(f"{where}: another request has this custom_id. Import one batch at a time.")
    return asked


def requests(asked: Mapping[str, Asked]) -> Iterator[LoggedSample]:
    for name, each in asked.items():
        yield LoggedSample(each.where, each.model, each.prompts, id=name, origin=Origin(name, absent=True))


def read(path: Path, asked: Mapping[str, Asked]) -> Iterator[LoggedSample]:
    # Without the input, a failed line names no model, and takes that of the lines around it.
    named = (_body(row).get("model") for _, row in json_lines(path))
    usual = None if asked else next(filter(None, named), None)
    for where, row in json_lines(path):
        name, body = row["custom_id"], _body(row)
        request = asked.get(name, Asked(where, body.get("model") or usual))
        # A server other than OpenAI's may number the lines of every batch alike.
        call = "batch_request" if looks_random(str(row.get("id"))) else "line"
        marks = {"custom_id": name, call: row.get("id"), "reply": body.get("id"), "served": body.get("model")}
        origin = Origin(name, digest(str(path.resolve()), json.dumps(row)))
        sample = LoggedSample(where, request.model, request.prompts, id=name, origin=origin, marks=marks)
        status = (row["response"] or {}).get("status_code")
        if error := row.get("error") or body.get("error") or (status != 200 and f"status {status}"):
            yield _failed(sample, error)
        elif len(choices := body.get("choices") or ()) > 1:
            # The usage is that of all the choices together.
            for choice in choices:
                yield _answered(sample, {**body, "choices": [choice], "usage": None}, request)
        else:
            yield _answered(sample, body, request)


def _answered(sample: LoggedSample, body: Mapping[str, Any], request: Asked) -> LoggedSample:
    try:
        reply = PROTOCOLS[_PROTOCOLS.get(body.get("object", ""), "openai")].parse(json.dumps(body).encode())
    except ReportedError as reported:
        return _failed(sample, reported.error)
    except MalformedReply:
        raise InputError(f"{sample.where}: its body is not laid out as OpenAI writes a reply.") from None
    return replace(
        sample,
        generation=with_stop(Generation.of(reply), request.stop),
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
        served_model=reply.served_model,
    )


def _failed(sample: LoggedSample, error: Any) -> LoggedSample:
    return replace(sample, error=error if isinstance(error, str) else json.dumps(error))


def _body(row: Mapping[str, Any]) -> Mapping[str, Any]:
    return (row["response"] or {}).get("body") or {}
