"""Finds the names of sections in running text."""

import re
from collections.abc import Iterator

from suites.grading.numbers import ONES

_WORDS = (*ONES[1:], "twenty")
_REST = r"(?:\.\d{1,4}[A-Za-z]?)"
# 7, 4.2.1, 2B3.1, A.3 and E11.9.
NUMBER = rf"(?:\d{{1,4}}(?:[A-Z]\d{{0,2}})?{_REST}{{0,7}}|[A-Z]\d{{0,2}}{_REST}{{1,7}})(?!\w)"
_KINDS = "chapter|subchapter|part|subpart|appendix|annex|article|rule|clause"
DIVISION = (
    rf"(?i:{_KINDS})\s"
    rf"(?:{NUMBER}|(?:[IVXL]{{1,7}}|[A-Z]|(?i:{'|'.join(_WORDS)}))(?!\w))"
)

_CITED = rf"{NUMBER}(?:\(\w{{1,4}}\)){{0,8}}"
_JOINT = r",\s|,?\s(?:and/or|and|or|&|to|through)\s"
_LIST = rf"{_CITED}(?:(?:\s\([^()]{{1,120}}\))?(?:{_JOINT}|\s?[-–]\s?){_CITED}){{0,40}}"
_OF_A_TITLE = r",?\sof\s[Tt]itle\s\d"
_OF_A_LAW = re.compile(rf"{_OF_A_TITLE}|\sof\sthe\s(?:[A-Z]\S*\s){{1,6}}(?:Act|Code)\b")
_ASIDE = re.compile(r"\([^()]*\)")
_CITATION = re.compile(
    # A statute's sections are outside the manual, even if they are numbered like the manual's.
    rf"(?P<statute>(?:U\.\s?S\.\s?C|C\.\s?F\.\s?R|\bUSC|\bCFR)\.?\s?(?:§§\s?{_LIST}|§?\s?{_CITED})"
    rf"|\b(?:{DIVISION}|(?i:sections?)\s{_LIST}){_OF_A_TITLE})"
    rf"|\b(?P<upward>{DIVISION}(?:\s\([^()]{{1,120}}\))?\sof\s{DIVISION})"
    rf"|\b(?P<downward>{DIVISION}(?:,\s{DIVISION}){{0,2}})"
    rf"|(?:§§|\b(?i:(?:sub)?sections|secs\.))\s?(?P<list>{_LIST})"
    rf"|\b(?P<kinds>(?i:{_KINDS}))e?s\s(?=\d)(?P<several>{_LIST})"
    rf"|(?:§|\b(?i:(?:sub)?section|sec\.))\s?(?P<marked>{_CITED})"
    rf"|\b(?i:see(?:\salso)?)\s(?=\d+\.\d)(?P<seen>{_CITED})"
    # With a letter and a point in it, a number needs no marker.
    rf"|(?<![\w.])(?=\d{{0,2}}[A-Z]\d{{1,2}}\.\d)(?P<bare>{_CITED})"
)
# What may follow "section 12" in a list: ", 13", " or 14", or a further subdivision such as " or (b)".
_NEXT = re.compile(
    rf"(?:\s?\([^()]{{1,120}}\))*(?P<joint>{_JOINT})(?:(?P<number>{NUMBER})(?![.,]\d)|\(\w{{1,4}}\))"
)
_QUANTITY = re.compile(
    r"(?i)\s?%|[\s-](?:or\s(?:more|less|fewer)|(?:business|calendar|working|other|more|per|percent|dollar|euro"
    r"|minute|hour|day|week|month|year|time|level|point|unit|tonne|ton|kg|km|mile|metre|meter)s?)\b"
)


def citations(text: str) -> Iterator[str]:
    for match in _CITATION.finditer(text):
        at = match.end()
        if divisions := match["upward"] or match["downward"]:
            names = [division_name(each) for each in re.findall(DIVISION, _ASIDE.sub("", divisions))]
            yield "/".join(reversed(names) if match["upward"] else names)
            if len(names) == 1:
                kind, first = names[0].split()
                yield from (f"{kind} {number}" for number in _listed_after(first, text, at))
        elif match["list"]:
            yield from _numbers(match["list"])
        elif match["several"]:
            if not _OF_A_LAW.match(text, at):
                yield from (f"{match['kinds'].capitalize()} {each}" for each in _numbers(match["several"]))
        elif not match["statute"]:
            yield (first := (match["marked"] or match["seen"] or match["bare"]).partition("(")[0])
            yield from _listed_after(first, text, at)


def _numbers(listed: str) -> list[str]:
    return re.findall(NUMBER, _ASIDE.sub("", listed))


def _listed_after(first: str, text: str, at: int) -> list[str]:
    """The 13 and 14 of "section 12, 13 or 14". They are numbered like the first, and count nothing."""
    numbers: list[str] = []
    sure = 0
    while found := _NEXT.match(text, at):
        at = found.end()
        if number := found["number"]:
            # Plain numbers are everywhere, so they must rise, and an "and" or an "or" must end their list.
            plain = first.isdigit()
            alike = number[0].isdigit() == first[0].isdigit() and ("." in number) == ("." in first)
            falls = plain and number.isdigit() and int(number) <= int(first)
            if (
                not alike
                or falls
                or _QUANTITY.match(text, at)
                or _CITATION.match(text, found.start("number"))
            ):
                break
            numbers.append(number)
            if found["joint"].strip() != "," or not plain:
                sure = len(numbers)
    return [] if _OF_A_LAW.match(text, at) else numbers[:sure]


def division_name(text: str) -> str:
    """The standard form of a division's name: CHAPTER TWO gives Chapter 2."""
    kind, number = text.split()
    return f"{kind.capitalize()} {_WORDS.index(number.lower()) + 1 if number.lower() in _WORDS else number}"


def shape(name: str) -> str:
    """Equal for names that are numbered in the same way, such as 2B3.1 and 5K2.13."""
    return re.sub(r"\d+", "9", re.sub(r"(?<![a-z])[a-z](?![a-z])", "a", name))
