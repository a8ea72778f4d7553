from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from analysis.escaping import printable
from orchestrator.cli import DONE
from suites.manual.loading import load_manual
from suites.manual.sections import Manual


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("manual", metavar="MANUAL", type=Path, help="a file, or a folder of files")


def main(args: Namespace) -> int:
    for line in _outline(load_manual(args.manual)):
        print(printable(line))
    return DONE


def _outline(manual: Manual) -> Iterator[str]:
    for section in manual.sections.values():
        line = f"{'  ' * len(manual.ancestors(section))}{section.heading} ({len(section.text):,} characters)"
        yield line + (f" UNRESOLVED: {', '.join(section.unresolved)}" if section.unresolved else "")
    resolved = sum(len(section.references) for section in manual.sections.values())
    unresolved = sum(len(section.unresolved) for section in manual.sections.values())
    yield f"{len(manual.sections):,} sections; {resolved:,} of {resolved + unresolved:,} references resolve."
