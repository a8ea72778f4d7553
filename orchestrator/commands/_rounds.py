"""What the commands that run a `Study` share. All that it prints goes to standard error."""

from dataclasses import replace

from rich.console import Console

from analysis.escaping import printable
from orchestrator.config.resolve import Config
from orchestrator.driver.sweep import resume_hint, sweep
from orchestrator.planning.rounds import Study
from orchestrator.store.results import results_of
from orchestrator.store.run import StoredRun
from orchestrator.store.status import causes_in_words, status_of


def in_own_folder(config: Config, command: str) -> Config:
    """By default, a study does not share its folder with the plain sweep of the same config."""
    return replace(config, run=replace(config.run, out=config.run.out or f"{config.out}-{command}"))


def run_study(study: Study) -> tuple[StoredRun, int]:
    """Runs all its rounds and writes the report. Returns the run, and how many generations are left."""
    config, notices = study.config, Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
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
