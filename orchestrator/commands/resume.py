from argparse import ArgumentParser, Namespace

from orchestrator.cli import add_config_arguments
from orchestrator.commands.sweep import run_and_show
from orchestrator.planning.resuming import stored_config


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    add_config_arguments(parser)


def main(args: Namespace) -> int:
    return run_and_show(stored_config(args.run, args.overrides, args.config_dir))
