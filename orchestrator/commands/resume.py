import importlib
from argparse import ArgumentParser, Namespace

from orchestrator.cli import add_config_arguments
from orchestrator.config.resolve import Config
from orchestrator.planning.resuming import approved_configs
from orchestrator.store.run import StoredRun
from suites.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    add_config_arguments(parser)
    add_approval_argument(parser)


def add_approval_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--yes", action="store_true", help="approve the commands and addresses in a run that you did not make"
    )


def main(args: Namespace) -> int:
    config = approved_config(args)
    # A run that was made in rounds goes on with the command that chose them.
    command = StoredRun.open(args.run).manifest.identity.get("command", "sweep")
    if command not in ("sweep", "horizon", "probe", "prescribe"):
        raise InputError(f"{args.run} was made by a command that this release lacks. Upgrade stepsweep.")
    status: int = importlib.import_module(f"orchestrator.commands.{command}").run_and_show(config)
    return status


def approved_config(args: Namespace) -> Config:
    return approved_configs(args.run, args.overrides, args.config_dir, args.yes)[-1]
