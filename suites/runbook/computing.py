"""Computes a runbook's expressions over one set of values after another."""

from collections.abc import Mapping

from suites.runbook.runbook import Runbook
from suites.workflow_language.expressions import Evaluator
from suites.workflow_language.lookups import Lookup
from suites.workflow_language.values import Value, from_json

Values = Mapping[str, Value]


def constants_of(runbook: Runbook) -> dict[str, Value | Lookup]:
    return {**from_json(runbook.tables), **{each.name: each for each in runbook.lookups}}


class Computer:
    """An evaluator with the runbook's tables in scope."""

    def __init__(self, runbook: Runbook, evaluator: Evaluator | None = None) -> None:
        self._constants, self._evaluator = constants_of(runbook), evaluator or Evaluator({})

    def value(self, source: str, values: Values, part: object = None) -> Value:
        """`part` is the step or tool that holds the expression."""
        return self._evaluator.compute_over(source, {**self._constants, **values}, part)
