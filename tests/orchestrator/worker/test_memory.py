"""A run, its resume, its report and its export hold a bounded amount of text."""

import random

import pytest

from bench.measure import measure
from tests.orchestrator.harness import COMMAND, grid, models, reply, scripted

pytestmark = pytest.mark.slow
# The smaller run would otherwise stay in one process, and have none of Ray's memory.
ON_RAY = "ray.workers=1"
# With no digits, it is quick to grade.
WORDS = random.Random(0).randbytes(2**19).hex(" ", 4).translate(str.maketrans("0123456789", "ghjklmpqrw"))


def test_peak_memory_does_not_grow_with_the_text_stored(tmp_path):
    async def fifty_kilobytes(*_):
        start = len(server.bodies) * 37 % 10**6
        return reply(f"The words are {WORDS[start : start + 50_000]}")

    peaks = []
    with scripted(fifty_kilobytes) as server:
        for size in (2000, 20_000):
            commands = [
                [*models(server, "m"), *grid(size // 2), f"out={size}", "score=false", ON_RAY],
                ["resume", size, f"suite.samples={size}", "score=true", "report=true", ON_RAY],
                ["export", size, "rows.parquet"],
            ]
            peaks.append([measure([COMMAND, *command], tmp_path).peak_allocated_mb for command in commands])
    # The larger run holds 900 MB more text. Only it merges files while Ray is up, which takes about 150 MB.
    assert max(large - small for small, large in zip(*peaks, strict=True)) < 250, peaks
