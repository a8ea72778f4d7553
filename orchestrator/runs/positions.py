"""Where a run's models stand on its axis. It is worked out on reading, and is no part of any identity."""

from analysis.positions import Axis, axis_of
from orchestrator.store.manifest import Manifest


def axis_of_run(manifest: Manifest) -> Axis:
    """A model whose label tells no position, as the name of a model file may not, goes by its weights."""
    names, given = {}, {}
    for label, entry in manifest.models.items():
        weights = (entry.config.get(key) for key in ("model", "revision"))
        names[label] = [label, "@".join(filter(None, weights))]
        if (position := entry.config.get("position")) is not None:
            given[label] = position
    return axis_of(names, given)
