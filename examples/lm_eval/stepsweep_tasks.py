"""stepsweep's suites for lm-evaluation-harness. A suite's settings come from `--metadata`."""

import json
from functools import cache
from typing import Any

import datasets

import stepsweep


@cache
def _loaded(settings: str) -> stepsweep.LoadedSuite:
    return stepsweep.load_suite(**json.loads(settings))


def documents(suite: str, settings: dict[str, Any] | None = None, **_: Any) -> datasets.DatasetDict:
    """lm-eval also passes the model's arguments here, so ours are kept apart, under `settings`."""
    encoded = json.dumps({"name": suite, **(settings or {})})
    loaded = _loaded(encoded)
    rows = [
        {"prompt": loaded.prompt(item), "steps": item.steps, "settings": encoded, **loaded.metadata(item)}
        for item in loaded.items()
    ]
    return datasets.DatasetDict(test=datasets.Dataset.from_list(rows))


def scores(document: dict[str, Any], replies: list[str]) -> dict[str, float]:
    suite = _loaded(document["settings"])
    return {"accuracy": float(bool(suite.grade(suite.item_of(document), replies[0])[suite.headline]))}
