"""What one sweep's managed servers held and did. Times are seconds since 1970."""

from dataclasses import dataclass, field


@dataclass
class ReplicaRecord:
    models: list[str]  # labels; only a server that holds no GPU can have several
    gpus: int
    node: str  # its name in `PoolRecord.nodes`, or empty if it holds no GPU
    devices: list[str]
    card: str | None  # such as H100, where Ray knows it
    began: float  # when it was launched
    until: float  # when it gave them back, or was last seen holding them
    ready: float | None = None
    live: bool = True
    replies: int = 0
    output_tokens: int = 0
    # While more work waited for it, and the output tokens that it wrote in that time.
    saturated_s: float = 0.0
    saturated_tokens: float = 0.0

    @property
    def startup_s(self) -> float | None:
        return None if self.ready is None else self.ready - self.began

    @property
    def gpu_seconds(self) -> float:
        return self.gpus * (self.until - self.began)

    @property
    def serving_gpu_seconds(self) -> float:
        return 0.0 if self.ready is None else self.gpus * (self.until - self.ready)


@dataclass
class NodeRecord:
    address: str
    gpus: int
    began: float
    until: float


@dataclass
class PoolRecord:
    began: float
    until: float
    gpus: int = 0  # that the sweep could use at `until`
    allocated_gpu_seconds: float = 0.0  # that count, added up over time
    nodes: dict[str, NodeRecord] = field(default_factory=dict)
    replicas: list[ReplicaRecord] = field(default_factory=list)
    tokens_per_s: dict[str, float] = field(default_factory=dict)  # by label, shortly before `until`
