import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from orchestrator.cli import DONE
from suites.manual.readers.loading import inspect_manual
from suites.manual.sections import Manual
from suites.printing import printable

_EXAMPLES = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("manual", metavar="MANUAL", type=Path, help="a file, or a folder of files")


def main(args: Namespace) -> int:
    loaded = inspect_manual(args.manual)
    for line in _outline(loaded.manual):
        print(printable(line))
    sys.stdout.flush()
    if loaded.left_out:
        print(printable(_left_out(loaded.left_out)), file=sys.stderr)
    for warning in loaded.warnings:
        print(printable(f"Warning: {warning}"), file=sys.stderr)
    return DONE


def _outline(manual: Manual) -> Iterator[str]:
    for section in manual.sections.values():
        line = f"{'  ' * len(manual.ancestors(section))}{section.heading} ({len(section.text):,} characters)"
        yield line + (f" UNRESOLVED: {', '.join(section.unresolved)}" if section.unresolved else "")
    resolved = sum(len(section.references) for section in manual.sections.values())
    unresolved = sum(len(section.unresolved) for section in manual.sections.values())
    yield f"{len(manual.sections):,} sections; {resolved:,} of {resolved + unresolved:,} references resolve."


def _left_out(texts: list[str]) -> str:
    counts = Counter(texts)
    commonest = ", ".join(f"{text[:60]!r} ({count:,})" for text, count in counts.most_common(_EXAMPLES))
    longest = max(counts, key=len)
    return (
        f"Left out as running heads, menus or metadata: {sum(map(len, texts)):,} characters. "
        f"Commonest: {commonest}. Longest: {longest[:200]!r}."
    )
