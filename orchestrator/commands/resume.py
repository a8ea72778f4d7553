import importlib
import sys
from argparse import ArgumentParser, Namespace

from rich.console import Console
from rich.prompt import Confirm

from analysis.escaping import printable
from orchestrator.cli import add_config_arguments
from orchestrator.config.resolve import Config
from orchestrator.planning.resuming import stored_config, unapproved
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
    config = stored_config(args.run, args.overrides, args.config_dir)
    if actions := unapproved(config, args.overrides, args.config_dir):
        listing = "".join(f"\n  - {printable(config.scrub(action))}" for action in actions)
        print(f"You have not approved what this run's stored config would do:{listing}", file=sys.stderr)
        if not args.yes and not (sys.stdin.isatty() and _confirmed()):
            raise InputError("Nothing was run or sent. If you trust all of that, try again with --yes.")
    return config


def _confirmed() -> bool:
    try:
        return Confirm.ask("Go on?", default=False, console=Console(stderr=True))
    except EOFError:
        return False
