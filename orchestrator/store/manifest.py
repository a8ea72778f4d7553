"""run.json: what a run is, and what may not be mixed into it."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from orchestrator.config.secrets import masked
from orchestrator.store.folder import Folder
from suites.errors import InputError

FORMAT_VERSION = 1
MANIFEST_FILE = "run.json"
Settings = dict[str, Any]


class Planned(msgspec.Struct):
    """The grid that was last asked of one model and strategy."""

    model: str
    strategy: str
    repeats: int
    items: str  # a file under items/


class Manifest(msgspec.Struct):
    format: int = FORMAT_VERSION
    versions: list[str] = []  # of every stepsweep that has written here
    suite: Settings = {}
    config: Settings = {}  # resolved, for people
    source: Settings = {}  # unresolved, for `resume`; empty where the run holds only imports
    identity: Settings = {}
    models: dict[str, Settings] = {}  # identities, by label
    strategies: dict[str, Settings] = {}
    planned: list[Planned] = []
    earlier: list[Planned] = []  # grids that were asked for before, which may have been wider
    servers: dict[str, Settings] = {}  # version and weights' revision, by label
    aliases: dict[str, list[str]] = {}  # further names that a model's server may give, by label
    thinks_first: dict[str, bool] = {}  # by label, where the config says
    imported: list[str] = []  # labels
    precision: float | None = None
    sampling_since: int = 0  # when early stopping began on this grid, in microseconds since 1970
    stopped: dict[str, str] = {}  # why the last sweep gave up on a model

    @classmethod
    def load(cls, folder: Folder) -> "Manifest | None":
        try:
            tree = msgspec.json.decode(folder.read(MANIFEST_FILE))
            if tree["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{folder.address} has format {tree['format']}. Upgrade stepsweep to open it."
                )
            manifest = msgspec.convert(tree, cls)
            manifest.models = {label: masked(settings) for label, settings in manifest.models.items()}
            return manifest
        except FileNotFoundError:
            return None
        except (msgspec.MsgspecError, KeyError, TypeError) as error:
            raise InputError(f"{folder.address}/{MANIFEST_FILE} is not a stepsweep run's: {error}.") from None

    def save(self, folder: Folder) -> None:
        folder.write(MANIFEST_FILE, msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def refuse_change(
    stored: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "", may_fill: Collection[str] = ()
) -> None:
    """Keys in `may_fill` may go from unset to a value."""
    for key in dict.fromkeys([*stored, *new]):
        before, after = stored.get(key), new.get(key)
        if before != after and not (before is None and key in may_fill):
            shown = [msgspec.json.encode(value).decode() for value in (before, after)]
            raise InputError(
                f"This run's generations were made with {prefix}{key}={shown[0]}, and would be mixed with "
                f"{shown[1]}. Keep the old value, or start a new run with out=PATH."
            )


def refuse_foreign_folder(folder: Folder) -> None:
    """A new run may share a folder with other files, but not with any that it would merge or replace."""
    if folder.local_path and folder.local_path.is_file():
        raise InputError(f"{folder.address} is a file. A run is a folder.")
    names = {entry.name for entry in folder.entries()}
    if MANIFEST_FILE not in names and (
        taken := sorted(names & {"generations", "shards", "scores", "report"})
    ):
        raise InputError(f"{folder.address} has {taken[0]}/ but no {MANIFEST_FILE}. Choose another folder.")
