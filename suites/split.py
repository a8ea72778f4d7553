"""The training split: a suite's grid drawn from another seed, less every item that evaluation uses."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from suites.base import Item, Suite, digest
from suites.errors import InputError

EVALUATION, TRAIN = "evaluation", "train"
SPLIT_KEY = "suite.split"
# How the id of every training item starts.
TRAIN_PREFIX = "train-"
# Evaluation can draw ever more items, and so at last every one there is. This many of each length are kept
# for it, which is more than a search asks for at its usual precision.
HELD_OUT = 1000
_DRAWS_AN_ITEM = 20


def for_training(suite: Suite[Any]) -> Suite[Any]:
    """The suite on its training split. Take its items from `items_of_split`."""
    if suite.evaluation:
        return suite
    if not hasattr(suite.settings, "seed"):
        raise InputError(f"The {suite.name} suite has no seed, so it cannot draw training items.")
    seed = int(digest("training", str(suite.settings.seed)), 16) >> 1
    training = _changed(suite, seed=seed)
    training.evaluation = suite
    return training


def split_identity(suite: Suite[Any]) -> dict[str, str]:
    """What a run records of its split. An evaluation run records nothing."""
    return {SPLIT_KEY: TRAIN} if suite.evaluation else {}


def items_of_split(suite: Suite[Any]) -> list[Item]:
    """Its items. On the training split, no two are alike, and none is one that evaluation uses."""
    if suite.evaluation is None:
        return list(suite.items())
    if suite.cases_digest():
        raise InputError(
            "Your own cases are evaluation items, so none can be used for training. "
            "Training items are drawn: leave the cases out."
        )
    drawn, items = list(suite.items()), []
    early = _early_inputs(suite.evaluation)
    held_out = suite.evaluation.items() if early else _held_out(suite.evaluation)
    taken = {_content(suite, item) for item in held_out}
    for item in drawn:
        if (content := _content(suite, item)) not in taken and not (early and item.data["inputs"] in early):
            taken.add(content)
            items.append(replace(item, item_id=TRAIN_PREFIX + item.item_id))
    if not items:
        raise InputError(
            "Every item that these settings give is kept for evaluation. Training needs items that are "
            "drawn and not listed, and long or varied enough that new ones exist."
        )
    if len(items) < len(drawn):
        lost = sorted({item.steps for item in drawn} - {item.steps for item in items})
        logging.getLogger("stepsweep").warning(
            f"{len(drawn) - len(items):,} of {len(drawn):,} training items are left out, since they repeat "
            "an evaluation item or each other."
            + (f" None is left of these lengths: {', '.join(map(str, lost))}." if lost else "")
        )
    return items


def _early_inputs(suite: Suite[Any]) -> set[str]:
    """The inputs of the first draws of a workflow or a runbook that is read from a file.

    Its lengths are known only by solving each draw, and filling a rare one would take minutes.
    """
    from suites.workflow_language.grid import CaseGrid

    grid = getattr(suite, "grid", None)
    return grid.drawing.early_inputs(_DRAWS_AN_ITEM * HELD_OUT) if isinstance(grid, CaseGrid) else set()


def _held_out(suite: Suite[Any]) -> Iterator[Item]:
    """The paper's items, and the first of each length that a sweep or a search would ask."""
    yield from suite.published_items()
    yield from _widened(suite)
    try:
        searched = _changed(suite, **dict(suite.by_length_settings))
        if searched.settings != suite.settings:
            yield from _widened(searched)
    except InputError:
        pass  # No search can be made with these settings.


def _widened(suite: Suite[Any]) -> Iterator[Item]:
    """Its grid, and then that grid with `HELD_OUT` items of each length, shared among its datasets."""
    datasets = set()
    for item in suite.items():
        datasets.add(item.dataset)
        yield item
    if datasets and hasattr(suite.settings, "samples"):
        yield from _changed(suite, samples=-(-HELD_OUT // len(datasets))).items()


def _changed(suite: Suite[Any], **settings: object) -> Suite[Any]:
    return type(suite)(replace(suite.settings, **settings), suite.embedder)


def _content(suite: Suite[Any], item: Item) -> str:
    """Short items are often the same in two datasets, so the dataset is no part of it."""
    return suite.content_key(replace(item, dataset=""))
