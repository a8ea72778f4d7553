"""Signals ask a sweep to stop gently. A later Ctrl-C or SIGTERM stops it at once."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

# A wrapper such as `timeout` or `uv run` passes on a signal that its whole process group also got.
_SAME_SIGNAL_S = 0.1
# Schedulers send these some time before they end a job.
_WARNINGS = (signal.SIGUSR1, signal.SIGUSR2)


class Interruption:
    """Records the first signal, and lets the driver sleep until there is one or some other news."""

    def __init__(self) -> None:
        self.came_at: float | None = None
        # Whoever sends anything but Ctrl-C will not send a second, and may soon kill us.
        self.unattended = False
        # Unlike an Event, it cannot deadlock when a signal's handler sets it.
        self._wakings: SimpleQueue[None] = SimpleQueue()

    def is_set(self) -> bool:
        return self.came_at is not None

    def sleep(self, seconds: float) -> None:
        with suppress(Empty):
            self._wakings.get(timeout=seconds)

    def wake(self, *_: object) -> None:
        self._wakings.put(None)

    def on_signal(self, number: int, _frame: object) -> None:
        self.unattended |= number != signal.SIGINT
        if self.came_at is None:
            self.came_at = time.monotonic()
            self.wake()
        # A closing terminal sends SIGHUP through both the shell and the kernel. A warning may be repeated.
        elif number in (signal.SIGINT, signal.SIGTERM) and time.monotonic() - self.came_at > _SAME_SIGNAL_S:
            raise KeyboardInterrupt


@contextmanager
def catching_interrupts() -> Iterator[Interruption]:
    interruption = Interruption()
    if threading.current_thread() is not threading.main_thread():
        yield interruption
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    # A program that calls us may have its own use for these.
    numbers += [
        each for each in _WARNINGS if signal.getsignal(each) in (signal.SIG_DFL, signal.default_int_handler)
    ]
    before = {number: signal.signal(number, interruption.on_signal) for number in numbers}
    try:
        yield interruption
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
