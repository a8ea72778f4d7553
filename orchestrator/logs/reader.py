"""Tells the kinds of file that `stepsweep import` is given apart, and finds each logged sample's item."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.logs import inspect_ai, inspect_files, lm_eval, nested, openai_batch
from orchestrator.logs.conversations.files import ConversationFiles
from orchestrator.logs.masking import masked_line
from orchestrator.logs.paths import LogPaths
from orchestrator.logs.sample import LoggedSample, Origin, json_lines
from orchestrator.logs.table_log import TableLog
from suites.acting import ActedOut
from suites.arithmetic.importing import AUTHORS_FILE
from suites.base import Imported, Item, Suite, digest
from suites.errors import InputError
from suites.files.tables import Row
from suites.importing import IMPORTED, PromptReader, read_log, unfit_row, unknown_item

# The metadata key under which our own Inspect and lm-eval tasks log what a sample is.
METADATA_KEY = "stepsweep"
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".xls", ".ods")
Logged = tuple[Imported, Origin]


class SampleMetadata(msgspec.Struct):
    suite: str
    strategy: str
    item: Item
    notes: Mapping[str, Any] | None


@dataclass(frozen=True)
class Log:
    """One file of generations, which can be read any number of times."""

    path: Path
    read: Callable[[], Iterator[Logged]]
    task: str | None = None  # the name that it shares with the logs that retried it
    is_batch: bool = False


class LogReader:
    """A file that is no other tool's log holds an agent's conversations, or a table for the suite."""

    def __init__(
        self, suite: Suite[Any], sources: Sequence[Path], paths: LogPaths, allow_unfit: bool, scratch: Path
    ) -> None:
        """`scratch` is a folder that lasts for as long as the logs are read."""
        self._suite, self.paths, self.allow_unfit, self._scratch = suite, paths, allow_unfit, scratch
        self._keys = cache(_first_keys)
        self._conversations = ConversationFiles(partial(nested.as_conversation, paths=paths))
        self.skipped: list[Path] = []
        files = list({each.resolve(): each for path in sources for each in self._files(path)}.values())
        self.skipped = [path for path in self.skipped if path not in files]
        inputs = [path for path in files if self._keys(path) >= openai_batch.INPUT_KEYS]
        with _naming_the_format(", ".join(map(str, inputs))):
            self._asked = openai_batch.read_inputs(inputs)
        self.logs = [_with_models_for_unfit(self._log(path)) for path in files if path not in inputs]
        if inputs and not any(log.is_batch for log in self.logs):
            raise InputError(f"{inputs[0]} is a batch's input, with no replies. Give its output file too.")

    def requests(self) -> Iterator[Logged]:
        """The requests of every batch input that was given."""
        return self._read("the batch's input", openai_batch.requests, self._asked)

    def _files(self, path: Path) -> list[Path]:
        files = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else []
        logs = (
            list(filter(self._is_tools_log, files))
            or [each for each in files if each.name == AUTHORS_FILE]
            or [each for each in files if each.parent == path and each.suffix.lower() in _TABLES]
        )
        if logs:
            used = {*logs, *map(lm_eval.results_file, logs)}
            self.skipped += [each for each in files if each not in used]
        return logs or [path]

    def _is_tools_log(self, path: Path) -> bool:
        if inspect_files.is_log(path) or path.match("samples_*.jsonl"):
            return True
        keys = self._keys(path)
        return any(keys >= each for each in (lm_eval.KEYS, openai_batch.INPUT_KEYS, openai_batch.OUTPUT_KEYS))

    def _log(self, path: Path) -> Log:
        source = str(path)
        if inspect_files.is_log(path):
            with _naming_the_format(source):
                return Log(
                    path, partial(self._read, source, inspect_ai.read, path), task=inspect_ai.task_of(path)
                )
        keys = self._keys(path)
        if keys >= lm_eval.KEYS:
            return Log(path, partial(self._read, source, lm_eval.read, path))
        if keys >= openai_batch.OUTPUT_KEYS:
            return Log(path, partial(self._read, source, openai_batch.read, path, self._asked), is_batch=True)
        if isinstance(self._suite, ActedOut):
            self._conversations.paths.append(path)
            return Log(path, partial(self._read_conversations, self._suite, path))
        return Log(path, TableLog(path, self._read_table, self.paths, self.allow_unfit, self._scratch).read)

    def _read_conversations(self, suite: ActedOut, path: Path) -> Iterator[Logged]:
        with _naming_the_format(str(path)):
            for each in self._conversations.read(path):
                if isinstance(each, Imported):  # it does not fit
                    yield each, Origin()
                    continue
                try:
                    imported = suite.read_conversation(each.conversation, each.error)
                except InputError as error:
                    unfit = unfit_row(f"{each.where}: {error}", each.conversation, each.model)
                    yield replace(unfit, others=each.marks), Origin()
                    continue
                # Equal final messages may follow different calls.
                others = {**each.marks, "calls": digest(repr(each.conversation.calls))}
                prompt = "\n\n".join(each.conversation.asked) or None
                yield replace(imported, model=each.model or IMPORTED, prompt=prompt, others=others), Origin()

    def _read_table(self, path: Path) -> Iterator[Imported]:
        if type(self._suite).read_generations is Suite.read_generations:
            return read_log(path, self._item_of_row, optional=("id", "item_id", "dataset"))
        return self._suite.read_generations(path)

    def _item_of_row(self, row: Row) -> Item:
        """A suite with no reader of its own takes tables that name its items by id."""
        name = "/".join(filter(None, [row.label("dataset"), row.label("item_id") or row.label("id")]))
        if (item := self._named(name)) is None:
            raise row.error(f"it names no one item of the {self._suite.name} suite. Give id and dataset.")
        return item

    def _read(self, source: str, read: Callable[..., Iterable[LoggedSample]], *what: Any) -> Iterator[Logged]:
        prompts = PromptReader(
            lambda prompt: self._suite.logged_item(prompt, {}),
            lambda: (prompt for sample in read(*what) for prompt in sample.prompts),
        )
        seen: dict[str, Item] = {}
        strategy = IMPORTED
        with _naming_the_format(source):
            for number, sample in enumerate(read(*what)):
                if sample.origin.absent and not sample.prompts:
                    item = seen.get(sample.id or "") or self._unlogged_item(sample.id, number)
                    imported = Imported(item, sample.generation, sample.model or IMPORTED, strategy)
                else:
                    imported = self._imported(sample, prompts)
                    if sample.id and not imported.unfit:
                        seen[sample.id] = imported.item
                    strategy = imported.strategy
                yield imported, sample.origin

    def _imported(self, sample: LoggedSample, prompts: PromptReader) -> Imported:
        generation, strategy, prompt = sample.generation, IMPORTED, next(iter(sample.prompts), None)
        if METADATA_KEY in sample.fields:
            ours = msgspec.json.decode(sample.fields[METADATA_KEY], type=SampleMetadata)
            if ours.suite != self._suite.name:
                raise InputError(
                    f"{sample.where} is of the {ours.suite} suite. Import it with suite={ours.suite}."
                )
            item, strategy, generation = ours.item, ours.strategy, replace(generation, notes=ours.notes)
            self._suite.grade(item, generation)  # an item that was edited is refused before it is stored
        else:
            try:
                item = self._item(sample, prompts)
            except InputError as error:
                unfit = unfit_row(f"{sample.where}: {error}", (sample.id, sample.prompts), sample.model)
                return replace(unfit, others=sample.marks)
        tokens = sample.input_tokens, sample.output_tokens
        model, served = sample.model or IMPORTED, sample.served_model
        return Imported(
            item, generation, model, strategy, *tokens, sample.error, prompt, served, sample.marks
        )

    def _item(self, sample: LoggedSample, prompts: PromptReader) -> Item:
        item = self._suite.logged_item("", sample.fields) if sample.fields else None
        if item := item or next(filter(None, map(prompts.item, sample.prompts)), None):
            return item
        named = self._named(sample.id)
        # An id such as 5-0 is the same under every seed, so only the user's own outranks a prompt.
        if named and not (sample.prompts and named.item_id.replace("-", "").isdigit()):
            return named
        if not sample.prompts:
            raise InputError(f"the id {sample.id} names no item. Give the batch's input file too.")
        raise InputError(
            f"its prompt shows no item of the {self._suite.name} suite. Check the suite.* settings."
        )

    def _unlogged_item(self, name: str | None, number: int) -> Item:
        """Inspect numbers the samples that have no id, so a number names none of our items."""
        named = self._named(name) if name and not name.isdigit() else None
        return named or unknown_item(name or f"#{number + 1}")

    def _named(self, name: str | None) -> Item | None:
        found = self._by_id.get(name or "", [])
        return found[0] if len(found) == 1 else None

    @cached_property
    def _by_id(self) -> dict[str, list[Item]]:
        found = defaultdict(list)
        for item in self._suite.items():
            found[item.item_id].append(item)
            found[f"{item.dataset}/{item.item_id}"].append(item)
        return found


def _with_models_for_unfit(log: Log) -> Log:
    """A row that does not fit may name no model. Where all the others name one, it is that model's."""

    @cache
    def model() -> str:
        models = {imported.model for imported, _ in log.read() if not imported.unfit}
        return models.pop() if len(models) == 1 else IMPORTED

    def read() -> Iterator[Logged]:
        for imported, origin in log.read():
            is_unnamed = imported.unfit and imported.model == IMPORTED
            yield replace(imported, model=model()) if is_unnamed else imported, origin

    return replace(log, read=read)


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
        cause = masked_line(repr(error))
        raise InputError(f"{source} is not laid out as that tool writes its logs: {cause}.") from None
