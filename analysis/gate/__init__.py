"""A pass or a fail for each model and strategy. Whatever is not shown to pass fails."""

from analysis.gate.judging import judge
from analysis.gate.verdicts import (
    Check,
    GateResult,
    Rule,
    Verdict,
    print_verdicts,
    write_junit,
    write_markdown,
)

__all__ = [
    "Check",
    "GateResult",
    "Rule",
    "Verdict",
    "judge",
    "print_verdicts",
    "write_junit",
    "write_markdown",
]
