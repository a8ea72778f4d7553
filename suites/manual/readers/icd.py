"""The XML in which ICD-10-CM is published: the tabular list, and the indexes."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from suites.errors import InputError
from suites.files.text import read_text
from suites.manual.readers.drafts import Document, Draft

_NOTES = {
    "inclusionTerm": "Inclusion terms",
    "includes": "Includes",
    "excludes1": "Excludes1",
    "excludes2": "Excludes2",
    "codeFirst": "Code first",
    "codeAlso": "Code also",
    "useAdditionalCode": "Use additional",
    "sevenChrNote": "Note",
    "sevenChrDef": "7th characters",
    "notes": "Note",
    "instruction": "Note",
}
# What is read elsewhere, and a chapter's table of contents.
_NOT_NOTES = ("name", "desc", "diag", "section", "sectionIndex")
_CODE = r"[A-Z](?:\d[0-9A-Z]|A\d)(?:\.[0-9A-Z]{1,4})?"
_CODES = re.compile(rf"(?<![\w.])({_CODE})(?!\w)(?:\.?-?\s?-\s?({_CODE})(?!\w))?")
# Vitamin B12 and the vertebra T11 are not codes, so one with no point needs a bracket or a word before it.
_INTRODUCED = re.compile(r"\([^)]*$|(?i:categor|code|classifi|condition|block|section|listed)")
_INDEX_WORDS = {"see": "see", "seeAlso": "see also", "seecat": "see category", "subcat": "see subcategory"}


def read_icd(path: Path) -> Document:
    try:
        root = fromstring(read_text(path).lstrip())
        if root.tag == "ICD10CM.tabular":
            return Document(_Tabular(root).drafts(), guessed=False)
        if root.tag == "ICD10CM.index":
            return Document([_index(root)], guessed=False)
    except ParseError as error:
        raise InputError(f"{path} is not well-formed XML: {error}. Download it again.") from error
    except DefusedXmlException as error:
        raise InputError(
            f"{path} declares XML entities, which are not read. Give the published file."
        ) from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be ICD-10-CM.") from error
    raise InputError(
        f"{path} starts with <{root.tag}>, and the only XML that is read is <ICD10CM.tabular> and "
        "<ICD10CM.index>. Convert it to Markdown, HTML or JSON sections."
    )


def _words(element: Element | None) -> str:
    return "" if element is None else " ".join(" ".join(element.itertext()).split())


class _Tabular:
    def __init__(self, root: Element) -> None:
        self._root = root
        self._ranges = {block.get("id", "") for block in root.iter("section")}
        self._ranges.update(_span(chapter) for chapter in root.iter("chapter"))

    def drafts(self) -> list[Draft]:
        chapters = [self._chapter(chapter) for chapter in self._root.iter("chapter")]
        notes = [
            f"{_words(each.find('title')).rstrip(':')}: {_words(each.find('instruction'))}"
            for each in self._root.iterfind("introduction/introSection[instruction]")
        ]
        conventions = Draft("Conventions", "How to read the notes", "\n".join(notes), cites=[])
        return [conventions, *chapters] if notes else chapters

    def _chapter(self, chapter: Element) -> Draft:
        draft = self._noted(f"Chapter {_words(chapter.find('name'))}", chapter)
        draft.aliases = [span] if (span := _span(chapter)) else []
        for block in chapter.iterfind("section"):
            name = block.get("id", "")
            # A block of one category would otherwise have the category's id.
            part = self._noted(name if "-" in name else f"{name}-{name}", block)
            part.parts = [self._code(each, None) for each in block.iterfind("diag")]
            draft.parts.append(part)
        return draft

    def _code(self, element: Element, extended: tuple[str, str] | None) -> Draft:
        """`extended` is the nearest code above that defines 7th characters, with those characters."""
        code = _words(element.find("name"))
        draft = self._noted(code, element)
        if characters := "".join(each.get("char", "") for each in element.iterfind("sevenChrDef/extension")):
            extended = (code, characters)
        draft.parts = [self._code(each, extended) for each in element.iterfind("diag")]
        plain = code.replace(".", "")
        draft.aliases = [plain]
        if extended and not draft.parts:
            source, characters = extended
            draft.text = f"{draft.text}\nThe 7th characters are defined at {source}.".lstrip()
            draft.cites = [*(draft.cites or ()), source]
            padded = plain.ljust(6, "X")
            for whole in (padded, *(padded + character for character in characters)):
                draft.aliases += [whole, f"{whole[:3]}.{whole[3:]}"]
        return draft

    def _noted(self, name: str, element: Element) -> Draft:
        lines: list[str] = []
        cites: list[str] = []
        for group in element:
            if group.tag == "visualImpairment":
                lines += [" | ".join(filter(None, map(_words, row))) for row in group]
            elif group.tag not in _NOT_NOTES:
                entries = [group] if (group.text or "").strip() else group
                notes = [f"{note.get('char', '')} {_words(note)}".lstrip() for note in entries]
                lines += [f"{_NOTES.get(group.tag, group.tag)}:", *(f"- {note}" for note in notes)]
                cites += [code for note in notes for code in self._cited(note)]
        return Draft(name, _words(element.find("desc")), "\n".join(lines), cites=cites)

    def _cited(self, note: str) -> Iterator[str]:
        """A range that is no chapter or block is cited by its two ends."""
        for match in _CODES.finditer(note):
            first, last = match.groups()
            if f"{first}-{last}" in self._ranges:
                yield f"{first}-{last}"
            elif "." in match[0] or _INTRODUCED.search(note[max(0, match.start() - 200) : match.start()]):
                yield from filter(None, (first, last))


def _span(chapter: Element) -> str:
    match = re.search(r"\((\w{3}-\w{3})\)$", _words(chapter.find("desc")))
    return match[1] if match else ""


def _index(root: Element) -> Draft:
    columns = {head.get("col", ""): _words(head) for head in root.iterfind("indexHeading/head")}
    letters = [
        Draft(
            f"Letter {_words(letter.find('title'))}",
            parts=[_main_term(term, columns) for term in letter.iterfind("mainTerm")],
        )
        for letter in root.iter("letter")
    ]
    return Draft("Index", _words(root.find("title")), parts=letters)


def _main_term(term: Element, columns: Mapping[str, str]) -> Draft:
    title = term.find("title")
    # Without the words in brackets, which do not affect the code.
    name = " ".join(((title.text if title is not None else "") or _words(title)).split())
    cites: list[str] = []
    for element in term.iter():
        if element.tag in ("see", "seeAlso"):
            # "See condition" sends the coder to the name of the condition, not to an entry.
            if (target := _words(element).partition(",")[0]) != "condition":
                cites.append(target)
        elif element.tag in ("code", "manif", "cell", "seecat", "subcat"):
            cites += re.findall(_CODE, _words(element))
    text = "\n".join(_term_lines(term, columns, ()))
    return Draft(name, text=text, aliases=name.split(", "), cites=cites)


def _term_lines(term: Element, columns: Mapping[str, str], above: tuple[str, ...]) -> Iterator[str]:
    """Each line repeats the terms above it, so that it reads alone on any page and in a search result."""
    title = term.find("title")
    words = []
    for element in term:
        if element.tag == "cell":
            words.append(f"{columns.get(element.get('col', ''), 'column')}: {_words(element)};")
        elif element.tag == "manif":
            words.append(f"[{_words(element)}]")
        elif element.tag not in ("title", "term"):
            words.append(f"{_INDEX_WORDS.get(element.tag, '')} {_words(element)}".lstrip())
    yield " > ".join((*above, _words(title))) + (f": {' '.join(words)}" if words else "")
    name = (title.text or "").strip() if title is not None else ""
    for part in term.iterfind("term"):
        yield from _term_lines(part, columns, (*above, name))
