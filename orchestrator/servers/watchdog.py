"""Runs a server, and ends its whole process group as soon as our standard input closes.

That pipe closes however its other end dies, `kill -9` included. It is run as a script, and imports only the
standard library. Its last line of output is the server's exit status.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

EXIT_MARK = "stepsweep-watchdog: exit status"
_GRACE_S = 10


def _end(server: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(server.pid, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_S
        while server.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        os.killpg(server.pid, signal.SIGKILL)


def main(command: list[str]) -> None:
    # Ray kills a dying worker's children outright, which would leave the server unguarded.
    if os.fork():
        return
    # Ray's processes block the signals that stop a sweep, and the server must not inherit that.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    try:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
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
    with suppress(BrokenPipeError):
        os.write(1, f"\n{EXIT_MARK} {server.wait()}\n".encode())


if __name__ == "__main__":
    main(sys.argv[1:])
