"""Changes several files of a run all at once, or not at all, whenever a kill or a full disk comes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from orchestrator.store.folder import JOURNAL, STAGED, Folder, Journal, StorageError
from orchestrator.store.lease import LeaseLost, refuse_if_taken_over


class Change:
    """What is written into `folder` joins the run under the same name, and replaces any file of that name."""

    def __init__(self, run: Folder) -> None:
        self.run, self.folder = run, run.inside(STAGED)
        self.removed: list[str] = []

    def remove(self, name: str) -> None:
        self.removed.append(name)


@contextmanager
def changing(folder: Folder) -> Iterator[Change]:
    """Makes the change if the block ends well. Hold the run's lease, and let no worker write meanwhile.

    Writing the journal is the one step that makes it. From then on readers see the changed run, whether or
    not its files have been moved into place, and the next writer moves any that are left.
    """
    refuse_if_taken_over(folder)
    folder.finish_change()
    change = Change(folder)
    try:
        yield change
        added = change.folder.all_files()
        refuse_if_taken_over(folder)
        removed = sorted(set(change.removed) - set(added))
        folder.save(JOURNAL, Journal(added, removed))
    except LeaseLost:
        raise  # What is staged may now be the other command's.
    except BaseException:
        with suppress(StorageError):
            folder.finish_change()
        raise
    try:
        folder.finish_change()
    except StorageError as error:
        raise StorageError(f"{error} The change itself was made, and the run is whole.") from None
