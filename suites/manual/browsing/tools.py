"""The tools by which a model reads the manual. None of them does anything else."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from providers.messages import Tool, ToolCall, valid_unicode
from suites.errors import suggest
from suites.grading.objects import object_in
from suites.manual.browsing.view import BadCall, ManualView
from suites.manual.sections import Section

if TYPE_CHECKING:
    from suites.manual.browsing.search import Index

MAX_ARGUMENT_CHARACTERS = 20_000


class BoundTool(NamedTuple):
    tool: Tool
    run: Callable[[Mapping[str, str]], Awaitable[str]]


def tool(name: str, description: str, required: Sequence[str], **properties: Mapping[str, Any]) -> Tool:
    return Tool(name, description, {"type": "object", "properties": properties, "required": list(required)})


_PAGE = {"type": "integer", "description": "From 1, which is the default."}
SEARCH = tool(
    "search",
    "Search the manual, and get the passages that match best.",
    ["query"],
    query={"type": "string", "description": "A few words, or a section's id."},
)
LIST = tool(
    "list_sections",
    "List the parts of a section, or the manual's top sections.",
    [],
    section={"type": "string", "description": "A section's id. Leave it out for the top of the manual."},
    page=_PAGE,
)
OPEN = tool(
    "open_section",
    "Read a section. A long one comes a page at a time.",
    ["section"],
    section={"type": "string", "description": "The section's id, as shown in square brackets."},
    page=_PAGE,
)


def searching(index: "Index", count: int, view: ManualView) -> BoundTool:
    async def run(arguments: Mapping[str, str]) -> str:
        hits = await index.search(arguments["query"], count)
        return "\n\n".join(map(view.found, hits)) or "Nothing matches. Try other words."

    return BoundTool(SEARCH, run)


def listing(view: ManualView) -> BoundTool:
    async def run(arguments: Mapping[str, str]) -> str:
        parent = section_named(view, arguments["section"]) if "section" in arguments else None
        return view.listing(parent, whole_number("page", arguments.get("page", "1")))

    return BoundTool(LIST, run)


def opening(view: ManualView) -> BoundTool:
    async def run(arguments: Mapping[str, str]) -> str:
        page = whole_number("page", arguments.get("page", "1"))
        return view.opened(section_named(view, arguments["section"]), page)

    return BoundTool(OPEN, run)


async def run_call(tools: Sequence[BoundTool], call: ToolCall) -> str:
    by_name = {each.tool.name: each for each in tools}
    if (called := by_name.get(call.name)) is None:
        raise BadCall(f"There is no tool named {call.name[:80]!r}. {suggest(call.name[:80], by_name)}")
    return await called.run(_arguments(called.tool, call.arguments))


def section_named(view: ManualView, name: str) -> Section:
    if (section := view.manual.find(name)) is None:
        raise BadCall(f"The manual has no section {name[:80]!r}. {view.manual.nearest(name)}")
    return section


def whole_number(name: str, text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,9})(?:\.0)?", text)):
        raise BadCall(f"{name} must be a whole number.")
    return int(match[1])


def _arguments(called: Tool, written: str) -> dict[str, str]:
    """Every value as text, less the empty ones. A number stays as written, so that 4.10 is not 4.1."""
    if len(written) > MAX_ARGUMENT_CHARACTERS:
        raise BadCall(f"The arguments are longer than {MAX_ARGUMENT_CHARACTERS:,} characters.")
    if (given := object_in(written.strip() or "{}", parse_int=str, parse_float=str, strict=False)) is None:
        raise BadCall("The arguments must be one JSON object.")
    known = called.parameters["properties"]
    arguments = {}
    for name, value in given.items():
        if name not in known:
            raise BadCall(f"{called.name} has no argument {name[:80]!r}. {suggest(name[:80], known)}")
        if not isinstance(value, str | None):
            raise BadCall(f"{name} must be one {known[name]['type']}.")
        if value and value.strip():
            arguments[name] = valid_unicode(value, "?").strip()
    for name in called.parameters["required"]:
        if name not in arguments:
            raise BadCall(f"{called.name} needs the argument {name}.")
    return arguments
