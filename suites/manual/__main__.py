"""`python -m suites.manual PATH` shows how a manual is read: its sections' ids, and what did not resolve."""

import argparse
import io
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from suites.errors import InputError
from suites.manual.loading import load_manual
from suites.manual.sections import Manual


def outline(manual: Manual) -> Iterator[str]:
    for section in manual.sections.values():
        line = f"{'  ' * len(manual.ancestors(section))}{section.heading} ({len(section.text):,} characters)"
        yield line + (f" UNRESOLVED: {', '.join(section.unresolved)}" if section.unresolved else "")
    resolved = sum(len(section.references) for section in manual.sections.values())
    unresolved = sum(len(section.unresolved) for section in manual.sections.values())
    yield f"{len(manual.sections):,} sections; {resolved:,} of {resolved + unresolved:,} references resolve."


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m suites.manual", description="Show how a manual is read.")
    parser.add_argument("manual", type=Path, help="a file, or a folder of files")
    try:
        print(*outline(load_manual(parser.parse_args().manual)), sep="\n")
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that it can be piped to head
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(main())
