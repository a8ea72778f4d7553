"""Sections that a JSON or JSON Lines file lists."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from providers.messages import valid_unicode
from suites.errors import InputError
from suites.files.text import read_text
from suites.manual.readers.drafts import Document, Draft
from suites.manual.readers.html import flatten
from suites.manual.sections import name_key

MAX_DEPTH = 32

_TEXT_KEYS = ("text", "content", "body")
_PART_KEYS = ("sections", "children")
_HTML = re.compile(r"</(?:p|div|strong|em|b|i|a|span|li|td|h[1-6])>|<br ?/?>", re.IGNORECASE)
# The US sentencing guidelines: chapter, part and the rest, as in §2B3.1.
_GUIDELINE = re.compile(r"§? ?(\d)([A-Z])\d+\.\d+")
# Six words, three that end in a full stop, or a run of Chinese or Japanese.
_SENTENCE = re.compile(r"(?:\s\S{1,40}){5}|(?:\s\S{1,40}){2}\.(?:\s|$)|[\u3040-\u9fff]{8}")
_FORM = 'Give a list of sections such as {"id": "2.1", "title": "Scope", "text": "..."}.'


def read_json(path: Path) -> Document:
    try:
        return _document(path, _values(read_text(path)))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON. {error.msg}.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply. {_FORM}") from error


def _document(path: Path, listed: Any) -> Document:
    unread: list[tuple[str, str]] = []
    preface = ""
    if isinstance(listed, dict) and "id" not in listed:
        preface = _other_keys(listed, [_key(listed, _PART_KEYS)], unread)
        listed = _field(listed, _PART_KEYS)
    elif isinstance(listed, dict):
        listed = [listed]
    if not isinstance(listed, list):
        raise InputError(f"{path} holds no list of sections. {_FORM}")
    if listed and all(map(_is_row, listed)):
        rows = ("; ".join(f"{key}: {value}" for key, value in row.items()) for row in listed)
        roots = [Draft(path.stem, text=valid_unicode("\n".join(rows), "?"))]
    else:
        roots = _grouped(_tree(path, list(_entries(path, listed, None, 1, unread))))
    keys = ", ".join(repr(key[:30]) for key in list(dict.fromkeys(key for key, _ in unread if key))[:20])
    warnings = [f"the short values under {keys} are not read. Put any that a model needs in text."]
    roots = [Draft("Preface", text=preface), *roots] if preface else roots
    return Document(roots, [text for _, text in unread], warnings if keys else (), guessed=False)


def _values(text: str) -> Any:
    """The text's one JSON value, or the list of them where it has several."""
    # Numbers stay as they are written, or section 4.10 would become 4.1.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)
    values, at = [], 0
    while start := re.compile(r"\S").search(text, at):
        value, at = decoder.raw_decode(text, start.start())
        values.append(value)
    return values[0] if len(values) == 1 else values


