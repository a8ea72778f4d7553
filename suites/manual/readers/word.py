"""A Word document, divided at its heading styles, or else at its numbered lines.

Word stores no "2.1" or "(b)" in a paragraph, and counts them when it shows the page. A manual is cited by
those numbers, so they are counted here.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError
from zipfile import BadZipFile, ZipFile

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from suites.errors import InputError
from suites.manual.readers.drafts import Document, Heading, counted, divide, nest
from suites.manual.readers.plain import numbered_headings

MAX_UNPACKED_BYTES = 128 * 2**20

_PARTS = ("document", "styles", "numbering", "footnotes", "endnotes")
_SIGNS = {"tab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "blip": " [image] "}
# Settings, tracked deletions, and the copy of a text box that is kept for old versions of Word.
_UNSEEN = frozenset({"pPr", "rPr", "del", "moveFrom", "Fallback"})
_FORMATS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_BODY_LEVEL = 9


def read_word(path: Path) -> Document:
    try:
        return _Reader(_parts(path)).document()
    except (BadZipFile, KeyError, ParseError, DefusedXmlException, zlib.error, EOFError) as error:
        raise InputError(
            f"{path} is damaged, needs a password, or is not a .docx file. Save it again from Word."
        ) from error
    except (RecursionError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it again from Word.") from error


def _parts(path: Path) -> dict[str, Element]:
    """The XML parts, with names stripped of their namespaces, which differ between Word's two formats."""
    parts = {}
    with ZipFile(path) as archive:
        for entry in archive.infolist():
            if named := re.fullmatch(rf"word/({'|'.join(_PARTS)})\d?\.xml", entry.filename):
                if entry.file_size > MAX_UNPACKED_BYTES:
                    raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
                parts[named[1]] = fromstring(archive.read(entry))
                for each in parts[named[1]].iter():
                    each.tag = each.tag.rpartition("}")[2]
                    each.attrib = {name.rpartition("}")[2]: value for name, value in each.items()}
    return parts


def _value(element: Element, path: str) -> str | None:
    return None if (found := element.find(path)) is None else found.get("val", "")


class _Numbering:
    def __init__(self, root: Element) -> None:
        self._schemes = {each.get("abstractNumId"): each for each in root.iterfind("abstractNum")}
        self._named = {_value(each, "styleLink"): each for each in self._schemes.values()}
        self._lists = {each.get("numId"): each for each in root.iterfind("num")}
        self._counts: dict[Element, dict[int, int]] = defaultdict(dict)
        self._started: set[tuple[str, int]] = set()

    def next(self, list_id: str | None, depth: int) -> str:
        """The label of the next paragraph of a list."""
        listed = self._lists.get(list_id)
        scheme = None if listed is None else self._schemes.get(_value(listed, "abstractNumId"))
        if list_id is None or listed is None or scheme is None:
            return ""
        if linked := _value(scheme, "numStyleLink"):
            scheme = self._named.get(linked, scheme)

        def setting(at: int, name: str) -> str | None:
            own = _value(listed, f"lvlOverride[@ilvl='{at}']/lvl/{name}")
            return _value(scheme, f"lvl[@ilvl='{at}']/{name}") if own is None else own

        counts = self._counts[scheme]
        restart = _value(listed, f"lvlOverride[@ilvl='{depth}']/startOverride")
        if restart and (list_id, depth) not in self._started:
            self._started.add((list_id, depth))
            counts[depth] = int(restart)
        else:
            counts[depth] = counts[depth] + 1 if depth in counts else int(setting(depth, "start") or 0)
        for deeper in [at for at in counts if at > depth and setting(at, "lvlRestart") != "0"]:
            del counts[deeper]

        def shown(match: re.Match[str]) -> str:
            at = int(match[1]) - 1
            number = counts.setdefault(at, int(setting(at, "start") or 0))
            style = setting(at, "numFmt") if setting(depth, "isLgl") is None else None
            return (
                f"{number:02}" if style == "decimalZero" else counted(number, _FORMATS.get(style or "", "1"))
            )

        if setting(depth, "numFmt") == "bullet":
            return "-"
        return re.sub(r"%(\d)", shown, setting(depth, "lvlText") or "")


class _Reader:
    def __init__(self, parts: dict[str, Element]) -> None:
        empty = Element("")
        self._body = parts["document"]
        self._styles = {each.get("styleId"): each for each in parts.get("styles", empty).iterfind("style")}
        self._numbering = _Numbering(parts.get("numbering", empty))
        self._notes = {
            (f"{each.tag}Reference", each.get("id")): each
            for name in ("footnotes", "endnotes")
            for each in parts.get(name, empty)
        }

    def document(self) -> Document:
        lines: list[str] = []
        headings = []
        for block in self._blocks(self._body):
            text = self._text(block).strip()
            if text and block.tag == "p" and (level := self._level(block)) < _BODY_LEVEL:
                headings.append(Heading(len(lines), len(lines) + 1, level, text))
                lines.append(text)
            else:
                lines += filter(None, (" ".join(line.split()) for line in text.split("\n")))
        if len(headings) < 2:
            headings = numbered_headings(lines) or headings
        warnings = []
        if self._body.find(".//altChunk") is not None:
            warnings.append("it embeds another document, which is not read. Save it again from Word.")
        return Document(nest(divide(lines, headings)) if lines else [], warnings=warnings)

    def _blocks(self, element: Element) -> Iterator[Element]:
        """Paragraphs, and the rows of tables."""
        for child in element:
            if child.tag in ("p", "tr"):
                yield child
            elif child.tag not in _UNSEEN:
                yield from self._blocks(child)

    def _text(self, element: Element) -> str:
        if element.tag == "t":
            return element.text or ""
        if element.tag in _UNSEEN:
            return ""
        if (note := self._notes.pop((element.tag, element.get("id")), None)) is not None:
            return f" [note: {' '.join(self._text(note).split())}]"
        if element.tag == "tr":
            cells = [self._text(child) for child in element if not child.tag.endswith(("Pr", "PrEx"))]
            return " | ".join(" ".join(cell.split()) for cell in cells) + "\n"
        if element.tag == "p":
            depth = int(self._setting(element, "numPr/ilvl") or 0)
            label = self._numbering.next(self._setting(element, "numPr/numId"), depth)
            return f"\n{label} {''.join(map(self._text, element))}\n"
        text = _SIGNS.get(element.tag, "") + "".join(map(self._text, element))
        if text.strip() and _value(element, "rPr/strike") not in (None, "0", "false"):
            return f"~~{text}~~"
        return f"^{text}" if text.strip() and _value(element, "rPr/vertAlign") == "superscript" else text

    def _inherited(self, paragraph: Element) -> list[Element]:
        """The paragraph, then its style and those that the style is based on."""
        chain, name = [paragraph], _value(paragraph, "pPr/pStyle")
        while (style := self._styles.get(name)) is not None and style not in chain:
            chain.append(style)
            name = _value(style, "basedOn")
        return chain

    def _setting(self, paragraph: Element, path: str) -> str | None:
        return next(filter(None, (_value(each, f"pPr/{path}") for each in self._inherited(paragraph))), None)

    def _level(self, paragraph: Element) -> int:
        if level := self._setting(paragraph, "outlineLvl"):
            return int(level)
        names = (
            re.fullmatch(r"(?i)heading (\d)", _value(each, "name") or "")
            for each in self._inherited(paragraph)
        )
        return next((int(name[1]) - 1 for name in names if name), _BODY_LEVEL)
