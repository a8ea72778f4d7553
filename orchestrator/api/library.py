"""A suite for use from other programs. It starts neither Ray nor Hydra, and sends nothing."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import msgspec

from orchestrator.config import suite_loading
from orchestrator.logs.reader import METADATA_KEY, SampleMetadata
from providers.messages import Reply, Request
from suites.base import Generation, Item, StepView, Strategy, Suite
from suites.errors import InputError, suggest
from suites.measures import Scalar
from suites.reward import reward
from suites.split import TRAIN_PREFIX, for_training, items_of_split
from suites.stepping import Stepper, StepValue
from suites.strategies.catalog import strategies_of
from suites.strategies.variants import Variant, make_strategy

# A reply's text, or a Generation where its reasoning came apart or the cap cut it off.
Response = str | Generation


class LoadedSuite:
    """Items, prompts and grading exactly as in a sweep, under one strategy that takes one call."""

    def __init__(self, suite: Suite[Any], strategy: str | None = None) -> None:
        self.suite = suite
        self.strategy = strategy or suite.default_strategies[0]
        if self.strategy not in (names := strategies_of(suite)):
            raise InputError(f"The {suite.name} suite has no strategy {strategy}. {suggest(strategy, names)}")
        self._strategy: Strategy = make_strategy(suite, self.strategy, Variant())

    @property
    def headline(self) -> str:
        """The score of `grade` that accuracy means."""
        return self.suite.measures.headline

    def items(self) -> list[Item]:
        return items_of_split(self.suite)

    def training_items(self) -> list[Item]:
        """The same grid drawn from another seed, less any item that evaluation or the suite's paper has."""
        return self._training.items()

    @cached_property
    def _training(self) -> "LoadedSuite":
        return LoadedSuite(for_training(self.suite), self.strategy)

    @cached_property
    def _is_drawn(self) -> bool:
        return hasattr(self.suite.settings, "seed") and not self.suite.cases_digest()

    def messages(self, item: Item) -> list[dict[str, str]]:
        """The request as a chat, with any system prompt."""
        request, _ = self._exchange(item, Generation(""))
        return [{"role": message.role, "content": message.content} for message in request.messages]

    def prompt(self, item: Item) -> str:
        """The request as one text."""
        return "\n\n".join(message["content"] for message in self.messages(item))

    def grade(self, item: Item, response: Response) -> dict[str, Scalar]:
        return self.suite.grade(item, self._generation(item, response))

    def explain(self, item: Item, response: Response) -> list[StepView]:
        return self.suite.explain(item, self._generation(item, response))

    def reward(self, item: Item, response: Response) -> float:
        return reward(self.suite, item, self._generation(item, response))

    def metadata(self, item: Item) -> dict[str, str]:
        """Logged beside a reply by another tool, it lets `stepsweep import` find the item again."""
        notes = self._generation(item, "").notes
        record = SampleMetadata(self.suite.name, self.strategy, item, notes)
        return {METADATA_KEY: msgspec.json.encode(record).decode()}

    @staticmethod
    def item_of(metadata: Mapping[str, Any]) -> Item:
        return msgspec.json.decode(metadata[METADATA_KEY], type=SampleMetadata).item

    def stepper(self, item: Item) -> Stepper:
        if self.suite.stepper_type is None:
            raise InputError(f"The {self.suite.name} suite's items cannot be taken step by step.")
        return self.suite.stepper_type(item)

    def reference(self, item: Item) -> list[StepValue]:
        return self.suite.reference(item)

    def _generation(self, item: Item, response: Response) -> Generation:
        """The strategy makes it, since it may leave notes that the grader reads."""
        return self._exchange(item, Generation(response) if isinstance(response, str) else response)[1]

    def _exchange(self, item: Item, given: Generation) -> tuple[Request, Generation]:
        # A seed can shape more than the items: training items have a generated manual of their own.
        is_training = item.item_id.startswith(TRAIN_PREFIX) and self._is_drawn
        strategy = (self._training if is_training else self)._strategy
        asked: list[Request] = []
        refusal = InputError(
            f"The strategy {self.strategy} needs more than one plain call. Run it in a sweep."
        )

        async def ask(request: Request) -> Reply:
            if asked or request.tools or request.schema or (strategy.most_calls(item) or 1) > 1:
                raise refusal
            asked.append(request)
            return Reply(given.response, given.reasoning, given.finish_reason or "stop")

        # `ask` never waits, so the strategy needs no event loop, and works inside the caller's.
        running = strategy.run(item, ask).__await__()
        try:
            next(running)
        except StopIteration as finished:
            return asked[0], finished.value
        running.close()
        raise refusal


def load_suite(name: str, strategy: str | None = None, **settings: Any) -> LoadedSuite:
    """`name` is a suite's, or a class as `module:Class`. `settings` are its `suite.*` keys."""
    keys = {key: _plain(value) for key, value in settings.items()}
    return LoadedSuite(suite_loading.load_suite({**keys, "factory": name}), strategy)


def _plain(value: object) -> object:
    """As the value would come from a config file."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return list(value) if isinstance(value, tuple | range | Iterator) else value
