"""Reads generations made elsewhere: a table with the procedure in each row, or the authors' result files."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from providers.messages import FINISH_LENGTH
from suites.arithmetic.datasets import PAPER_SAMPLES, PAPER_SEED, PAPER_STEPS, SYMBOLS, Dataset
from suites.arithmetic.items import generate, generate_item, make_item
from suites.arithmetic.paper_scoring import AUTHORS_PROMPT_NOTE
from suites.arithmetic.procedure import Procedure, Value, procedures_in
from suites.arithmetic.prompts import INPUTS
from suites.arithmetic.settings import ArithmeticSettings
from suites.base import Generation, Imported, Item, digest
from suites.errors import InputError
from suites.files.tables import Row, has_columns, read_table
from suites.importing import IMPORTED, TOKENS, SeveralItems, read_log, token_count

_MOST_SHOWN = 10  # a question is among the last few items of its prompt
_TYPESET = str.maketrans("−–×÷", "--*/")
_OUR_DATASET = re.compile(rf"((?:int|float)_-?\d+_-?\d+)-({'|'.join(SYMBOLS)})-lb([1-9]\d{{0,3}})")
_OUR_ID = re.compile(r"([1-9]\d{0,3})-(0|[1-9]\d{0,5})")

AUTHORS_FILE = "results.jsonl"
_AUTHORS_TEXT = "predicted_text"
_AUTHORS_NUMBERS = ("x", "y", "expected_output")
_AUTHORS_COLUMNS = ("num_steps", *_AUTHORS_NUMBERS, _AUTHORS_TEXT)
_AUTHORS_FOLDERS = ("model", "range", "dtype", "look_back", "task")  # outermost first; also columns
_AUTHORS_CAP = 32_000
_AUTHORS_CONTEXT = 32_768
_published = cache(generate_item)  # every model's folder has the same items


def read_generations(path: Path, settings: ArithmeticSettings) -> Iterator[Imported]:
    if not path.is_dir() and not has_columns(path, [_AUTHORS_TEXT]):
        yield from _read_own(path, settings)
        return
    files = sorted(path.rglob(AUTHORS_FILE)) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} is a folder with no {AUTHORS_FILE} in it. Name the files to import.")
    if (settings.seed, settings.variant) != (PAPER_SEED, "paper"):
        raise InputError(
            f"{path} holds results on the paper's items, and this run has suite.seed={settings.seed} and "
            f"suite.variant={settings.variant}. Import it into a new run."
        )
    for file in files:
        yield from _read_authors(file)


def _read_own(path: Path, settings: ArithmeticSettings) -> Iterator[Imported]:
    first_seen: dict[tuple[str, str], tuple[str, int]] = {}
    notes = {AUTHORS_PROMPT_NOTE: True} if settings.imported_prompt else None

    def item_of(row: Row) -> Item:
        item = _item(row, settings)
        content, line = first_seen.setdefault((item.dataset, item.item_id), (_content(item), row.line))
        if content != _content(item):
            raise row.error(
                f"the id {item.item_id} has another procedure or other inputs at line {line}. "
                "Give each item its own id or dataset, or drop the id column."
            )
        return item

    for imported in read_log(path, item_of, ("algorithm", "x", "y"), ("id", "dataset"), numbers=("x", "y")):
        yield replace(imported, generation=replace(imported.generation, notes=notes))


def item_of_prompt(prompt: str, settings: ArithmeticSettings) -> Item | None:
    """The item that a prompt shows. Of several, the last is usually meant, since examples come first."""
    procedures, inputs = procedures_in(prompt), INPUTS.findall(prompt)
    if not procedures or not inputs:
        return None
    if len(procedures) == len(inputs):
        pairs = list(zip(procedures, inputs, strict=True))
    else:
        pairs = [(procedures[-1], each) for each in inputs]
    *earlier, last = (_shown_item(*pair, settings) for pair in pairs[-_MOST_SHOWN:])
    if last and any(each and each != last for each in earlier):
        raise SeveralItems([*filter(None, earlier), last], usual=last)
    return last


def _shown_item(algorithm: str, inputs: tuple[str, str], settings: ArithmeticSettings) -> Item | None:
    """One of the run's items keeps its id."""
    try:
        procedure = Procedure.parse(algorithm)
        x, y = (int(text) if text.lstrip("-").isdigit() else float(text) for text in inputs)
        item = make_item(procedure, x, y, _dataset_of(procedure, x, y))
    except InputError:
        return None
    swept = _by_content(settings, item.steps) if item.steps in settings.steps else {}
    return swept.get(_content(item)) or replace(item, dataset=IMPORTED, item_id=_content(item))


@cache
def _by_content(settings: ArithmeticSettings, steps: int) -> dict[str, Item]:
    """Where items are alike, as they are with inputs of 0 and 1, the first stands for all."""
    items = generate(settings.datasets(), [steps], settings.samples, settings.seed, settings.variant)
    return {_content(item): item for item in reversed(list(items))}


