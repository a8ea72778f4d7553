"""The `constrained` strategy: the server's structured output forces one value for each step."""

import json
from dataclasses import replace
from typing import Any

from providers.messages import Request, UnsupportedFeature
from suites.arithmetic.procedure import FIRST_RESULT
from suites.arithmetic.prompts import ROLE, Prompt
from suites.base import Ask, Generation, Item, Strategy, digest
from suites.grading.answers import without_reasoning
from suites.grading.objects import object_in

ANSWER_KEY = "answer"

# Text, since a value may be undefined, and some servers allow only a few unions in a schema.
_VALUE = {"type": "string", "pattern": r"^(-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?|undefined)$"}
_PROMPT = Prompt.ours(
    ROLE,
    "Reply with one JSON object. Give each step's variable as a key, in order, and last the returned value "
    f'under the key "{ANSWER_KEY}". Write every value as a decimal number in a string, or as the word '
    "undefined where it depends on a division by zero.",
)


def make() -> Strategy:
    return Strategy(_run, {"prompt": digest(_PROMPT.digest, json.dumps(_schema(1)))}, max_calls=1)


def _schema(steps: int) -> dict[str, Any]:
    keys = [*(f"S{variable}" for variable in range(FIRST_RESULT, FIRST_RESULT + steps)), ANSWER_KEY]
    properties = dict.fromkeys(keys, _VALUE)
    return {"type": "object", "properties": properties, "required": keys, "additionalProperties": False}


async def _run(item: Item, ask: Ask) -> Generation:
    schema = _schema(item.steps)
    reply = await ask(replace(Request.of(_PROMPT.render(item)), schema=schema))
    generation = Generation.of(reply)
    values = object_in(without_reasoning(reply.text)) or {}
    if values.keys() == schema["properties"].keys() and all(isinstance(v, str) for v in values.values()):
        # Both scorings look for a tag, so the model's own answer is repeated in one.
        return replace(generation, response=f"{reply.text}\n<answer>{values[ANSWER_KEY]}</answer>")
    if generation.cut_off:
        return generation
    # The reply has the schema's keys, or it would not have come this far, but its values do not fit.
    raise UnsupportedFeature(
        "The server did not hold the reply to its JSON schema, so the constrained strategy cannot run. "
        "Use a server with structured output, such as vLLM, llama.cpp or Ollama, or drop the strategy."
    )
