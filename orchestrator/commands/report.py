from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from analysis.report import write_report
from analysis.results import Results
from analysis.tables.terminal import print_tables
from orchestrator.cli import DONE
from orchestrator.store.results import results_of, results_of_each
from orchestrator.store.run import StoredRun

_REPORT = "report"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: RUN/report, or ./report for several"
    )
    parser.add_argument("--tables", action="store_true", help="print every table, and write nothing")


def main(args: Namespace) -> int:
    runs = [StoredRun.open(address) for address in args.runs]
    if args.tables:
        for results in results_of_each(runs):
            print_tables(results, Console())
    elif len(runs) == 1 and args.out is None:
        print(write_into_run(runs[0], results_of(runs[0])))
    else:
        print(write_report(results_of_each(runs), args.out or Path(_REPORT)))
    return DONE


def write_into_run(run: StoredRun, results: Results) -> str:
    if run.folder.local_path:
        return str(write_report([results], run.folder.local_path / _REPORT))
    with TemporaryDirectory() as scratch:
        page = write_report([results], Path(scratch))
        made = {
            f"{_REPORT}/{path.relative_to(scratch)}": path
            for path in Path(scratch).rglob("*")
            if path.is_file()
        }
        for name, path in made.items():
            run.folder.write(name, path.read_bytes())
    for subfolder in {name.rpartition("/")[0] for name in made} - {_REPORT}:
        for entry in run.folder.entries(subfolder):
            if entry.name not in made:
                run.folder.delete(entry.name)
    return f"{run.folder.address}/{_REPORT}/{page.name}"
