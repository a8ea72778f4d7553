"""What the chosen strategies need of any model's server."""

import json
from dataclasses import dataclass

from orchestrator.planning.estimates.demands import Demands
from providers.messages import Request

_LONGEST_SAMPLE = 2000  # tokens


@dataclass(frozen=True)
class Needs:
    tools: tuple[str, ...] = ()  # the strategies that offer any
    schemas: tuple[str, ...] = ()
    largest_schema: Request | None = None
    sample: Request | None = None  # a short item, with no tools or schema
    window: int = 0  # tokens of the longest prompt with a flawless reply, on the high side

    @classmethod
    def of(cls, demands: Demands, strategies: tuple[str, ...]) -> "Needs":
        ends = dict.fromkeys((demands.lengths[0], demands.lengths[-1]))
        made = {name: [call for steps in ends for call in demands.calls(name, steps)] for name in strategies}
        calls = [call for each in made.values() for call in each]
        with_schema = [call.request for call in calls if call.request.schema is not None]
        openings = [each[0] for each in made.values() if each and each[0].prompt_tokens <= _LONGEST_SAMPLE]
        shortest = min(openings, key=lambda call: call.prompt_tokens, default=None)
        return cls(
            tools=tuple(name for name in made if any(call.request.tools for call in made[name])),
            schemas=tuple(name for name in made if any(call.request.schema for call in made[name])),
            largest_schema=max(with_schema, key=lambda each: len(json.dumps(each.schema)), default=None),
            sample=Request(shortest.request.messages) if shortest else None,
            window=max((call.prompt_tokens + call.reply_tokens for call in calls), default=0),
        )
