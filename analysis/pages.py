"""The HTML templates that the report and the viewer share."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from analysis.colours import outcome_colour
from analysis.marking import around, shortened, tidy
from analysis.tables.display import Table, counted, inline, length
from analysis.tables.terms import TERMS
from suites.measures import is_simulated
from suites.printing import readable

# No script runs and nothing is fetched, even if some text were to get past the escaping.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'"
# The viewer's own script file runs, and may ask the viewer for news. No script in a page does.
VIEWER_POLICY = f"{POLICY}; script-src 'self'; connect-src 'self'"


@dataclass(frozen=True)
class Block:
    """A part of a result, as a notebook shows it."""

    heading: str
    table: Table | None = None
    lines: Sequence[str] = ()


def for_notebook(blocks: Sequence[Block]) -> str:
    return render("notebook.html", blocks=blocks)


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def _as_text(value: object, limit: int | None = None) -> str:
    return shortened(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str), limit
    )


def _is_lines(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _finalize(value: object) -> object:
    return readable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("analysis"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(as_text=_as_text, tidy=tidy, inline=inline, commas="{:,}".format)
    environment.tests.update(simulated=is_simulated, lines=_is_lines)
    environment.globals.update(
        policy=POLICY,
        around=around,
        counted=counted,
        terms=TERMS,
        length=length,
        outcome_colour=outcome_colour,
    )
    return environment
