"""A workflow in words. The model sees its instructions, tables and inputs, and never its expressions."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from suites.base import Item, digest
from suites.stepping import StepValue
from suites.workflow_language.procedure import Branch, Part, Procedure, Step, decoded, tables_of
from suites.workflow_language.values import Value, from_json, to_json

INPUTS_HEADING = "\n\nInputs:\n"
_RULES = (
    "Carry out the procedure below for the inputs that follow it. Take the steps in order, and do only those "
    "that apply. Each step has a name, in square brackets, for the value that it gives. Round only where "
    "a step says so, with halves going away from zero unless it says otherwise. Where a division does not "
    "come out, keep at least 10 significant digits."
)
SHOW_STEPS = (
    "For every step that you carry out, write one line of the form `name = value`. Inside a loop, put the "
    "number of the pass, counted from 1, after the name: `name[1] = value`, then `name[2] = value`, and "
    "`name[1][2] = value` in a loop within a loop."
)
HIDE_STEPS = "Write out no steps and no working."
_ANSWER = (
    "Write numbers without units, and the answer to a yes-or-no question as true or false. Finish with "
    "{which}, alone inside <answer></answer> tags."
)
_OUTPUTS = (
    "Write numbers without units, and the answer to a yes-or-no question as true or false. Finish with the "
    "last values of {names} as one JSON object, alone inside <answer></answer> tags: {layout}"
)
# The request of the step-by-step contract.
FINISHED = "FINISHED"
PROGRESS_HEADING = "\n\nThe latest value of each name so far, with the last step carried out at the bottom:\n"
NEXT_STEPS = (
    PROGRESS_HEADING + "{known}\n\nGo on from there, and carry out only the next {count} named step(s) that "
    "apply. For each, write one line of the form `name = value`, with the name exactly as in its square "
    "brackets, any # and number included. Inside a loop, put the number of the pass, counted from 1, after "
    "the name: `name[1] = value`, and `name[1][2] = value` in a loop within a loop. Write text in double "
    "quotes, numbers without units, and the answer to a yes-or-no question as true or false. If no step is "
    f"left to do after those that you write, end with the line {FINISHED}."
)


def prompt(item: Item, steps_rule: str = SHOW_STEPS) -> str:
    procedure = decoded(item.data["procedure"])
    inputs = _laid_out(from_json(item.data["inputs"]))
    return f"{opening(procedure)}{INPUTS_HEADING}{inputs}\n\n{steps_rule} {_answer_rule(procedure)}"


def fields(item: Item) -> dict[str, str]:
    """What a user's template may name. An input wins over a field of ours that has its name."""
    procedure, inputs = decoded(item.data["procedure"]), from_json(item.data["inputs"])
    ours = {
        "procedure": _described(procedure),
        "inputs": _laid_out(inputs),
        "answer_format": f"{SHOW_STEPS} {_answer_rule(procedure)}",
    }
    return ours | {
        name: value if isinstance(value, str) else to_json(value) for name, value in inputs.items()
    }


def _answer_rule(procedure: Procedure) -> str:
    if isinstance(procedure.answer, tuple):
        layout = to_json(procedure.json_object(dict.fromkeys(procedure.answer, "..."))).replace(
            '"..."', "..."
        )
        return _OUTPUTS.format(names=", ".join(procedure.answer), layout=layout)
    which = f"the last value of {procedure.answer}" if procedure.answer else "the value of your last step"
    return _ANSWER.format(which=which)


def next_steps(
    procedure: Procedure, inputs: Mapping[str, Value], known: Sequence[StepValue], count: int
) -> str:
    lines = "\n".join(f"{label} = {value}" for label, value in known) or "(none yet: start at the first step)"
    asking = NEXT_STEPS.format(known=lines, count=count)
    return f"{opening(procedure)}{INPUTS_HEADING}{_laid_out(inputs)}{asking}"


def opening(procedure: Procedure) -> str:
    """The part that is the same for every item."""
    return f"{_RULES}\n\n{_described(procedure)}"


@lru_cache(maxsize=16)
def _described(procedure: Procedure) -> str:
    tables = f"Tables:\n{_laid_out(tables_of(procedure))}" if tables_of(procedure) else ""
    steps = "\n".join(["Procedure:", *_lines(procedure.steps, "")])
    return "\n\n".join(filter(None, [procedure.description, tables, steps]))


def wording(steps_rule: str) -> str:
    """A digest of the words that every workflow's prompt has under this rule."""
    return digest(_RULES, steps_rule, _ANSWER)


def _lines(parts: tuple[Part, ...], indent: str) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Step):
            yield f"{indent}- [{part.name}] {part.instruction}"
            continue
        yield f"{indent}- {part.instruction.rstrip('.:')}:"
        yield from _lines(part.steps, indent + "    ")
        if isinstance(part, Branch) and part.otherwise:
            yield f"{indent}- Otherwise:"
            yield from _lines(part.otherwise, indent + "    ")


def _laid_out(values: Mapping[str, Value]) -> str:
    """JSON with a line for each name, and for each record in a list."""
    lines = []
    for name, value in values.items():
        text = to_json(value)
        if isinstance(value, list) and any(isinstance(element, Mapping) for element in value):
            text = "[\n" + ",\n".join(f"    {to_json(element)}" for element in value) + "\n  ]"
        lines.append(f"  {to_json(name)}: {text}")
    return "{\n" + ",\n".join(lines) + "\n}"
