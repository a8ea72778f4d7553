from argparse import ArgumentParser, Namespace

from rich.console import Console
from rich.table import Table
from rich.text import Text

from analysis.tables.display import marked
from analysis.tables.terminal import say
from orchestrator.checking.checks import check_all
from orchestrator.checking.results import Mark, Remark
from orchestrator.cli import DONE, UNFINISHED, add_config_arguments
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from suites.measures import is_simulated
from suites.printing import printable

_STYLES = {Mark.OK: "green", Mark.FAILED: "bold red", Mark.WARNING: "yellow"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Give the overrides of the sweep that you mean to run. Nothing is written to the run."
    add_config_arguments(parser)


def main(args: Namespace) -> int:
    console, heading = Console(), None

    def show(found: Remark | str) -> None:
        nonlocal heading
        if isinstance(found, str):
            say(console, found, "yellow")
            return
        if found.model != heading:
            heading = found.model
            console.print()
            say(console, marked(heading, is_simulated(heading)), "bold")
        _print(console, found)

    outcome = check_all(resolve(compose_tree(args.overrides, args.config_dir)), show)
    console.print()
    say(console, outcome.conclusion, "" if outcome.ready else _STYLES[Mark.FAILED])
    return DONE if outcome.ready else UNFINISHED


def _print(console: Console, line: Remark) -> None:
    shown = Text(f"{line.state or '':<9}", _STYLES.get(line.state, "") if line.state else "")
    cells = Text(f"  {line.topic:<15}"), shown, Text(printable(line.text))
    if not console.is_terminal:
        console.print(Text.assemble(*cells), soft_wrap=True)  # one line each, for grep
        return
    row = Table.grid()
    for index, cell in enumerate(cells):
        row.add_column(width=len(cell) if index < 2 else None, no_wrap=index < 2, overflow="fold")
    row.add_row(*cells)
    console.print(row)
