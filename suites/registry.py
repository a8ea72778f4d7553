"""The suites that have a name: ours, and those that installed packages declare by entry point."""

from functools import cache
from importlib.metadata import entry_points

ENTRY_POINT_GROUP = "stepsweep.suites"
_SHIPPED = {
    "arithmetic": "suites.arithmetic.suite:ArithmeticSuite",
    "custom": "suites.workflow.suite:WorkflowSuite",
    "manual": "suites.manual.suite:ManualSuite",
    "procbench": "suites.procbench.suite:ProcBenchSuite",
    "runbook": "suites.runbook.suite:RunbookSuite",
}
PROBE = "probe"
# Only its own command makes a run of this one, so it is not offered as a choice.
INTERNAL = {PROBE: "orchestrator.studies.probe_suite:ProbeSuite"}


@cache
def registered() -> dict[str, str]:
    """Each name with its class, as `module:Class`. A package cannot take one of our names."""
    return {each.name: each.value for each in entry_points(group=ENTRY_POINT_GROUP)} | _SHIPPED


def registered_path(name: str) -> str | None:
    """Where the class of a registered suite is."""
    # Looking for entry points takes longer than most of `status` does.
    return _SHIPPED.get(name) or INTERNAL.get(name) or registered().get(name)
