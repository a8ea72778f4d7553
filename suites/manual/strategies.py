"""The ways of putting a manual before a model."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

from providers.messages import Message
from suites.base import Ask, Embedder, Generation, Growth, Item, Strategy, digest
from suites.errors import InputError
from suites.grading.answers import without_reasoning
from suites.manual import prompts
from suites.manual.attempt import ManualAttempt
from suites.manual.browsing.growth import browsing, excerpt_bytes
from suites.manual.browsing.ledger import RECORD, WITHDRAW, ConstraintLedger
from suites.manual.browsing.tools import LIST, OPEN, SEARCH, BoundTool, listing, opening, searching
from suites.manual.browsing.view import LAYOUT, ManualView
from suites.manual.replies import stated_answer
from suites.manual.sections import Manual
from suites.manual.settings import ManualSettings
from suites.measures import Scalar
from suites.strategies.single_call import ask_once

if TYPE_CHECKING:
    from suites.manual.browsing.search import Index

# About two million tokens. Each generation stores its prompt, so a longer one would only fill the disk.
MAX_WHOLE_CHARACTERS = 8_000_000

_MAX_STEPS = {"agentic_rag": 30, "react": 60, "ledger": 60, "harness": 120}
_BROWSING_SPECIALISTS = ("find", "audit")


class Strategies:
    """Makes the strategies of one sweep, which share one manual and one index."""

    def __init__(
        self,
        settings: ManualSettings,
        embedder: Callable[[], Embedder | None],
        manual: Callable[[], Manual],
        items: Callable[[], Iterable[Item]],
    ) -> None:
        self._settings = settings
        self._embedder = embedder
        self._manual = manual
        self._items = items

    def makers(self) -> Mapping[str, Callable[[], Strategy]]:
        return {
            "rag": self._rag,
            "agentic_rag": self._agentic_rag,
            "react": self._react,
            "harness": self._harness,
            "ledger": self._ledger,
            "oracle": self._oracle,
            "whole_manual": self._whole_manual,
        }

    @cached_property
    def _index(self) -> "Index":
        from suites.manual.browsing.search import Index

        return Index(self._manual(), self._embedder())

    def _search_identity(self) -> dict[str, Scalar]:
        from suites.manual.browsing.search import RANKING

        model = embedder.model if (embedder := self._embedder()) else None
        return {"search": RANKING, "suite.top_k": self._settings.top_k, "embeddings.model": model}

    def _of_turns(
        self,
        name: str,
        run: Callable[..., Awaitable[Generation]],
        identity: dict[str, Scalar],
        growth: Growth,
    ) -> Strategy:
        """`run` takes the manual and the most steps before the item."""
        steps = self._settings.max_steps or _MAX_STEPS[name]
        return Strategy(
            partial(run, self._manual(), steps), identity | {"suite.max_steps": steps}, steps, growth
        )

    def _rag(self) -> Strategy:
        run = partial(rag, self._manual(), self._index, self._settings.top_k)
        identity = {**_wording(prompts.WITH_TEXT, prompts.RETRIEVED), **self._search_identity()}
        # `plan` embeds nothing, so it cannot know which pages will be found.
        unknown = self._settings.top_k * excerpt_bytes(self._manual()) if self._embedder() else 0
        return Strategy(run, identity, max_calls=1, growth=Growth(once=unknown))

    def _agentic_rag(self) -> Strategy:
        top_k = self._settings.top_k
        run = partial(agent, partial(searching, self._index, top_k))
        identity = _wording(prompts.AGENT, SEARCH, OPEN) | self._search_identity()
        return self._of_turns("agentic_rag", run, identity, browsing(self._manual(), top_k=top_k))

    def _react(self) -> Strategy:
        wording = _wording(prompts.AGENT, LIST, OPEN)
        return self._of_turns("react", partial(agent, listing), wording, browsing(self._manual()))

    def _harness(self) -> Strategy:
        leading = (prompts.COORDINATOR, prompts.NEXT_BRIEF, prompts.REPORT, prompts.CONCLUDE)
        parts = (*leading, prompts.SPECIALIST, prompts.BRIEF, prompts.DUTIES, LIST, OPEN)
        # The first request has neither the specialists' words nor their tools.
        return self._of_turns(
            "harness", harness, _wording(*parts), browsing(self._manual(), once=len(repr(parts)))
        )

    def _ledger(self) -> Strategy:
        wording = _wording(prompts.AGENT, prompts.LEDGER, prompts.REFUSED, LIST, OPEN, RECORD, WITHDRAW)
        return self._of_turns("ledger", ledger, wording, browsing(self._manual(), with_ledger=True))

    def _oracle(self) -> Strategy:
        for item in self._items():
            if not item.data["sections"]:
                raise InputError(
                    f"oracle needs the sections of every case, and {item.item_id} has none. "
                    "List them in a column named sections, or set suite.columns.sections."
                )
        return Strategy(
            partial(oracle, self._manual()), _wording(prompts.WITH_TEXT, prompts.NEEDED), max_calls=1
        )

    def _whole_manual(self) -> Strategy:
        manual = self._manual()
        text = "\n\n".join(f"## {each.heading}\n{each.text}".rstrip() for each in manual.sections.values())
        if len(text) > MAX_WHOLE_CHARACTERS:
            raise InputError(
                f"The manual has {len(text):,} characters, and whole_manual sends at most "
                f"{MAX_WHOLE_CHARACTERS:,}. Choose another strategy."
            )
        return Strategy(partial(whole_manual, text), _wording(prompts.WITH_TEXT, prompts.WHOLE), max_calls=1)


def _wording(*parts: object) -> dict[str, Scalar]:
    return {"prompt": digest(LAYOUT, *map(repr, (prompts.TASK, prompts.ANSWER_FORMS, *parts)))}


async def rag(manual: Manual, index: "Index", top_k: int, item: Item, ask: Ask) -> Generation:
    view = ManualView(manual)
    excerpts = [view.excerpt(hit.section, hit.page) for hit in await index.search(item.data["case"], top_k)]
    return await ask_once(ask, prompts.with_text(item, prompts.RETRIEVED, excerpts), view.notes())


async def oracle(manual: Manual, item: Item, ask: Ask) -> Generation:
    view = ManualView(manual)
    needed = set(item.data["sections"])
    # In the manual's order, since the order of the path is part of the answer.
    excerpts = [view.whole(section) for section in manual.sections.values() if section.id in needed]
    return await ask_once(ask, prompts.with_text(item, prompts.NEEDED, excerpts), view.notes())


async def whole_manual(text: str, item: Item, ask: Ask) -> Generation:
    return await ask_once(ask, prompts.with_text(item, prompts.WHOLE, [text]), {"whole_manual": True})


async def agent(
    finding: Callable[[ManualView], BoundTool], manual: Manual, steps: int, item: Item, ask: Ask
) -> Generation:
    """`finding` makes the tool by which the model finds the sections to open."""
    attempt = ManualAttempt(manual, ask, steps)
    tools = [finding(attempt.view), opening(attempt.view)]
    reply = await attempt.converse(_opening_messages(item, prompts.AGENT.format(steps=steps)), tools)
    return attempt.generation(answered=reply is not None)


async def ledger(manual: Manual, steps: int, item: Item, ask: Ask) -> Generation:
    attempt = ManualAttempt(manual, ask, steps)
    constraints = ConstraintLedger(attempt.view, item.data["answer_type"])
    tools = [listing(attempt.view), opening(attempt.view), *constraints.tools()]
    messages = _opening_messages(item, prompts.AGENT.format(steps=steps) + prompts.LEDGER)
    refusals = 0
    while reply := await attempt.converse(messages, tools, constraints.shown):
        answer = stated_answer(Generation.of(reply), item.data["answer_type"])
        if answer is None or not (breaches := constraints.breaches(answer)):
            break
        refusals += 1
        refusal = prompts.REFUSED.format(breaches="\n".join(breaches))
        messages.append(Message("user", f"{refusal}\n\n{constraints.shown()}"))
    return attempt.generation(answered=reply is not None, ledger=constraints.lines(), refusals=refusals)


async def harness(manual: Manual, steps: int, item: Item, ask: Ask) -> Generation:
    attempt = ManualAttempt(manual, ask, steps)
    coordinator = [Message("system", prompts.COORDINATOR)]
    update = prompts.task(item)
    reports: list[str] = []
    for name, duty in prompts.DUTIES.items():
        coordinator.append(Message("user", f"{update}\n\n{prompts.NEXT_BRIEF.format(name=name, duty=duty)}"))
        if (brief := await attempt.converse(coordinator)) is None or attempt.cut_off:
            return attempt.generation(answered=False)
        handed = [prompts.task(item), *reports, prompts.BRIEF.format(brief=without_reasoning(brief.text))]
        specialist = [
            Message("system", prompts.SPECIALIST.format(name=name, duty=duty)),
            Message("user", "\n\n".join(handed)),
        ]
        browsing = [listing(attempt.view)] if name in _BROWSING_SPECIALISTS else []
        report = await attempt.converse(specialist, [*browsing, opening(attempt.view)])
        if report is None or attempt.cut_off:
            return attempt.generation(answered=False)
        update = prompts.REPORT.format(name=name, report=without_reasoning(report.text))
        reports.append(update)
    coordinator.append(Message("user", f"{update}\n\n{prompts.CONCLUDE}"))
    return attempt.generation(answered=await attempt.converse(coordinator) is not None)


def _opening_messages(item: Item, system: str) -> list[Message]:
    return [Message("system", system), Message("user", prompts.task(item))]
