"""A sweep from start to end: plan, collect, tidy, and say how it went."""

import shlex
from contextlib import suppress

from rich.console import Console

from orchestrator.config.resolve import Config
from orchestrator.store.folder import Folder, StorageError
from orchestrator.store.lease import Lease, hold_lease
from orchestrator.store.ledger import spent_so_far
from orchestrator.store.manifest import refuse_foreign_folder
from orchestrator.store.merge import consolidate, merge_small_files, verify
from orchestrator.store.scores import ScoreSheet
from orchestrator.sweep.interruption import catching_interrupts
from orchestrator.sweep.plan import Plan, Share
from orchestrator.sweep.preflight import check_budget, notices, obstacle
from orchestrator.sweep.progress import Progress
from orchestrator.sweep.ray_session import ray_session
from suites.errors import InputError


def sweep(config: Config, console: Console) -> int:
    """Returns how many generations of this config's grid are left. On Ctrl-C it saves, then raises."""
    check_budget(config)
    folder, progress = Folder.at(config.out), Progress(console, config.scrub)
    refuse_foreign_folder(folder)
    with hold_lease(folder) as lease:
        verify(folder)
        plan = Plan(config, folder)
        plan.record()
        shares = plan.shares()
        left = sum(len(share.queue) for share in shares)
        stored = sum(share.stored for share in shares)
        progress.say(f"Run {folder.address}: {left:,} generations to make, {stored:,} already stored.")
        try:
            if left:
                _collect(plan, shares, lease, progress)
        except KeyboardInterrupt:
            with suppress(StorageError):
                _tidy(plan)
            progress.say(f"Interrupted; what had finished is saved. {resume_hint(folder)}")
            raise
        except StorageError as error:
            raise StorageError(f"{error} What was stored is safe. {resume_hint(folder)}") from None
        _tidy(plan)
        if (spent := spent_so_far(folder)).total:
            progress.say(f"All attempts at this run have spent {spent}.")
        return sum(len(share.queue) for share in plan.shares()) if left else 0


def resume_hint(folder: Folder) -> str:
    return f"Continue with: stepsweep resume {shlex.quote(folder.address)}"


def _collect(plan: Plan, shares: list[Share], lease: Lease, progress: Progress) -> None:
    config, manifest = plan.config, plan.run.manifest
    models = [share.model for share in shares if len(share.queue)]
    stopped = {model.label: cause for model in models if (cause := obstacle(model, config))}
    if stopped:
        manifest.stopped = dict(stopped)
        manifest.save(plan.folder)
    refusals = [f"{label} cannot run: {cause}." for label, cause in stopped.items()]
    if len(stopped) == len(models):
        raise InputError("\n".join(refusals))
    for line in (*refusals, *notices(config, models)):
        progress.say(line)
    with (
        catching_interrupts() as interrupted,
        ray_session(config.run.ray, type(config.suite).__module__) as session,
    ):
        from orchestrator.sweep.collect import Collection, Surroundings
        from orchestrator.sweep.crew import CrewFailed, grade_on_cluster

        try:
            Collection(plan, stopped, Surroundings(lease, session, progress, interrupted)).run(shares)
        except CrewFailed as error:
            progress.say(str(error))
        else:
            if config.run.score and not session.embedded and not interrupted.is_set():
                plan.run.scored(grader=grade_on_cluster)
    if interrupted.is_set():
        raise KeyboardInterrupt


def _tidy(plan: Plan) -> None:
    consolidate(plan.folder)
    merge_small_files(plan.folder, ScoreSheet(plan.config.suite).subfolder, at_least=2)
