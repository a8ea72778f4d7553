"""What a model is asked: our wording, or the authors' from their prompts.json."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from string import Formatter

from suites.arithmetic.procedure import Value
from suites.base import Item, digest
from suites.errors import InputError
from suites.files.text import read_text

# An echo of this text must hold no answer, under either scoring: so no example number and no filled tag.
ROLE = (
    "You are a deterministic executor. Take the steps in order, keep exact state, and do not skip or "
    "simplify any. Keep at least 8 significant digits. If the result depends on a division by zero, "
    "answer undefined."
)
SHOW_STEPS = "For each step, write one line with the variable, its calculation and its value."
HIDE_STEPS = "Write no working and no explanation."
GIVE_ANSWER = "End with the final number inside <answer></answer> tags."
# Without a form whose steps have tags of their own, small models copy the procedure and write no answer tag.
_TRACE_FORM = """\
Write the value of each variable inside <steps></steps> tags, then the final number inside \
<answer></answer> tags:
<steps>
Step 1: S3 = S1 + S2 = number + number = value
Step 2: S4 = ...
...
</steps>
<answer>number</answer>
Start your reply with <steps>."""
# The request of the step-by-step contract.
NEXT_STEPS = """\
Carry out the steps below on the known values, in order. Keep at least 8 significant digits. Reply with one \
line for each step and nothing else, in this form:
Step n: Sk = Si + Sj = number + number = value

Known values:
{known}

{steps}"""

NUMBER = r"-?\d{1,4000}(?:\.\d{1,4000})?(?:[eE][-+]?\d{1,9})?"
# The inputs, as `inputs_line` or another's prompt states them.
INPUTS = re.compile(rf"\bx ?[=:] ?({NUMBER})(?:,?\s+|,| and )y ?[=:] ?({NUMBER})")

_MODES = {"trace": "reasoning", "answer_only": "no_reasoning"}
_MODE_FIELDS = ("behavior", "output_rules")
_ITEM_FIELDS = ("algo", "x", "y")
_MAX_FILE_BYTES = 1_000_000


def inputs_line(x: Value | str, y: Value | str) -> str:
    return f"x = {x}, y = {y}"


@dataclass(frozen=True)
class Prompt:
    template: str  # for str.format, with {algo}, {x} and {y}

    @classmethod
    def ours(cls, *instructions: str) -> "Prompt":
        """The instructions, the procedure, and last the inputs."""
        return cls("\n\n".join((_escaped("\n".join(instructions)), "{algo}", inputs_line("{x}", "{y}"))))

    @property
    def digest(self) -> str:
        return digest(self.template)

    def render(self, item: Item) -> str:
        return self.template.format(algo=item.data["algorithm"], x=item.data["x"], y=item.data["y"])


def load_prompts(path: Path | None) -> dict[str, Prompt]:
    """The prompts of `trace` and `answer_only`: ours, or those of the authors' file at `path`."""
    if path is None:
        return {
            "trace": Prompt.ours(ROLE, _TRACE_FORM),
            "answer_only": Prompt.ours(ROLE, HIDE_STEPS, GIVE_ANSWER),
        }
    text = read_text(path, _MAX_FILE_BYTES)
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: this is not a prompts.json. Give the authors' file.") from None
    return {strategy: _authors_prompt(path, document, mode) for strategy, mode in _MODES.items()}


def _authors_prompt(path: Path, document: object, mode: str) -> Prompt:
    fillings = {name: _escaped(_text_at(path, document, "modes", mode, name)) for name in _MODE_FIELDS}
    fillings |= {name: f"{{{name}}}" for name in _ITEM_FIELDS}
    base = _text_at(path, document, "base")
    try:
        parts = list(Formatter().parse(base))
    except ValueError:
        raise InputError(f"{path}: `base` has an unmatched brace. Write a literal one twice.") from None
    for _, name, spec, conversion in parts:
        if name is not None and (name not in fillings or spec or conversion):
            valid = ", ".join(f"{{{each}}}" for each in fillings)
            raise InputError(
                f"{path}: `base` cannot fill {{{name}}}. It may use only {valid}, with no format."
            )
    for name in _ITEM_FIELDS:
        if all(name != used for _, used, _, _ in parts):
            raise InputError(
                f"{path}: `base` lacks {{{name}}}, so the model would not see the whole item. Add it."
            )
    return Prompt("".join(_escaped(text) + (fillings[name] if name else "") for text, name, _, _ in parts))


def _text_at(path: Path, document: object, *keys: str) -> str:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    if not isinstance(document, str):
        raise InputError(
            f"{path}: `{'.'.join(keys)}` is missing or is not text. Give the authors' prompts.json."
        )
    return document


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
