"""The ways of putting a manual before a model."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from providers.messages import Message
from suites.base import Ask, Generation, Growth, Item, Strategy, digest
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
from suites.measures import Scalar
from suites.strategies.single_call import ask_once

if TYPE_CHECKING:
    from suites.manual.browsing.search import Index
    from suites.manual.suite import ManualSuite

# About two million tokens. Each generation stores its prompt, so a longer one would only fill the disk.
MAX_WHOLE_CHARACTERS = 8_000_000

_BROWSING_SPECIALISTS = ("find", "audit")


def _rag(suite: "ManualSuite") -> Strategy:
    run = partial(rag, suite.manual, suite.index, suite.settings.top_k)
    identity = _wording(prompts.WITH_TEXT, prompts.RETRIEVED) | _search_identity(suite)
    # `plan` embeds nothing, so it cannot know which pages will be found.
    unknown = suite.settings.top_k * excerpt_bytes(suite.manual) if suite.embedder else 0
    return Strategy(run, identity, max_calls=1, growth=Growth(once=unknown))


def _agentic_rag(suite: "ManualSuite") -> Strategy:
    top_k = suite.settings.top_k
    run = partial(agent, partial(searching, suite.index, top_k))
    identity = _wording(prompts.AGENT, SEARCH, OPEN) | _search_identity(suite)
    return _of_turns(suite, run, identity, browsing(suite.manual, top_k=top_k), usual_steps=30)


def _react(suite: "ManualSuite") -> Strategy:
    wording = _wording(prompts.AGENT, LIST, OPEN)
    return _of_turns(suite, partial(agent, listing), wording, browsing(suite.manual), usual_steps=60)


def _harness(suite: "ManualSuite") -> Strategy:
    leading = (prompts.COORDINATOR, prompts.NEXT_BRIEF, prompts.REPORT, prompts.CONCLUDE)
    parts = (*leading, prompts.SPECIALIST, prompts.BRIEF, prompts.DUTIES, LIST, OPEN)
    # The first request has neither the specialists' words nor their tools.
    growth = browsing(suite.manual, once=len(repr(parts)))
    return _of_turns(suite, harness, _wording(*parts), growth, usual_steps=120)


def _ledger(suite: "ManualSuite") -> Strategy:
    wording = _wording(prompts.AGENT, prompts.LEDGER, prompts.REFUSED, LIST, OPEN, RECORD, WITHDRAW)
    return _of_turns(suite, ledger, wording, browsing(suite.manual, with_ledger=True), usual_steps=60)


def _oracle(suite: "ManualSuite") -> Strategy:
    for item in suite.items():
        if not item.data["sections"]:
            raise InputError(
                f"oracle needs the sections of every case, and {item.item_id} has none. "
                "List them in a column named sections, or set suite.columns.sections."
            )
    return Strategy(partial(oracle, suite.manual), _wording(prompts.WITH_TEXT, prompts.NEEDED), max_calls=1)


def _whole_manual(suite: "ManualSuite") -> Strategy:
    text = "\n\n".join(f"## {each.heading}\n{each.text}".rstrip() for each in suite.manual.sections.values())
    if len(text) > MAX_WHOLE_CHARACTERS:
        raise InputError(
            f"The manual has {len(text):,} characters, and whole_manual sends at most "
            f"{MAX_WHOLE_CHARACTERS:,}. Choose another strategy."
        )
    return Strategy(partial(whole_manual, text), _wording(prompts.WITH_TEXT, prompts.WHOLE), max_calls=1)


MAKERS = {
    "rag": _rag,
    "agentic_rag": _agentic_rag,
    "react": _react,
    "harness": _harness,
    "ledger": _ledger,
    "oracle": _oracle,
    "whole_manual": _whole_manual,
}


def _of_turns(
    suite: "ManualSuite",
    run: Callable[..., Awaitable[Generation]],
    identity: dict[str, Scalar],
    growth: Growth,
    usual_steps: int,
) -> Strategy:
    """A strategy of several turns. `run` takes the manual and the most steps before the item."""
    steps = suite.settings.max_steps or usual_steps
    return Strategy(partial(run, suite.manual, steps), identity | {"suite.max_steps": steps}, steps, growth)


def _search_identity(suite: "ManualSuite") -> dict[str, Scalar]:
    model = suite.embedder.model if suite.embedder else None
    return {"search": suite.index.RANKING, "suite.top_k": suite.settings.top_k, "embeddings.model": model}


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
