"""Markdown, and `.txt` files, which may be Markdown or plain text."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from markdown_it import MarkdownIt
from markdown_it.common.html_blocks import block_names
from markdown_it.token import Token

from suites.files.text import read_text
from suites.manual.readers.drafts import Document, walk
from suites.manual.readers.html import TEXT_TAGS, html_sections
from suites.manual.readers.plain import numbered_headings, read_lines

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n([\w-]+:.*?)\n---[ \t]*\n", re.DOTALL)
_HASH_HEADING = re.compile(r"#{1,6} \S")
_MAX_OPENING_LINES = 20
# Elements that need no end tag.
_UNPAIRED = {*TEXT_TAGS, *block_names, "area", "embed", "input", "meta", "source", "wbr"} - {"title", "nav"}


def read_plain_text(path: Path) -> Document:
    text = read_text(path).replace("\u00a0", " ")
    lines = text.split("\n")
    hashes = [at for at, line in enumerate(lines) if _HASH_HEADING.match(line)]
    if len(hashes) > 1 and hashes[0] < _MAX_OPENING_LINES:
        return _markdown(text)
    marked = _markdown(text, at_numbers=False)
    # Markdown also has headings that are underlined, and may have found much the same ones.
    if len(numbered_headings(lines)) > 1.2 * sum(each.id != "Preface" for each in walk(marked.roots)):
        return Document(read_lines(lines))
    return marked


def read_markdown(path: Path) -> Document:
    return _markdown(read_text(path).replace("\u00a0", " "))


def _markdown(text: str, at_numbers: bool = True) -> Document:
    left_out: list[str] = []
    if (matter := _FRONT_MATTER.match(text)) and _is_mapping(matter[1]):
        left_out, text = matter[1].split("\n"), text[matter.end() :]
    parser = MarkdownIt("commonmark", {"breaks": True, "maxNesting": 100}).enable("table")
    lines = text.split("\n")
    found: dict[str, Any] = {}
    tokens = parser.parse(text, found)
    if _escape_false_links(lines, found):
        tokens = parser.parse("\n".join(lines))
    closed = set(re.findall(r"</(\w+)", text.lower()))
    for token, following in pairwise(tokens):
        if token.type == "heading_open" and following.children:
            last = following.children[-1]
            if named := re.search(r"\{#([^\s{}]+)\}$", last.content):
                token.attrSet("id", named[1])
                last.content = last.content[: named.start()]
        # Paragraphs are cited by the numbers written, gaps and all. Only 1, 1, 1 asks to be counted.
        if token.type == "list_item_open" and token.info not in ("", "0", "1"):
            token.attrSet("value", token.info)
        for child in following.children or ():
            # In "Sign as <your name>" the brackets are part of the text.
            tag = re.match(r"</?(\w+)", child.content) if child.type == "html_inline" else None
            if tag and tag[1].lower() not in TEXT_TAGS:
                child.type = "text"
    for token in tokens:
        if token.type == "html_block":
            token.content = _escape_false_tags(token.content, closed)
    _keep_surplus_cells(tokens, lines)
    document = html_sections(parser.renderer.render(tokens, parser.options, {}), at_numbers)
    return document._replace(left_out=[*left_out, *document.left_out])


def _is_mapping(text: str) -> bool:
    """Paragraphs between two rules can start as front matter does."""
    try:
        return isinstance(yaml.compose(text, yaml.SafeLoader), yaml.MappingNode)
    except (yaml.YAMLError, RecursionError):
        return False


def _escape_false_links(lines: list[str], found: dict[str, Any]) -> bool:
    """Markdown takes "[1]: Repealed." for the address of a link, and hides it."""
    definitions = [*found.get("references", {}).values(), *found.get("duplicate_refs", ())]
    false = [each["map"][0] for each in definitions if not re.search(r"[/#]|\w[.:]\w", each["href"])]
    for at in false:
        lines[at] = lines[at].replace("[", "\\[", 1)
    return bool(false)


def _escape_false_tags(html: str, closed: set[str]) -> str:
    """A line that starts with <your name>, or with a tag or comment that never ends, is text."""

    def escaped(tag: re.Match[str]) -> str:
        name = tag[1].lower()
        return tag[0] if name in closed or name in _UNPAIRED or tag[2] else f"&lt;{tag[0][1:]}"

    html = html if "-->" in html else html.replace("<!--", "&lt;!--")
    return re.sub(r"<([A-Za-z]\w*)(?=[^<>]*?(/>)|)", escaped, html)


def _keep_surplus_cells(tokens: Sequence[Token], lines: Sequence[str]) -> None:
    """Markdown drops the cells of a row beyond those of its table's header. They join the last cell."""
    row: list[Token] = []
    source = ""
    for token in tokens:
        if token.type == "tr_open" and token.map:
            row, source = [], lines[token.map[0]]
        elif token.type == "inline":
            row.append(token)
        elif token.type == "tr_close":
            cells = re.split(r"(?<!\\)\|", source.strip(" \t>").removeprefix("|"))
            if surplus := "|".join(cells[len(row) :]).strip("| "):
                row[-1].children = [*(row[-1].children or ()), Token("text", "", 0, content=f" | {surplus}")]
