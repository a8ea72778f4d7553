from argparse import ArgumentParser, Namespace

from orchestrator.api.managing import resumed
from orchestrator.cli import add_config_arguments
from orchestrator.commands import sweep
from orchestrator.runs.run import StoredRun


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    add_config_arguments(parser)
    add_approval_argument(parser)


def add_approval_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--yes", action="store_true", help="approve the commands and addresses in a run that you did not make"
    )


def main(args: Namespace) -> int:
    result = resumed(args.run, args.overrides, args.config_dir, args.yes)
    if result.answer is None:
        return sweep.show(result.config, result.left)
    from orchestrator.commands import questions

    if result.config.run.report:
        questions.write_report(StoredRun.open(args.run))
    return questions.show(result.answer)
