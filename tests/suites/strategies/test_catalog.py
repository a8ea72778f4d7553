from suites.arithmetic.suite import ArithmeticSuite
from suites.base import Strategy
from suites.manual.suite import ManualSuite
from suites.procbench.suite import ProcBenchSuite
from suites.strategies.catalog import SHARED, SharedStrategy, strategies_of
from suites.workflow.suite import WorkflowSuite

SUITES = [
    kind(kind.settings_type()) for kind in (ArithmeticSuite, WorkflowSuite, ManualSuite, ProcBenchSuite)
]


def make(suite, settings):
    return Strategy(None, {"made_for": suite.name})


def given_to(name):
    makers = [strategies_of(suite).get(name) for suite in SUITES]
    return {maker().identity.get("made_for") for maker in makers if maker}


def test_one_entry_gives_a_strategy_to_every_suite_that_can_run_it(monkeypatch):
    monkeypatch.setitem(SHARED, "anywhere", SharedStrategy(make))
    monkeypatch.setitem(SHARED, "in_steps", SharedStrategy(make, needs_stepper=True))
    assert given_to("anywhere") == {"arithmetic", "custom", "manual", "procbench"}
    assert given_to("in_steps") == {"arithmetic", "custom", "procbench"}


def test_a_suites_own_strategy_keeps_its_name(monkeypatch):
    monkeypatch.setitem(SHARED, "trace", SharedStrategy(make))
    assert given_to("trace") == {None, "manual", "procbench"}
