"""Merges another run's manifest into a run's, or refuses by name a setting in which they differ."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from orchestrator.runs.run import StoredRun
from orchestrator.store.manifest import Manifest, ModelEntry, Planned, differences, spelled_as_in
from suites.errors import InputError

NOT_EXPORTED = "not-exported"  # starts the name of a file of items that stand in for those an export lacks
_SERVER_KEYS = ("revision", "files", "defaults")


def join_settings(
    run: StoredRun, other: StoredRun, name: str, unfinished: Collection[tuple[str, str]]
) -> None:
    """Changes `run.manifest` in memory. `unfinished` are its models and strategies that have work left."""
    ours, theirs = run.manifest, other.manifest
    if command := ours.identity.get("command") or theirs.identity.get("command"):
        raise InputError(
            f"{name if 'command' in theirs.identity else run.folder.address} was made by {command}, "
            "whose answer rests on its own choice of items, so it cannot be joined. Use stepsweep compare."
        )
    if not ours.suite:
        other.suite  # noqa: B018 (this refuses a suite whose code came with the other run)
        ours.suite, ours.identity = theirs.suite, theirs.identity
    if ours.identity != theirs.identity:
        for each in (run, other):
            with suppress(InputError):  # the suite's files may be gone
                each.restate_identity(each.suite)
    _refuse_difference(name, "", ours.identity, theirs.identity)
    for strategy, identity in theirs.strategies.items():
        _refuse_difference(
            name, f"the strategy {strategy}'s ", ours.strategies.setdefault(strategy, identity), identity
        )
    for label, entry in theirs.models.items():
        _join_model(ours, label, entry, name, unfinished)
    ours.config = ours.config or theirs.config
    ours.versions = list(dict.fromkeys([*ours.versions, *theirs.versions]))


def _join_model(
    manifest: Manifest, label: str, theirs: ModelEntry, name: str, unfinished: Collection[tuple[str, str]]
) -> None:
    if label not in manifest.models and (twin := spelled_as_in(label, manifest.models)) in manifest.models:
        raise InputError(f"{name} has the model {label!a}, which looks the same as this run's {twin!a}.")
    ours = manifest.models.setdefault(label, theirs)
    if ours is theirs or (ours.imported and theirs.imported):
        return
    if ours.imported or theirs.imported:
        raise InputError(
            f"One run swept {label} and the other imported it, so nothing shows that it is one model. "
            f"Drop it from one of them, or keep {name} apart."
        )
    prefix = f"{label}'s "
    _refuse_difference(name, prefix, ours.identity, theirs.identity)
    known = [key for key in _SERVER_KEYS if ours.server.get(key) and theirs.server.get(key)]
    if ours.server and theirs.server:
        known.append("conversion")  # of weights for llama.cpp. The first was not recorded.
    _refuse_difference(
        name, f"{prefix}server's ", *({key: each.server.get(key) for key in known} for each in (ours, theirs))
    )
    if ours.source and theirs.source:
        _refuse_difference(name, prefix, *({"savers.precision": each.precision} for each in (ours, theirs)))
    elif theirs.source:
        ours.source, ours.config, ours.precision = theirs.source, theirs.config, theirs.precision
        ours.swept_at, ours.sampling_since = theirs.swept_at, theirs.sampling_since
    ours.server = theirs.server | ours.server
    # A resume follows one grid for each strategy, so it gets the one that has work left.
    ours.grids |= {
        strategy: grid
        for strategy, grid in theirs.grids.items()
        if strategy not in ours.grids or (label, strategy) not in unfinished
    }
    # What an export lacked is known only by its count, so a run's own plan or a later count takes its place.
    told = {each.strategy for each in theirs.planned}
    ours.planned = [each for each in ours.planned if not (_is_count(each) and each.strategy in told)]
    ours.planned += [
        each
        for each in theirs.planned
        if each not in ours.planned and not (_is_count(each) and each.strategy in ours.grids)
    ]
    ours.earlier += [each for each in theirs.earlier if each not in ours.earlier]


def _is_count(planned: Planned) -> bool:
    return planned.items.startswith(NOT_EXPORTED)


def _refuse_difference(name: str, prefix: str, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    for key, here, there in differences(ours, theirs):
        raise InputError(
            f"{name} was made with {prefix}{key}={there}, and this run with {here}, so nothing was "
            "joined. Use stepsweep compare to set them side by side."
        )
