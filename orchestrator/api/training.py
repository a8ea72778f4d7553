"""`training_data`, which `stepsweep datasets` calls too."""

import logging
from collections.abc import Awaitable, Iterable, Sequence
from pathlib import Path
from typing import Any

from analysis.tables.display import counted
from orchestrator.api.runs import Run, address_of, path_of
from orchestrator.runs.run import StoredRun
from suites.errors import InputError, suggest
from suites.split import EVALUATION, SPLIT_KEY, TRAIN, for_training, items_of_split
from suites.strategies.call_by_call import has_steps
from suites.waiting import run_to_end

KINDS = ("worked", "pairs", "labels")
_Rows = list[dict[str, Any]]


def training_data(
    kind: str, *overrides: str, run: Run | str | Path | None = None, config_dir: str | Path | None = None
) -> _Rows:
    """Rows in the columns that TRL reads, none of which comes from an evaluation item.

    `worked` gives flawless replies on the training items that the overrides choose. `pairs` and `labels`
    come from the first errors of a `run` that was swept with `suite.split=train`.
    """
    if kind not in KINDS:
        raise InputError(f"There is no training data called {kind}. {suggest(kind, KINDS)}")
    if kind == "worked":
        if run is not None:
            raise InputError("Worked replies come from the suite's keys, and not from a run. Leave it out.")
        return _worked(overrides, path_of(config_dir))
    if run is None:
        raise InputError(f"The {kind} come from a run's errors. Name a run made with {SPLIT_KEY}={TRAIN}.")
    if overrides:
        raise InputError(f"The run has its own settings. Leave out {overrides[0]}.")
    return _from_run(kind, StoredRun.open(address_of(run)))


def _worked(overrides: Sequence[str], config_dir: Path | None) -> _Rows:
    from orchestrator.config.compose import compose_tree
    from orchestrator.config.resolve import resolve_strategies, resolve_suite
    from orchestrator.training.worked import worked_rows

    tree = compose_tree(overrides, config_dir)
    if tree["suite"].get("split") == EVALUATION:
        raise InputError(f"Evaluation items are never exported for training. Leave out {SPLIT_KEY}.")
    suite = for_training(resolve_suite(tree))
    strategies, items = resolve_strategies(tree, suite), items_of_split(suite)
    each = (worked_rows(suite, item, *named) for item in items for named in strategies.items())
    return _gathered(each, "since no flawless reply with full marks could be made under that strategy")


def _from_run(kind: str, run: StoredRun) -> _Rows:
    from orchestrator.training.first_errors import attempts, label_rows, pair_rows

    suite = run.suite
    if not suite.evaluation:
        raise InputError(
            f"{run.name} holds evaluation items, which are never exported for training. "
            f"Sweep with {SPLIT_KEY}={TRAIN}."
        )
    if kind == "pairs":
        each = (pair_rows(suite, attempt) for attempt in attempts(run, errors_only=True))
        why = "since the wrong reply was cut off or reasoned apart, or no flawless one could be made"
        return _gathered(each, why, f"{run.name} has no generation with a first error.")
    if not has_steps(suite):
        raise InputError(f"The {suite.name} suite cannot be taken step by step, so it has no labels.")
    each = (label_rows(suite, attempt) for attempt in attempts(run, errors_only=False))
    why = "since neither a wrong step nor full marks could be read in them"
    return _gathered(each, why, f"{run.name} has no scored generation.")


def _gathered(each: Iterable[Awaitable[_Rows]], why_left_out: str, if_none: str = "") -> _Rows:
    """The rows of all the generations. It says how many gave none, and refuses if all did."""

    async def in_turn() -> list[_Rows]:
        return [await rows for rows in each]

    if not (found := run_to_end(in_turn())):
        raise InputError(if_none)
    if left_out := found.count([]):
        notice = f"Left out {left_out:,} of {counted(len(found), 'generation')}, {why_left_out}."
        if left_out == len(found):
            raise InputError(notice)
        logging.getLogger("stepsweep").warning(notice)
    return [row for rows in found for row in rows]
