"""The viewer on 770,000 rows, beside a tenth of them. The rows are 5,500 simulated generations, copied.

Set STEPSWEEP_BASELINE to a checkout of another version to measure it in the same run.
"""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.measure import checkouts, measure, stepsweep_of
from orchestrator.store import shards

LABELS = [f"sim-{number:02}" for number in range(1, 15)]
_SWEPT = "sim-05"
_PAGES = {
    "the list": "",
    "filtered and counted": "?model=sim-03&outcome=step_error&look_back=3&count=first_error_type",
    "sorted": "?sort=-first_error_step",
    "a generation": "generation?sort=-first_error_step&id={generation_id}",
    "an item": "item?key={item_key}",
    "a search": "?search=step+95:+s97",
}


def run(scratch: Path, sizes: tuple[int, ...] = (1, 10)) -> None:
    columns = {}
    for place, (name, checkout) in enumerate(checkouts().items()):
        command, folder = stepsweep_of(checkout), scratch / f"run-{place}"
        settings = [
            "models=[sim_05]",
            "suite=arithmetic",
            "suite.samples=10",
            "report=false",
            f"out={folder}",
        ]
        measure([*command, *settings, "models.sim_05.extra_body.simulate={latency_s:0,token_s:0}"], scratch)
        for count, example in _grown(folder, sizes):
            columns[name, count] = _timed([*command, "view", folder], example)
    print(f"{'':22}" + "".join(f"{name:>14}" for name, _ in columns))
    print(f"{'Simulated rows':22}" + "".join(f"{count:14,}" for _, count in columns))
    for row in next(iter(columns.values())):
        print(f"{row:22}" + "".join(f"{column[row]:14.2f}" for column in columns.values()))


def _grown(folder: Path, sizes: tuple[int, ...]) -> Iterator[tuple[int, dict[str, str]]]:
    """Copies the run's files until every model has each number of repeats. Gives the count, and one row."""
    rows, scores = (
        pa.concat_tables(map(pq.read_table, folder.glob(pattern)))
        for pattern in (f"{shards.FINAL}/*.parquet", "scores/*/*.parquet")
    )
    (scores_folder,) = folder.glob("scores/*/")
    manifest, copies = json.loads((folder / "run.json").read_text()), {(_SWEPT, 0)}
    for repeats in sizes:
        for label, repeat in set(product(LABELS, range(repeats))) - copies:
            copies.add((label, repeat))
            names = pc.binary_join_element_wise(rows["generation_id"], str(len(copies)), "-")
            changes = {"model": [label] * len(rows), "repeat": [repeat] * len(rows), "generation_id": names}
            _write_copy(rows, folder / shards.FINAL, len(copies), changes)
            _write_copy(scores, scores_folder, len(copies), {})
        (folder / "run.json").write_text(json.dumps(manifest | _planned(manifest, repeats)))
        yield len(copies) * len(rows), rows.slice(0, 1).to_pylist()[0]


def _planned(manifest: dict[str, Any], repeats: int) -> dict[str, object]:
    """The keys of a run's manifest that give every model the swept one's grid."""
    entry = manifest["models"][_SWEPT]
    if manifest["format"] == 1:
        planned = [manifest["planned"][0] | {"model": label, "repeats": repeats} for label in LABELS]
        return {"models": dict.fromkeys(LABELS, entry), "planned": planned}
    grids = {label: entry["planned"][0] | {"model": label, "repeats": repeats} for label in LABELS}
    return {"models": {label: entry | {"planned": [grid]} for label, grid in grids.items()}}


def _write_copy(table: pa.Table, folder: Path, number: int, changes: dict[str, object]) -> None:
    for name, values in (changes | {"row_id": pc.add(table["row_id"], number)}).items():
        field = table.schema.field(name)
        column = values if isinstance(values, pa.ChunkedArray) else pa.array(values, field.type)
        table = table.set_column(table.schema.get_field_index(name), field, column)
    (folder / f"copy-{number}.parquet").write_bytes(shards.encode(table))


def _timed(command: list[object], example: dict[str, str]) -> dict[str, float]:
    began = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as viewer:
        try:
            (address,) = re.findall(r"http://\S+", viewer.stdout.readline() if viewer.stdout else "")
            found, process = {"starting, s": time.monotonic() - began}, psutil.Process(viewer.pid)
            for name, page in _PAGES.items():
                began, cpu_before = time.monotonic(), sum(process.cpu_times()[:2])
                with urlopen(address + page.format(**example)) as response:
                    response.read()
                found[f"{name}, s"] = time.monotonic() - began
            found["the search's CPU, s"] = sum(process.cpu_times()[:2]) - cpu_before
            return found | {"memory, GB": process.memory_info().rss / 1e9}
        finally:
            viewer.terminate()
