"""The 23 tasks, each with its wording, generator and solver."""

from typing import Any

from suites.procbench.tasks import building, counting, editing, rewriting  # noqa: F401
from suites.procbench.tasks.base import Task

# Each subclass in those modules is a task. They stand in the order of the authors' numbers.
_KINDS: list[Any] = sorted(Task.__subclasses__(), key=lambda kind: kind.number)
TASKS: dict[str, Task] = {kind.name: kind() for kind in _KINDS}
