"""Turns a composed tree into the checked config that a sweep runs on."""

import json
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from orchestrator.config import variants
from orchestrator.config.agents import FILE_KEY, Agent, agent_config, check_grid, read_agent
from orchestrator.config.convert import Tree, leaves, overlay, to_dataclass, to_tree
from orchestrator.config.listed_prices import Listing, batch_price, listing, price_in_force
from orchestrator.config.model_series import without_revision
from orchestrator.config.price import Price
from orchestrator.config.sampling_defaults import with_neutral_sampling
from orchestrator.config.schema import Embeddings, ModelConfig, RunConfig, Serve
from orchestrator.config.secrets import refuse_typed_secrets, scrubber_for
from orchestrator.config.served_weights import Fitted, fitted
from orchestrator.config.suite_loading import load_suite, suite_tree
from orchestrator.config.system_prompt import check_system_prompt
from providers.messages import SIMULATED_PREFIX
from providers.protocols import PROTOCOLS
from providers.scrubbing import Scrubber
from suites.base import Embedder, Strategy, Suite, digest
from suites.errors import InputError, suggest
from suites.split import split_identity
from suites.strategies import stepwise
from suites.strategies.catalog import strategies_of
from suites.strategies.variants import VARIANT_MARK, Variant, make_strategy

_GROUP_KEYS = ("models", "model_defaults", "suite")
# The fields in which the protocols carry the prompt.
_TASK_FIELDS = {"messages", "prompt", "contents", "input"}


@dataclass(frozen=True)
class Model:
    name: str  # its key under `models`
    label: str  # its name in results
    config: ModelConfig
    listing: Listing | None = None  # its entry in the list of hosted models
    has_list_price: bool = False  # the user gave it none
    as_typed: ModelConfig | None = None  # before its server's sampling defaults were switched off
    fit: Fitted | None = None  # what was worked out from its weights
    agent: Agent | None = None

    @property
    def batch_price(self) -> Price:
        return batch_price(self.config.price, self.listing, self.config.provider)

    def key(self, name: str) -> str:
        return f"models.{self.name}.{name}"

    def identity(self) -> Tree:
        """The settings that shape its replies."""
        tree = to_tree(self.config)
        names = ("model", "provider", "revision", "context", "decoding", "extra_body")
        system = {"system": tree["system"]} if self.config.sent_system else {}
        identity = dict(leaves({name: tree[name] for name in names})) | system
        if self.agent:
            identity |= {"agent": self.agent.target}
            identity |= {FILE_KEY + name: content for name, content in self.agent.files.items()}
        return identity


@dataclass(frozen=True)
class Config:
    run: RunConfig
    models: tuple[Model, ...]
    suite: Suite[Any]
    strategies: tuple[str, ...]
    source: Tree  # with interpolations unresolved, and so with no secret: what `resume` starts from
    scrub: Scrubber
    # For each of `strategies`, the suite's strategy that it runs, and under which settings.
    variants: Mapping[str, tuple[str, Variant]]
    # Each label and strategy that the sweeps of one resume ask between them. All of these stay planned.
    alongside: frozenset[tuple[str, str]] = frozenset()

    def with_run(self, **changes: Any) -> "Config":
        return replace(self, run=replace(self.run, **changes))

    def make_strategy(self, name: str) -> Strategy:
        return make_strategy(self.suite, *self.variants.get(name, (name, Variant())), self.run.stepwise)

    def identity(self) -> Tree:
        """What every generation of a run must have in common."""
        loops = {"savers.stop_loops": True} if self.run.savers.stop_loops else {}
        prompts = variants.prompted_by(self.run.prompt).identity()
        suite = self.suite
        return {"suite": suite.name, **split_identity(suite), **suite.identity(), **loops, **prompts}

    @property
    def out(self) -> str:
        shared = json.dumps([self.identity(), to_tree(self.run.decoding)], sort_keys=True)
        return self.run.out or f"runs/{self.run.experiment}-{digest(shared)[:8]}"

    def resolved(self) -> Tree:
        """Every key with the value in force, secrets hidden."""
        models = {model.name: to_tree(model.config) for model in self.models}
        rest = {
            "strategies": list(dict.fromkeys(name.partition(VARIANT_MARK)[0] for name in self.strategies)),
            "suite": suite_tree(self.suite),
            "models": models,
        }
        scrubbed: Tree = self.scrub.tree(to_tree(self.run) | rest)
        return scrubbed


