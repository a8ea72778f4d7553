"""The words around a value: units, which leave it as it is, and hedges and scales, which do not."""

import re

_CURRENCY_CODES = (
    "usd|eur|gbp|jpy|chf|cad|aud|nzd|cny|rmb|inr|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|krw|sgd|hkd|aed|sar|ils"
    "|thb|idr|myr|php|ngn|kes|rub|uah|ron|twd|vnd|clp|cop|ars"
)
_CURRENCY_SIGN = re.compile(r"[€£¥₹₩₽₺₪₫₦₱]")
_CURRENCY_BEFORE = re.compile(rf"(?<![\w.])(?:{_CURRENCY_CODES}|us|rs\.?) *+(?=[-+]?[0-9])", re.IGNORECASE)
_KNOWN_UNIT = re.compile(
    rf"{_CURRENCY_CODES}|us|dollar|euro|pound|sterling|yen|yuan|rupee|franc|kr|kronor|kroner|zł"
    "|ms|sec|second|min|minute|h|hr|hour|day|night|week|month|yr|year|business|calendar|working|old"
    "|mg|mcg|µg|g|gram|kg|lb|oz|tonne|ml|l|litre|liter|cm|km|ft|feet|foot|inch|mile|mph|sq|square|cubic"
    "|kw|kwh|mwh|kb|mb|gb|tb|iu|kcal|bpm|°|°c|°f|degree|celsius|fahrenheit"
    "|point|pt|unit|item|level|person|people|children|staff|in total|total|net|exactly"
)
_RATE = re.compile(
    r"(?: per | an? | ?/ ?)(?:hour|hr?|day|night|week|month|mo|year|yr|annum|unit|item|kg|km)$"
)
_PLURAL = re.compile(r"[^\W\d_]{2,18}[^\W\d_siu]s")
# Each changes the size of the number, so it is a unit only where the question is put in it.
_SCALES = {
    re.compile(unit): re.compile(asked, re.IGNORECASE)
    for unit, asked in {
        r"%|percent|per cent|pct": r"%|percent|per cent|pct|(?<![a-z])(?:rate|ratio|share|margin)(?![a-z])",
        r"¢|cents?|pence|pennies": r"(?<![a-z])(?:in|of)[ _](?:whole )?(?:cents|pence)|_cents|_pence",
        r"m": r"met(?:re|er)s|\bin m\b",
        r"mm": r"millimet|\bmm\b",
        r"k|thousands?": r"\bin thousands",
        r"millions?": r"\bin millions",
        r"bps|basis points": r"\bbps\b|basis points",
    }.items()
}
_NO_UNIT = re.compile(
    r"(?:ten|hundred|thousand|[a-z]*illion|milliard|dozen|lakh|lac|crore|grand|[mbt]n|[mb]il|mio|third|quarter"
    r"|[a-z]*(?<!mon)th|halve|time|top|[a-z]*ward|thereabout|perhap|cent|pennie|bp|alway|doe|ha|wa|ye)s"
)
_TRAILING_WORDS = re.compile(r"(?<=[0-9)])[ ~]*+\(?((?:[^\W\d_]|[%°¢])(?:[^\W\d_]|[%°¢ /]){0,40}+)\)?$")

_DOUBTING = (
    r"or|either|maybe|perhaps|possibly|probably|alternatively|unless|otherwise|give or take|at (?:least|most)"
    r"|up to|and (?:up|above|over|more)|(?:more|less|greater|fewer) than|(?:could|might|may) (?:also )?be"
    r"|not sure|unsure|i (?:think|guess)"
)
_SET_ASIDE = (
    r"not|rejected|discarded|excluded|ruled out|wrong|incorrect|alternat(?:e|ive)|alt|option|candidate"
    r"|example|previous|old|draft|hypothetical|guess|(?:lower|upper) bound"
)
_HEDGED_LABEL = re.compile(rf"\b(?:{_DOUBTING}|{_SET_ASIDE})\b|[<>≤≥≠±?]", re.IGNORECASE)
_HEDGED_REMARK = re.compile(
    rf"[^\w?±+]*+(?:but |though |and )?(?:it )?(?:(?:{_DOUBTING}|if|rejected|hypothetical"
    r"|(?:(?:min|max)(?:imum)?|[km]|mn|lakhs?|crores?|cents|x ?1,?000|000s)\W*+$"
    r"|(?:in )?(?:thousand|[mb]illion)s?|bn)(?!\w)|(?:\+/-|[±?]))",
    re.IGNORECASE,
)
_ALTERNATIVES = re.compile(
    rf"\b(?:{_DOUBTING}|between|[mb]illion|thousand|bn)\b|[≤≥±?]|[0-9](?:[,;] | to )-?[0-9]", re.IGNORECASE
)
_OR_BETWEEN = re.compile(
    r"[\W_]*+(?:text\W*+)?(?:or|or (?:maybe|perhaps|possibly|else))[\W_]*+", re.IGNORECASE
)
_LONGEST_OR = 40


def without_units(text: str, question: str = "") -> str:
    """`plain` text less the currency before its number and the units after it.

    Any other word stays, so that `1200 or more` and `1200 bn` are no numbers.
    """
    text = _CURRENCY_BEFORE.sub("", _CURRENCY_SIGN.sub("", text)).strip()
    text = _RATE.sub("", text)
    words = _TRAILING_WORDS.search(text)
    if words and _is_unit(" ".join(words[1].lower().split()), question):
        return text[: words.start()]
    return text


def _is_unit(phrase: str, question: str) -> bool:
    for scale, asked in _SCALES.items():
        if scale.fullmatch(phrase):
            return bool(asked.search(question))
    words = phrase.replace("in total", "total").replace("/", " ").split()
    return all(
        _KNOWN_UNIT.fullmatch(word) or (_PLURAL.fullmatch(word) and not _NO_UNIT.fullmatch(word))
        for word in words
    )


def is_hedged_label(label: str) -> bool:
    """Whether the text before a value withholds it, as `at least` and `rejected_option` do."""
    return bool(_HEDGED_LABEL.search(label.replace("_", " ")))


def is_hedged_remark(remark: str) -> bool:
    """Whether the text after a value takes it back, as `(or more)` and `, maybe 6` do."""
    return bool(_HEDGED_REMARK.match(remark))


def offers_alternatives(text: str) -> bool:
    """Whether the text gives a number without committing to it, as `5 or 6` and `5, 6` do."""
    return any(map(str.isdigit, text)) and bool(_ALTERNATIVES.search(text))


def is_or(text: str, start: int, end: int) -> bool:
    """Whether nothing but "or" stands between the two offsets."""
    return end - start <= _LONGEST_OR and bool(_OR_BETWEEN.fullmatch(text, start, end))
