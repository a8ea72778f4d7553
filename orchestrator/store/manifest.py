"""run.json: what a run is, and what may not be mixed into it."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from orchestrator import __version__
from orchestrator.store.folder import Folder
from orchestrator.store.migration import upgraded_manifest
from orchestrator.store.rows import to_json
from suites.errors import InputError

FORMAT_VERSION = 2
MANIFEST_FILE = "run.json"
Settings = dict[str, Any]


class Planned(msgspec.Struct):
    """The items that were asked of one model and strategy."""

    model: str
    strategy: str
    repeats: int
    items: str  # a file under items/


class Neighbour(msgspec.Struct):
    """A finished search that another started from, as it stood then."""

    model: str
    away: int  # places in the series, with a sign
    score: str
    tallies: list[tuple[int, int, int]]  # a length, how many were right there, and of how many


class ModelEntry(msgspec.Struct, omit_defaults=True):
    """What was asked of one model. Only a sweep of that model changes it."""

    imported: bool = False
    identity: Settings = {}  # the settings that shape its replies
    config: Settings = {}  # resolved, with its price
    source: Settings = {}  # the unresolved config of its last sweep, without the other models; for `resume`
    grids: dict[str, Settings] = {}  # by strategy: the keys of the config that last chose its items
    planned: list[Planned] = []
    earlier: list[Planned] = []  # grids that were asked for before, which may have been wider
    # By strategy. They are copies, so that adding or dropping a model changes no other's horizon.
    started_from: dict[str, list[Neighbour]] = {}
    precision: float | None = None
    sampling_since: int = 0  # when early stopping began on this grid, in microseconds since 1970
    swept_at: int = 0
    server: Settings = {}  # what its managed server said of itself and its weights
    stopped: str | None = None  # why its last sweep gave up on it


class Manifest(msgspec.Struct):
    format: int = FORMAT_VERSION  # as it stands on disk; in memory, every manifest has today's fields
    versions: list[str] = []  # of every stepsweep that has written here
    suite: Settings = {}
    config: Settings = {}  # the last sweep's, resolved and without its models
    identity: Settings = {}
    models: dict[str, ModelEntry] = {}  # by label
    strategies: dict[str, Settings] = {}  # identities, by name
    withdrawn: list[str] = []  # the keys of the cases that the user has since changed or removed

    @property
    def planned(self) -> tuple[Planned, ...]:
        return tuple(each for entry in self.models.values() for each in entry.planned)

    @property
    def imported(self) -> tuple[str, ...]:
        return tuple(label for label, entry in self.models.items() if entry.imported)

    @property
    def resumable(self) -> tuple[str, ...]:
        """The labels whose config is stored, from the one that was swept longest ago."""
        labels = (label for label, entry in self.models.items() if entry.source)
        return tuple(sorted(labels, key=lambda label: self.models[label].swept_at))

    @property
    def precision(self) -> float | None:
        """The widest interval at which any model's sampling stops early."""
        return max((entry.precision for entry in self.models.values() if entry.precision), default=None)

    @classmethod
    def load(cls, folder: Folder) -> "Manifest | None":
        try:
            tree = msgspec.json.decode(folder.read(MANIFEST_FILE))
            if tree["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{folder.address} has format {tree['format']}. Upgrade stepsweep to open it."
                )
            return msgspec.convert(tree if tree["format"] == FORMAT_VERSION else upgraded_manifest(tree), cls)
        except FileNotFoundError:
            return None
        except (msgspec.MsgspecError, UnicodeDecodeError, AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{folder.address}/{MANIFEST_FILE} is not a stepsweep run's: {error}.") from None

    def save(self, folder: Folder) -> None:
        self.format, self.versions = FORMAT_VERSION, list(dict.fromkeys([*self.versions, __version__]))
        folder.write(MANIFEST_FILE, msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def plain_label(label: str) -> str:
    """With accents composed, invisible characters dropped, and every kind of space a single plain one."""
    visible = "".join(char for char in label if unicodedata.category(char) != "Cf")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def spelled_as_in(label: str, known: Iterable[str]) -> str:
    """The spelling that a run already has for this label, or else the plain one."""
    plain = plain_label(label)
    return next((each for each in known if plain_label(each) == plain), plain)


def refuse_change(
    stored: Mapping[str, Any],
    new: Mapping[str, Any],
    prefix: str = "",
    may_fill: Collection[str] = (),
    advice: str = "stepsweep resume keeps every value that it is not given.",
) -> None:
    """Keys in `may_fill` may go from unset to a value."""
    for key, before, after in differences(stored, new):
        if not (stored.get(key) is None and key in may_fill):
            raise InputError(
                f"This run's generations were made with {prefix}{key}={before}, and would be mixed with "
                f"{after}. Keep the old value, or start a new run with out=PATH. {advice}"
            )


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Each setting in which they differ, with both values as JSON."""
    for key in {**one, **other}:
        if one.get(key) != other.get(key):
            yield key, to_json(one.get(key)), to_json(other.get(key))


def refuse_foreign_folder(folder: Folder) -> None:
    """A new run may share a folder with other files, but not with any that it would merge or replace."""
    if folder.local_path and folder.local_path.is_file():
        raise InputError(f"{folder.address} is a file. A run is a folder.")
    names = {entry.name for entry in folder.entries()}
    if MANIFEST_FILE not in names and (
        taken := sorted(names & {"generations", "shards", "scores", "report"})
    ):
        raise InputError(f"{folder.address} has {taken[0]}/ but no {MANIFEST_FILE}. Choose another folder.")
