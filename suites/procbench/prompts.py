"""The prompt of each setting."""

import json
from collections.abc import Sequence

from suites.base import Item, digest, seeded
from suites.procbench.items import QUESTION_MARK
from suites.procbench.tasks import TASKS
from suites.procbench.tasks.base import Task
from suites.stepping import StepValue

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
# The request of the step-by-step contract.
STATE_LABEL = "State after step {}"
NEXT_STEPS = (
    "\nSteps already carried out: {done}\n{known}"
    "Whatever is asked above, go on from there and carry out only the next {count} step(s), or fewer if the "
    "task ends sooner. End your reply with one JSON object inside <answer></answer> tags. Its key "
    '"intermediate" is the list of the states after each of these steps, in order. If one of them is the '
    'last of the task, give the state after that one under a second key, "final", and not in the list.'
)
EXAMPLE = "[Example]\n{question}\n<answer>{answer}</answer>\n\n"
_EXAMPLE_STEPS = (3, 4, 5)


def prompt(item: Item, answer_format: str = ALL_STATES, examples: str = "") -> str:
    task, question = TASKS[item.dataset], item.data["question"]
    if "instruction" in item.data:
        body = f"{item.data['instruction']}{examples}{QUESTION_MARK}{question}"
    else:
        body = f"{task.instruction}\n\n{examples}{QUESTION_MARK}\n{question}"
    return f"{body}\n\n{FORMAT_MARK}\n{task.state_format}\n{answer_format}"


def fields(item: Item) -> dict[str, str]:
    task = TASKS[item.dataset]
    return {
        "instruction": item.data.get("instruction", task.instruction),
        "question": item.data["question"],
        "answer_format": f"{task.state_format}\n{ALL_STATES}",
    }


def next_steps(done: int, known: Sequence[StepValue], count: int) -> str:
    lines = "".join(f"{label}: {value}\n" for label, value in known)
    return NEXT_STEPS.format(done=done, known=lines, count=count)


def few_shot_prompt(seed: int, item: Item) -> str:
    examples = "".join(_example(TASKS[item.dataset], steps, seed, item) for steps in _EXAMPLE_STEPS)
    return prompt(item, examples=examples)


def wording(*parts: str) -> str:
    """A digest of these parts and of every task's own words."""
    return digest(*parts, *(task.instruction + task.state_format for task in TASKS.values()))


def _example(task: Task, steps: int, seed: int, item: Item) -> str:
    """The same for every item of a task, unless it would give that item's states away."""
    rng = seeded(seed, task.name, steps, "example")
    while True:
        question = task.draw(rng, steps)
        if (states := list(task.solve(question))) != item.data["states"]:
            answer = json.dumps({"intermediate": states[:-1], "final": states[-1]})
            return EXAMPLE.format(question=question, answer=answer)
