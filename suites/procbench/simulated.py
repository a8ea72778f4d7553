"""A simulated model: it solves the question in a prompt, and alters the states by its faults."""

import itertools
import json
import random
import re
from collections.abc import Mapping
from typing import Any

from providers.messages import Reply, Request
from suites.procbench.items import QUESTION_MARK
from suites.procbench.prompts import FINAL_ONLY, FORMAT_MARK
from suites.procbench.tasks import TASKS
from suites.procbench.tasks.base import MAX_STEPS, State
from suites.simulation.faults import Faults
from suites.simulation.replies import laid_out, lapsed_ending, last_prompt

_NEXT_STEPS = re.compile(
    r"^Steps already carried out: (?P<done>\d{1,9})\n(?P<known>(?:State .*\n)*+)"
    r".* next (?P<count>\d{1,9}) step",
    re.MULTILINE,
)


def respond(request: Request, faults: Mapping[str, Any], rng: random.Random) -> Reply | None:
    prompt, model = last_prompt(request), Faults.of(faults)
    if not (states := _solved(prompt)):
        return None
    ends = True
    if asked := _NEXT_STEPS.search(prompt):
        done, count = int(asked["done"]), int(asked["count"])
        states, ends = _following(states, done, asked["known"])[:count], done + count >= len(states)
    fixed = [step for step, state in enumerate(states, 1) if model.has_fixed_error("", state)]
    if errors := sorted([*model.draw_errors(rng, len(states)), *fixed]):
        # Each state is made from the one before, so an error stays.
        states[errors[0] - 1 :] = map(_made_wrong, states[errors[0] - 1 :])
    lapse = model.draw_lapse(rng, len(states))
    place = rng.randrange(max(1, len(states) - 1))
    final_only = FINAL_ONLY in prompt
    work = "" if final_only else "I take the steps in order."
    match lapse:
        case "stopped_early" | "premature_answer":
            states[place:] = [_made_wrong(states[-1])]
        case "skipped_step":
            states[place:] = [*map(_made_wrong, states[place + 1 :])] or states[place:]
        case "extra_steps":
            states.append(_made_wrong(states[-1]))
        case "no_trace":
            del states[:-1]
    right, wrong = (
        _tag([*states[:-1], last], final_only, ends) for last in (states[-1], _made_wrong(states[-1]))
    )
    return laid_out(work, lapsed_ending(lapse, right, lambda: wrong), model)


def _following(states: list[State], done: int, known: str) -> list[State]:
    """The states after `done` steps. They are all wrong if the latest state in the request is."""
    if not done:
        return states
    if done < len(states) and known.endswith(f": {json.dumps(states[done - 1])}\n"):
        return states[done:]
    return [_made_wrong(state) for state in states[done:] or states[-1:]]


def _solved(prompt: str) -> list[State]:
    question, _, answer_format = prompt.rpartition(QUESTION_MARK)[2].partition(FORMAT_MARK)
    task = next((task for task in TASKS.values() if task.state_format in answer_format), None)
    try:
        return list(itertools.islice(task.solve(question), MAX_STEPS)) if task else []
    except (ValueError, IndexError, ZeroDivisionError):
        return []


def _made_wrong(state: State) -> State:
    if isinstance(state, int):
        return state + 1
    if isinstance(state, str):
        return state + "q"
    last = state[-1]
    return [*state[:-1], last + 1 if isinstance(last, int) else last + "q"]


def _tag(states: list[State], final_only: bool, ends: bool) -> str:
    if not ends:
        return f"<answer>{json.dumps({'intermediate': states})}</answer>"
    answer = {"final": states[-1]} if final_only else {"intermediate": states[:-1], "final": states[-1]}
    return f"<answer>{json.dumps(answer)}</answer>"
