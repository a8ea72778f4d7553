"""The paper's whole grid on 14 simulated models, with a kill -9 on the way, beside a tenth of it."""

import time
from pathlib import Path

import polars as pl

import stepsweep
from bench.measure import STEPSWEEP, Simulator, disk_bytes, measure, simulator

_GENERATIONS = 770_000
_KILL_AT = 700_000


def run(scratch: Path) -> None:
    with simulator() as server:
        command = [
            STEPSWEEP,
            "experiment=rehearsal",
            "suite=arithmetic",
            f"model_defaults.base_url={server.url}",
        ]
        for number in range(1, 15):
            command.append(f"models.sim_{number:02}.extra_body.simulate={{latency_s:0,token_s:0}}")
        tenth = measure([*command, "suite.samples=10", "out=tenth"], scratch)
        print(f"77,000: {tenth.seconds:.0f} s, {tenth.peak_mb:,.0f} MB at peak", flush=True)

        before = server.count("served")
        killed = measure(
            [*command, "out=whole"], scratch, kill_when=lambda: server.count("served") > before + _KILL_AT
        )
        waiting = _FirstRequest(server)
        resumed = measure([STEPSWEEP, "resume", "whole"], scratch, kill_when=waiting.note)
        repeated = server.count("served") - before - _GENERATIONS

    peak, folder = max(killed.peak_mb, resumed.peak_mb), scratch / "whole"
    print(
        f"770,000: {killed.seconds:.0f} s to the kill and {resumed.seconds:.0f} s after it, report included"
    )
    print(f"  {peak:,.0f} MB at peak, {peak / tenth.peak_mb:.2f} times the tenth's")
    print(f"  resumed to the first request in {waiting.seconds:.1f} s; {repeated:,} requests were repeated")
    stored = pl.scan_parquet(folder / "generations/*.parquet")
    text = pl.col("response").str.len_bytes() + pl.col("reasoning").str.len_bytes().fill_null(0)
    rows, distinct, reply = (
        stored.select(pl.len(), pl.col("generation_id").n_unique(), text.mean()).collect().row(0)
    )
    print(
        f"  {rows:,} rows, {distinct:,} distinct; finished: {stepsweep.open_run(folder).status()['finished']}"
    )
    files = [path for path in folder.rglob("*") if path.is_file() and "report" not in path.parts]
    size = disk_bytes(folder)
    print(f"  {size / 1e6:,.0f} MB in {len(files)} files and a report")
    print(f"  {size / rows:,.0f} bytes each, for replies of {reply:,.0f}")
    for name in ("status", "report"):
        usage = measure([STEPSWEEP, name, "whole"], scratch)
        print(f"  {name}: {usage.seconds:.1f} s, {usage.peak_mb:,.0f} MB", flush=True)


class _FirstRequest:
    def __init__(self, server: Simulator) -> None:
        self._server, self._received, self._began = server, server.count("received"), time.monotonic()
        self.seconds = 0.0

    def note(self) -> bool:
        if not self.seconds and self._server.count("received") > self._received:
            self.seconds = time.monotonic() - self._began
        return False
