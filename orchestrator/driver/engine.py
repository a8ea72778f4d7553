"""One command's placement and dispatcher, which start when there is first a request to send."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from orchestrator.driver.placing import needs_ray
from orchestrator.driver.supervisor import Supervisor, SweepContext
from orchestrator.driver.worker_pool import WorkersFailed, last_line
from orchestrator.placement.choice import placed
from orchestrator.placement.interface import Lost, Placement
from orchestrator.planning.plan import ModelPlan
from orchestrator.runs.scoring import Grader, in_window, score_rows


class Engine:
    def __init__(self, context: SweepContext, stack: ExitStack) -> None:
        """What it starts stays up until `stack` closes."""
        self.context, self._stack = context, stack
        self._supervisor: Supervisor | None = None

    def run(self, model_plans: Sequence[ModelPlan], plan_again: Callable[[], Sequence[ModelPlan]]) -> None:
        """Makes these generations, and those of any further rounds. `plan_again` reads the disk afresh."""
        plan, context = self.context.plan, self.context
        try:
            supervisor = self._supervisor = self._supervisor or self._start(model_plans)
            supervisor.run(model_plans, plan_again)
            if plan.config.run.score and supervisor.placement.is_cluster and not context.interrupted.is_set():
                plan.run.scored(grader=_grader_on(supervisor.placement))
        except WorkersFailed as error:
            context.progress.say(str(error))
        except Lost as error:
            # Slurm signals every process, Ray's too.
            if not context.interrupted.is_set():
                context.progress.say(f"Ray failed: {last_line(error)}")

    def _start(self, model_plans: Sequence[ModelPlan]) -> Supervisor:
        plan = self.context.plan
        can_run = [each for each in model_plans if each.model.label not in self.context.stopped]
        placement = self._stack.enter_context(placed(plan.config, needs_ray(plan, can_run)))
        return Supervisor(self.context, placement)


def _grader_on(placement: Placement) -> Grader:
    def grade(tasks: Iterable[tuple[Any, ...]]) -> Iterator[pa.Table]:
        width = 2 * sum(node.cores for node in placement.nodes().values())
        return in_window((placement.task(None, score_rows, *task) for task in tasks), width)

    return grade
