"""The contract of a suite whose procedure can be carried out in production, on inputs that are no item's."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from suites.base import Generation, Item, Strategy
from suites.strategies.stepwise import StepwiseSettings

# Is given a tool's name and arguments, really calls it, and returns its result as text or as plain JSON.
CallTool = Callable[[str, dict[str, Any]], Awaitable[Any]]


class RunLive(ABC):
    """A suite inherits this beside `Suite`. Nothing here works out what the right answer is."""

    @abstractmethod
    def file_digest(self) -> str:
        """Its identity's `suite.path`, found without running any code of the user's."""

    @abstractmethod
    def live_item(self, inputs: Mapping[str, Any], steps: int) -> Item:
        """`steps` is the length at which the strategy was confirmed."""

    @abstractmethod
    def live_strategy(self, settings: StepwiseSettings | None, tools: CallTool | None) -> Strategy:
        """The vote under those settings, or without them the plain strategy."""

    @abstractmethod
    def live_answer(self, item: Item, generation: Generation) -> Any:
        """The answer that grading would read, or None if it gives none."""
