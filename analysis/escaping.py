"""Keeps users' and models' text as text in each place that it is shown."""

import re

import polars as pl

from suites.printing import printable

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a line break, LaTeX would read these as its options.
        "[": "{[}",
        "*": "{*}",
    }
)


def markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def csv_safe(column: pl.Expr) -> pl.Expr:
    """Puts an apostrophe before text that a spreadsheet would run as a formula, but not before a number."""
    text = column.cast(pl.String)
    is_formula = text.str.contains(r"^(\s*[=+\-@＝＋－＠]|[\t\r])")
    is_number = text.str.contains(r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$")
    return pl.when(~is_formula | is_number).then(text).otherwise(text.str.replace("^", "'"))


def csv_safe_columns() -> pl.Expr:
    """`csv_safe` for every text column: `frame.with_columns(csv_safe_columns())`."""
    return csv_safe((pl.selectors.string(include_categorical=True) | pl.selectors.enum()).as_expr())
