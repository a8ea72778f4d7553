"""How a run differs from the protocol behind a paper's figures."""

from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.config.sampling_defaults import is_neutral
from orchestrator.store.manifest import Manifest, ModelEntry
from suites.measures import Published

_DECODING = ("temperature", "max_tokens", "top_p", "stop")
_VARIANT_KEYS = ("prompt.system", "prompt.template", "temperature", "reasoning_effort")
_NAMED = 3


def departures(published: Published | None, manifest: Manifest) -> tuple[str, ...]:
    if published is None:
        return ()
    found = list(published.departures) if manifest.planned else []
    swept = list(dict.fromkeys(each.model for each in manifest.planned))
    differing: dict[str, list[str]] = {}
    for label in swept:
        for difference in _differences(published, manifest, label):
            differing.setdefault(difference, []).append(label)
    found += [
        text if labels == swept else f"{text}, for {_listed(labels)}" for text, labels in differing.items()
    ]
    if any(key in each for each in manifest.strategies.values() for key in _VARIANT_KEYS):
        found.append("your own prompts or variants change what is sent")
    if manifest.imported:
        found.append("imported generations were made under settings that this run does not record")
    if manifest.identity.get("savers.stop_loops"):
        found.append("looping generations were stopped before the cap")
    return (*found, f"the models are this run's own choice ({len(swept) + len(manifest.imported)})")


def _differences(published: Published, manifest: Manifest, label: str) -> Iterator[str]:
    ours = manifest.models[label].identity
    exception = published.exceptions.get(ours.get("model", ""), {})
    for name, theirs in {**published.protocol, **exception}.items():
        value = ours.get(f"decoding.{name}" if name in _DECODING else name)
        if name == "server":
            yield from _server_difference(manifest, label, theirs)
        elif theirs is None and value:
            yield "a system prompt is sent" if name == "system" else f"{name} is set"
        elif theirs is not None and value != theirs:
            yield f"{name} is {'not set' if value is None else value}, not {theirs}"
    yield from _filled_in(manifest.models[label])
    if any(key.startswith("extra_body.") for key in ours) and not ours["model"].startswith("sim-"):
        yield "extra_body adds to each request"


def _server_difference(manifest: Manifest, label: str, theirs: Any) -> Iterator[str]:
    """`theirs` holds the words that their server's command had, or is None for a hosted service."""
    config = manifest.models[label].config
    command = "" if config.get("base_url") else (config.get("serve") or {}).get("command") or ""
    if theirs is None and command:
        yield "the sweep served the model, where the authors used a hosted service"
    elif theirs and not set(theirs.split()) <= set(command.replace("=", " ").split()):
        yield f"the server is not known to be the authors' {theirs}"


def _filled_in(entry: ModelEntry) -> Iterator[str]:
    if defaults := entry.server.get("defaults"):
        yield f"the server fills in {' and '.join(f'{name}={value:g}' for name, value in defaults.items())}"
    elif defaults is None and not entry.config.get("base_url") and not is_neutral(entry.config):
        yield "the server may have filled in a repetition penalty or the like, which was not recorded"


def _listed(labels: Sequence[str]) -> str:
    more = len(labels) - _NAMED
    return ", ".join(labels[:_NAMED]) + (f" and {more} more" if more > 0 else "")
