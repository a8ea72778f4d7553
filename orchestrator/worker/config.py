"""Everything that a worker needs. A cluster has none of the driver's environment, so keys travel here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from orchestrator.config.schema import ModelConfig
from orchestrator.planning.jobs import JobCodec
from orchestrator.store.folder import Folder
from providers.endpoint import Endpoint
from providers.scrubbing import Scrubber
from suites.base import Strategy, Suite


@dataclass(frozen=True)
class ModelTarget:
    label: str
    config: ModelConfig
    endpoint: Endpoint


@dataclass(frozen=True)
class WorkerConfig:
    folder: Folder
    suite: Suite[Any]
    items: pa.Table
    strategies: Sequence[tuple[str, Strategy]]
    targets: Sequence[ModelTarget]
    scrub: Scrubber
    score: bool
    stop_loops: bool

    @property
    def codec(self) -> JobCodec:
        return JobCodec(self.items.num_rows, len(self.strategies))


def endpoint_of(config: ModelConfig, api_key: str | None) -> Endpoint:
    return Endpoint(
        provider=config.provider,
        model=config.model,
        api_key=api_key,
        stream=config.stream,
        headers=config.headers,
        query=config.query,
        extra_body=config.extra_body,
        api_key_header=config.api_key_header,
        max_tokens_field=config.max_tokens_field,
        ca_bundle=str(config.ca_bundle) if config.ca_bundle else None,
        max_reply_bytes=config.max_reply_bytes,
    )