def resolve(source: Tree, stored_source: Tree | None = None) -> Config:
    """`stored_source` is that of the run that is being resumed."""
    # Once before any other error can repeat a secret, and again with the interpolations filled in.
    refuse_typed_secrets(source, {}, stored_source)
    tree = _interpolated(source)
    refuse_typed_secrets(source, tree, stored_source)
    run = to_dataclass(RunConfig, {key: value for key, value in tree.items() if key not in _GROUP_KEYS})
    to_dataclass(ModelConfig, tree["model_defaults"], "model_defaults.")
    inherited = overlay({"decoding": to_tree(run.decoding)}, tree["model_defaults"])
    models = tuple(_model(name, keys, inherited, run) for name, keys in tree["models"].items())
    _check_labels(models)
    suite = load_suite(tree["suite"], _embedder(run.embeddings))
    for model in models:
        if model.agent:
            check_grid(model.label, run, suite)
    if run.savers.precision and (run.repeats > 1 or not run.score):
        raise InputError("savers.precision needs repeats=1 and score=true.")
    key_variables = [run.embeddings.api_key_env, *(model.config.api_key_env for model in models)]
    stored = source | {"suite": suite_tree(suite), "out": None, "retry_all": False, "redo": None}
    scrub = scrubber_for(source, tree, key_variables)
    # Stored with absolute paths, so that the run resumes from any folder.
    stored |= {"prompt": to_tree(run.prompt), "variants": to_tree(run.variants)}
    stored["models"] = {model.name: _pinned(source["models"][model.name], model) for model in models}
    expanded = variants.expand(run, suite, _strategies(run, suite))
    if stepwise.NAME in (run.strategies or ()) and run.stepwise.votes > 1:
        for model in models:
            variants.refuse_identical_votes(run, model.config, model.key(""))
    return Config(run, models, suite, tuple(expanded), stored, scrub, expanded)


def resolve_suite(source: Tree) -> Suite[Any]:
    """For commands that call no model."""
    return load_suite(_interpolated(source | {"models": {}})["suite"])


def resolve_strategies(source: Tree, suite: Suite[Any]) -> dict[str, Strategy]:
    """The strategies that a sweep would run, with their variants, for commands that call no model."""
    tree = _interpolated(source | {"models": {}})
    run = to_dataclass(RunConfig, {key: value for key, value in tree.items() if key not in _GROUP_KEYS})
    expanded = variants.expand(run, suite, _strategies(run, suite))
    return {name: make_strategy(suite, *each, run.stepwise) for name, each in expanded.items()}


def _interpolated(source: Tree) -> Tree:
    known = [*_GROUP_KEYS, *to_tree(RunConfig())]
    for key in source.keys() - known:
        raise InputError(f"Unknown key {key}. {suggest(key, known)}")
    try:
        tree: Tree = OmegaConf.to_container(OmegaConf.create(source), resolve=True)  # type: ignore[assignment]
    except OmegaConfBaseException as error:
        for key, value in leaves(source):
            if value == "???":
                raise InputError(f"{key} is not set. Add {key}=... to the command.") from None
        kind = "is not set" if isinstance(error, MissingMandatoryValue) else "cannot be resolved"
        raise InputError(f"{error.full_key} {kind}: {str(error).splitlines()[0]}") from None
    if unset := [key for key, value in leaves(tree) if value == "???"]:
        raise InputError(f"{unset[0]} is not set. Add {unset[0]}=... to the command.")
    return tree


def _model(name: str, keys: object, inherited: Tree, run: RunConfig) -> Model:
    prefix = f"models.{name}."
    config = to_dataclass(
        ModelConfig, overlay(inherited, keys) if isinstance(keys, Mapping) else keys, prefix
    )
    if config.agent:
        label, agent = config.label or name, read_agent(config.agent, f"{prefix}agent")
        check_system_prompt(config, f"{prefix}system")
        return Model(name, label, agent_config(config, label), agent=agent)
    if config.hosted and config.managed and not config.serve.command:
        config = to_dataclass(ModelConfig, overlay(to_tree(config), config.hosted), f"{prefix}hosted.")
    if run.savers.stop_loops:
        config = replace(config, stream=True)
    if config.provider not in PROTOCOLS:
        raise InputError(
            f"{prefix}provider cannot be {config.provider!r}. {suggest(config.provider, PROTOCOLS)}"
        )
    variants.check_model(run, config, prefix)
    if not config.model:
        raise InputError(f"{prefix}model is not set. Give the name that the server knows the model by.")
    for field in _TASK_FIELDS & config.extra_body.keys():
        raise InputError(
            f"{prefix}extra_body.{field} would replace the task in every request. "
            f"To add a system prompt, set {prefix}system."
        )
    check_system_prompt(config, f"{prefix}system")
    if config.provider == "openai_completions" and config.thinks_first:
        config = replace(config, thinks_first=None)  # no chat template opens its reasoning
    if config.managed and not config.serve.command:
        raise InputError(f"{prefix}base_url is not set. Give the server's address, or a serve.command.")
    if config.decoding.stop and not PROTOCOLS[config.provider].carries_stop:
        raise InputError(f"{config.provider} has no stop strings. Set '{prefix}decoding.stop=[]'.")
    if config.ca_bundle and not config.ca_bundle.is_file():
        raise InputError(f"{prefix}ca_bundle: there is no file {config.ca_bundle}.")
    for address in config.addresses:
        _check_address(f"{prefix}base_url", address)
    config = replace(config, serve=_with_flags(config.serve, f"{prefix}serve"))
    fit = fitted(_with_revision(config), keys, prefix)
    config = fit.config
    label = config.label or name
    # A simulated model never goes by a real one's name.
    if config.model.startswith(SIMULATED_PREFIX) and not label.startswith(SIMULATED_PREFIX):
        label = f"{SIMULATED_PREFIX}{label}" if config.label else config.model
    listed = listing(config.addresses, config.model, config.extra_body, config.headers)
    price = price_in_force(config.price, listed, config.extra_body)
    _check_price(config.price, price, f"{prefix}price")
    has_list_price = price.known and not config.price.known
    as_typed = replace(config, price=price, label=label)
    return Model(name, label, with_neutral_sampling(as_typed), listed, has_list_price, as_typed, fit=fit)


