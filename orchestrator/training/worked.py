"""Flawless worked replies, for supervised training."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orchestrator.planning.estimates.dry_run import DryCall, play
from orchestrator.training.chats import Record, chat, origin, tools_column
from providers.messages import Message, Reply, Request, Tool
from suites.base import Generation, Item, Strategy, Suite


@dataclass
class _Conversation:
    tools: tuple[Tool, ...]
    prompt: tuple[Message, ...]
    messages: tuple[Message, ...] = ()  # the prompt, and all that followed it


async def worked_rows(suite: Suite[Any], item: Item, name: str, strategy: Strategy) -> list[Record]:
    """A row for each conversation that the strategy has on the item, or none if they lack full marks."""
    calls, generation = await play_flawlessly(suite, item, strategy)
    if not has_full_marks(suite, item, generation):
        return []
    return [
        {
            "prompt": chat(each.prompt),
            "completion": chat(each.messages[len(each.prompt) :]),
            **tools_column(each.tools),
            **origin(item, name),
        }
        for each in _conversations(calls)
    ]


async def play_flawlessly(
    suite: Suite[Any], item: Item, strategy: Strategy, opening: Sequence[Reply] = ()
) -> tuple[list[DryCall], Generation | None]:
    """Runs the strategy on the `opening` replies, and from there on flawless ones."""
    given = iter(opening)

    def answer(request: Request) -> Reply | None:
        return next(given, None) or suite.worked_reply(item, request)

    return await play(strategy, item, answer)


def has_full_marks(suite: Suite[Any], item: Item, generation: Generation | None) -> bool:
    if generation is None or generation.cut_off:
        return False
    scores: Mapping[str, Any] = suite.grade(item, generation)
    return (
        bool(scores[suite.measures.headline])
        and scores["outcome"] == "correct"
        and scores["first_error_step"] is None
        # It is None where the strategy asks for no steps.
        and scores.get("steps_correct") is not False
    )


def _conversations(calls: Sequence[DryCall]) -> Iterator[_Conversation]:
    """A call that goes on from another joins its conversation. A repeat, such as a vote, is dropped."""
    by_messages: dict[tuple[Message, ...], _Conversation] = {}  # each, as it stood after each of its replies
    for call in calls:
        asked = call.request.messages
        if call.reply is None or (messages := (*asked, call.reply.as_message())) in by_messages:
            continue
        replied = max((at + 1 for at, each in enumerate(asked) if each.role == "assistant"), default=0)
        conversation, tools = by_messages.get(asked[:replied]), call.request.tools
        if not conversation or len(conversation.messages) != replied or conversation.tools != tools:
            conversation = _Conversation(tools, asked)
        conversation.messages = messages
        by_messages[messages] = conversation
    yield from {id(each): each for each in by_messages.values()}.values()
