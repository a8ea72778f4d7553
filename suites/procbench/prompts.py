"""The prompt of each setting, and the strategies that send it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from providers.messages import Request
from suites.base import Ask, Generation, Item, Strategy, digest, seeded
from suites.procbench.items import QUESTION_MARK
from suites.procbench.tasks import TASKS
from suites.procbench.tasks.base import Task

FINAL_ONLY_NOTE = "final_only"
FORMAT_MARK = "[Answer format]"
ALL_STATES = (
    "End your reply with one JSON object inside <answer></answer> tags. It has two keys. "
    '"intermediate" is the list of the states after every step but the last, in order, without the starting '
    'state. "final" is the state after the last step.'
)
FINAL_ONLY = (
    "Write out no working and no intermediate states, whatever is asked above. Reply with only one JSON "
    'object inside <answer></answer> tags. It has one key, "final": the state after the last step.'
)
_EXAMPLE = "[Example]\n{question}\n<answer>{answer}</answer>\n\n"
_EXAMPLE_STEPS = (3, 4, 5)


def prompt(item: Item, answer_format: str = ALL_STATES, examples: str = "") -> str:
    task, question = TASKS[item.dataset], item.data["question"]
    if "instruction" in item.data:
        body = f"{item.data['instruction']}{examples}{QUESTION_MARK}{question}"
    else:
        body = f"{task.instruction}\n\n{examples}{QUESTION_MARK}\n{question}"
    return f"{body}\n\n{FORMAT_MARK}\n{task.state_format}\n{answer_format}"


def strategy_makers(seed: int) -> Mapping[str, Callable[[], Strategy]]:
    return {
        "standard": lambda: Strategy(_standard, {"prompt": _wording(ALL_STATES)}),
        "few_shot": lambda: Strategy(
            partial(_few_shot, seed), {"prompt": _wording(ALL_STATES, _EXAMPLE), "suite.seed": seed}
        ),
        "one_go": lambda: Strategy(_one_go, {"prompt": _wording(FINAL_ONLY)}),
    }


def _wording(*parts: str) -> str:
    return digest(*parts, *(task.instruction + task.state_format for task in TASKS.values()))


async def _standard(item: Item, ask: Ask) -> Generation:
    return Generation.of(await ask(Request.of(prompt(item))))


async def _few_shot(seed: int, item: Item, ask: Ask) -> Generation:
    examples = "".join(_example(TASKS[item.dataset], steps, seed, item) for steps in _EXAMPLE_STEPS)
    return Generation.of(await ask(Request.of(prompt(item, examples=examples))))


async def _one_go(item: Item, ask: Ask) -> Generation:
    generation = Generation.of(await ask(Request.of(prompt(item, FINAL_ONLY))))
    return replace(generation, notes={FINAL_ONLY_NOTE: True})


def _example(task: Task, steps: int, seed: int, item: Item) -> str:
    """The same for every item of a task, unless it would give that item's states away."""
    rng = seeded(seed, task.name, steps, "example")
    while True:
        question = task.draw(rng, steps)
        if (states := list(task.solve(question))) != item.data["states"]:
            answer = json.dumps({"intermediate": states[:-1], "final": states[-1]})
            return _EXAMPLE.format(question=question, answer=answer)
