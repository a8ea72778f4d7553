"""The contract between a benchmark and the rest of stepsweep."""

import hashlib
import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec

from providers.messages import FINISH_CONTEXT, FINISH_LENGTH, FINISH_LOOP, Reply, Request
from suites.by_length import ItemsByLength
from suites.coverage import Coverage
from suites.errors import InputError
from suites.item import Item as Item
from suites.measures import Measures, Scalar
from suites.prompting import Prompting
from suites.stepping import Stepper, StepValue
from suites.turns import Turn

SettingsT = TypeVar("SettingsT")
Ask = Callable[[Request], Awaitable[Reply]]


@dataclass(frozen=True, slots=True)
class Generation:
    """What a strategy made of one item. Tokens, cost and each turn are recorded by whoever ran it."""

    response: str
    reasoning: str | None = None
    finish_reason: str | None = "stop"
    notes: Mapping[str, Any] | None = None  # plain JSON that the strategy leaves for the grader
    # For the grader: each call, where there was more than one plain question and answer.
    turns: tuple[Turn, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, reply: Reply) -> "Generation":
        return cls(reply.text, reply.reasoning, reply.finish_reason)

    @property
    def cut_off(self) -> bool:
        return self.finish_reason in (FINISH_LENGTH, FINISH_LOOP, FINISH_CONTEXT)


@dataclass(frozen=True)
class Growth:
    """The most bytes by which a strategy's prompts can be longer than its first."""

    once: int = 0
    # In a conversation, what each turn adds besides the model's reply. None where no reply is sent back.
    each_turn: int | None = None
    reply_factor: int = 1  # the tokens that one token of a reply can add to later prompts


@dataclass(frozen=True)
class Strategy:
    """A way of asking. It is pickled for every worker, so `run` carries what it needs of the user's files."""

    run: Callable[[Item, Ask], Awaitable[Generation]]
    # Whatever shapes its requests, by config key. A run refuses to mix generations made under two values.
    identity: Mapping[str, Scalar] = field(default_factory=dict)
    # From these two, `plan` works out the most that a sweep can cost. None states no limit.
    max_calls: int | Callable[[Item], int] | None = None
    growth: Growth | None = None

    def most_calls(self, item: Item) -> int | None:
        return self.max_calls(item) if callable(self.max_calls) else self.max_calls


@dataclass(frozen=True)
class StepView:
    """One line of the table that sets a generation beside its reference."""

    instruction: str
    expected: str  # the true value, whatever the model did before; empty where the right path lacks the step
    given: str | None
    verdict: Literal["ok", "wrong", "missing", "aside"]  # the last is for a line that is not judged
    follows: str | None = None  # what the model's own earlier values lead to, where that is another value

    @classmethod
    def judged(cls, instruction: str, expected: str, given: str | None, is_right: bool) -> "StepView":
        """A step that has no given value is missing, and any other is right or wrong."""
        if given is None:
            return cls(instruction, expected, None, "missing")
        return cls(instruction, expected, given, "ok" if is_right else "wrong")


@dataclass(frozen=True)
class Imported:
    """A generation that was made elsewhere."""

    item: Item
    generation: Generation
    model: str
    strategy: str = "imported"
    input_tokens: int | None = None
    output_tokens: int | None = None
    error: str | None = None  # why the request failed, as a message or as the server's JSON
    prompt: str | None = None  # as the log gives it
    served_model: str | None = None
    # The log's other columns, such as a time. They tell apart two logs whose replies are equal.
    others: Mapping[str, Any] = field(default_factory=dict, compare=False)
    warning: str | None = None  # what the user should know of rows like this one
    unfit: str | None = None  # where it stands and why it cannot be read, if it only stands for such a row


@dataclass(frozen=True)
class Embedder:
    """Turns texts into vectors through the endpoint that the user configured."""

    model: str
    embed: Callable[[list[str]], Awaitable[list[list[float]]]]  # can be pickled


