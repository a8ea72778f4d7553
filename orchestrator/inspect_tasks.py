"""The suites as tasks of Inspect AI, which finds this module by entry point: inspect eval stepsweep/NAME."""

from collections.abc import Callable
from typing import Any

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ContentReasoning, GenerateConfig
from inspect_ai.scorer import Score, Target, accuracy, grouped, scorer, stderr
from inspect_ai.solver import TaskState

import stepsweep

_ROLES = {"system": ChatMessageSystem, "user": ChatMessageUser}
_CUT_OFF = ("max_tokens", "model_length")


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
        config = GenerateConfig(temperature=0)
        return Task(samples, scorer=_scorer(suite), config=config, version=stepsweep.__version__)

    # Inspect puts the name of a function's package before the task's.
    make.__module__, make.__name__ = stepsweep.__name__, name
    registered: Callable[..., Task] = task(name=name)(make)
    return registered


def _scorer(suite: stepsweep.LoadedSuite) -> Any:
    async def score(state: TaskState, target: Target) -> Score:
        output = state.output
        parts = [] if isinstance(content := output.message.content, str) else content
        reasoning = "".join(part.reasoning for part in parts if isinstance(part, ContentReasoning))
        finish_reason = "length" if output.stop_reason in _CUT_OFF else "stop"
        empty = not (output.completion.strip() or reasoning.strip() or finish_reason == "length")
        refused = output.stop_reason == "model_length" and not (output.usage and output.usage.output_tokens)
        if empty or refused or output.stop_reason == "content_filter":
            return Score.unscored(explanation="The model had no fair try.")
        generation = stepsweep.Generation(output.completion, reasoning or None, finish_reason)
        scores = suite.grade(suite.item_of(state.metadata), generation)
        return Score(value=int(bool(scores[suite.headline])), explanation=scores["outcome"], metadata=scores)

    by_length = grouped(accuracy(), "steps", all=False, name_template="{group_name}_steps")
    return scorer([accuracy(), stderr(), by_length], name=suite.headline)(lambda: score)()


arithmetic, procbench, custom, manual = map(_registered, ("arithmetic", "procbench", "custom", "manual"))
