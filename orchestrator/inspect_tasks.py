"""The suites as tasks of Inspect AI, which finds this module by entry point: inspect eval stepsweep/NAME."""

from collections.abc import Callable
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, GenerateConfig
from inspect_ai.scorer import Score, Target, accuracy, grouped, scorer, stderr
from inspect_ai.solver import TaskState

import stepsweep
from orchestrator.config.schema import DecodingConfig
from orchestrator.logs.inspect_ai import outcome
from orchestrator.runs.imports.logs import judged_row
from orchestrator.store.rows import OK, Key, Row
from suites.base import Imported

_ROLES = {"system": ChatMessageSystem, "user": ChatMessageUser}


def _registered(name: str) -> Callable[..., Task]:
    def make(**settings: Any) -> Task:
        suite = stepsweep.load_suite(name, **settings)
        samples = [
            Sample(
                [_ROLES[each["role"]](content=each["content"]) for each in suite.messages(item)],
                id=f"{item.dataset}/{item.item_id}",
                metadata={"steps": item.steps, **item.axes, **suite.metadata(item)},
            )
            for item in suite.items()
        ]
        # With no cap, several of Inspect's providers would use 2,048 tokens.
        decoding = DecodingConfig()
        config = GenerateConfig(temperature=decoding.temperature, max_tokens=decoding.max_tokens)
        return Task(samples, scorer=_scorer(suite), config=config, version=stepsweep.__version__)

    # Inspect puts the name of a function's package before the task's.
    make.__module__, make.__name__ = stepsweep.__name__, name
    registered: Callable[..., Task] = task(name=name)(make)
    return registered


def _scorer(suite: stepsweep.LoadedSuite) -> Any:
    async def score(state: TaskState, target: Target) -> Score:
        row = _judged(state, suite)
        if row.status != OK:
            return Score.unscored(explanation=f"The model had no fair try ({row.error}).")
        generation = stepsweep.Generation(row.response or "", row.reasoning, row.finish_reason)
        scores = suite.grade(suite.item_of(state.metadata), generation)
        return Score(value=int(bool(scores[suite.headline])), explanation=scores["outcome"], metadata=scores)

    by_length = grouped(accuracy(), "steps", all=False, name_template="{group_name}_steps")
    return scorer([accuracy(), stderr(), by_length], name=suite.headline)(lambda: score)()


def _judged(state: TaskState, suite: stepsweep.LoadedSuite) -> Row:
    """The sample as `stepsweep import` would store it, so that the log's verdicts are Inspect's."""
    output, model = state.output, str(state.model)
    # Inspect scores a sample that has no reply only where one of its limits has ended it.
    sample = {
        "output": output.model_dump(mode="json"),
        "limit": None if output.choices else {"type": "custom"},
    }
    generation, error = outcome(sample)
    tokens = (None, output.usage.output_tokens if output.usage else None)
    imported = Imported(
        suite.item_of(state.metadata), generation, model, suite.strategy, *tokens, error, state.input_text
    )
    return judged_row(imported, suite.suite.name, Key(model, suite.strategy, 0, ""))


arithmetic, procbench, custom, manual = map(_registered, ("arithmetic", "procbench", "custom", "manual"))
