"""Inspect AI's `.eval` logs, finished or not. They are zip files, so Inspect need not be installed."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.logs.sample import LoggedSample, question_of, text_of
from providers.messages import FINISH_LENGTH
from suites.base import Generation
from suites.errors import InputError
from suites.files.text import MAX_TEXT_BYTES, reading

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

_ATTACHMENT = "attachment://"
_FINISHES = {"max_tokens": FINISH_LENGTH, "model_length": FINISH_LENGTH, "unknown": None}
_INPUT_TOKENS = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")


def read(path: Path) -> Iterator[LoggedSample]:
    try:
        with reading(path), zipfile.ZipFile(path) as log:
            # A sample that was tried again is in the file twice, and the later one counts.
            members = {member.filename: member for member in log.infolist()}
            if any(member.file_size > MAX_TEXT_BYTES for member in members.values()):
                raise InputError(f"{path} holds a sample of more than {MAX_TEXT_BYTES:,} bytes.")
            header = "header.json" if "header.json" in members else "_journal/start.json"
            model = json.loads(log.read(header))["eval"]["model"]
            for name in sorted(name for name in members if name.startswith("samples/")):
                sample = json.loads(log.read(name))
                yield _sample(f"{path}, {name}", model, _resolved(sample, sample.get("attachments") or {}))
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is damaged or is not a log of Inspect's: {error}.") from None


def _sample(where: str, model: str, sample: dict[str, Any]) -> LoggedSample:
    output = sample.get("output") or {}
    choice, usage = next(iter(output.get("choices") or ()), None), output.get("usage") or {}
    error = (sample.get("error") or {}).get("message") or output.get("error")
    generation = Generation("")
    if choice:
        content, reason = choice["message"]["content"], choice.get("stop_reason")
        reasoning = text_of(content, "reasoning") or None
        generation = Generation(text_of(content), reasoning, _FINISHES.get(reason, reason))
        if reason == "model_length" and not usage.get("output_tokens"):
            # Inspect writes the server's refusal of a long prompt as if it were the reply.
            error = error or generation.response or "the prompt did not fit the context"
    return LoggedSample(
        where,
        model,
        question_of(sample["input"]),
        generation,
        str(sample["id"]),
        sample.get("metadata") or {},
        error or (None if choice else "the log holds no reply"),
        sum(usage.get(key) or 0 for key in _INPUT_TOKENS) if usage else None,
        usage.get("output_tokens"),
    )


def _resolved(value: Any, attachments: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(each, attachments) for key, each in value.items() if key != "events"}
    if isinstance(value, list):
        return [_resolved(each, attachments) for each in value]
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    return value
