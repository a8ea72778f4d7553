"""Preference pairs and labels for each step, from the first errors of a run on the training split."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import polars as pl

from orchestrator.config.resolve import resolve_strategies
from orchestrator.planning.estimates.dry_run import opening_requests
from orchestrator.runs.run import StoredRun
from orchestrator.store.items import items_of
from orchestrator.store.rows import OK, TEXT_COLUMNS, generation_of
from orchestrator.training.chats import Record, chat, origin, tools_column
from orchestrator.training.worked import has_full_marks, play_flawlessly
from providers.messages import Reply
from suites.base import Generation, Item, Strategy, Suite
from suites.errors import InputError
from suites.grading.answers import whole_text
from suites.locating import locate
from suites.strategies.variants import VARIANT_MARK, Variant, make_strategy

# The keys of a sweep that shape a strategy's requests.
_STRATEGY_KEYS = ("prompt", "variants", "stepwise")


@dataclass(frozen=True)
class Attempt:
    """A stored generation, with the strategy that made it."""

    item: Item
    generation: Generation
    strategy: Strategy
    origin: Record


def attempts(run: StoredRun, errors_only: bool) -> Iterator[Attempt]:
    """The run's generations, less any that the server may be to blame for."""
    rows = run.scored(["doubt"]).filter(pl.col("doubt").is_null(), status=OK)
    if errors_only:
        rows = rows.filter(pl.col("first_error_step").is_not_null())
    table = run.items()
    items = dict(zip(table["item_key"], items_of(table.to_arrow()), strict=True))
    strategy_of = cache(lambda model, name: _stored_strategy(run, model, name))
    for row in run.each_with_text(rows, TEXT_COLUMNS):
        item, model, name = items[row["item_key"]], row["model"], row["strategy"]
        source = origin(item, name) | {"model": model}
        yield Attempt(item, generation_of(row), strategy_of(model, name), source)


async def pair_rows(suite: Suite[Any], attempt: Attempt) -> list[Record]:
    """The reply that holds the first error, against a flawless one to the same request.

    That reply is the one before which flawless replies still get full marks, and after which they do not.
    """
    item, generation = attempt.item, attempt.generation
    own = [turn.reply() for turn in generation.turns] or [
        Reply(generation.response, generation.reasoning, generation.finish_reason or "stop")
    ]
    spared, spoiled = 0, len(own)
    while spoiled - spared > 1:
        middle = (spared + spoiled) // 2
        _, mended = await play_flawlessly(suite, item, attempt.strategy, own[:middle])
        spared, spoiled = (middle, spoiled) if has_full_marks(suite, item, mended) else (spared, middle)
    calls, mended = await play_flawlessly(suite, item, attempt.strategy, own[:spared])
    _, replayed = await play_flawlessly(suite, item, attempt.strategy, own[:spoiled])
    wrong = own[spared]
    is_error = replayed and suite.grade(item, replayed)["first_error_step"] is not None
    # A reply that was cut off would teach where the cap lay, and reasoning that came apart is not exported.
    is_whole = not (Generation.of(wrong).cut_off or wrong.reasoning) and (wrong.text or wrong.tool_calls)
    if not (is_error and is_whole and has_full_marks(suite, item, mended) and (right := calls[spared].reply)):
        return []
    request = calls[spared].request
    return [
        {
            "prompt": chat(request.messages),
            "chosen": chat([right.as_message()]),
            "rejected": chat([wrong.as_message()]),
            **tools_column(request.tools),
            **attempt.origin,
        }
    ]


async def label_rows(suite: Suite[Any], attempt: Attempt) -> list[Record]:
    """Each step up to the first wrong one, or every step of a generation with full marks."""
    item, generation = attempt.item, attempt.generation
    views = suite.explain(item, generation)
    judged = [at for at, view in enumerate(views) if view.verdict != "aside"]
    if not has_full_marks(suite, item, generation):
        first = next((at for at in judged if views[at].verdict != "ok"), None)
        # A step that is missing has no text to label.
        if first is None or views[first].verdict != "wrong":
            return []
        judged = [at for at in judged if at <= first]
    # Where a strategy asks a few steps at a time, none of its requests holds the whole task.
    strategy = attempt.strategy
    if generation.turns and suite.stepper_type:
        strategy = make_strategy(suite, suite.default_strategies[0], Variant())
    request = (await opening_requests(strategy, item))[0]
    text, steps = whole_text(generation), []
    for at in judged:
        place = locate(suite, item, generation, at)
        steps.append(text[place.start : place.end].strip() if place else views[at].given)
    if not (steps and all(steps)):
        return []
    return [
        {
            "prompt": "\n\n".join(message.content for message in request.messages),
            "completions": steps,
            "labels": [views[at].verdict == "ok" for at in judged],
            **attempt.origin,
        }
    ]


def _stored_strategy(run: StoredRun, model: str, name: str) -> Strategy:
    """The strategy as that model's sweep made it."""
    entry = run.manifest.models[model]
    source = entry.source | entry.grids.get(name, {})
    keys = {key: source[key] for key in _STRATEGY_KEYS if key in source}
    keys["strategies"] = [name.partition(VARIANT_MARK)[0]]
    strategy = resolve_strategies(keys, run.suite).get(name)
    if strategy is None or dict(strategy.identity) != run.manifest.strategies.get(name):
        raise InputError(
            f"The requests of {model} under {name} cannot be made again. Use the run of its own sweep, with "
            "the prompts and files that it had."
        )
    return strategy
