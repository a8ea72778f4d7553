"""The strategies of `prescribe`, each made from the name that its rows have."""

from dataclasses import replace
from typing import Any

from suites.base import Strategy, Suite
from suites.strategies import pilot, stepwise
from suites.strategies.stepwise import StepwiseSettings
from suites.strategies.variants import VARIANT_MARK, Variant, takes_template, with_variant


def setting_of(strategy: str) -> tuple[int, int]:
    """The chunk size and the lead in a strategy's name."""
    size, _, votes = strategy.partition("chunk_steps=")[2].partition(",votes=")
    return int(size), int(votes or 1)


def settings_for(name: str, usual: StepwiseSettings) -> StepwiseSettings | None:
    """The settings of the pilot or the vote of that name. None for a plain strategy."""
    if VARIANT_MARK not in name:
        return None
    chunk_steps, votes = setting_of(name)
    return replace(usual, chunk_steps=chunk_steps, votes=votes)


def strategy_named(suite: Suite[Any], name: str, usual: StepwiseSettings, variant: Variant) -> Strategy:
    """The suite's plain strategy, a pilot or a vote, under the run's prompts."""
    if (settings := settings_for(name, usual)) is None:
        return with_prompts(suite, name, suite.strategies()[name](), variant)
    make = pilot.make if name.startswith(pilot.NAME) else stepwise.make
    return with_prompts(suite, name, make(suite, settings), variant)


def with_prompts(suite: Suite[Any], name: str, strategy: Strategy, variant: Variant) -> Strategy:
    """A template that replaces the plain strategy's wording is left out of the others."""
    if not takes_template(suite, name, variant.prompting.template):
        variant = replace(variant, prompting=replace(variant.prompting, template=None))
    return with_variant(suite, name, strategy, variant)