def _dataset_of(procedure: Procedure, x: Value, y: Value) -> Dataset:
    inputs = "int" if isinstance(x, int) and isinstance(y, int) else "float"
    return Dataset(inputs, procedure.operation, procedure.look_back)


def _item(row: Row, settings: ArithmeticSettings) -> Item:
    x, y = _required_number(row, "x"), _required_number(row, "y")
    name, item_id = row.label("dataset") or IMPORTED, row.label("id")
    algorithm = row.text("algorithm")
    if not algorithm.strip():
        raise row.error("algorithm is blank. Give the procedure's text.")
    try:
        # Some exporters write each line break as a backslash and an n.
        procedure = Procedure.parse(algorithm.replace("\\n", "\n").translate(_TYPESET))
        ours = _OUR_DATASET.fullmatch(name)
        dataset = Dataset(ours[1], ours[2], int(ours[3])) if ours else _dataset_of(procedure, x, y)
        item = make_item(procedure, x, y, dataset)
        if ours and (place := _OUR_ID.fullmatch(item_id or "")):
            swept = generate_item(dataset, int(place[1]), int(place[2]), settings.seed, settings.variant)
            return _same_item(swept, item)
    except InputError as error:
        raise row.error(str(error)) from error
    return replace(item, dataset=name, item_id=item_id or _content(item))


def _same_item(swept: Item, given: Item) -> Item:
    """A row with the id of one of this run's items must match that item, since results are paired by id."""
    if any(swept.data[key] != given.data[key] for key in ("algorithm", "x", "y")):
        raise InputError(
            f"this is not the item {swept.item_id} of {swept.dataset} under the run's suite.seed and "
            "suite.variant. Give the dataset another name."
        )
    return swept


def _content(item: Item) -> str:
    return digest(*(str(item.data[key]) for key in ("algorithm", "x", "y")))


def _read_authors(path: Path) -> Iterator[Imported]:
    """The authors' rows have random ids and no procedure, so a row's position identifies its item."""
    # One of their runners leaves these columns out, and names them only in the path.
    folders = dict(zip(reversed(_AUTHORS_FOLDERS), reversed(path.absolute().parent.parts), strict=False))
    seen: Counter[tuple[str, Dataset, int]] = Counter()
    for row in read_table(path, _AUTHORS_COLUMNS, (*_AUTHORS_FOLDERS, *TOKENS), numbers=_AUTHORS_NUMBERS):
        model, *names = (row.label(name) or folders.get(name, "") for name in _AUTHORS_FOLDERS)
        dataset, steps = _authors_dataset(row, *names), row.integer("num_steps")
        if steps is None or steps not in PAPER_STEPS:
            raise row.error(f"num_steps is {steps}, and the paper's lengths are 5, 15, ... 95.")
        if (sample := seen[model, dataset, steps]) == PAPER_SAMPLES:
            raise row.error(
                f"{dataset.name} has only {PAPER_SAMPLES} items of {steps} steps. Remove repeats."
            )
        seen[model, dataset, steps] += 1
        item = _published(dataset, steps, sample)
        _check_against(row, item)
        sent, written = (token_count(row, name) for name in TOKENS)
        full = (written or 0) >= _AUTHORS_CAP or (sent or 0) + (written or 0) >= _AUTHORS_CONTEXT
        reason = FINISH_LENGTH if full else None
        generation = Generation(row.text(_AUTHORS_TEXT), None, reason, {AUTHORS_PROMPT_NOTE: True})
        yield Imported(item, generation, model, input_tokens=sent, output_tokens=written)


def _authors_dataset(row: Row, span: str, dtype: str, reach: str, task: str) -> Dataset:
    look_back = re.fullmatch(r"(?:look_back)?([1-9])", reach)
    dataset = Dataset(f"{dtype}_{span.removeprefix('range_')}", task, int(look_back[1]) if look_back else 0)
    if task not in SYMBOLS or not dataset.in_paper:
        raise row.error(
            f"{span}/{dtype}/{reach}/{task} is not one of the paper's 55 datasets. "
            "Keep the authors' columns range, dtype, look_back and task, or their folders."
        )
    return dataset


def _check_against(row: Row, item: Item) -> None:
    for name in _AUTHORS_NUMBERS:
        ours = float(item.data[name])
        # Their files keep 10 decimal places, and write NaN and infinity alike as null.
        if re.fullmatch(r"-?inf(inity)?", row.label(name) or "inf", re.IGNORECASE):
            agrees = not math.isfinite(ours)
        else:
            agrees = math.isclose(float(str(row.number(name))), ours, rel_tol=1e-8, abs_tol=1e-9)
        if not agrees:
            raise row.error(
                f"{name} is {row.text(name)[:40] or 'blank'}, but item {item.item_id} of {item.dataset} has "
                f"{ours:.10g}. Keep the authors' rows in their order, with none left out."
            )


def _required_number(row: Row, name: str) -> Value:
    number = row.number(name)
    if number is None:
        raise row.error(f"{name} is blank. Give a number.")
    return number
