import re
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.cli import DONE, UNFINISHED, add_config_arguments, explain
from suites.strategies.call_by_call import has_steps

if TYPE_CHECKING:
    from analysis.results import Results
    from orchestrator.config.resolve import Config
    from orchestrator.runs.run import StoredRun


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--multirun", "-m", action="store_true", help="one run for each value of KEY=a,b")
    parser.add_argument("--cfg", "-c", choices=["job"], help="print the config, and run nothing")
    parser.add_argument("--resolve", action="store_true", help="accepted as in Hydra; --cfg always resolves")


def main(args: Namespace) -> int:
    import yaml

    from orchestrator.config.compose import compose_tree
    from orchestrator.config.overrides import expand_multirun
    from orchestrator.config.resolve import resolve

    jobs = expand_multirun(args.overrides) if args.multirun else [args.overrides]
    # Every job is checked before the first one starts.
    configs = [resolve(compose_tree(job, args.config_dir)) for job in jobs]
    if args.cfg:
        print(yaml.safe_dump_all([config.resolved() for config in configs], sort_keys=False), end="")
        return DONE
    if not args.multirun:
        return run_and_show(configs[0])
    worst = DONE
    for job, config in zip(jobs, configs, strict=True):
        varied = [line for line in job if not all(line in other for other in jobs)]
        print(f"Job: {' '.join(varied)}", flush=True)
        try:
            worst = max(worst, run_and_show(_in_subfolder(config, varied)))
        except Exception as error:
            worst = max(worst, explain(error))
    return worst


def run_and_show(config: "Config") -> int:
    from orchestrator.driver.sweep import sweep
    from orchestrator.planning.resuming import where_it_began

    config = where_it_began(config)
    return show(config, sweep(config))


def show(config: "Config", left: int) -> int:
    """Prints the run's results and what is left of it, and returns the exit status."""
    from rich.console import Console

    from orchestrator.driver.progress import notice_console, say
    from orchestrator.driver.sweep import resume_hint
    from orchestrator.runs.results import results_of
    from orchestrator.runs.run import StoredRun
    from orchestrator.runs.status import causes_in_words, status_of

    run, notices = StoredRun.open(config.out), notice_console()
    if config.run.score:
        # These bring in SciPy, for which the first request need not wait.
        from analysis.overview import print_tables
        from analysis.tables.summary import print_summary

        results = results_of(run)
        if (results.rows["status"] == "ok").any():
            (print_tables if config.run.tables else print_summary)(results, Console())
            if config.run.report:
                from orchestrator.api.reviewing import write_into_run

                notices.print(f"Report: {write_into_run(run, results)}")
            if not left:
                notices.print(_next_commands(run, results))
    if left:
        for line in causes_in_words(status_of(run)):
            say(line)
        notices.print(f"Unfinished: {left:,} generations are left. {resume_hint(run.folder)}")
    return UNFINISHED if left else DONE


def _next_commands(stored: "StoredRun", results: "Results") -> str:
    path, here = stored.folder.local_path, Path.cwd()
    run = shlex.quote(str(path.relative_to(here)) if path and here in path.parents else stored.folder.address)
    lines = [f"Every table: stepsweep report {run} --tables"]
    has_agent = any(entry.config.get("agent") for entry in stored.manifest.models.values())
    if has_steps(stored.suite) and results.rows["first_error_step"].count() and not has_agent:
        lines.append(f"Why steps go wrong: stepsweep probe {run}")
    return "\n".join([*lines, f"Next, read the traces: stepsweep view {run}"])


def _in_subfolder(config: "Config", varied: list[str]) -> "Config":
    """Named for what varies, so that the job finds its own run again when the list of values grows."""
    from suites.base import digest

    name = re.sub(r"[^\w.=,+-]+", "_", ",".join(varied)) or "0"
    name = name if name == ",".join(varied) and len(name) < 100 else f"{name[:80]}-{digest(*varied)[:8]}"
    if config.run.out is None or any(line.startswith("out=") for line in varied):
        return config
    return config.with_run(out=f"{config.run.out.rstrip('/')}/{name}")
