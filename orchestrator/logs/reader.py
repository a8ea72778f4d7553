"""Tells the kinds of file that `stepsweep import` is given apart, and finds each logged sample's item."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.logs import inspect_ai, lm_eval, openai_batch
from orchestrator.logs.sample import LoggedSample, json_lines
from suites.base import Imported, Item, Suite
from suites.errors import InputError
from suites.importing import IMPORTED

# The metadata key under which our own Inspect and lm-eval tasks log what a sample is.
METADATA_KEY = "stepsweep"


class SampleMetadata(msgspec.Struct):
    suite: str
    strategy: str
    item: Item
    notes: Mapping[str, Any] | None


class LogReader:
    """Any file that is no other tool's log goes to the suite, which reads tables."""

    def __init__(self, suite: Suite[Any], paths: Sequence[Path]) -> None:
        self._suite = suite
        files = [each for path in paths for each in _logs_in(path) or [path]]
        self._keys = {path: _first_keys(path) for path in files}
        inputs = [path for path in files if self._keys[path] >= openai_batch.INPUT_KEYS]
        with _naming_the_format(", ".join(map(str, inputs))):
            self._asked = openai_batch.read_inputs(inputs)
        self.files = [path for path in files if path not in inputs]
        if not self.files:
            raise InputError(f"{inputs[0]} is a batch's input, with no replies. Give its output file too.")

    def read(self, path: Path) -> Iterator[Imported]:
        if path.suffix.lower() == ".eval":
            samples = inspect_ai.read(path)
        elif self._keys[path] >= lm_eval.KEYS:
            samples = lm_eval.read(path)
        elif self._keys[path] >= openai_batch.OUTPUT_KEYS and "error" in self._keys[path]:
            samples = openai_batch.read(path, self._asked)
        else:
            yield from self._suite.read_generations(path)
            return
        with _naming_the_format(str(path)):
            yield from map(self._imported, samples)

    def _imported(self, sample: LoggedSample) -> Imported:
        generation, strategy = sample.generation, IMPORTED
        if METADATA_KEY in sample.fields:
            ours = msgspec.json.decode(sample.fields[METADATA_KEY], type=SampleMetadata)
            if ours.suite != self._suite.name:
                raise InputError(
                    f"{sample.where} is of the {ours.suite} suite. Import it with suite={ours.suite}."
                )
            item, strategy, generation = ours.item, ours.strategy, replace(generation, notes=ours.notes)
            self._suite.grade(item, generation)  # an item that was edited is refused before it is stored
        else:
            item = self._item(sample)
        tokens = sample.input_tokens, sample.output_tokens
        model, prompt = sample.model or IMPORTED, sample.prompt or None
        return Imported(item, generation, model, strategy, *tokens, error=sample.error, prompt=prompt)

    def _item(self, sample: LoggedSample) -> Item:
        try:
            item = self._suite.logged_item(sample.prompt, sample.fields)
        except InputError as error:
            raise InputError(f"{sample.where}: {error}") from None
        if item is None and len(named := self._by_id.get(sample.id or "", [])) == 1:
            # An id such as 5-0 is the same under every seed, so only the user's own outranks a prompt.
            item = named[0] if not (sample.prompt and named[0].item_id.replace("-", "").isdigit()) else None
        if item is None:
            lacking = f"its prompt shows no item of the {self._suite.name} suite. Check the suite.* settings."
            if not sample.prompt:
                lacking = f"the id {sample.id} names no item. Give the batch's input file too."
            raise InputError(f"{sample.where}: {lacking}")
        return item

    @cached_property
    def _by_id(self) -> dict[str, list[Item]]:
        found = defaultdict(list)
        for item in self._suite.items():
            found[item.item_id].append(item)
            found[f"{item.dataset}/{item.item_id}"].append(item)
        return found


def _logs_in(path: Path) -> list[Path]:
    return sorted([*path.rglob("*.eval"), *path.rglob("samples_*.jsonl")]) if path.is_dir() else []


def _first_keys(path: Path) -> set[str]:
    if path.suffix.lower() in (".jsonl", ".json", ".ndjson", ".txt", "") and path.is_file():
        with suppress(InputError):
            _, first = next(json_lines(path), ("", None))
            return set(first) if isinstance(first, dict) else set()
    return set()


@contextmanager
def _naming_the_format(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, RecursionError) as error:
        raise InputError(f"{source} is not laid out as that tool writes its logs: {error!r}.") from None
