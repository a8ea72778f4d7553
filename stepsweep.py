"""Measure where language models stop following steps.

These names are the whole public API; every other module is internal.

    run = stepsweep.sweep("experiment=rehearsal")
    run.table(by=["model", "steps"])
"""

import sys
from importlib.util import find_spec
from pathlib import Path

_HERE = Path(__file__).resolve().parent


def _refuse_shadows() -> None:
    for name in ("orchestrator", "providers", "suites", "analysis"):
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != _HERE / name:
            raise ImportError(
                f"{spec.origin} hides stepsweep's own package {name}. Rename it, or work in another folder."
            )


if __name__ == "__main__":
    # `python -m` puts the user's folder first on the path. The command needs nothing from it.
    sys.path[0] = str(_HERE)
    from orchestrator.cli import main

    sys.exit(main())

_refuse_shadows()

from orchestrator import __version__
from orchestrator.api.library import LoadedSuite, load_suite
from orchestrator.api.managing import drop, import_generations, resume
from orchestrator.api.production import Carried, carry_out
from orchestrator.api.questions import check, horizon, plan, prescribe, probe
from orchestrator.api.reviewing import compare, gate, report
from orchestrator.api.runs import Run, open_run, sweep
from orchestrator.api.training import training_data
from orchestrator.api.weights import fetch
from orchestrator.runs.imports.result import ImportResult
from providers.messages import Message, Reply, Request, Tool
from suites.base import Generation, Growth, Item, StepView, Strategy, Suite
from suites.errors import InputError
from suites.grading.answers import find_answers, without_reasoning
from suites.grading.numbers import read_number
from suites.grading.taxonomy import FLAGS, OUTCOMES, Findings, classify
from suites.measures import Column, Measures
from suites.stepping import Chunk, State, Stepper, StepValue

__all__ = [
    "FLAGS",
    "OUTCOMES",
    "Carried",
    "Chunk",
    "Column",
    "Findings",
    "Generation",
    "Growth",
    "ImportResult",
    "InputError",
    "Item",
    "LoadedSuite",
    "Measures",
    "Message",
    "Reply",
    "Request",
    "Run",
    "State",
    "StepValue",
    "StepView",
    "Stepper",
    "Strategy",
    "Suite",
    "Tool",
    "__version__",
    "carry_out",
    "check",
    "classify",
    "compare",
    "drop",
    "fetch",
    "find_answers",
    "gate",
    "horizon",
    "import_generations",
    "load_suite",
    "open_run",
    "plan",
    "prescribe",
    "probe",
    "read_number",
    "report",
    "resume",
    "sweep",
    "training_data",
    "without_reasoning",
]
