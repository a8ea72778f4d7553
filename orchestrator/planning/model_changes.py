"""Refuses settings under which a model would reply otherwise than in the results that a run holds."""

from collections.abc import Mapping

from orchestrator.config.agents import FILE_KEY
from orchestrator.config.convert import to_tree
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.server_changes import shaping_settings, why_overwritten
from orchestrator.store.manifest import ModelEntry, refuse_change
from suites.errors import InputError


def refuse_model_change(
    config: Config, model: Model, entry: ModelEntry, raised: Mapping[str, int], redoing: bool
) -> None:
    """The `raised` caps pass only for a sweep that is `redoing` what the lower ones cut off."""
    _refuse_changed_files(model, entry.identity, config.scrub.tree(model.identity()))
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
    if managed and model.config.serve.fit and (difference := why_overwritten(entry.server, entry.swept_at)):
        raise InputError(f"{model.label}: {difference}, or start a new run with out=PATH.")


def _refuse_changed_files(model: Model, before: Mapping[str, object], now: Mapping[str, object]) -> None:
    if before.get("agent") != now.get("agent"):
        return
    for key in (*before, *now):
        if key.startswith(FILE_KEY) and before.get(key) != now.get(key):
            change = "has changed" if key in now else "is not found from this folder, or is no longer used"
            raise InputError(
                f"The agent {model.label} is not the one that made this run's generations: its {key} "
                f"{change}. Put it back, or test it under a new name, with {model.key('label')}."
            )
