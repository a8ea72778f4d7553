"""The HTML templates that the report and the viewer share."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from analysis.colours import outcome_colour
from analysis.escaping import readable
from analysis.results import Detail
from analysis.tables.display import length
from suites.measures import is_simulated

# No script runs and nothing is fetched, even if some text were to get past the escaping.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'"


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def first_wrong(row: Mapping[str, Any], detail: Detail) -> int | None:
    """The index among `detail.steps` to mark. A generation that shows no steps has no first wrong one."""
    if row["first_error_step"] is None:
        return None
    return next((index for index, step in enumerate(detail.steps) if step.verdict != "ok"), None)


def _as_text(value: object, limit: int | None = None) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if limit is None or len(text) <= limit:
        return text
    head = limit * 2 // 3
    return f"{text[:head]}\n\n[... {len(text) - limit:,} characters left out ...]\n\n{text[head - limit :]}"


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
    environment.filters.update(as_text=_as_text, commas="{:,}".format)
    environment.tests["simulated"] = is_simulated
    environment.globals.update(
        policy=POLICY, first_wrong=first_wrong, length=length, outcome_colour=outcome_colour
    )
    return environment
