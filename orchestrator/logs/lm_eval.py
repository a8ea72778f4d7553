"""The samples that lm-evaluation-harness writes under `--log_samples`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.logs.sample import LoggedSample, json_lines, question_of
from suites.base import Generation
from suites.errors import InputError

KEYS = {"doc_id", "resps"}
_NO_REPLY = "LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER"


def read(path: Path) -> Iterator[LoggedSample]:
    """The rows name no model, but lm-eval names their folder after it."""
    model, seen = path.absolute().parent.name.replace("__", "/"), set()
    for where, row in json_lines(path):
        # A document has a row for each filter, all with the same replies.
        if row["doc_id"] in seen:
            continue
        seen.add(row["doc_id"])
        prompt = _prompt(row["arguments"]["gen_args_0"]["arg_0"])
        for reply in row["resps"][0]:
            if isinstance(reply, list):
                raise InputError(f"{where} holds likelihoods, not text. Import a generate_until task.")
            error = "the log holds no reply" if reply in (None, _NO_REPLY) else None
            generation = Generation("" if error else reply, finish_reason=None)
            yield LoggedSample(where, model, prompt, generation, fields=row["doc"], error=error)


def _prompt(argument: Any) -> str:
    """Under a chat template, it is a list that holds the messages as JSON."""
    return question_of(json.loads(argument[0])) if isinstance(argument, list) else str(argument)
