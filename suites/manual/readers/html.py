"""HTML, divided at its headings."""

import re
from collections import Counter
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

from suites.files.text import read_text
from suites.manual.readers.drafts import Document, Draft, counted, nest
from suites.manual.readers.plain import numbered_headings, read_lines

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
_CODE = frozenset({"script", "style"})
_UNSEEN = _CODE | {"title", "nav", "noscript", "template", "svg", "button"}
_VOID = frozenset(
    {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"}
)
TEXT_TAGS = _BLOCKS | _INLINE
_LIST_STYLES = {"lower-alpha": "a", "upper-alpha": "A", "lower-roman": "i", "upper-roman": "I"}


def read_html(path: Path) -> Document:
    return html_sections(read_text(path))


def html_sections(html: str, at_numbers: bool = True) -> Document:
    walker = _walked(html, divide=True)
    (_, preface), *headed = walker.found
    if not preface.text and headed:
        headed[0][1].anchors += preface.anchors
    roots = ([preface] if preface.text else []) + nest(headed)
    if at_numbers and len(headed) < 2 and roots:
        _divide_at_numbers(roots[-1])
    return Document(roots, walker.left_out)


def flatten(html: str) -> tuple[Draft, list[str]]:
    """A piece of HTML as one section, whatever headings it has, and the text that is left out of it."""
    walker = _walked(html, divide=False)
    return walker.found[0][1], walker.left_out


def _divide_at_numbers(only: Draft) -> None:
    """A page with one heading at most may number its sections in ordinary paragraphs."""
    lines = only.text.split("\n")
    dotted = sum("." in each.text.split()[0].rstrip(".") for each in numbered_headings(lines))
    # Where they are links, the page is a table of contents.
    if dotted >= 2 and len(only.links) < dotted:
        only.parts = read_lines(lines)
        only.text = only.parts.pop(0).text if only.parts[0].id == "Preface" else ""


def _walked(html: str, divide: bool) -> "_Walker":
    walker = _Walker(divide, _UNSEEN).read(html)
    # A menu or a button that is never closed would hide the rest of the page.
    return _Walker(divide, _CODE).read(html) if walker.unseen else walker


@dataclass
class _List:
    style: str | None  # HTML's type attribute; None for bullets
    next: int = 1

    def marker(self) -> str:
        number, self.next = self.next, self.next + 1
        return "-" if self.style is None else f"{counted(number, self.style)}."


class _Walker(HTMLParser):
    """Writes the text as a reader sees it: list items keep their numbers, and a table's row is one line."""

    def __init__(self, divide: bool, hidden: frozenset[str]) -> None:
        super().__init__()
        self._hidden = hidden
        self.left_out: list[str] = []
        self._before_heading = 0  # how much had been left out when the heading began
        self._divide = divide
        self.found = [(0, Draft("Preface"))]
        self._lines: list[str] = []
        self._line: list[str] = []
        self._marker = ""
        self._lists: list[_List] = []
        self._anchors: list[str] = []  # they belong to whichever text comes next, which may be a heading
        self._slugs: Counter[str] = Counter()
        self._heading: int | None = None
        self.unseen: str | None = None
        self._unseen_depth = 0
        self._cells = 0
        self._in_cell = self._verbatim = False

    def read(self, html: str) -> "_Walker":
        # A browser takes any <![...> as a comment, and Python's parser fails on those that it does not know.
        self.feed(html.replace("<![", "<!_["))
        self.close()
        self._end_heading()
        self._end_section()
        return self

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        kind = "nav" if given.get("role") == "navigation" else tag
        if self.unseen is None and tag not in _VOID and (tag in self._hidden or kind in self._hidden):
            self.unseen = tag
        if self.unseen:
            self._unseen_depth += tag == self.unseen
            return
        if tag in ("tr", "table"):
            self._in_cell, self._cells = False, 0
        if tag in _HEADINGS and self._divide:
            self._end_heading()
            self._end_section()
            self._heading, self._before_heading = _HEADINGS[tag], len(self.left_out)
        elif tag in _BLOCKS:
            self._break()
        self._anchors += filter(None, (given.get("id"), given.get("name") if tag == "a" else None))
        self._open(tag, given)

    def _open(self, tag: str, given: dict[str, str]) -> None:
        match tag:
            case "a" if given.get("href", "#") != "#" and self._heading is None:
                self.found[-1][1].links.append(given["href"])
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
        if self.unseen:
            self._unseen_depth -= tag == self.unseen
            self.unseen = self.unseen if self._unseen_depth else None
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
        if self.unseen:
            self.left_out += [data] if self.unseen not in _CODE and data.strip() else []
            return
        self._line.append(data)
        if self._anchors and self._heading is None and data.strip():
            self._keep_anchors()

    def _keep_anchors(self) -> None:
        self.found[-1][1].anchors += self._anchors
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
        self.found[-1][1].text, self._lines = "\n".join(self._lines), []

    def _end_heading(self) -> None:
        if self._heading is None:
            return
        # The heading of a panel that folds is all inside its button.
        if not any(map(str.isalnum, "".join(self._line))):
            self._line += self.left_out[self._before_heading :]
            del self.left_out[self._before_heading :]
        # Site generators end a heading with a sign that links to it.
        heading = re.sub(r"[\s\u200b\ue000-\uf8ff]+", " ", "".join(self._line)).strip().rstrip("¶🔗")
        draft = Draft.headed(heading)
        # The anchor that Markdown renderers give a heading.
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        draft.anchors.append(f"{slug}-{self._slugs[slug]}" if self._slugs[slug] else slug)
        self._slugs[slug] += 1
        self.found.append((self._heading, draft))
        self._line, self._heading = [], None
        self._keep_anchors()


def _whole(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"[0-9]{1,9}", text) else default
