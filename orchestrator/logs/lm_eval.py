"""The samples that lm-evaluation-harness writes under `--log_samples`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orchestrator.logs.sample import LoggedSample, Origin, json_lines, prompts_of, with_stop
from suites.base import Generation
from suites.errors import InputError
from suites.files.text import read_text

KEYS = {"doc_id", "resps"}
# It stands for a reply with no text, as where thinking spent the cap. Later versions write "".
_NO_TEXT = "LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER"
_TIME = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
_SAMPLES_FILE = re.compile(rf"(?:samples_)?(?P<task>.*)_(?P<time>{_TIME})")


def read(path: Path) -> Iterator[LoggedSample]:
    named, results = _SAMPLES_FILE.match(path.name), _results(path)
    model = results.get("model_name") or model_of_folder(path)
    marks = {"lm_eval_run": named and named["time"], "model": results.get("model_name")}
    filters: dict[Any, Any] = {}
    for where, row in json_lines(path):
        # A document has a row for each filter, all with the same replies.
        if filters.setdefault(row["doc_id"], row.get("filter")) != row.get("filter"):
            continue
        for number, replies in enumerate(row["resps"]):
            arguments = row["arguments"][f"gen_args_{number}"]
            prompts = _prompts(arguments["arg_0"])
            for reply in replies:
                if isinstance(reply, list):
                    raise InputError(f"{where} holds likelihoods, not text. Import a generate_until task.")
                generation = Generation("" if reply in (None, _NO_TEXT) else reply, finish_reason=None)
                generation = with_stop(generation, (arguments.get("arg_1") or {}).get("until"))
                yield LoggedSample(where, model, prompts, generation, fields=row["doc"], marks=marks)
    planned = results.get("n-samples", {}).get(named and named["task"], {}).get("effective", 0)
    for _ in range(len(filters), planned):
        yield LoggedSample(str(path), model, origin=Origin(absent=True))


def model_of_folder(path: Path) -> str:
    """lm-eval names a folder after the model, unless its output path ends in .json."""
    return path.absolute().parent.name.replace("__", "/")


def results_file(path: Path) -> Path | None:
    """The file in which lm-eval describes the run of these samples. Its name ends in the same time."""
    named = _SAMPLES_FILE.match(path.name)
    return min(path.parent.glob(f"*_{named['time']}.json"), default=None) if named else None


def _results(path: Path) -> dict[str, Any]:
    file = results_file(path)
    try:
        return dict(json.loads(read_text(file))) if file else {}
    except json.JSONDecodeError:
        raise InputError(f"{file} is cut short or is not JSON.") from None


def _prompts(argument: Any) -> list[str]:
    """Under a chat template, the argument is a list that holds the messages as JSON."""
    return prompts_of(json.loads(argument[0]) if isinstance(argument, list) else str(argument))