def _key(entry: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((key for key in entry if key.strip().lower() in keys), None)


def _field(entry: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return None if (key := _key(entry, keys)) is None else entry[key]


def _other_keys(entry: Mapping[str, Any], read: Sequence[str | None], unread: list[tuple[str, str]]) -> str:
    """Sentences under keys that mean nothing here, such as notes, are text. An address or a date is not."""
    lines = []
    for key, value in entry.items():
        if key not in read and (text := valid_unicode(_written(value), "?")):
            if _SENTENCE.search(text) and key.strip().lower() not in ("title", "name"):
                lines.append(f"{valid_unicode(key, '?')}: {text}")
            else:
                unread.append((key, text))
    return "\n".join(lines)


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_written(each)}" for key, each in value.items())
    if isinstance(value, list):
        return "\n".join(map(_written, value))
    return "" if value is None else str(value).strip()


def _is_row(entry: object) -> bool:
    """A table, such as an index of statutes, has no ids and no text."""
    return (
        isinstance(entry, dict)
        and _field(entry, ("id", *_TEXT_KEYS)) is None
        and not any(isinstance(value, list | dict) for value in entry.values())
    )


def _entries(
    path: Path, listed: list[Any], parent: str | None, depth: int, unread: list[tuple[str, str]]
) -> Iterator[tuple[Draft, str | None]]:
    """Each section with the id of its parent, if it names one."""
    if depth > MAX_DEPTH:
        raise InputError(f"{path} nests sections more than {MAX_DEPTH} deep. Flatten it.")
    for place, entry in enumerate(listed, 1):
        where = f"{path}, section {place}" + (f" of {parent}" if parent else "")
        if not isinstance(entry, dict):
            raise InputError(f"{where} is not an object. {_FORM}")
        draft = _draft(where, entry, unread)
        yield draft, parent or _text(where, entry, ("parent",)) or None
        parts = _field(entry, _PART_KEYS) or []
        if not isinstance(parts, list):
            raise InputError(f"{where}: its sections must be a list. {_FORM}")
        yield from _entries(path, parts, draft.id, depth + 1, unread)


def _draft(where: str, entry: Mapping[str, Any], unread: list[tuple[str, str]]) -> Draft:
    name, title, text = (_text(where, entry, keys) for keys in (("id",), ("title",), _TEXT_KEYS))
    if not name_key(name):
        raise InputError(f"{where} has no id. {_FORM}")
    if _field(entry, _TEXT_KEYS + _PART_KEYS) is None:
        known = ("id", "title", "parent", "references", *_TEXT_KEYS)
        if others := [key for key in entry if key.strip().lower() not in known]:
            raise InputError(f"{where} has no text, but has {others[0]!r}. Name the key with its words text.")
    draft, hidden = flatten(text) if _HTML.search(text) else (Draft(name, text=text), [])
    unread += [("", each) for each in hidden]
    title = " ".join((flatten(title)[0].text if _HTML.search(title) else title).split())
    roles = (("id",), ("title",), ("parent",), ("references",), _TEXT_KEYS, _PART_KEYS)
    further = _other_keys(entry, [_key(entry, keys) for keys in roles], unread)
    draft.text = "\n".join(filter(None, (draft.text, further)))
    draft.id, draft.title = name, re.sub(rf"^{re.escape(name)}[.:]?(?:\s|$)", "", title)
    if _field(entry, ("references",)) is not None:
        draft.cites = _text(where, entry, ("references",)).splitlines()
    return draft


def _text(where: str, entry: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    value = _field(entry, keys)
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        value = "\n".join(value)
    if not isinstance(value, str | None):
        raise InputError(f"{where}: {keys[0]} must be text.")
    text = valid_unicode(value or "", "?")
    return text.replace("\r\n", "\n").replace("\u00a0", " ").strip()


def _tree(path: Path, entries: list[tuple[Draft, str | None]]) -> list[Draft]:
    by_id: dict[str, Draft] = {}
    for draft, _ in entries:
        if by_id.setdefault(name_key(draft.id), draft) is not draft:
            raise InputError(f"{path}: two sections have the id {draft.id}. Give each its own.")
    roots: list[Draft] = []
    for draft, parent in entries:
        if parent is not None and name_key(parent) not in by_id:
            raise InputError(f"{path}: the parent of {draft.id} is {parent}, and no section has that id.")
        # With no parent named, 4.2 goes under 4 if there is one.
        above = by_id.get(name_key(parent or draft.id.rpartition(".")[0]))
        (above.parts if above and (parent or above is not draft) else roots).append(draft)
    level, reached = roots, 0
    for _ in range(MAX_DEPTH):
        reached += len(level)
        level = [part for draft in level for part in draft.parts]
    if reached < len(entries):
        raise InputError(
            f"{path}: some sections are their own ancestors, or over {MAX_DEPTH} deep. Mend parent."
        )
    return roots


def _grouped(roots: list[Draft]) -> list[Draft]:
    """Puts back the chapters and parts that guideline numbers imply, since the text cites them."""
    chapters: dict[str, dict[str, list[Draft]]] = {}
    for draft in roots:
        if not (match := _GUIDELINE.fullmatch(draft.id)):
            return roots
        chapters.setdefault(match[1], {}).setdefault(match[2], []).append(draft)
    return [
        _group(f"Chapter {chapter}", [_group(f"Part {part}", drafts) for part, drafts in parts.items()])
        for chapter, parts in chapters.items()
    ]


def _group(name: str, parts: list[Draft]) -> Draft:
    first = parts[0]
    return Draft(name, first.title if first.parts else f"From {first.id} {first.title}", parts=parts)
