"""Every config key, with its type, range and default. docs/configuration.md says what each does."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from orchestrator.config.price import Price
from suites.strategies.stepwise import StepwiseSettings

Count = Annotated[int, Meta(ge=1, le=10**9)]
Positive = Annotated[float, Meta(gt=0, le=1e15)]
NotNegative = Annotated[float, Meta(ge=0, le=1e15)]
Name = Annotated[str, Meta(min_length=1)]

USUAL_CONCURRENCY, MOST_CONCURRENCY = 64, 100_000
CARDS_VARIABLE = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class DecodingConfig:
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = 0.0
    max_tokens: Count = 32_000
    top_p: Annotated[float, Meta(gt=0, le=1)] | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()


@dataclass(frozen=True)
class Limits:
    concurrency: Annotated[int, Meta(ge=1, le=MOST_CONCURRENCY)] | None = None
    rpm: Positive | None = None
    tpm: Positive | None = None
    tpm_counts: Literal["used", "cap"] = "used"
    pool: Name | None = None
    attempts: Count = 6
    backoff: NotNegative = 1.0
    timeout: Positive | None = None
    outage_timeout: Positive = 1800.0


@dataclass(frozen=True)
class Serve:
    command: str | None = None
    gpus: Annotated[int, Meta(ge=0)] = 0
    replicas: Annotated[int, Meta(ge=1, le=1000)] | Literal["auto"] = "auto"
    startup_timeout: Positive = 1800.0
    health: str = "/health"
    version_command: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    restarts: Annotated[int, Meta(ge=0)] = 3
    download_gb: Positive | None = None
    flags: str = ""  # added to the end of the command
    fit: Literal["gpu", "cpu"] | None = None
    gpu_memory_gb: Positive | None = None

    @property
    def fixed_replicas(self) -> int | None:
        """None where the sweep chooses the number. It does so only for a server whose GPUs it chooses too."""
        if self.replicas != "auto":
            return self.replicas
        return None if self.gpus and CARDS_VARIABLE not in self.env else 1


@dataclass(frozen=True)
class ModelConfig:
    model: str = ""
    label: Name | None = None
    provider: str = "openai"
    base_url: str | tuple[str, ...] | None = None
    agent: Name | None = None  # a team's own, in place of a model
    api_key_env: Name | None = None
    api_key_header: Name | None = None
    stream: bool = False
    batch: bool = False
    context: Count | None = None
    revision: Name | None = None
    # Text, or content parts of type text and thinking as the model's maker gives them.
    system: str | tuple[Mapping[str, Any], ...] | None = None
    aliases: tuple[str, ...] = ()
    thinks_first: bool | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    max_tokens_field: Name = "max_tokens"
    ca_bundle: Path | None = None
    max_reply_bytes: Count = 64 * 2**20
    decoding: DecodingConfig = DecodingConfig()
    limits: Limits = Limits()
    price: Price = field(default_factory=Price)
    serve: Serve = field(default_factory=Serve)
    # Keys that apply only while base_url is unset, so that one override moves a model off its hosted service.
    hosted: Mapping[str, Any] = field(default_factory=dict)

    @property
    def addresses(self) -> tuple[str, ...]:
        if self.agent:
            return (self.agent,)
        urls = (self.base_url,) if isinstance(self.base_url, str) else self.base_url or ()
        return tuple(url.rstrip("/") for url in urls)

    @property
    def sent_system(self) -> str | tuple[Mapping[str, Any], ...] | None:
        """Raw completions have no place for a system prompt."""
        return None if self.provider == "openai_completions" else self.system or None

    @property
    def managed(self) -> bool:
        return not self.addresses

    @property
    def is_hosted(self) -> bool:
        """Whether it may be another's service. Only a server of the user's own is asked for its metrics."""
        if self.managed:
            return False
        may_be_own = self.provider.startswith("openai") and not (self.price.input or self.price.output)
        is_plain_http = all(url.startswith("http://") for url in self.addresses)
        return bool(self.agent) or not (may_be_own and is_plain_http)

    @property
    def ceiling(self) -> int | None:
        """The most requests in flight. None where each replica's window is the only limit."""
        return self.limits.concurrency or (USUAL_CONCURRENCY if self.is_hosted else None)

    @property
    def usual_concurrency(self) -> int:
        """The requests in flight, as far as that can be told before any server's metrics are read."""
        return self.ceiling or USUAL_CONCURRENCY * (len(self.addresses) or self.serve.fixed_replicas or 1)


@dataclass(frozen=True)
class BudgetConfig:
    usd: NotNegative | None = None


@dataclass(frozen=True)
class RayConfig:
    address: Name | None = None
    workers: Annotated[int, Meta(ge=1, le=1024)] | None = None
    gpus: Annotated[int, Meta(ge=0)] | None = None
    gpu_wait: NotNegative = 0.0


@dataclass(frozen=True)
class Savers:
    stop_loops: bool = False
    precision: Annotated[float, Meta(gt=0, lt=0.5)] | None = None


@dataclass(frozen=True)
class Embeddings:
    base_url: Name | None = None
    model: Name | None = None
    api_key_env: Name | None = None
    price: Price = field(default_factory=Price)


@dataclass(frozen=True)
class HorizonConfig:
    level: Annotated[float, Meta(ge=0.05, le=0.99)] = 0.5
    precision: Annotated[float, Meta(ge=1.05, le=10)] = 1.25
    longest: Count | None = None
    score: Name | None = None


@dataclass(frozen=True)
class ProbeConfig:
    steps: Annotated[int, Meta(ge=1, le=100_000)] = 100
    draws: Annotated[int, Meta(ge=1, le=1000)] = 4
    temperature: Annotated[float, Meta(gt=0, le=2)] = 0.7


@dataclass(frozen=True)
class PrescribeConfig:
    steps: Count | None = None
    target: Annotated[float, Meta(ge=0.5, le=0.9999)] = 0.99
    confirm: bool = True
    largest_chunk: Count = 96
    volume: Count | None = None


@dataclass(frozen=True)
class PromptFiles:
    system: Path | None = None
    template: Path | None = None


@dataclass(frozen=True)
class Variants:
    """Each list is an axis of the grid. A null in one stands for the setting as it would otherwise be."""

    system: tuple[Path | None, ...] = ()
    template: tuple[Path | None, ...] = ()
    temperature: tuple[Annotated[float, Meta(ge=0, le=2)] | None, ...] = ()
    reasoning_effort: tuple[Name | None, ...] = ()


@dataclass(frozen=True)
class RunConfig:
    """The keys outside `models`, `model_defaults` and `suite`."""

    experiment: Name = "custom"
    out: Name | None = None
    strategies: tuple[str, ...] | None = None
    repeats: Annotated[int, Meta(ge=1, le=10_000)] = 1
    decoding: DecodingConfig = DecodingConfig()
    prompt: PromptFiles = PromptFiles()
    variants: Variants = Variants()
    stepwise: StepwiseSettings = field(default_factory=StepwiseSettings)
    budget: BudgetConfig = BudgetConfig()
    ray: RayConfig = RayConfig()
    savers: Savers = Savers()
    embeddings: Embeddings = Embeddings()
    horizon: HorizonConfig = HorizonConfig()
    probe: ProbeConfig = ProbeConfig()
    prescribe: PrescribeConfig = PrescribeConfig()
    retry_all: bool = False
    redo: Literal["cut_off", "all"] | None = None
    stop_timeout: NotNegative = 20.0
    score: bool = True
    report: bool = True
    tables: bool = False
