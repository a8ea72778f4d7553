"""What the command line does to every error and warning before it is shown."""

import logging
import sys
import traceback
import warnings
from types import TracebackType

from providers.scrubbing import Scrubber
from providers.secret_finding import secrets_in_text
from suites.printing import printable_lines

_SHORTEST_SECRET = 6


def safe_to_show(message: str) -> str:
    """Errors repeat what was typed or read, which may hold a secret or an escape code."""
    return printable_lines(Scrubber(secrets_in_text(message), "***", _SHORTEST_SECRET)(message))


def show_all_safely() -> None:
    """Covers libraries' logs and warnings too, and the traceback of a bug in a user's own suite."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.getLogger("stepsweep").addHandler(handler)
    logging.getLogger("stepsweep").propagate = False
    if logging.lastResort:
        logging.lastResort.setFormatter(_Formatter())
    warnings.formatwarning = _warning
    sys.excepthook = _print_traceback


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe_to_show(super().format(record))


def _warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, line: str | None = None
) -> str:
    return safe_to_show(f"{filename}:{lineno}: {category.__name__}: {message}\n")


def _print_traceback(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    sys.stderr.write(safe_to_show("".join(traceback.format_exception(kind, error, trace))))
