"""Refuses settings under which a model would reply otherwise than in the results that a run holds."""

from collections.abc import Mapping

from orchestrator.config.convert import to_tree
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.server_changes import shaping_settings
from orchestrator.store.manifest import ModelEntry, refuse_change


def refuse_model_change(
    config: Config, model: Model, entry: ModelEntry, raised: Mapping[str, int], redoing: bool
) -> None:
    """The `raised` caps pass only for a sweep that is `redoing` what the lower ones cut off."""
    managed, before = model.config.managed, entry.identity | dict(raised)
    # A managed server's revision is checked against the recorded one when it starts.
    may_fill = ["context", "revision"] if managed else ["context"]
    refuse_change(before, config.scrub.tree(model.identity()), model.key(""), may_fill)
    if not redoing:
        advice = "To make again only what it cut off, give the new value to stepsweep resume."
        refuse_change(entry.identity, before, model.key(""), may_fill, advice)
    if managed and "serve" in entry.config and not entry.config["base_url"]:
        configs = entry.config, config.scrub.tree(to_tree(model.config))
        stored, now = (shaping_settings(each, window_changes="context" in raised) for each in configs)
        refuse_change(stored, now, model.key("serve."))
