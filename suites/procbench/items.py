"""Items, drawn by our generators or read from the authors' files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from suites.base import Item, digest, seeded
from suites.errors import InputError
from suites.procbench.settings import ProcBenchSettings
from suites.procbench.tasks import TASKS
from suites.procbench.tasks.base import State, Task

QUESTION_MARK = "[Question]"
_REDRAWS = 50
_BANDS = ((6, "short"), (16, "medium"), (25, "long"))


def band(steps: int) -> str:
    return next((name for longest, name in _BANDS if steps <= longest), "extended")


def generated_items(settings: ProcBenchSettings) -> Iterator[Item]:
    for task in settings.chosen_tasks():
        for steps in sorted(set(settings.steps)):
            for sample, question in enumerate(_questions(task, steps, settings)):
                data = {"question": question, "states": list(task.solve(question))}
                yield _item(task, sample, data)


def authors_items(settings: ProcBenchSettings, path: Path) -> Iterator[Item]:
    files = _task_files(path)
    if absent := [name for name in settings.tasks if name not in files]:
        raise InputError(
            f"suite.path: {path} has no {_file_name(TASKS[absent[0]])}. "
            f"Add that file, or leave {absent[0]} out of suite.tasks."
        )
    found = False
    for task in settings.chosen_tasks():
        for item in _read(task, files[task.name]) if task.name in files else ():
            if item.steps in settings.steps and item.sample < settings.samples:
                found = True
                yield item
    if not found:
        raise InputError(f"suite.steps: no item in {path} has one of the lengths {list(settings.steps)}.")


def files_digest(path: Path) -> str:
    """Covers the tasks that are not chosen too, so that a run can grow by them."""
    try:
        return digest(*(file.read_bytes() for file in _task_files(path).values()))
    except OSError as error:
        raise InputError(f"suite.path: cannot read {error.filename}: {error.strerror}.") from error


def _questions(task: Task, steps: int, settings: ProcBenchSettings) -> Iterator[str]:
    """Unlike the earlier ones, until a short task runs out of questions."""
    seen = set()
    for sample in range(settings.samples):
        rng = seeded(settings.seed, task.name, steps, sample)
        for _ in range(_REDRAWS):
            if (question := task.draw(rng, steps)) not in seen:
                break
        seen.add(question)
        yield question


def _item(task: Task, sample: int, data: dict[str, Any]) -> Item:
    steps = len(data["states"])
    return Item(task.name, f"{steps}-{sample}", steps, sample, {"task": task.name, "band": band(steps)}, data)


def _file_name(task: Task) -> str:
    return f"task{task.number:02}.parquet"


def _task_files(path: Path) -> dict[str, Path]:
    if path.is_file():
        raise InputError(
            f"suite.path: {path} is a file. Give the folder that holds the taskNN.parquet files."
        )
    files = {name: file for name, task in TASKS.items() if (file := path / _file_name(task)).is_file()}
    if not files:
        raise InputError(f"suite.path: {path} is not a folder with any of task01.parquet to task23.parquet.")
    return files


def _read(task: Task, file: Path) -> Iterator[Item]:
    samples: Counter[int] = Counter()
    for number, row in enumerate(_rows(file), 1):
        try:
            prompt = msgspec.convert(row["prompt"], str)
            states = _label_states(task, row["label"])
        except msgspec.DecodeError as error:
            raise InputError(
                f"{file}, row {number}: not an item of the {task.name} task ({error})."
            ) from error
        instruction, mark, question = prompt.rpartition(QUESTION_MARK)
        if not mark:
            raise InputError(f"{file}, row {number}: the prompt has no {QUESTION_MARK} line.")
        data = {"instruction": instruction, "question": question, "states": states}
        yield _item(task, samples[len(states)], {**data, "problem_name": str(row["problem_name"])})
        samples[len(states)] += 1


def _rows(file: Path) -> list[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(file)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(
            f"{file} cannot be read as Parquet. Download it again; a clone made without Git LFS holds only "
            "pointers to the files."
        ) from error
    if absent := [name for name in ("prompt", "label", "problem_name") if name not in table.column_names]:
        raise InputError(f"{file} has no column named {absent[0]}, so it is not one of the authors' files.")
    return list(table.to_pylist())


def _label_states(task: Task, stored: object) -> list[State]:
    label = _typed(stored, dict[str, Any])
    intermediate = _typed(label.get("intermediate"), list[Any])
    final = _typed(label.get("final"), task.final_type or task.state_type)
    return [*(_typed(state, task.state_type) for state in intermediate), final]


def _typed(value: object, kind: Any) -> Any:
    """Parquet has no mixed lists, so files hold some numbers, or whole states, as text."""
    if isinstance(value, str) and kind is not str:
        value = msgspec.json.decode(value)
    typed = msgspec.convert(value, kind, strict=False)
    return list(typed) if isinstance(typed, tuple) else typed
