from argparse import ArgumentParser, Namespace

from rich.console import Console

from analysis.tables.terminal import print_table, say
from orchestrator.cli import DONE, add_config_arguments
from orchestrator.planning.estimates.forecast import forecast, requests_to_show


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--run", help="start from this run's stored config, as resume does")
    parser.add_argument("--show", action="store_true", help="print the first request, as it would be sent")


def main(args: Namespace) -> int:
    if args.show:
        print(requests_to_show(args.overrides, args.config_dir, args.run))
        return DONE
    found, console = forecast(args.overrides, args.config_dir, args.run), Console()
    for line in found.opening():
        say(console, line)
    for table in found.tables():
        print_table(table, console)
    # A pilot's command that was broken into lines would run without its last overrides.
    unwrapped = Console(soft_wrap=True)
    for line in found.notes:
        say(unwrapped, line)
    return DONE
