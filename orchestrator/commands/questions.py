"""The commands that ask a question: horizon, probe and prescribe. Only the answer goes to standard output."""

import json
from argparse import ArgumentParser, Namespace

from analysis.questions.answer import Answer
from orchestrator.api.reviewing import write_into_run
from orchestrator.cli import DONE, UNFINISHED, add_config_arguments
from orchestrator.commands.resume import add_approval_argument
from orchestrator.driver.progress import say
from orchestrator.driver.sweep import resume_hint
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from orchestrator.runs.status import causes_in_words, status_of
from orchestrator.studies import asking


def add_arguments(parser: ArgumentParser) -> None:
    if parser.get_default("command") == "probe":
        parser.add_argument("run", metavar="RUN")
    add_config_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print a list, with an entry for each model")
    add_approval_argument(parser)


def main(args: Namespace) -> int:
    settings = args.overrides, args.config_dir, args.yes, write_report
    if args.command == "probe":
        return show(asking.probe(args.run, *settings), args.json)
    return show(asking.search(args.command, *settings), args.json)


def show(answer: Answer, as_json: bool = False) -> int:
    """Prints the answer, and returns the exit status."""
    if answer.path and not answer.finished:
        run = StoredRun.open(answer.path)
        for line in causes_in_words(status_of(run)):
            say(line)
        if answer.left:
            say(f"Unfinished: {answer.left:,} generations of this round are left. {resume_hint(run.folder)}")
    print(json.dumps(answer.entries(), indent=2) if as_json else answer)
    return DONE if answer.finished else UNFINISHED


def write_report(run: StoredRun) -> None:
    results = results_of(run)
    if (results.rows["status"] == "ok").any():
        say(f"Report: {write_into_run(run, results)}")
