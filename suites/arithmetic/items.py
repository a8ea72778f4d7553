"""Items, and the grid of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import msgspec

from suites.arithmetic.datasets import PAPER_SAMPLES, PAPER_SEED, PAPER_STEPS, Dataset
from suites.arithmetic.drawing import Draw, Undrawable, draw_paper, draw_sound
from suites.arithmetic.forgiveness import forgiveness, largest_value
from suites.arithmetic.procedure import Procedure, Value
from suites.arithmetic.soundness import soundness
from suites.arithmetic.strict import draw_strict
from suites.base import Item
from suites.by_length import dataset_order
from suites.errors import InputError
from suites.measures import Scalar

_DRAW = {"paper": draw_paper, "sound": draw_sound, "strict": draw_strict}


def make_item(
    procedure: Procedure,
    x: Value,
    y: Value,
    dataset: Dataset,
    sample: int = 0,
    *,
    with_value_axes: bool = True,
) -> Item:
    """The item of a procedure and its inputs. The axes of its values take most of the time."""
    values = procedure.evaluate(x, y)
    reference, steps = values[-1], len(procedure.steps)
    axes: dict[str, Scalar] = {
        "inputs": dataset.inputs,
        "operation": dataset.operation,
        "look_back": dataset.look_back,
    }
    if with_value_axes:
        axes["soundness"] = soundness(procedure, x, y, reference)
        axes["forgiveness"] = forgiveness(procedure, values)
        axes["largest_value"] = largest_value(values)
    return Item(
        dataset=dataset.name,
        item_id=id_of(procedure, sample),
        steps=steps,
        sample=sample,
        axes=axes,
        data={"algorithm": procedure.render(), "x": x, "y": y, "expected_output": str(reference)},
    )


def id_of(procedure: Procedure, sample: int) -> str:
    return f"{len(procedure.steps)}-{sample}"


def unpack(item: Item) -> Draw:
    """An item's procedure, x and y."""
    return Draw(Procedure.parse(item.data["algorithm"]), item.data["x"], item.data["y"])


def generate_item(
    dataset: Dataset, length: int, sample: int, seed: int = PAPER_SEED, variant: str = "paper"
) -> Item:
    """It depends on these arguments alone, so an item is the same in every grid that holds it."""
    try:
        return make_item(*_DRAW[variant](dataset, length, sample, seed), dataset, sample)
    except Undrawable as error:
        raise _refusal({dataset: (length, str(error))}) from None


def generate(
    datasets: Iterable[Dataset],
    lengths: Iterable[int] = PAPER_STEPS,
    samples: int = PAPER_SAMPLES,
    seed: int = PAPER_SEED,
    variant: str = "paper",
    *,
    with_value_axes: bool = True,
) -> Iterator[Item]:
    """Dataset by dataset, each in the authors' row order: by length, then by sample."""
    for draw, dataset, sample in draws(datasets, lengths, samples, seed, variant):
        yield make_item(*draw, dataset, sample, with_value_axes=with_value_axes)


def draws(
    datasets: Iterable[Dataset], lengths: Iterable[int], samples: int, seed: int, variant: str
) -> Iterator[tuple[Draw, Dataset, int]]:
    """What each item of a grid is made from, with its dataset and its sample."""
    ascending = sorted(set(lengths))
    # Datasets that differ only in their inputs share their procedures, so they come together.
    ordered = sorted(datasets, key=lambda each: (each.operation, each.look_back))
    faults: dict[Dataset, tuple[int, str]] = {}

    def drawn(dataset: Dataset, wanted: Iterable[tuple[int, int]]) -> Iterator[Draw]:
        for length, sample in wanted:
            try:
                yield _DRAW[variant](dataset, length, sample, seed)
            except Undrawable as error:
                faults[dataset] = length, str(error)
                return

    # Each dataset's longest item comes first, so that a grid which cannot exist is refused quickly.
    for dataset in ordered:
        list(drawn(dataset, product(ascending[-1:], [0])))
    for dataset in () if faults else ordered:
        for place, draw in enumerate(drawn(dataset, product(ascending, range(samples)))):
            yield draw, dataset, place % samples
    if faults:
        raise _refusal(faults)


def at_places(datasets: Sequence[Dataset], seed: int, length: int, places: range) -> list[Item]:
    """Strict items of one length, taking the datasets in turn. Only those asked for are drawn."""
    ordered = sorted(datasets, key=lambda dataset: dataset_order(dataset.name, length))
    wanted = (divmod(place, len(ordered)) for place in places)
    return [generate_item(ordered[turn], length, sample, seed, "strict") for sample, turn in wanted]


def _refusal(faults: Mapping[Dataset, tuple[int, str]]) -> InputError:
    """One sentence for each reason, with every dataset that it applies to."""
    names = defaultdict(list)
    for dataset, (length, reason) in faults.items():
        names[reason].append(f"{dataset.name} at {length:,} steps")
    said = (f"The suite found no item of {', '.join(each)}: {reason}." for reason, each in names.items())
    return InputError("\n".join(said))


def record(item: Item) -> dict[str, Any]:
    return record_of(unpack(item), item.item_id)


def record_of(draw: Draw, item_id: str) -> dict[str, Any]:
    """The authors' fields, and `soundness`."""
    procedure, x, y = draw
    values = procedure.evaluate(x, y)
    texts = _texts(values)
    return {
        "id": item_id,
        "num_steps": len(procedure.steps),
        "algorithm": procedure.render(),
        "x": x,
        "y": y,
        "intermediate_values": texts,
        "expected_output": texts[-1],
        "soundness": soundness(procedure, x, y, values[-1]),
    }


def _texts(values: list[Value]) -> list[str]:
    """What `str` gives for each. msgspec is many times quicker, and agrees wherever no exponent is needed."""
    written = msgspec.json.encode(values).decode()[1:-1]
    texts = written.split(",")
    if not any(sign in written for sign in ("e", "null", "0.0000")):
        return texts
    return [
        text if 1e-4 <= abs(value) < 1e16 else str(value) for value, text in zip(values, texts, strict=True)
    ]
