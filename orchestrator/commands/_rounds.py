"""What the commands that run a `Study` share. Only their findings go to standard output."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import replace

from rich.console import Console

from analysis.escaping import printable
from analysis.tables.display import marked
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import Config, resolve, resolve_suite
from orchestrator.driver.sweep import resume_hint, sweep
from orchestrator.planning.rounds import Study
from orchestrator.store.results import results_of
from orchestrator.store.run import StoredRun
from orchestrator.store.status import causes_in_words, status_of
from suites.base import digest
from suites.measures import is_simulated


def add_json_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a list, with an entry for each model")


def config_by_length(args: Namespace) -> Config:
    """With the suite's settings for items of any length, such as arithmetic's `strict`."""
    tree = compose_tree(args.overrides, args.config_dir)
    # They come first, so that one which the user contradicts is refused and not ignored.
    needed = [f"suite.{key}={value}" for key, value in resolve_suite(tree).by_length_settings]
    return resolve(compose_tree([*needed, *args.overrides], args.config_dir))


def name_of(label: str) -> str:
    return marked(label, is_simulated(label))


def print_paragraphs(paragraphs: Iterable[Iterable[str]]) -> None:
    """A line for each sentence."""
    print("\n\n".join("\n".join(map(printable, sentences)) for sentences in paragraphs))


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
