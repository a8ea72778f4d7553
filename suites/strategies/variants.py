"""A strategy under a user's own prompts, temperature or reasoning effort."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from providers.messages import Message, Reply, Request
from suites.base import Ask, Generation, Item, Strategy, Suite, digest
from suites.measures import Scalar
from suites.prompting import Prompting, Template
from suites.strategies.catalog import strategies_of
from suites.strategies.stepwise import StepwiseSettings

# Between a strategy's name and its variant's settings, as in trace@temperature=0.7.
VARIANT_MARK = "@"


@dataclass(frozen=True)
class Variant:
    prompting: Prompting = field(default_factory=Prompting)
    temperature: float | None = None
    reasoning_effort: str | None = None

    def identity(self) -> dict[str, Scalar]:
        system, template = self.prompting.system, self.prompting.template
        settings: dict[str, Scalar] = {
            "prompt.system": digest(system.text) if system else None,
            "prompt.template": digest(template.text) if template else None,
            "temperature": self.temperature,
            "reasoning_effort": self.reasoning_effort,
        }
        return {key: value for key, value in settings.items() if value is not None}


def takes_template(suite: Suite[Any], strategy: str, template: Template | None) -> bool:
    """Other strategies are defined by their wording, so a template may wrap it but not replace it."""
    return template is None or not template.replaces_wording or strategy == suite.default_strategies[0]


def make_strategy(
    suite: Suite[Any], name: str, variant: Variant, stepwise: StepwiseSettings | None = None
) -> Strategy:
    """The suite's strategy of that name, under the suite's own prompts and then the variant's settings."""
    return with_variant(suite, name, strategies_of(suite, stepwise)[name](), variant)


def with_variant(suite: Suite[Any], name: str, strategy: Strategy, variant: Variant) -> Strategy:
    own = suite.prompting()
    if not takes_template(suite, name, own.template):
        own = replace(own, template=None)
    variant = replace(variant, prompting=own.under(variant.prompting))
    if variant == Variant():
        return strategy
    if template := variant.prompting.template:
        template.check(suite.prompt_fields(next(suite.items())), suite.needed_fields(template.names))
    identity = {**strategy.identity, **variant.identity()}
    return replace(strategy, run=partial(_run, strategy, variant, suite), identity=identity)


async def _run(strategy: Strategy, variant: Variant, suite: Suite[Any], item: Item, ask: Ask) -> Generation:
    fields = suite.prompt_fields(item)
    first: Message | None = None

    async def ask_with_variant(request: Request) -> Reply:
        nonlocal first
        # Later turns of a conversation repeat its question. A fresh request has a new one, which comes last.
        asked = [message for message in request.messages if message.role == "user"]
        question = first if first in asked else next(reversed(asked), None)
        first = first or question
        request = variant.prompting.applied(request, question, fields)
        if variant.temperature is not None:
            request = replace(request, temperature=variant.temperature)
        if variant.reasoning_effort is not None:
            request = replace(request, reasoning_effort=variant.reasoning_effort)
        return await ask(request)

    return await strategy.run(item, ask_with_variant)
