import json
from argparse import ArgumentParser, Namespace

from analysis.tables.display import dollars, marked
from orchestrator.cli import DONE
from orchestrator.runs.run import StoredRun
from orchestrator.runs.status import (
    batches_in_words,
    causes_in_words,
    checks_in_words,
    servers_in_words,
    status_of,
)
from orchestrator.store.spend import Spend
from suites.printing import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--json", action="store_true")


def main(args: Namespace) -> int:
    status = status_of(StoredRun.open(args.run))
    if args.json:
        print(json.dumps(status, indent=2))
        return DONE
    state = "running" if status["running"] else "finished" if status["finished"] else "unfinished"
    columns = ["done", "failed", "left", *(["skipped"] if status["skipped"] else [])]
    rows = {marked(label, each["simulated"]): each for label, each in status["models"].items()}
    width = max(map(len, ["model", *rows]))
    lines = [f"{status['run']}: {state}", f"{'model':<{width}}" + "".join(f"{name:>11}" for name in columns)]
    for label, counts in [*rows.items(), *([("all", status)] if len(rows) > 1 else [])]:
        lines.append(f"{label:<{width}}" + "".join(f"{counts[name]:>11,}" for name in columns))
    if (spent := Spend(**status["spent_usd"])).total:
        lines.append(f"Spent: {spent}")
        if len(by_model := status["spent_by_model"]) > 1:
            lines += [f"  {dollars(usd)} on {label}" for label, usd in by_model.items()]
            if (rest := spent.confirmed - sum(by_model.values())) > 1e-9:
                lines.append(f"  {dollars(rest)} on embeddings, or before spend was kept by model")
    lines += servers_in_words(status)
    for line in (*lines, *batches_in_words(status), *checks_in_words(status), *causes_in_words(status)):
        print(printable(line))
    return DONE
