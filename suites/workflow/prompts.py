"""A workflow in words. The model sees its instructions, tables and inputs, and never its expressions."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from suites.base import Item, digest
from suites.stepping import StepValue
from suites.workflow_language.procedure import (
    Branch,
    ElseIf,
    Helper,
    Part,
    Procedure,
    Step,
    Stop,
    decoded,
    tables_of,
)
from suites.workflow_language.values import Inputs, Value, from_json, to_json
from suites.workflow_language.wording import about_inputs, in_words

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
_LEFT_OUT = "(not given)"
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
    question = _question(procedure, from_json(item.data["inputs"]))
    return f"{question}\n\n{steps_rule} {_answer_rule(procedure)}"


def fields(item: Item) -> dict[str, str]:
    """What a user's template may name. An input wins over a field of ours that has its name."""
    procedure, inputs = decoded(item.data["procedure"]), from_json(item.data["inputs"])
    ours = {
        "procedure": _described(procedure) + _excerpts(procedure),
        "inputs": _laid_out(inputs),
        "answer_format": f"{SHOW_STEPS} {_answer_rule(procedure)}",
    }
    ours |= {each.name: each.laid_out() for each in procedure.lookups}
    # An input that is left out has a note.
    ours |= {name: _LEFT_OUT for name, _ in procedure.input_notes if "." not in name}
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


def next_steps(procedure: Procedure, inputs: Inputs, known: Sequence[StepValue], count: int) -> str:
    lines = "\n".join(f"{label} = {value}" for label, value in known) or "(none yet: start at the first step)"
    asking = NEXT_STEPS.format(known=lines, count=count)
    return _question(procedure, inputs) + asking


def _question(procedure: Procedure, inputs: Inputs) -> str:
    return f"{opening(procedure)}{_excerpts(procedure)}{INPUTS_HEADING}{_laid_out(inputs)}"


def _excerpts(procedure: Procedure) -> str:
    """They differ by item, and so follow all that a server can cache."""
    return "".join(f"\n\n{each.laid_out()}" for each in procedure.lookups if not each.is_shown_whole)


def opening(procedure: Procedure) -> str:
    """The part that is the same for every item."""
    return f"{_RULES}\n\n{_described(procedure)}"


@lru_cache(maxsize=16)
def _described(procedure: Procedure) -> str:
    tables = f"Tables:\n{_laid_out(tables_of(procedure))}" if tables_of(procedure) else ""
    steps = "\n".join(["Procedure:", *_lines(procedure.steps, "")])
    whole = [each.laid_out() for each in procedure.lookups if each.is_shown_whole]
    notes = about_inputs(procedure.input_notes)
    return "\n\n".join(filter(None, [procedure.description, notes, tables, *whole, steps]))


def wording(steps_rule: str) -> str:
    """A digest of the words that every workflow's prompt has under this rule."""
    return digest(_RULES, steps_rule, _ANSWER)


def _lines(parts: tuple[Part, ...], indent: str) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Step):
            yield f"{indent}- [{part.name}] {part.instruction}"
        elif isinstance(part, Helper | Stop):
            if part.instruction:
                yield f"{indent}- {in_words(part)}"
        else:
            yield from _group(in_words(part), part.steps, indent)
        if isinstance(part, Branch) and part.otherwise:
            if isinstance(part.otherwise[0], ElseIf):
                yield from _lines(part.otherwise, indent)
            elif len(lines := _group("Otherwise", part.otherwise, indent)) > 1:
                yield from lines


def _group(heading: str, parts: tuple[Part, ...], indent: str) -> list[str]:
    """Where it holds only helpers that the model is not told of, the heading says it all."""
    lines = list(_lines(parts, indent + "    "))
    return [f"{indent}- {heading.rstrip('.:')}{':' if lines else '.'}", *lines]


def _laid_out(values: Mapping[str, Value]) -> str:
    """JSON with a line for each name, and for each record in a list."""
    lines = []
    for name, value in values.items():
        text = to_json(value)
        if isinstance(value, list) and any(isinstance(element, Mapping) for element in value):
            text = "[\n" + ",\n".join(f"    {to_json(element)}" for element in value) + "\n  ]"
        lines.append(f"  {to_json(name)}: {text}")
    return "{\n" + ",\n".join(lines) + "\n}"
