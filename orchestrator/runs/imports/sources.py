"""The way in: tells logs, runs and exports apart, and hands them on."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from orchestrator.config.suite_loading import suite_tree
from orchestrator.logs.paths import PREFIX, LogPaths
from orchestrator.logs.reader import LogReader
from orchestrator.runs.imports.exports import is_export, unpack
from orchestrator.runs.imports.joining import join_runs
from orchestrator.runs.imports.logs import import_logs
from orchestrator.runs.imports.result import ImportResult
from orchestrator.runs.run import StoredRun
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import MANIFEST_FILE, Manifest, refuse_foreign_folder
from suites.errors import InputError


def import_sources(run: str | Path, sources: Sequence[str | Path], allow_unfit: bool = False) -> ImportResult:
    """Imports the files, folders and runs among `sources`, under the overrides among them."""
    overrides = [each for each in sources if isinstance(each, str) and _is_override(each)]
    mapping = [each for each in sources if isinstance(each, str) and each.startswith(PREFIX) and "=" in each]
    names = list(dict.fromkeys(str(each) for each in sources if each not in (*overrides, *mapping)))
    if not names:
        raise InputError("Name at least one file to import.")
    folder = Folder.at(run)
    refuse_foreign_folder(folder)
    paths = {name: Path(name).expanduser() for name in names}
    runs = [name for name in names if "://" in name or (paths[name] / MANIFEST_FILE).is_file()]
    exports = [name for name in names if is_export(paths[name])]
    logs = [paths[name] for name in names if name not in (*runs, *exports)]
    settled = cache(partial(_with_suite, folder, overrides))
    if len(logs) == len(names):
        if (target := settled()).suite.evaluation:
            raise InputError("A log may hold evaluation items, so none is imported on the training split.")
        with TemporaryDirectory() as scratch, TemporaryFile() as spool:
            reader = LogReader(target.suite, logs, LogPaths(mapping), allow_unfit, Path(scratch))
            return import_logs(folder, target.suite, target.manifest.identity, reader, spool)
    if logs:
        raise InputError(f"{logs[0]} is no run or export. Import logs in a command of their own.")
    if mapping:
        raise InputError(f"{names[0]} is no log. Leave out {mapping[0]}.")
    if overrides and not exports:
        raise InputError(f"{runs[0]} has its own suite. Leave out {overrides[0]}.")
    with TemporaryDirectory() as scratch:
        others = {
            name: StoredRun.open(name)
            if name in runs
            else unpack(paths[name], Folder.at(f"{scratch}/{at}"), settled)
            for at, name in enumerate(names)
        }
        return join_runs(folder, others)


def _is_override(word: str) -> bool:
    return word.startswith(("suite.", "suite=")) and "=" in word


def _with_suite(folder: Folder, overrides: Sequence[str]) -> StoredRun:
    """The run, with the suite that the overrides give, or else with its own."""
    if not overrides and (manifest := Manifest.load(folder)):
        return StoredRun(folder, manifest)
    from orchestrator.config.compose import compose_tree
    from orchestrator.config.resolve import resolve_suite

    suite = resolve_suite(compose_tree(["experiment=paper", *overrides]))
    run = StoredRun(
        folder, Manifest(suite=suite_tree(suite), identity={"suite": suite.name, **suite.identity()})
    )
    run.suite = suite
    return run
