"""Every config key, with its type, range and default. `stepsweep list keys` prints the `#:` comments."""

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
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = 0.0  #: With null, none is sent.
    max_tokens: Count = 32_000  #: The output cap of each call.
    top_p: Annotated[float, Meta(gt=0, le=1)] | None = None  #: Sent only where it is set.
    seed: int | None = None  #: The sampling seed. Each repeat adds its number to it.
    stop: tuple[str, ...] = ()  #: Strings that end a reply.


@dataclass(frozen=True)
class Limits:
    #: The most requests in flight, over all replicas. Unset, a hosted service gets 64.
    concurrency: Annotated[int, Meta(ge=1, le=MOST_CONCURRENCY)] | None = None
    #: Requests a minute, spaced evenly at 99% of it. Unset, it is found by trial.
    rpm: Positive | None = None
    tpm: Positive | None = None  #: Tokens a minute. Unset, it is found by trial.
    tpm_counts: Literal["used", "cap"] = "used"  #: With cap, the whole output cap is charged, as at OpenAI.
    pool: Name | None = None  #: Models with one pool name share the limits that you give.
    attempts: Count = 6  #: Tries for each call. A 429 or a refused connection uses none.
    backoff: NotNegative = 1.0  #: Seconds before the first retry. The wait then doubles, up to 60.
    #: Seconds for one attempt. Unset, 300 plus a fifth of the output cap, or twice it if served on a CPU.
    timeout: Positive | None = None
    outage_timeout: Positive = 1800.0  #: Seconds with no success before a model is stopped.


@dataclass(frozen=True)
class Serve:
    #: Starts the server of a model that has no base_url. It is run with no shell, and may use {host}, {port},
    #: {model}, {revision}, {gpus}, {context}, {python} and {stepsweep}.
    command: str | None = None
    gpus: Annotated[int, Meta(ge=0)] = 0  #: GPUs for each replica, all on one node.
    #: Copies that share the work. A number stays fixed. With no GPU, auto is 1.
    replicas: Annotated[int, Meta(ge=1, le=1000)] | Literal["auto"] = "auto"
    startup_timeout: Positive = 1800.0  #: Seconds to become ready. Each GB still to download adds 200.
    health: str = "/health"  #: The path that says that the server is ready.
    version_command: str | None = None  #: Prints the server's version, where it has no route for that.
    #: Extra variables. HF_TOKEN and OMP_NUM_THREADS are passed on from the driver.
    env: Mapping[str, str] = field(default_factory=dict)
    #: Deaths in a row that are borne on each node. Ten minutes of service clears the count.
    restarts: Annotated[int, Meta(ge=0)] = 3
    download_gb: Positive | None = None  #: The size of the weights, announced before the first download.
    flags: str = ""  #: Added to the end of the command, as parsers and --trust-remote-code are.
    fit: Literal["gpu", "cpu"] | None = None  #: Works out gpus and context from the weights' files.
    gpu_memory_gb: Positive | None = None  #: The memory of one card. Unset, this machine's, or else 80.

    @property
    def fixed_replicas(self) -> int | None:
        """None where the sweep chooses the number. It does so only for a server whose GPUs it chooses too."""
        if self.replicas != "auto":
            return self.replicas
        return None if self.gpus and CARDS_VARIABLE not in self.env else 1


@dataclass(frozen=True)
class ModelConfig:
    model: str = ""  #: The name that the server knows it by.
    label: Name | None = None  #: Its name in results. A simulated model's starts with sim-.
    provider: str = "openai"  #: The wire protocol; see docs/providers.md.
    base_url: str | tuple[str, ...] | None = None  #: An address, or a list of replicas.
    agent: Name | None = None  #: A runbook agent of your own, in place of a model.
    api_key_env: Name | None = None  #: The environment variable that holds its key.
    api_key_header: Name | None = None  #: The header that carries the key, if not the protocol's own.
    stream: bool = False  #: Use it for long replies, since gateways drop silent connections.
    batch: bool = False  #: Sends its requests as batches, at half price and with a wait of up to a day.
    context: Count | None = None  #: Its window, in tokens. Each output cap is lowered to fit in it.
    revision: Name | None = None  #: The weights' revision, which is recorded and given to serve.command.
    #: Its place in a series, such as a training step or a size. Unset, it is the number in its name.
    position: Annotated[float, Meta(ge=-1e15, le=1e15)] | None = None
    #: A system prompt, as text or as parts of type text and thinking. openai_completions sends none.
    system: str | tuple[Mapping[str, Any], ...] | None = None
    aliases: tuple[str, ...] = ()  #: Further names that its server may give it, with * for any text.
    #: Whether a cut-off reply with no mark of reasoning is reasoning. Unset, its first 20 replies tell.
    thinks_first: bool | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  #: Added to each request.
    query: Mapping[str, str] = field(default_factory=dict)  #: Added to each request's address.
    #: Merged into each request's body at every depth. A null removes a field that would be sent.
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    max_tokens_field: Name = "max_tokens"  #: The name of the output cap in OpenAI-style bodies.
    ca_bundle: Path | None = None  #: A PEM file of authorities to trust beside the system's.
    max_reply_bytes: Count = 64 * 2**20  #: A longer reply is refused, counted after decompression.
    decoding: DecodingConfig = DecodingConfig()  #: The run's decoding.* keys, for this model alone.
    limits: Limits = Limits()
    price: Price = field(default_factory=Price)
    serve: Serve = field(default_factory=Serve)
    #: Keys that apply only while base_url is unset, so that one override moves a model off its hosted
    #: service.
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
    usd: NotNegative | None = None  #: The most to spend, over all attempts at the run.


