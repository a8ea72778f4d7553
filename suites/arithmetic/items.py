"""Items, and the grid of them."""

from collections.abc import Iterable, Iterator
from typing import Any

from suites.arithmetic.datasets import PAPER_SAMPLES, PAPER_SEED, PAPER_STEPS, Dataset
from suites.arithmetic.drawing import Draw, draw_paper, draw_sound
from suites.arithmetic.procedure import Procedure, Value
from suites.arithmetic.soundness import soundness
from suites.base import Item


def make_item(
    procedure: Procedure, x: Value, y: Value, dataset: Dataset, sample: int = 0, item_id: str | None = None
) -> Item:
    """The id is `<steps>-<sample>` unless one is given."""
    reference = procedure.evaluate(x, y)[-1]
    steps = len(procedure.steps)
    return Item(
        dataset=dataset.name,
        item_id=f"{steps}-{sample}" if item_id is None else item_id,
        steps=steps,
        sample=sample,
        axes={
            "inputs": dataset.inputs,
            "operation": dataset.operation,
            "look_back": dataset.look_back,
            "soundness": soundness(procedure, x, y, reference),
        },
        data={"algorithm": procedure.render(), "x": x, "y": y, "expected_output": str(reference)},
    )


def unpack(item: Item) -> Draw:
    """An item's procedure, x and y."""
    return Draw(Procedure.parse(item.data["algorithm"]), item.data["x"], item.data["y"])


def generate_item(
    dataset: Dataset, length: int, sample: int, seed: int = PAPER_SEED, variant: str = "paper"
) -> Item:
    """It depends on these arguments alone, so an item is the same in every grid that holds it."""
    draw = draw_sound if variant == "sound" else draw_paper
    return make_item(*draw(dataset, length, sample, seed), dataset, sample)


def generate(
    datasets: Iterable[Dataset],
    lengths: Iterable[int] = PAPER_STEPS,
    samples: int = PAPER_SAMPLES,
    seed: int = PAPER_SEED,
    variant: str = "paper",
) -> Iterator[Item]:
    """Dataset by dataset, each in the authors' row order: by length, then by sample."""
    ascending = sorted(set(lengths))
    # Datasets that differ only in their inputs share their procedures, so they come together.
    for dataset in sorted(datasets, key=lambda each: (each.operation, each.look_back)):
        for length in ascending:
            for sample in range(samples):
                yield generate_item(dataset, length, sample, seed, variant)


def record(item: Item) -> dict[str, Any]:
    """The authors' fields, and `soundness`."""
    procedure, x, y = unpack(item)
    return {
        "id": item.item_id,
        "num_steps": item.steps,
        "algorithm": item.data["algorithm"],
        "x": x,
        "y": y,
        "intermediate_values": [str(value) for value in procedure.evaluate(x, y)],
        "expected_output": item.data["expected_output"],
        "soundness": item.axes["soundness"],
    }