class Suite(ABC, Generic[SettingsT]):
    """A benchmark.

    Making one reads no file, and neither do `measures`, `scorer_version`, `grade` and `explain`: a stored run
    must open where the user's files are gone.
    """

    name: ClassVar[str]
    # A frozen dataclass of the `suite.*` keys. Fields of type Path are made absolute.
    settings_type: ClassVar[type]
    default_strategies: ClassVar[tuple[str, ...]]
    # A suite whose items can be taken step by step names its Stepper class here, and overrides `reference`.
    stepper_type: ClassVar[type[Stepper] | None] = None
    # The `suite.*` keys and values that `by_length` needs. The commands set them for the user.
    by_length_settings: ClassVar[tuple[tuple[str, str], ...]] = ()
    # A step is no harder in a long item than in a short one, so a pilot may use short ones.
    steps_are_alike: ClassVar[bool] = False
    # On the training split, the suite whose items it keeps clear of. See suites/split.py.
    evaluation: "Suite[Any] | None" = None

    def __init__(self, settings: SettingsT, embedder: Embedder | None = None) -> None:
        self.settings = settings
        self.embedder = embedder
        # False in a stored run whose `code_files` this user has not approved. None of them may then be run.
        self.may_run_code = True
        # False where its items are only counted and priced. It may then leave out axes that take time.
        self.needs_axes = True

    @property
    def module(self) -> str:
        """Where its code is, which has to reach the workers."""
        return type(self).__module__

    def code_files(self) -> Mapping[str, Path]:
        """The Python files that its settings name, by config key."""
        return {}

    @property
    @abstractmethod
    def measures(self) -> Measures: ...

    @property
    @abstractmethod
    def scorer_version(self) -> str:
        """Names the cached scores, so it changes with the grading code and with any setting that it reads."""

    @abstractmethod
    def identity(self) -> Mapping[str, Scalar]:
        """What decides the items and the prompt, by config key: not the grid's size, and files by digest."""

    def restated_identity(
        self, stored: Mapping[str, Any], settings: Mapping[str, Any], grids: Iterable[Sequence[Item]]
    ) -> Mapping[str, Any]:
        """The identity that an earlier release stored, as `identity` would state it for that run.

        `settings` are the run's `suite.*` keys, and `grids` the items of each of its files.
        """
        return stored

    @property
    def trial_setting(self) -> str | None:
        """An override that keeps a few of the items, all of which the full grid reuses."""
        return "suite.samples=1" if hasattr(self.settings, "samples") else None

    def cases_digest(self) -> str | None:
        """Changes with the user's list of cases. It is no part of `identity`, so a run's list may change."""
        return None

    @abstractmethod
    def items(self) -> Iterator[Item]: ...

    def items_following(self, earlier: Iterable[Item]) -> Iterator[Item]:
        """The items for a run that holds the `earlier` ones, so that a case which has moved keeps its id."""
        return self.items()

    def still_lists(self, item: Item) -> bool:
        """False for an earlier sweep's case that has since been changed or removed, whatever the grid."""
        return True

    def published_items(self) -> Iterator[Item]:
        """The items of the suite's paper that these settings could draw again. Training leaves them out."""
        return iter(())

    def item_count(self) -> int | None:
        """How many items there are, if the settings tell. A huge grid is then refused before it is drawn."""
        return None

    def by_length(self) -> ItemsByLength:
        """What `horizon` and `prescribe` choose from. A suite that can draw any length overrides this."""
        return ItemsByLength.of_grid(self.items())

    @abstractmethod
    def strategies(self) -> Mapping[str, Callable[[], Strategy]]:
        """A factory for each of its own strategies. Those in use are called once, outside any event loop."""

    @abstractmethod
    def grade(self, item: Item, generation: Generation) -> dict[str, Scalar]:
        """A value for each of `measures.scores`, for any text, in time linear in its length."""

    def content_key(self, item: Item) -> str:
        """A hash of the item's inputs and reference, without its id or wording. Runs are paired by it.

        A suite whose `data` holds any wording overrides this. Like `grade`, it reads no file.
        """
        return digest(item.dataset, msgspec.json.encode(item.data))

    def optional_steps(self, item: Item) -> Mapping[str, bool]:
        """Whether the item reaches each step that some items may not, by a name that people can read."""
        return {}

    def coverage(self, items: Iterable[Item]) -> Coverage:
        """How well those of its items test each step of the user's procedure, for `plan`."""
        return Coverage()

    def prompt_fields(self, item: Item) -> Mapping[str, str]:
        """What a user's template may name in braces, besides {prompt}."""
        return {}

    def needed_fields(self, used: Collection[str]) -> Collection[str]:
        """The fields that a template with `used`, and no {prompt}, needs to show the whole item."""
        return ()

    def prompting(self) -> Prompting:
        """The system prompt and template in the suite's own files. The `prompt.*` keys outrank them."""
        return Prompting()

    def explain(self, item: Item, generation: Generation) -> list[StepView]:
        return []

    def shown_notes(self, generation: Generation, prompt: str | None) -> Mapping[str, Any] | None:
        """The generation's notes, as the viewer shows them."""
        return generation.notes

    def misworked_steps(self, item: Item, generation: Generation) -> int:
        """How many right steps show the working of some other step. They lower the reward."""
        return 0

    def reference(self, item: Item) -> list[StepValue]:
        """The right value at each step, for judging what a model did. No strategy may use it."""
        raise InputError(f"The {self.name} suite cannot be taken step by step.")

    def record(self, item: Item) -> dict[str, Any]:
        """The item as `stepsweep datasets` writes it."""
        return {"id": item.item_id, "steps": item.steps, **item.axes, **item.data}

    def records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """The dataset and the `record` of each of `items`."""
        return ((item.dataset, self.record(item)) for item in self.items())

    def simulate(self, request: Request, faults: Mapping[str, Any], rng: random.Random) -> Reply | None:
        """A simulated model's reply, or None where the request is not one of this suite's."""
        return None

    def worked_reply(self, item: Item, request: Request) -> Reply | None:
        """A flawless reply to a request about the item, to train on."""
        return self.simulate(request, {}, seeded(item.item_id))

    def read_generations(self, path: Path) -> Iterator[Imported]:
        raise InputError(f"The {self.name} suite cannot import generations.")

    def logged_item(self, prompt: str, fields: Mapping[str, Any]) -> Item | None:
        """The item of a sample in another tool's log, if its prompt or its metadata's `fields` tell."""
        return None

    def outputs(self, item: Item) -> tuple[str, ...]:
        """The names of the answer's parts, where it has several. See `Measures.wrong_outputs`."""
        return ()


def digest(*parts: str | bytes) -> str:
    """A short hash of some content, the same on every machine and in every release."""
    hasher = hashlib.blake2b(digest_size=8)
    for part in parts:
        hasher.update(part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part)
        hasher.update(b"\0")
    return hasher.hexdigest()


def seeded(*parts: object) -> random.Random:
    """A random generator seeded by all the parts, so that neighbouring seeds give unrelated draws."""
    return random.Random(digest(*map(str, parts)))
