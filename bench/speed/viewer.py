"""The viewer on 770,000 rows, beside a tenth of them. The rows are 5,500 simulated generations, copied."""

import re
import subprocess
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from bench.measure import STEPSWEEP, measure
from orchestrator.runs.run import StoredRun
from orchestrator.runs.scores import ScoreCache
from orchestrator.store import shards
from orchestrator.store.manifest import Planned

_PAGES = {
    "the list": "",
    "filtered and counted": "?model=sim-03&outcome=step_error&look_back=3&count=first_error_type",
    "sorted": "?sort=-first_error_step",
    "a generation": "generation?sort=-first_error_step&id={id}",
    "an item": "item?key={key}",
    "a search": "?search=step+95:+s97",
}


def run(scratch: Path) -> None:
    settings = ["models=[sim_05]", "suite=arithmetic", "suite.samples=10", "report=false", "out=run"]
    measure([STEPSWEEP, *settings, "models.sim_05.extra_body.simulate={latency_s:0,token_s:0}"], scratch)
    stored = StoredRun.open(scratch / "run")
    folder, cache = stored.folder, ScoreCache(stored.suite)
    rows, scores = (
        pa.concat_tables(shards.scan(folder, subfolders, shards.row_groups))
        for subfolders in (shards.GENERATION_FOLDERS, [cache.subfolder])
    )
    labels, copies = [f"sim-{number:02}" for number in range(1, 15)], {("sim-05", 0)}
    seconds = []
    for repeats in (1, 10):
        for label, repeat in {(label, repeat) for label in labels for repeat in range(repeats)} - copies:
            copies.add((label, repeat))
            names = pc.binary_join_element_wise(rows["generation_id"], str(len(copies)), "-")
            changes = {
                "model": [label] * len(rows),
                "repeat": np.full(len(rows), repeat),
                "generation_id": names,
            }
            shards.write(folder, shards.FINAL, [_copied(rows, len(copies), changes)])
            shards.write(folder, cache.subfolder, [_copied(scores, len(copies), {})])
        manifest = stored.manifest
        entry = manifest.models["sim-05"]
        manifest.models = {
            label: replace(entry, planned=[Planned(label, "trace", repeats, entry.planned[0].items)])
            for label in labels
        }
        manifest.save(folder)
        seconds.append(_timed(scratch, rows["generation_id"][0].as_py(), rows["item_key"][0].as_py()))
    print("Simulated rows          77,000  770,000  ratio")
    for name, small in seconds[0].items():
        print(f"{name:22}{small:8.2f} {seconds[1][name]:8.2f} {seconds[1][name] / small:6.1f}")


def _copied(table: pa.Table, number: int, changes: dict[str, object]) -> pa.Table:
    for name, values in (changes | {"row_id": pc.add(table["row_id"], number)}).items():
        field = table.schema.field(name)
        column = values if isinstance(values, pa.ChunkedArray) else pa.array(values, field.type)
        table = table.set_column(table.schema.get_field_index(name), field, column)
    return table


def _timed(scratch: Path, generation_id: str, item_key: str) -> dict[str, float]:
    began = time.monotonic()
    with subprocess.Popen(
        [STEPSWEEP, "view", "run"], cwd=scratch, stdout=subprocess.PIPE, text=True
    ) as viewer:
        try:
            (address,) = re.findall(r"http://\S+", viewer.stdout.readline() if viewer.stdout else "")
            found = {"starting, s": time.monotonic() - began}
            for name, page in _PAGES.items():
                began = time.monotonic()
                with urlopen(address + page.format(id=generation_id, key=item_key)) as response:
                    response.read()
                found[f"{name}, s"] = time.monotonic() - began
            return found | {"memory, GB": psutil.Process(viewer.pid).memory_info().rss / 1e9}
        finally:
            viewer.terminate()
