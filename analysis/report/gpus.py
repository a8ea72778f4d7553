"""The report's timeline of which model held which GPUs, and its table of GPU time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import polars as pl
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from analysis.colours import Palette
from analysis.gpu_use import PoolRecord, ReplicaRecord
from analysis.report.charts import MUTED, WIDE, Caption, Picture, shortened
from analysis.tables.display import Table, counted, marked
from suites.measures import is_simulated
from suites.printing import printable

_IDLE = "#E9ECEF"
_STARTING_ALPHA = 0.35
_HOUR_S = 3600
_MOST_NODE_NAMES = 16


@dataclass(frozen=True)
class _Bar:
    lane: int
    left: float
    right: float
    model: str = ""  # empty for a GPU that was there to be used
    is_starting: bool = False


def gpu_table(pools: Sequence[PoolRecord]) -> Table:
    by_model: dict[str, list[ReplicaRecord]] = defaultdict(list)
    for replica in _on_gpus(pools):
        by_model[replica.models[0]].append(replica)
    allocated = sum(pool.allocated_gpu_seconds for pool in pools)
    data = pl.DataFrame([_figures(model, replicas, allocated) for model, replicas in by_model.items()])
    rows = [
        [
            row["model"],
            row["cards"],
            f"{row['replicas']:,}",
            f"{row['gpu_hours']:,.2f}",
            f"{row['share_of_allocation']:.0%}",
            "" if row["startup_s"] is None else f"{row['startup_s']:,.0f}",
            "" if row["tokens_per_s"] is None else f"{row['tokens_per_s']:,.0f}",
        ]
        for row in data.iter_rows(named=True)
    ]
    header = ["model", "card", "replicas", "GPU-hours", "of the allocation", "start-up, s", "tokens a second"]
    said = ["Replicas counts every start. Tokens a second are one replica's output while it was kept full."]
    return Table("gpu_time", "GPU time", header, rows, data, 2, said, any(map(is_simulated, by_model)))


def gpu_timeline(pools: Sequence[PoolRecord], palette: Palette) -> Picture:
    models = list(dict.fromkeys(replica.models[0] for replica in _on_gpus(pools)))
    colours = palette.of(models)
    names, first_lanes = _node_lanes(pools)
    starts = [0.0, *accumulate(pool.until - pool.began for pool in pools)]
    bars = [bar for pool, at in zip(pools, starts, strict=False) for bar in _bars(pool, at, first_lanes)]
    unit, unit_s = _time_unit(starts[-1])

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for bar in bars:
            axes.broken_barh(
                [(bar.left / unit_s, (bar.right - bar.left) / unit_s)],
                (bar.lane + 0.08, 0.84),
                facecolor=colours.get(bar.model, _IDLE),
                alpha=_STARTING_ALPHA if bar.is_starting else 1,
            )
        for start in starts[1:-1]:
            axes.axvline(start / unit_s, color=MUTED, lw=0.8, ls="--")
        for lane in first_lanes[1:-1]:
            axes.axhline(lane, color=MUTED, lw=0.5)
        every = -(-len(names) // _MOST_NODE_NAMES)
        middles = [(top + bottom) / 2 for top, bottom in pairwise(first_lanes)]
        axes.set_yticks(middles[::every], map(printable, names[::every]), size=8)
        axes.tick_params(axis="y", length=0)
        axes.set(
            xlabel=unit, ylabel="GPUs, by node", xlim=(0, starts[-1] / unit_s), ylim=(first_lanes[-1], 0)
        )
        patches = [Patch(color=colour) for colour in (*colours.values(), _IDLE)]
        labels = [shortened(model) for model in models]
        axes.legend(patches, [*labels, "idle"], loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)

    said = [_share_in_words(pools), "Each row is a GPU, and a pale bar is a server that is starting."]
    if len(pools) > 1:
        said.append(
            f"The run's {counted(len(pools), 'sweep')} are set end to end, with a dashed line between."
        )
    stamp = marked("", any(map(is_simulated, models)), False).strip()
    height = 0.9 + max(min(0.16 * first_lanes[-1], 5.0), 0.2 * (len(models) + 1))
    return Picture(
        Caption("gpu_timeline", "Which model held which GPUs", said, stamp=stamp), (WIDE, height), draw
    )


def pools_with_gpus(pools: Sequence[PoolRecord]) -> list[PoolRecord]:
    return [pool for pool in pools if pool.allocated_gpu_seconds and _on_gpus([pool])]


def _on_gpus(pools: Sequence[PoolRecord]) -> list[ReplicaRecord]:
    return [replica for pool in pools for replica in pool.replicas if replica.gpus]


def _figures(model: str, replicas: Sequence[ReplicaRecord], allocated: float) -> dict[str, object]:
    held = sum(each.gpu_seconds for each in replicas)
    starts = [each.startup_s for each in replicas if each.startup_s is not None]
    saturated_s = sum(each.saturated_s for each in replicas)
    return {
        "model": model,
        "cards": ", ".join(sorted({each.card for each in replicas if each.card})),
        "replicas": len(replicas),
        "gpu_hours": held / _HOUR_S,
        "share_of_allocation": held / allocated,
        "startup_s": sum(starts) / len(starts) if starts else None,
        "tokens_per_s": sum(each.saturated_tokens for each in replicas) / saturated_s
        if saturated_s
        else None,
    }


def _share_in_words(pools: Sequence[PoolRecord]) -> str:
    allocated = sum(pool.allocated_gpu_seconds for pool in pools)
    held = sum(each.gpu_seconds for each in _on_gpus(pools))
    serving = sum(each.serving_gpu_seconds for each in _on_gpus(pools))
    return (
        f"Of the {allocated / _HOUR_S:,.2f} GPU-hours that the sweep could use, servers held "
        f"{held / allocated:.0%} and were up for {serving / allocated:.0%}."
    )


def _node_lanes(pools: Sequence[PoolRecord]) -> tuple[list[str], list[int]]:
    """Gives each node's name, and its first row and then the row past the last. Sweeps share the rows."""
    by_place = defaultdict(list)
    for pool in pools:
        for place, node in enumerate(pool.nodes.values()):
            by_place[place].append(node)
    names = [
        nodes[0].address if len({node.address for node in nodes}) == 1 else f"node {place + 1}"
        for place, nodes in by_place.items()
    ]
    return names, [0, *accumulate(max(node.gpus for node in nodes) for nodes in by_place.values())]


def _bars(pool: PoolRecord, start: float, first_lanes: Sequence[int]) -> Iterator[_Bar]:
    shift = start - pool.began
    for (name, node), first in zip(pool.nodes.items(), first_lanes, strict=False):
        for lane in range(first, first + node.gpus):
            yield _Bar(lane, node.began + shift, node.until + shift)
        replicas = [each for each in pool.replicas if each.node == name]
        devices = sorted(
            {device for each in replicas for device in each.devices}, key=lambda id: (len(id), id)
        )
        for replica in replicas:
            ready = (replica.ready or replica.until) + shift
            for lane in (first + devices.index(device) for device in replica.devices):
                yield _Bar(lane, replica.began + shift, ready, replica.models[0], is_starting=True)
                yield _Bar(lane, ready, replica.until + shift, replica.models[0])


def _time_unit(seconds: float) -> tuple[str, int]:
    if seconds >= 3 * _HOUR_S:
        return "hours", _HOUR_S
    return ("minutes", 60) if seconds >= 300 else ("seconds", 1)
