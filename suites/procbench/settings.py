"""The `suite.*` keys of ProcBench."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from suites.errors import InputError, suggest
from suites.procbench.tasks import TASKS
from suites.procbench.tasks.base import Task


@dataclass(frozen=True)
class ProcBenchSettings:
    tasks: tuple[str, ...] = ()  #: Names of tasks. With none, all 23 run.
    #: The lengths, from 2 to 200, or to 100 for the task compose.
    steps: tuple[Annotated[int, msgspec.Meta(ge=2)], ...] = tuple(range(2, 26))
    samples: Annotated[int, msgspec.Meta(ge=1)] = 10  #: Items for each task and length.
    seed: int = 434  #: With the task, length and index, it decides an item.
    path: Path | None = None  #: A folder of the authors' files, in place of our generators.

    def __post_init__(self) -> None:
        if not self.steps:
            raise InputError("suite.steps is empty. Give at least one length, such as 'suite.steps=[2,25]'.")
        for name in self.tasks or TASKS:
            if name not in TASKS:
                raise InputError(f"suite.tasks: there is no task {name}. {suggest(name, TASKS)}")
            if self.path is None and max(self.steps) > TASKS[name].max_steps:
                raise InputError(
                    f"suite.steps: the {name} task goes up to {TASKS[name].max_steps} steps, not "
                    f"{max(self.steps)}. Ask for fewer steps, or name other tasks in suite.tasks."
                )

    def chosen_tasks(self) -> list[Task]:
        """Each task that runs, once, in the order of the authors' numbers."""
        return [task for name, task in TASKS.items() if name in self.tasks or not self.tasks]
