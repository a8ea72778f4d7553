"""The 23 tasks, each with its wording, generator and solver."""

from suites.procbench.tasks.base import Task
from suites.procbench.tasks.building import Compare, Copy, Decode, Encode, Gather, Rhythm
from suites.procbench.tasks.counting import Count, Count2, Cumulate, FindCyclic, MoveCyclic, Search
from suites.procbench.tasks.editing import DeleteChar, DeleteWord, FillWord, PushPop, Rotate, Sort, Substitute
from suites.procbench.tasks.rewriting import Compose, Decompose, Split1, Split2

TASKS: dict[str, Task] = {
    task.name: task
    for task in (
        Sort(),
        Gather(),
        Count(),
        Search(),
        Copy(),
        Substitute(),
        Encode(),
        Split1(),
        Split2(),
        Compose(),
        Decompose(),
        Rhythm(),
        Compare(),
        Count2(),
        Decode(),
        PushPop(),
        Rotate(),
        FillWord(),
        DeleteChar(),
        DeleteWord(),
        Cumulate(),
        MoveCyclic(),
        FindCyclic(),
    )
}
