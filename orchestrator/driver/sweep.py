"""A sweep from start to end: plan it, run it, merge its files, and say how it went."""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rich.console import Console

from orchestrator.config.approvals import actions_of, approve, suite_imports
from orchestrator.config.resolve import Config, Model
from orchestrator.driver.batching import batch_obstacle, run_with_batches
from orchestrator.driver.engine import Engine
from orchestrator.driver.progress import Progress, notice_console
from orchestrator.driver.signals import catching_interrupts
from orchestrator.driver.supervisor import SweepContext
from orchestrator.planning.embeddings import EMBEDDINGS, embedding_price, keep_embeddings
from orchestrator.planning.estimates.demands import grid_notices
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.planning.preflight import check_budget, notices, obstacle
from orchestrator.planning.rounds import Rounds
from orchestrator.runs.scoring import ScoreCache
from orchestrator.store.batches import waiting_batches
from orchestrator.store.calls import merge_calls, prune_calls
from orchestrator.store.folder import Folder, StorageError
from orchestrator.store.lease import HeldLease, LeaseLost, hold_lease
from orchestrator.store.manifest import refuse_foreign_folder
from orchestrator.store.merge import consolidate, merge_small_files, verify
from orchestrator.store.rows import OK
from orchestrator.store.spend import spent_so_far
from suites.errors import InputError


def sweep(config: Config, console: Console | None = None, rounds: Rounds | None = None) -> int:
    """Returns how many generations of this config's grid are left. On Ctrl-C it saves, then raises.

    With `rounds`, the work that they choose takes the grid's place.
    """
    check_budget(config)
    folder, progress = Folder.at(config.out), Progress(console or notice_console(), config.scrub)
    refuse_foreign_folder(folder)
    if config.run.budget.usd is not None and config.suite.embedder and embedding_price(config) is None:
        progress.say(
            "budget.usd cannot count the embeddings. Set embeddings.price.input (0 if they are free)."
        )
    with hold_lease(folder) as lease:
        verify(folder)
        prune_calls(folder)
        keep_embeddings(config, folder)
        plan = Plan(config, folder, rounds)
        plan.record()
        approve([*actions_of(plan.config), *suite_imports(config.suite)])
        model_plans = plan.model_plans()
        left = sum(len(model_plan.queue) for model_plan in model_plans)
        stored = sum(model_plan.stored for model_plan in model_plans)
        progress.say(f"Run {folder.address}: {left:,} generations to make, {stored:,} already stored.")
        waiting = {record.model for record in waiting_batches(folder)}
        for label in sorted(waiting - {model.label for model in config.models}):
            progress.say(
                f"{label} has batches waiting. They are collected when it is among the models again."
            )
        to_run = [each.model for each in model_plans if len(each.queue) or each.model.label in waiting]
        try:
            if to_run:
                with _noting_progress(plan):
                    _collect(plan, model_plans, to_run, waiting, lease, progress)
        except KeyboardInterrupt:
            with suppress(StorageError):
                lease.check()
                _consolidate(plan)
            go_on = " The batches that were sent go on." if waiting_batches(folder) else ""
            progress.say(f"Interrupted; every reply that arrived is saved.{go_on} {resume_hint(folder)}")
            raise
        except LeaseLost:
            raise
        except StorageError as error:
            raise StorageError(f"{error} What was stored is safe. {resume_hint(folder)}") from None
        _consolidate(plan)
        if (spent := spent_so_far(folder)).total:
            progress.say(f"All attempts at this run have spent {spent}.")
        return plan.left() if left else 0


def resume_hint(folder: Folder) -> str:
    return f"Continue with: stepsweep resume {shlex.quote(folder.address)}"


@contextmanager
def _noting_progress(plan: Plan) -> Iterator[None]:
    """Creates the file that STEPSWEEP_PROGRESS_FILE names, if the block stores a result.

    A batch script can then tell whether another turn is worth asking for, whichever run its command writes.
    """
    if not (path := os.environ.get("STEPSWEEP_PROGRESS_FILE")):
        yield
        return
    before = len(plan.run.stored().filter(status=OK))
    try:
        yield
    finally:
        if len(plan.run.stored().filter(status=OK)) > before:
            Path(path).touch()


def _collect(
    plan: Plan,
    model_plans: list[ModelPlan],
    models: list[Model],
    waiting: set[str],
    lease: HeldLease,
    progress: Progress,
) -> None:
    """`models` are those with work to do, and `waiting` the labels of those with batches to collect."""
    config = plan.config
    stopped = {
        model.label: cause
        for model in models
        if (cause := batch_obstacle(model, plan, model.label in waiting) or obstacle(model, config))
    }
    if stopped:
        plan.record_stopped(stopped)
    refusals = [f"{label} cannot run: {cause}." for label, cause in stopped.items()]
    if len(stopped) == len(models):
        raise InputError("\n".join(refusals))
    for line in (
        *refusals,
        *notices(config, models),
        *(() if plan.has_rounds else grid_notices(plan, models)),
    ):
        progress.say(line)
    with catching_interrupts() as interrupted, ExitStack() as stack:
        engine = Engine(SweepContext(plan, lease, progress, interrupted, stopped), stack)
        if any(each.label not in stopped and (each.config.batch or each.label in waiting) for each in models):
            run_with_batches(model_plans, engine)
        else:
            engine.run(model_plans, plan.model_plans)
    if interrupted.is_set():
        raise KeyboardInterrupt


def _consolidate(plan: Plan) -> None:
    consolidate(plan.folder)
    prune_calls(plan.folder)
    merge_calls(plan.folder, EMBEDDINGS, at_least=2)
    merge_small_files(plan.folder, ScoreCache(plan.config.suite).subfolder, at_least=2)
