"""Finds the names of sections in running text."""

import re
from collections.abc import Iterator

_WORDS = (
    *("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    *("nineteen", "twenty"),
)
_REST = r"(?:\.\d{1,4}[A-Za-z]?)"
# 7, 4.2.1, 2B3.1, A.3 and E11.9.
NUMBER = rf"(?:\d{{1,4}}(?:[A-Z]\d{{0,2}})?{_REST}{{0,7}}|[A-Z]\d{{0,2}}{_REST}{{1,7}})(?!\w)"
DIVISION = (
    r"(?i:chapter|subchapter|part|subpart|appendix|annex|article|rule|clause)\s"
    rf"(?:{NUMBER}|(?:[IVXL]{{1,7}}|[A-Z]|(?i:{'|'.join(_WORDS)}))(?!\w))"
)

_CITED = rf"{NUMBER}(?:\(\w{{1,4}}\)){{0,8}}"
_LIST = (
    rf"{_CITED}(?:(?:\s\([^()]{{1,120}}\))?(?:,\s|,?\s(?:and|or|to|through)\s|\s?[-–]\s?){_CITED}){{0,40}}"
)
_ASIDE = re.compile(r"\([^()]*\)")
_CITATION = re.compile(
    # A statute's sections are outside the manual, even if they are numbered like the manual's.
    rf"(?P<statute>(?:U\.\s?S\.\s?C|C\.\s?F\.\s?R|\bUSC|\bCFR)\.?\s?(?:§§\s?{_LIST}|§?\s?{_CITED})"
    rf"|\b(?:{DIVISION}|(?i:section)\s{_CITED}),?\sof\s[Tt]itle\s\d)"
    rf"|\b(?P<upward>{DIVISION}(?:\s\([^()]{{1,120}}\))?\sof\s{DIVISION})"
    rf"|\b(?P<downward>{DIVISION}(?:,\s{DIVISION}){{0,2}})"
    rf"|(?:§§|\b(?i:sections))\s?(?P<list>{_LIST})"
    rf"|(?:§|\b(?i:(?:sub)?section|sec\.))\s?(?P<marked>{_CITED})"
    rf"|\b(?i:see(?:\salso)?)\s(?=\d+\.\d)(?P<seen>{_CITED})"
    # With a letter and a point in it, a number needs no marker.
    rf"|(?<![\w.])(?=\d{{0,2}}[A-Z]\d{{1,2}}\.\d)(?P<bare>{_CITED})"
)


def citations(text: str) -> Iterator[str]:
    for match in _CITATION.finditer(text):
        if divisions := match["upward"] or match["downward"]:
            names = [division_name(each) for each in re.findall(DIVISION, _ASIDE.sub("", divisions))]
            yield "/".join(reversed(names) if match["upward"] else names)
        elif match["list"]:
            yield from re.findall(NUMBER, _ASIDE.sub("", match["list"]))
        elif not match["statute"]:
            yield (match["marked"] or match["seen"] or match["bare"]).partition("(")[0]


def division_name(text: str) -> str:
    """The standard form of a division's name: CHAPTER TWO gives Chapter 2."""
    kind, number = text.split()
    return f"{kind.capitalize()} {_WORDS.index(number.lower()) + 1 if number.lower() in _WORDS else number}"


def shape(name: str) -> str:
    """Equal for names that are numbered in the same way, such as 2B3.1 and 5K2.13."""
    return re.sub(r"\d+", "9", re.sub(r"(?<![a-z])[a-z](?![a-z])", "a", name))
