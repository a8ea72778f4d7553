"""`plan`, `check` and the three questions, as functions. Each imports what it needs when it is called."""

from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.api.runs import Run, address_of, config_of, path_of

if TYPE_CHECKING:
    from analysis.questions.answer import Answer
    from orchestrator.checking.outcome import CheckOutcome
    from orchestrator.planning.estimates.forecast import Forecast


def plan(
    *overrides: str, run: Run | str | Path | None = None, config_dir: str | Path | None = None
) -> "Forecast":
    """What a sweep with these overrides has left, and its likely tokens, cost and time. It sends nothing.

    With `run`, the overrides change that run's stored config.
    """
    from orchestrator.planning.estimates.forecast import forecast

    return forecast(overrides, path_of(config_dir), None if run is None else address_of(run))


def check(*overrides: str, config_dir: str | Path | None = None) -> "CheckOutcome":
    """Sends each model of that sweep a few small requests, and says what works on its server."""
    from orchestrator.checking.checks import check_all

    return check_all(config_of(overrides, config_dir))


def horizon(*overrides: str, config_dir: str | Path | None = None, yes: bool = False) -> "Answer":
    """Finds the length at which each model falls to a level, as the command would, but writes no report.

    `yes` approves the commands and addresses in a stored run that you did not make.
    """
    from orchestrator.studies import asking

    return asking.search("horizon", overrides, path_of(config_dir), yes)


def probe(
    run: Run | str | Path, *overrides: str, config_dir: str | Path | None = None, yes: bool = False
) -> "Answer":
    """Asks again for the steps that went wrong in a run, and names the cause. It writes no report."""
    from orchestrator.studies import asking

    return asking.probe(address_of(run), overrides, path_of(config_dir), yes)


def prescribe(*overrides: str, config_dir: str | Path | None = None, yes: bool = False) -> "Answer":
    """Finds and confirms the cheapest chunks and votes that reach a target. It writes no report."""
    from orchestrator.studies import asking

    return asking.search("prescribe", overrides, path_of(config_dir), yes)