@dataclass(frozen=True)
class RayConfig:
    address: Name | None = None  #: A cluster, as auto or HOST:PORT. Run the command on one of its nodes.
    #: Tasks that send requests. Unset, one a core as needed, up to 32. Setting it puts any sweep on Ray.
    workers: Annotated[int, Meta(ge=1, le=1024)] | None = None
    gpus: Annotated[int, Meta(ge=0)] | None = None  #: The most GPUs that the sweep may use.
    #: Seconds to wait for a node with enough GPUs to join. Under an autoscaler, or after a node is lost, the
    #: wait is at least limits.outage_timeout.
    gpu_wait: NotNegative = 0.0


@dataclass(frozen=True)
class Savers:
    stop_loops: bool = False  #: Hangs up once the last 6,000 characters are one block repeated 8 times.
    #: Stops sampling a model at a length once its accuracy is known this closely. It needs repeats=1.
    precision: Annotated[float, Meta(gt=0, lt=0.5)] | None = None


@dataclass(frozen=True)
class Embeddings:
    base_url: Name | None = None  #: An OpenAI-compatible endpoint that adds vectors to a manual's search.
    model: Name | None = None  #: The name that the endpoint knows it by.
    api_key_env: Name | None = None  #: The environment variable that holds its key.
    price: Price = field(default_factory=Price)  #: embeddings.price.input is dollars for a million tokens.


@dataclass(frozen=True)
class HorizonConfig:
    #: The share of right generations that defines the horizon.
    level: Annotated[float, Meta(ge=0.05, le=0.99)] = 0.5
    #: The search stops once the interval lies within this factor of the estimate, on both sides.
    precision: Annotated[float, Meta(ge=1.05, le=10)] = 1.25
    longest: Count | None = None  #: The longest item to ask for. Unset, the suite's longest.
    score: Name | None = None  #: A yes-or-no score in place of accuracy, such as steps_correct.
    neighbours: bool = True  #: A search in a series of models starts from those of its neighbours.


@dataclass(frozen=True)
class ProbeConfig:
    steps: Annotated[int, Meta(ge=1, le=100_000)] = 100  #: The most wrong steps to probe for a model.
    draws: Annotated[int, Meta(ge=1, le=1000)] = 4  #: Replies for each step and way of asking.
    #: Used for a model at temperature 0, since the step was chosen for failing there.
    temperature: Annotated[float, Meta(gt=0, le=2)] = 0.7


@dataclass(frozen=True)
class PrescribeConfig:
    steps: Count | None = None  #: The items' length. Unset, the grid's longest.
    target: Annotated[float, Meta(ge=0.5, le=0.9999)] = 0.99  #: The share of items that must be right.
    confirm: bool = True  #: With false, it stops after the pilot and says what confirming would cost.
    largest_chunk: Count = 96  #: The most steps a call to try. Large chunks are the dearest to pilot.
    volume: Count | None = None  #: Results a month. With it, the models are ranked by monthly cost.


@dataclass(frozen=True)
class PromptFiles:
    system: Path | None = None  #: A text file with a system prompt for every request.
    template: Path | None = None  #: A text file with your own wording of the question.


@dataclass(frozen=True)
class Variants:
    """Each list is an axis of the grid. A null in one stands for the setting as it would otherwise be."""

    system: tuple[Path | None, ...] = ()  #: Files of system prompts, as an axis of the grid.
    template: tuple[Path | None, ...] = ()  #: Files of templates, as an axis of the grid.
    #: Temperatures, as an axis of the grid. They take the place of each model's own.
    temperature: tuple[Annotated[float, Meta(ge=0, le=2)] | None, ...] = ()
    #: The vendor's own words, such as low and high, as an axis of the grid.
    reasoning_effort: tuple[Name | None, ...] = ()


@dataclass(frozen=True)
class RunConfig:
    """The keys outside `models`, `model_defaults` and `suite`."""

    #: Selects a file of models and a suite, quickstart unless you name another. That file sets this name.
    experiment: Name = "custom"
    out: Name | None = None  #: The run's folder, as a path or s3:// address. Unset, runs/EXPERIMENT-HASH.
    strategies: tuple[str, ...] | None = None  #: The ways of asking. Unset, the suite's default.
    repeats: Annotated[int, Meta(ge=1, le=10_000)] = 1  #: Generations for each item.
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
    retry_all: bool = False  #: Also sends again, this once, the failures that a resume leaves.
    #: What is made again when a cap is raised. For resume, the default is cut_off.
    redo: Literal["cut_off", "all"] | None = None
    stop_timeout: NotNegative = 20.0  #: Seconds to wait for requests in flight after any signal but Ctrl-C.
    score: bool = True  #: With false, it only requests and stores. Any later command scores what it needs.
    report: bool = True  #: Whether the sweep ends by writing the report.
    tables: bool = False  #: Whether the sweep ends by printing every table, in place of one screen.
