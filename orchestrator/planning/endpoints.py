"""How to reach each model: its key, its endpoint, and which models share its limits."""

import os
from urllib.parse import urlsplit

from orchestrator.config.resolve import Model
from providers.endpoint import Endpoint
from suites.base import digest


def api_key(model: Model) -> str | None:
    variable = model.config.api_key_env
    return os.environ.get(variable, "").strip() or None if variable else None


def pool_name(model: Model) -> str:
    """Models share limits if they are told to, or if they send the same key to the same host."""
    if model.config.limits.pool:
        return f"named {model.config.limits.pool}"
    if (key := api_key(model)) and model.config.addresses:
        return f"key {digest(key, urlsplit(model.config.addresses[0]).netloc)}"
    return f"own {model.name}"


def endpoint_of(model: Model) -> Endpoint:
    config = model.config
    return Endpoint(
        provider=config.provider,
        model=config.model,
        api_key=api_key(model),
        stream=config.stream,
        headers=config.headers,
        query=config.query,
        extra_body=config.extra_body,
        api_key_header=config.api_key_header,
        max_tokens_field=config.max_tokens_field,
        ca_bundle=str(config.ca_bundle) if config.ca_bundle else None,
        max_reply_bytes=config.max_reply_bytes,
        direct=config.managed,
    )
