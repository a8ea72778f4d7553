"""What the commands that run a `Study` share. All that it prints goes to standard error."""

import json
from dataclasses import replace

from rich.console import Console

from analysis.escaping import printable
from orchestrator.driver.sweep import resume_hint, sweep
from orchestrator.planning.rounds import Study
from orchestrator.store.results import results_of
from orchestrator.store.run import StoredRun
from orchestrator.store.status import causes_in_words, status_of
from suites.base import digest


def run_study(study: Study) -> tuple[StoredRun, int]:
    """Runs all its rounds and writes the report. Returns the run, and how many generations are left."""
    config, notices = study.config, Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    if not config.run.out:
        name = digest(config.out, json.dumps(study.identity(), sort_keys=True))[:8]
        study.config = config = replace(config, run=replace(config.run, out=f"runs/{study.command}-{name}"))
    left = sweep(config, notices, study)
    run = StoredRun.open(config.out)
    if config.run.report and run.manifest.planned:
        from orchestrator.commands.report import write_into_run

        results = results_of(run)
        if (results.rows["status"] == "ok").any():
            notices.print(f"Report: {write_into_run(run, results)}")
    if left:
        for line in causes_in_words(status_of(run)):
            notices.print(printable(line))
        notices.print(f"Unfinished: {left:,} generations of this round are left. {resume_hint(run.folder)}")
    return run, left
