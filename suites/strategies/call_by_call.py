"""The contract of a suite whose steps are tool calls, for `stepwise`, `prescribe` and `probe`.

A `Stepper` will not do for it: a call has effects, so it cannot be asked for again once it is made, and more
than one call may be right.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from providers.messages import Message, Reply, Request
from suites.base import Generation, Item, StepView, Strategy, Suite


class Probed(Protocol):
    """One step at which a generation went wrong."""

    @property
    def kind(self) -> str: ...

    @property
    def corruptible(self) -> list[int]: ...

    def request(self, condition: str, question: Sequence[Message], own_text: str | None) -> Request: ...

    def view(self, reply: Reply) -> StepView: ...


class CallByCall(ABC):
    """A suite inherits this beside `Suite`."""

    # A digest of the words that its probes add.
    probe_wording: str

    @abstractmethod
    def voting(self, settings: Any) -> Strategy:
        """`stepwise`, under those `StepwiseSettings`."""

    @abstractmethod
    def piloting(self, settings: Any) -> Strategy:
        """The pilot of `prescribe`, under the same."""

    @abstractmethod
    def history(self, item: Item, generation: Generation) -> str:
        """What came before the first wrong action, as text that `probed` reads."""

    @abstractmethod
    def probed(self, item: Item, number: int, history: str | None) -> Probed: ...


def has_steps(suite: Suite[Any]) -> bool:
    """Whether its items can be taken step by step, under either contract."""
    return suite.stepper_type is not None or isinstance(suite, CallByCall)
