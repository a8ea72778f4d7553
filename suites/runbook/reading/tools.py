"""Reads `tools`, and the file of a team's own tool schemas."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import msgspec

from suites.errors import InputError, suggest
from suites.files.text import read_text
from suites.runbook.runbook import PlantedFailure, ToolSpec
from suites.runbook.world import ARGUMENTS, ATTEMPT
from suites.workflow_language.document import MAX_BYTES, Node
from suites.workflow_language.expressions import names_in
from suites.workflow_language.inputs import RecordInput, SimpleInput
from suites.workflow_language.parts import PartReader

MAX_TOOLS = 128
STATE = "a value of the state"
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_TOKEN = re.compile(r"""token\(\s*(?:(['"])([\w-]{0,20})\1)?\s*\)""")
_TARGET = re.compile(r"(\w+)(?:\[(.+)\])?")
_OPTIONAL_KEYS = ("reads", "writes", "description", "optional", "found", "returns", "sets", "fails")
_TYPES = {"text": "string", "date": "string", "list": "array", "record": "object"}
_TYPES |= {name: name for name in ("integer", "number", "boolean", "string", "array", "object")}
_MOST_FAILURES = 100


def read_tools(given: Mapping[str, Node], reader: PartReader, inputs: RecordInput) -> dict[str, ToolSpec]:
    entries = given["tools"].entries("`tools`")
    if not 1 <= len(entries) <= MAX_TOOLS:
        raise given["tools"].error(f"a runbook has 1 to {MAX_TOOLS} tools, not {len(entries):,}.")
    schemas = _read_schemas(given["schemas"]) if "schemas" in given else {}
    if unlisted := [name for name in schemas if name not in entries]:
        raise given["schemas"].error(
            f"the file has the tool {unlisted[0][:64]}. Add it to `tools`, with `reads` or `writes`."
        )
    tools = {name: _tool(name, node, schemas.get(name), reader, inputs) for name, node in entries.items()}
    needs = {name: names_read(tool) for name, tool in tools.items() if not tool.writes}
    for name, tool in tools.items():
        changed = {target for target, _, _ in tool.sets}
        tools[name] = msgspec.structs.replace(
            tool, affects=tuple(each for each in needs if needs[each] & changed)
        )
        reader.places.add(tools[name], entries[name], f"tool {name}")
    return tools


def names_read(tool: ToolSpec) -> set[str]:
    changes = [source for _, *sources in tool.sets for source in sources]
    sources = [tool.found, *tool.returns.values(), *changes, *(each.condition for each in tool.fails)]
    return {name for source in sources if source for name in names_in(source)} | set(tool.keys)


def _tool(name: str, node: Node, own: ToolSpec | None, reader: PartReader, inputs: RecordInput) -> ToolSpec:
    what = f"tool {name[:64]}"
    if not _NAME.fullmatch(name):
        raise node.error(
            f"{what}: a tool's name has up to 64 ASCII letters, digits, underscores and hyphens."
        )
    given = node.fields(what, [], _OPTIONAL_KEYS)
    if len(kinds := given.keys() & {"reads", "writes"}) != 1:
        raise node.error(f"{what} needs either `reads` or `writes`, with its parameters, or {{}} for none.")
    declared = given[kinds.pop()]
    if own and declared.content not in ({}, ""):
        raise declared.error(f"{what} takes its parameters from `schemas`, so give {{}} here.")
    parameters = own.parameters if own else _parameters(declared, given.get("optional"), what)
    names = list(parameters.get("properties", ()))
    inside = replace(reader, kinds=dict.fromkeys([*names, ARGUMENTS, ATTEMPT], "an argument") | reader.kinds)
    returns, tokens = {}, {}
    for field, source in given["returns"].entries(f"{what}, `returns`").items() if "returns" in given else ():
        if token := _TOKEN.fullmatch(source.text(f"{what}, `returns`, {field}").strip()):
            tokens[field] = token[2] or ""
        else:
            returns[field] = inside.expression(source, f"{what}, `returns`, {field}")
    if "sets" in given and "reads" in given:
        raise given["sets"].error(f"{what} only reads, so it cannot have `sets`.")
    description = (
        given["description"].words(what) if "description" in given else own.description if own else ""
    )
    failures = given["fails"].elements(f"{what}, `fails`") if "fails" in given else []
    return ToolSpec(
        parameters,
        writes="writes" in given,
        description=description,
        found=inside.expression(given["found"], f"{what}, `found`") if "found" in given else None,
        keys=() if "found" in given else tuple(each for each in names if _names_a_record(inputs, each)),
        returns=returns,
        tokens=tokens,
        sets=_changes(given["sets"], inside, f"{what}, `sets`") if "sets" in given else (),
        fails=tuple(_failure(each, inside, f"{what}, `fails`", "writes" in given) for each in failures),
    )


def _names_a_record(inputs: RecordInput, name: str) -> bool:
    declared = inputs.fields.get(name)
    return isinstance(declared, SimpleInput) and declared.kind in ("integer", "text")


def _parameters(node: Node, optional: Node | None, what: str) -> dict[str, Any]:
    entries = node.entries(f"the parameters of {what}") if node.content else {}
    free = [each.text(f"{what}, `optional`") for each in optional.elements("`optional`")] if optional else []
    if optional and (unknown := [name for name in free if name not in entries]):
        raise optional.error(f"{what} has no parameter {unknown[0][:40]}. {suggest(unknown[0], entries)}")
    return {
        "type": "object",
        "properties": {name: _schema(each, f"{what}, parameter {name}") for name, each in entries.items()},
        "required": [name for name in entries if name not in free],
        "additionalProperties": False,
    }


def _schema(node: Node, what: str) -> dict[str, Any]:
    """A type's name, or a JSON Schema in which types may have the names that inputs use."""
    entries = {"type": node} if isinstance(node.content, str) else node.entries(what)
    if "type" not in entries:
        raise node.error(f"{what} needs `type`. {suggest('', _TYPES)}")
    if (kind := entries["type"].text(what)) not in _TYPES:
        raise node.error(f"{what} has the unknown type {kind[:40]}. {suggest(kind, _TYPES)}")
    schema: dict[str, Any] = {"items": {}} if _TYPES[kind] == "array" else {}
    for key, entry in entries.items():
        if key in ("items", "of"):
            schema["items"] = _schema(entry, what)
        elif key in ("properties", "fields"):
            schema["properties"] = {name: _schema(each, what) for name, each in entry.entries(what).items()}
        elif key in ("enum", "choices") and _TYPES[kind] == "string":
            schema["enum"] = [each.text(what) for each in entry.elements(what)]
        else:
            schema["enum" if key == "choices" else key] = json.loads(
                json.dumps(entry.value(what), default=_number)
            )
    return schema | {"type": _TYPES[kind]}


def _number(number: Decimal) -> int | float:
    return int(number) if number == int(number) else float(number)


def _changes(node: Node, reader: PartReader, what: str) -> tuple[tuple[str, str | None, str], ...]:
    changes = []
    settable = [name for name, kind in reader.kinds.items() if kind in ("an input", STATE)]
    for target, source in node.entries(what).items():
        if not (parts := _TARGET.fullmatch(target)) or parts[1] not in settable:
            raise source.error(
                f"{what}: {target[:40]} is no input, and is not in `state`. {suggest(target, settable)}"
            )
        key = reader.expression(replace(source, content=parts[2], after=""), what) if parts[2] else None
        changes.append((parts[1], key, reader.expression(source, f"{what}, {target}")))
    return tuple(changes)


def _failure(node: Node, reader: PartReader, what: str, writes: bool) -> PlantedFailure:
    given = node.fields(what, ["error"], ["if", "times", *(["after_effect"] if writes else [])])
    return PlantedFailure(
        given["error"].short_text(f"{what}, `error`"),
        reader.expression(given["if"], f"{what}, `if`") if "if" in given else "true",
        given["times"].whole(f"{what}, `times`", 1, _MOST_FAILURES) if "times" in given else 1,
        "after_effect" in given and given["after_effect"].truth(f"{what}, `after_effect`"),
    )


class _Schema(msgspec.Struct):
    """As much of a JSON Schema as arguments are read by."""

    properties: "dict[str, _Schema | bool]" = {}
    required: list[str] = []
    items: "_Schema | bool" = True
    enum: list[Any] = []
    anyOf: "list[_Schema | bool]" = []


def _read_schemas(node: Node) -> dict[str, ToolSpec]:
    """A JSON list of tools as OpenAI, Anthropic or MCP declares them, alone or under `tools`."""
    path = node.beside("`schemas`")
    try:
        content = msgspec.json.decode(read_text(path, MAX_BYTES))
        listed = content.get("tools") if isinstance(content, dict) else content
        tools = {}
        for entry in msgspec.convert(listed, list[dict[str, Any]]):
            tool = msgspec.convert(entry.get("function", entry), dict[str, Any])
            schema = tool.get("parameters") or tool.get("input_schema") or tool.get("inputSchema") or {}
            msgspec.convert(schema, _Schema)
            spec = ToolSpec(
                {"type": "object", "properties": {}} | schema, description=str(tool.get("description") or "")
            )
            tools[msgspec.convert(tool.get("name"), str)] = spec
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(
            f"{path} must be a JSON list of tools, each with a name and a schema: {error}."
        ) from error
    return tools
