"""Makes runbooks, and plays scripted attempts at them."""

import json
from functools import cache
from pathlib import Path

from suites.base import Generation
from suites.runbook.case import RunbookCase
from suites.runbook.settings import RunbookSettings
from suites.runbook.solving import first_choice, solve
from suites.runbook.suite import RunbookSuite

EXAMPLES = Path(__file__).parents[3] / "examples/runbooks"
CLAIM = '{"status": "done"}'
GENERATED = RunbookSuite(RunbookSettings())


@cache
def example(name):
    path = EXAMPLES / f"{name}.yaml"
    return RunbookSuite(RunbookSettings(path=path, samples=1, edge_cases=False, max_calls=100))


def suite_of(folder, text, **settings):
    (path := folder / "runbook.yaml").write_text(text)
    return RunbookSuite(RunbookSettings(path=path, **settings))


def generated(calls, sample=0):
    return GENERATED.by_length().draw(calls, range(sample, sample + 1))[0]


def right_run(item, choose=first_choice):
    """Its calls, each as a name and arguments, and its final message."""
    case = RunbookCase.of(item)
    run = solve(case.runbook, case.inputs, choose=choose)
    return [(call.name, json.loads(call.arguments)) for call in run.log.calls], run.message


def play(item, calls, message=CLAIM, suite=GENERATED):
    """A list among the calls is one turn."""
    world = suite.worlds.start(item)
    for turn, sent in enumerate(calls):
        for name, arguments in sent if isinstance(sent, list) else [sent]:
            world.call(name, arguments if isinstance(arguments, str) else json.dumps(arguments), turn)
    return Generation(message, notes=json.loads(json.dumps(world.log().notes())))


def scores(item, calls, message=CLAIM, suite=GENERATED):
    return suite.grade(item, play(item, calls, message, suite))


def first_error(item, calls, message=CLAIM):
    found = scores(item, calls, message)
    return found["first_error_step"], found["first_error_type"]
