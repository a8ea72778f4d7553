"""Ends a command at its Nth change to a run's files, as a kill or a full disk would."""

import errno
import os
import shutil
from contextlib import contextmanager, suppress
from itertools import count
from unittest.mock import patch

from orchestrator.store.folder import Folder, StorageError


class Killed(BaseException):
    pass


@contextmanager
def failing(after, full_disk):
    """A full disk refuses every further write. After a kill nothing happens at all, not even tidying up."""
    changes, failed = count(), []

    def guarded(name, real):
        def act(folder, *arguments):
            if (name == "write" or not full_disk) and (failed or next(changes) >= after):
                failed.append(name)
                raise StorageError(f"Cannot write: {os.strerror(errno.ENOSPC)}.") if full_disk else Killed
            return real(folder, *arguments)

        return act

    names = ("write", "move", "delete")
    with (
        patch.multiple(Folder, **{name: guarded(name, getattr(Folder, name)) for name in names}),
        suppress(Killed, StorageError),
    ):
        yield failed


def cut_short(run, command, full_disk):
    """Copies of the run, in each of which `command(copy)` got one change further, until it gets through."""
    for after in count():
        copy = shutil.copytree(run, run.with_name(f"cut-{after}"))
        with failing(after, full_disk) as failed:
            command(copy)
        (copy / "lease.json").unlink(missing_ok=True)  # It names this process, which is still alive.
        yield copy
        if not failed:
            return
