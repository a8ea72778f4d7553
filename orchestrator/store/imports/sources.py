"""The way in: tells what an import was given, and hands it on."""

from pathlib import Path

from orchestrator.store.folder import Folder
from orchestrator.store.imports.logs import import_logs
from orchestrator.store.imports.result import ImportResult
from orchestrator.store.manifest import Manifest, refuse_foreign_folder
from orchestrator.store.run import StoredRun
from suites.errors import InputError


def import_generations(run: str | Path, *sources: str | Path) -> ImportResult:
    """Adds the generations of logs, of other runs or of exports to a run, which is made if need be.

    It adds all of them or none. Among `sources`, `suite=NAME` and `suite.KEY=VALUE` choose a new run's suite.
    """
    overrides = [each for each in sources if isinstance(each, str) and _is_override(each)]
    paths = [each for each in sources if each not in overrides]
    if not paths:
        raise InputError("Name at least one file to import.")
    folder = Folder.at(run)
    refuse_foreign_folder(folder)
    if overrides or (manifest := Manifest.load(folder)) is None:
        from orchestrator.config.compose import compose_tree
        from orchestrator.config.resolve import resolve_suite

        suite = resolve_suite(compose_tree(["experiment=paper", *overrides]))
        identity = {"suite": suite.name, **suite.identity()}
    else:
        suite, identity = StoredRun(folder, manifest).suite, None
    return import_logs(folder, suite, identity, [Path(each).expanduser() for each in paths])


def _is_override(word: str) -> bool:
    return word.startswith(("suite.", "suite=")) and "=" in word
