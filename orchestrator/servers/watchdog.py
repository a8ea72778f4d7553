"""Runs a server or an agent, and ends it and all that it started as soon as our standard input closes.

That pipe closes however its other end dies, `kill -9` included. It is run as a script, and imports only the
standard library. Its last line of output is the server's exit status.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

EXIT_MARK = "stepsweep-watchdog: exit status"
INPUT = "--input"  # before the command, with the number of an open file for the command to read
_GRACE_S = 10
_PR_SET_CHILD_SUBREAPER = 36


def _end(server: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(server.pid, signal.SIGTERM)
        os.killpg(server.pid, signal.SIGCONT)  # One that is stopped cannot act on SIGTERM.
        deadline = time.monotonic() + _GRACE_S
        while server.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        os.killpg(server.pid, signal.SIGKILL)


def _end_strays() -> None:
    """Kills the processes that had left the group. Each became our child when its parent died."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            killed = False
            for status in Path("/proc").glob("[0-9]*/stat"):
                with suppress(OSError):
                    if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(status.parent.name), signal.SIGKILL)
                        killed = True
            if not killed:
                return
            os.wait()


def main(command: list[str]) -> None:
    stdin = subprocess.DEVNULL
    if command[0] == INPUT:
        stdin, command = int(command[1]), command[2:]
    # Ray kills a dying worker's children outright, which would leave the server unguarded.
    if os.fork():
        return
    # A scheduler's warning may go to every process. The server inherits this, and finishes its replies.
    for warning in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(warning, signal.SIG_IGN)
    # Ray's processes block the signals that stop a sweep, and the server must not inherit that.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    try:
        server = subprocess.Popen(command, stdin=stdin, start_new_session=True)
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}\n{EXIT_MARK} 127", flush=True)
        return

    def end_after(wait: Callable[[], object]) -> None:
        wait()
        over.set()

    for wait in (lambda: os.read(0, 1), server.wait):
        threading.Thread(target=end_after, args=(wait,), daemon=True).start()
    over.wait()
    _end(server)
    status = server.wait()
    _end_strays()
    with suppress(BrokenPipeError):
        os.write(1, f"\n{EXIT_MARK} {status}\n".encode())


if __name__ == "__main__":
    main(sys.argv[1:])
