"""Expands `prompt.*` and `variants.*` into the strategies that a sweep runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from orchestrator.config.convert import leaves
from orchestrator.config.schema import ModelConfig, PromptFiles, RunConfig
from providers.protocols import PROTOCOLS
from suites.base import Suite
from suites.errors import InputError
from suites.prompting import Prompting, Template
from suites.split import TRAIN
from suites.strategies.variants import VARIANT_MARK, Variant, takes_template

_MOST_VARIANTS = 1000
# What each protocol calls the settings that a variant can change.
_BODY_FIELDS = {
    "temperature": ("temperature",),
    "reasoning_effort": ("reasoning_effort", "effort", "thinkingLevel", "thinkingBudget"),
}


def prompted_by(files: PromptFiles) -> Variant:
    return Variant(Prompting(_read(files.system), _read(files.template)))


def expand(run: RunConfig, suite: Suite[Any], strategies: Sequence[str]) -> dict[str, tuple[str, Variant]]:
    """Each name that the results will show, with the strategy that it runs and how."""
    usual = prompted_by(run.prompt).prompting
    expanded: dict[str, tuple[str, Variant]] = {}
    for strategy, (labels, variant) in product(strategies, list(_combinations(run))):
        prompting = usual.under(variant.prompting)
        if not takes_template(suite, strategy, prompting.template):
            prompting, labels = replace(prompting, template=None), labels | {"template": ""}
        # The name goes into every table and export, so that none of them passes for an evaluation.
        split = {"split": TRAIN} if suite.evaluation else {}
        settings = ",".join(f"{key}={label}" for key, label in (labels | split).items() if label)
        name = f"{strategy}{VARIANT_MARK}{settings}" if settings else strategy
        expanded[name] = strategy, replace(variant, prompting=prompting)
    used = {variant.prompting.template for _, variant in expanded.values()}
    for template in filter(None, map(_read, run.variants.template or [run.prompt.template])):
        if template not in used:
            raise InputError(
                f"{template.source} has no {{prompt}}, so it replaces the wording of "
                f"{suite.default_strategies[0]}, which is not among the strategies. Add either."
            )
    return expanded


def check_model(run: RunConfig, model: ModelConfig, prefix: str) -> None:
    """Refuses a model under which the variants would all be the same request."""
    fixed = {key.rpartition(".")[2]: key for key, _ in leaves(model.extra_body)}
    for setting, fields in _BODY_FIELDS.items():
        for field in fields if getattr(run.variants, setting) else ():
            if field in fixed:
                key = f"{prefix}extra_body.{fixed[field]}"
                raise InputError(f"{key} would override variants.{setting}. Remove it with '~{key}'.")
    if run.variants.reasoning_effort and not PROTOCOLS[model.provider].effort_field:
        raise InputError(f"{prefix}provider={model.provider} has no reasoning effort to vary.")


def refuse_identical_votes(run: RunConfig, model: ModelConfig, prefix: str) -> None:
    """Votes are sampled where `decoding.temperature` is 0. These settings ask for greedy replies outright."""
    greedy = {"temperature": 0, "top_k": 1, "topK": 1, "do_sample": False}
    keys = [
        f"{prefix}extra_body.{key}"
        for key, value in leaves(model.extra_body)
        if value is not None and greedy.get(key.rpartition(".")[2]) == value
    ]
    if 0 in run.variants.temperature:
        keys.append("variants.temperature=0")
    for key in keys:
        raise InputError(f"With {key}, every vote of stepwise would be the same reply. Remove it.")


def _combinations(run: RunConfig) -> Iterator[tuple[dict[str, str], Variant]]:
    axes = {key: _labelled(key, values) for key, values in vars(run.variants).items()}
    for count, chosen in enumerate(product(*axes.values())):
        if count == _MOST_VARIANTS:
            raise InputError(f"The variants make more than {_MOST_VARIANTS:,} combinations. Split the run.")
        labels = dict(zip(axes, chosen, strict=True))
        values = {key: axes[key][label] for key, label in labels.items()}
        prompting = Prompting(_read(values["system"]), _read(values["template"]))
        yield labels, Variant(prompting, values["temperature"], values["reasoning_effort"])


def _labelled(key: str, values: Sequence[Any]) -> dict[str, Any]:
    """By label. A null leaves the setting as it is, and has none, so it reuses the plain strategy's rows."""
    labelled = {}
    for value in values or [None]:
        label = value.stem if isinstance(value, Path) else f"{value:g}" if isinstance(value, float) else value
        if (label or "") in labelled:
            raise InputError(f"variants.{key} has {label or 'null'} twice. Each needs a name of its own.")
        labelled[label or ""] = value
    return labelled


def _read(path: Path | None) -> Template | None:
    return Template.read(path) if path else None
