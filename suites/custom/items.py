"""Items of a workflow: one set of inputs each, with the procedure that grades it."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from suites.base import Item, digest, seeded
from suites.custom.expressions import Evaluator
from suites.custom.operations import as_truth
from suites.custom.procedure import (
    Executed,
    ExecutionProblem,
    Procedure,
    answering,
    decoded,
    execute,
    tables_of,
)
from suites.custom.settings import CustomSettings
from suites.custom.values import Value, ValueProblem, from_json, to_json
from suites.custom.workflow import Workflow
from suites.errors import InputError

Inputs = Mapping[str, Value]

# However few samples are wanted, this many draws show which lengths the workflow has, and try out its paths.
SURVEY_DRAWS = 300
# After this many draws in a row that add no item, drawing stops, even if a length lacks samples.
MAX_DRAWS_WITHOUT_ITEM = 2_000
_SHOWN_INPUTS = 200


@dataclass(frozen=True)
class Problem:
    """An item with its reference."""

    procedure: Procedure
    inputs: Inputs
    trace: list[Executed]
    answer: Executed

    @classmethod
    def solve(cls, procedure: Procedure, inputs: Inputs) -> "Problem":
        trace = list(execute(procedure, inputs))
        if (answer := answering(procedure, trace)) is None:
            cause = f"step {procedure.answer} has not run" if procedure.answer else "no step has run"
            raise ExecutionProblem(procedure.steps[-1], f"after it, {cause}, so there is no answer.")
        return cls(procedure, inputs, trace, answer)

    @classmethod
    def of(cls, item: Item) -> "Problem":
        return cls.solve(decoded(item.data["procedure"]), from_json(item.data["inputs"]))


def workflow_items(workflow: Workflow, settings: CustomSettings) -> Iterator[Item]:
    procedure = workflow.procedure.encoded()
    samples: Counter[int] = Counter()
    for inputs, steps in _listed(workflow) if workflow.cases else _drawn(workflow, settings):
        if steps in settings.steps or not settings.steps:
            data = {"procedure": procedure, "inputs": to_json(inputs)}
            yield Item(workflow.name, f"{steps}-{samples[steps]}", steps, samples[steps], {}, data)
        samples[steps] += 1
    if absent := [steps for steps in settings.steps if steps not in samples]:
        raise InputError(
            f"suite.steps: no inputs were found for which {workflow.name} takes {absent[0]} steps. "
            f"Choose from: {', '.join(map(str, sorted(samples)))}."
        )


def _listed(workflow: Workflow) -> Iterator[tuple[Inputs, int]]:
    for number, inputs in enumerate(workflow.cases, 1):
        yield inputs, _length(workflow, inputs, f"case {number}")


def _drawn(workflow: Workflow, settings: CustomSettings) -> Iterator[tuple[Inputs, int]]:
    """The first `samples` draws of each length. No two are alike: a repeat would add no evidence."""
    seen: set[str] = set()
    found: Counter[int] = Counter()
    last_useful = 0
    for draw in itertools.count():
        inputs = workflow.inputs.draw(seeded(settings.seed, draw))
        if (name := digest(to_json(inputs))) not in seen and _meets_requirement(workflow, inputs):
            seen.add(name)
            steps = _length(workflow, inputs, _shortened(inputs))
            if found[steps] < settings.samples:
                found[steps] += 1
                last_useful = draw
                yield inputs, steps
        full = all(found[steps] == settings.samples for steps in settings.steps or found)
        if (full and len(seen) >= SURVEY_DRAWS) or draw - last_useful >= MAX_DRAWS_WITHOUT_ITEM:
            break
    if not seen:
        raise InputError(
            f"{workflow.places[None]} held for none of {MAX_DRAWS_WITHOUT_ITEM:,} draws. Loosen it, or "
            "narrow the inputs' ranges."
        )


def _length(workflow: Workflow, inputs: Inputs, source: str) -> int:
    try:
        return len(Problem.solve(workflow.procedure, inputs).trace)
    except ExecutionProblem as problem:
        raise InputError(f"{workflow.places[problem.part]}: {problem}\nIt happens for {source}.") from problem


def _meets_requirement(workflow: Workflow, inputs: Inputs) -> bool:
    if workflow.require is None:
        return True
    try:
        return as_truth(Evaluator({**tables_of(workflow.procedure), **inputs}).compute(workflow.require))
    except ValueProblem as problem:
        raise InputError(
            f"{workflow.places[None]}: {problem}\nIt happens for {_shortened(inputs)}."
        ) from problem


def _shortened(inputs: Inputs) -> str:
    text = to_json(inputs)
    return f"the inputs {text[:_SHOWN_INPUTS]}{'...' * (len(text) > _SHOWN_INPUTS)}"
