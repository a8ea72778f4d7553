"""HTML and Markdown, divided at their headings."""

import re
from collections import Counter
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

from suites.files.text import read_text
from suites.manual.drafts import Draft, nest

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = frozenset(
    {"address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dl", "dt"}
    | {"figcaption", "figure", "footer", "header", "hr", "li", "main", "ol", "p", "pre", "section"}
    | {"summary", "table", "tr", "ul", *_HEADINGS}
)
_INLINE = frozenset(
    {"a", "abbr", "b", "code", "del", "em", "font", "i", "img", "ins", "kbd", "mark", "s", "small", "span"}
    | {"strong", "sub", "sup", "td", "th", "u"}
)
_STRUCK_OUT = ("del", "s", "strike")
_UNSEEN = frozenset({"script", "style", "title", "nav", "noscript", "template", "svg", "button"})
_VOID = frozenset(
    {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"}
)
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n[\w-]+:.*?\n---[ \t]*\n", re.DOTALL)
_LIST_STYLES = {"lower-alpha": "a", "upper-alpha": "A", "lower-roman": "i", "upper-roman": "I"}
_ROMAN = ((50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"))


def read_html(path: Path) -> list[Draft]:
    return _sections(read_text(path))


def read_markdown(path: Path) -> list[Draft]:
    from markdown_it import MarkdownIt

    text = _FRONT_MATTER.sub("", read_text(path).replace("\u00a0", " "))
    parser = MarkdownIt("commonmark", {"breaks": True, "maxNesting": 100}).enable("table")
    tokens = parser.parse(text)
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
            if tag and tag[1].lower() not in _BLOCKS | _INLINE:
                child.type = "text"
    return _sections(parser.renderer.render(tokens, parser.options, {}))


def flatten(html: str) -> Draft:
    """A piece of HTML as one section, whatever headings it has."""
    return _Walker(divide=False).read(html)[0][1]


def _sections(html: str) -> list[Draft]:
    (_, preface), *headed = _Walker(divide=True).read(html)
    if preface.text:
        return [preface, *nest(headed)]
    if headed:
        headed[0][1].anchors += preface.anchors
    return nest(headed)


@dataclass
class _List:
    style: str | None  # HTML's type attribute; None for bullets
    next: int = 1

    def marker(self) -> str:
        number, self.next = self.next, self.next + 1
        if self.style is None:
            return "-"
        text = str(number)
        if self.style in ("a", "A") and 1 <= number <= 26:
            text = chr(ord("a") + number - 1)
        elif self.style in ("i", "I") and 1 <= number < 90:
            text = ""
            for value, letters in _ROMAN:
                count, number = divmod(number, value)
                text += letters * count
        return f"{text.upper() if self.style.isupper() else text}."


class _Walker(HTMLParser):
    """Writes the text as a reader sees it: list items keep their numbers, and a table's row is one line."""

    def __init__(self, divide: bool) -> None:
        super().__init__()
        self._divide = divide
        self._found = [(0, Draft("Preface"))]
        self._lines: list[str] = []
        self._line: list[str] = []
        self._marker = ""
        self._lists: list[_List] = []
        self._anchors: list[str] = []  # they belong to whichever text comes next, which may be a heading
        self._slugs: Counter[str] = Counter()
        self._heading: int | None = None
        self._unseen: str | None = None
        self._unseen_depth = 0
        self._cells = 0
        self._in_cell = self._verbatim = False

    def read(self, html: str) -> list[tuple[int, Draft]]:
        # A browser takes any <![...> as a comment, and Python's parser fails on those that it does not know.
        self.feed(html.replace("<![", "<!_["))
        self.close()
        self._end_heading()
        self._end_section()
        return self._found

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if (
            self._unseen is None
            and tag not in _VOID
            and (tag in _UNSEEN or given.get("role") == "navigation")
        ):
            self._unseen = tag
        if self._unseen:
            self._unseen_depth += tag == self._unseen
            return
        if tag in ("tr", "table"):
            self._in_cell, self._cells = False, 0
        if tag in _HEADINGS and self._divide:
            self._end_heading()
            self._end_section()
            self._heading = _HEADINGS[tag]
        elif tag in _BLOCKS:
            self._break()
        self._anchors += filter(None, (given.get("id"), given.get("name") if tag == "a" else None))
        self._open(tag, given)

    def _open(self, tag: str, given: dict[str, str]) -> None:
        match tag:
            case "a" if given.get("href", "#") != "#" and self._heading is None:
                self._found[-1][1].links.append(given["href"])
            case "ol" | "ul":
                styled = (kind for name, kind in _LIST_STYLES.items() if name in given.get("style", ""))
                style = next(styled, given.get("type", "1")) if tag == "ol" else None
                self._lists.append(_List(style, _whole(given.get("start"), 1)))
            case "li" if self._lists:
                current = self._lists[-1]
                current.next = _whole(given.get("value"), current.next)
                self._marker = f"{'  ' * min(len(self._lists) - 1, 8)}{current.marker()} "
            case "td" | "th":
                self._line.append(" | " if self._cells else "")
                self._in_cell, self._cells = True, self._cells + 1
            case "img":
                self._line.append(f" [image: {given['alt']}] " if given.get("alt") else " [image] ")
            case "sup":
                self._line.append("^")
            case _ if tag in _STRUCK_OUT:
                self._line.append("~~")
            case "pre":
                self._verbatim = True

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen_depth -= tag == self._unseen
            self._unseen = self._unseen if self._unseen_depth else None
            return
        if tag in ("tr", "table"):
            self._in_cell = False
        if tag in _HEADINGS and self._heading:
            self._end_heading()
        elif tag in _BLOCKS:
            self._break()
        if tag in _STRUCK_OUT:
            self._line.append("~~")
        if tag in ("ol", "ul") and self._lists:
            self._lists.pop()
        self._verbatim = self._verbatim and tag != "pre"

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        self._line.append(data)
        if self._anchors and self._heading is None and data.strip():
            self._keep_anchors()

    def _keep_anchors(self) -> None:
        self._found[-1][1].anchors += self._anchors
        self._anchors = []

    def _break(self) -> None:
        if self._heading or (self._in_cell and not self._verbatim):
            self._line.append(" ")
            return
        raw, self._line = "".join(self._line), []
        if line := raw.strip("\n").rstrip() if self._verbatim else " ".join(raw.split()):
            self._lines.append(self._marker + line)
            self._marker = ""

    def _end_section(self) -> None:
        self._in_cell = False
        self._break()
        self._found[-1][1].text, self._lines = "\n".join(self._lines), []

    def _end_heading(self) -> None:
        if self._heading is None:
            return
        # Site generators end a heading with a sign that links to it.
        heading = re.sub(r"[\s\u200b\ue000-\uf8ff]+", " ", "".join(self._line)).strip().rstrip("¶🔗")
        draft = Draft.headed(heading)
        # The anchor that Markdown renderers give a heading.
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        draft.anchors.append(f"{slug}-{self._slugs[slug]}" if self._slugs[slug] else slug)
        self._slugs[slug] += 1
        self._found.append((self._heading, draft))
        self._line, self._heading = [], None
        self._keep_anchors()


def _whole(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else default
