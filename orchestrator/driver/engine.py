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
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.runs.scoring import Grader, in_window, score_rows


class Engine:
    """Models that cannot go on end up in `stopped`, with the cause; the others carry on."""

    def __init__(self, plan: Plan, stopped: dict[str, str], context: SweepContext, stack: ExitStack) -> None:
        """What it starts stays up until `stack` closes."""
        self._plan, self._stopped, self.context, self._stack = plan, stopped, context, stack
        self._supervisor: Supervisor | None = None

    @property
    def out_of_budget(self) -> set[str]:
        """The labels of the models that the budget stopped."""
        return self._supervisor.out_of_budget if self._supervisor else set()

    def run(self, model_plans: Sequence[ModelPlan], plan_again: Callable[[], Sequence[ModelPlan]]) -> None:
        """Makes these generations, and those of any further rounds. `plan_again` reads the disk afresh."""
        plan, context = self._plan, self.context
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
        can_run = [each for each in model_plans if each.model.label not in self._stopped]
        placement = self._stack.enter_context(placed(self._plan.config, needs_ray(self._plan, can_run)))
        return Supervisor(self._plan, self._stopped, self.context, placement)


def _grader_on(placement: Placement) -> Grader:
    def grade(tasks: Iterable[tuple[Any, ...]]) -> Iterator[pa.Table]:
        width = 2 * sum(node.cores for node in placement.nodes().values())
        return in_window((placement.task(None, score_rows, *task) for task in tasks), width)

    return grade
