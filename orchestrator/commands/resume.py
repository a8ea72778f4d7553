from argparse import ArgumentParser, Namespace

from orchestrator.cli import add_config_arguments
from orchestrator.commands import sweep
from orchestrator.managing import resumed
from orchestrator.store.run import StoredRun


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
    from orchestrator.commands import _rounds

    if result.config.run.report:
        _rounds.write_report(StoredRun.open(args.run))
    return _rounds.show(result.answer)