def _with_revision(config: ModelConfig) -> ModelConfig:
    """Reads ORG/NAME@REVISION for a server that is told one. To any other, the @ is part of the name."""
    if not config.managed or "{revision}" not in (config.serve.command or ""):
        return config
    name, revision = without_revision(config.model)
    return replace(config, model=name, revision=config.revision or revision)


def _with_flags(serve: Serve, key: str) -> Serve:
    for name in ("command", "flags"):
        try:
            shlex.split(getattr(serve, name) or "")
        except ValueError as error:
            raise InputError(f"Cannot read {key}.{name}: {error}.") from None
    if not (serve.command and serve.flags):
        return serve
    return replace(serve, command=f"{serve.command.rstrip()} {serve.flags}")


def _pinned(keys: Tree, model: Model) -> Tree:
    """Its keys as they are stored, so that it resumes from any folder and with one window on any cards."""
    config = model.config
    if not (config.serve.fit and config.managed and isinstance(keys, dict)):
        return keys
    path = {"model": config.model, "label": model.label} if os.path.isabs(config.model) else {}  # noqa: PTH117
    return keys | path | ({"context": config.context} if config.context else {})


def _check_price(own: Price, in_force: Price, key: str) -> None:
    has_details = (own.cached_input, own.cache_write, own.tiers) != (None, None, None)
    if (own.input is None) != (own.output is None) or (has_details and not in_force.known):
        raise InputError(f"Set both {key}.input and {key}.output.")
    if len({tier.above for tier in own.tiers or ()}) < len(own.tiers or ()):
        raise InputError(f"{key}.tiers has two tiers for the same length.")


def _check_address(key: str, address: str) -> None:
    try:
        parts = urlsplit(address)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{key} cannot be {address!r}. Write it like http://127.0.0.1:8000/v1.")


def _check_labels(models: tuple[Model, ...]) -> None:
    if not models:
        raise InputError("No model is selected. Add 'models=[NAME]'.")
    seen: dict[str, Model] = {}
    for model in models:
        if (first := seen.setdefault(model.label, model)) is not model:
            raise InputError(
                f"models.{first.name} and models.{model.name} would both be called {model.label} in results. "
                f"Set {model.key('label')}."
            )


def _strategies(run: RunConfig, suite: Suite[Any]) -> tuple[str, ...]:
    if run.strategies == ():
        raise InputError(f"strategies is empty. {suggest('', strategies_of(suite))}")
    names = tuple(dict.fromkeys(run.strategies or suite.default_strategies))
    for name in names:
        if name not in strategies_of(suite):
            raise InputError(
                f"The {suite.name} suite has no strategy {name}. {suggest(name, strategies_of(suite))}"
            )
    return names


def _embedder(config: Embeddings) -> Embedder | None:
    if config == Embeddings():
        return None
    if not config.base_url or not config.model:
        raise InputError("Set both embeddings.base_url and embeddings.model.")
    _check_address("embeddings.base_url", config.base_url)
    key = os.environ.get(config.api_key_env, "").strip() if config.api_key_env else None
    if key == "":
        raise InputError(f"The variable {config.api_key_env} is not set; embeddings.api_key_env names it.")
    return Embedder(config.model, partial(_embed, config.base_url.rstrip("/"), config.model, key))


async def _embed(
    base_url: str, model: str, key: str | None, texts: list[str], around: Any = None
) -> list[list[float]]:
    from providers.embeddings import embed

    return await embed(base_url, model, key, texts, around)
