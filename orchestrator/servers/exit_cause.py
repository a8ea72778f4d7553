"""Finds in a dead server's output the line that says why it died."""

import re
from collections.abc import Sequence

_LONGEST = 500
_EXCEPTION = re.compile(r"\b[\w.]*(?:Error|Exception): .*")
_ERROR = re.compile(r"\w(Error|Exception)\b|\berror\b")
# vLLM runs in several processes. Each that outlives the failing one ends with a line such as these.
_POINTS_ELSEWHERE = re.compile(r"root cause|see (stack|traceback)|EngineDeadError", re.IGNORECASE)
_MEMORY = re.compile(
    r"out of memory|OutOfMemory|No available memory|Free memory on device|available KV cache memory"
    r"|failed to allocate",
    re.IGNORECASE,
)
_PASSING = re.compile(
    r"Connect(ion)?(Reset)?Error|Timeout|timed out|IncompleteRead|ChunkedEncoding|RemoteProtocolError"
    r"|(429|50[0234]) (Client|Server) Error|address already in use",
    re.IGNORECASE,
)


def exit_cause(lines: Sequence[str]) -> str:
    pointers = [at for at, line in enumerate(lines) if _POINTS_ELSEWHERE.search(line)]
    # With nothing that points further back, an old error is one that the server lived through.
    near = lines[: pointers[0]] if pointers else lines[-30:]
    errors = [found[0] for line in near if (found := _EXCEPTION.search(line))]
    errors = errors or [line for line in near if _ERROR.search(line) or _MEMORY.search(line)]
    if memory := [line for line in errors if _MEMORY.search(line)]:
        return f"it ran out of memory; raise serve.gpus or lower context: {memory[-1][:_LONGEST]}"
    return "".join((errors or lines)[-1:])[:_LONGEST]


def may_pass(cause: str) -> bool:
    """Whether another start could succeed, as after a download that broke off or a port that was taken."""
    return bool(_PASSING.search(cause))
