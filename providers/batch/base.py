"""What each vendor's batch API provides, and how a line of results becomes a reply or a failure."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from providers.batch.http import BatchHttp
from providers.client import wire_body
from providers.endpoint import Decoding, Endpoint
from providers.errors import classify
from providers.failures import Failure, RequestError
from providers.messages import Reply, Request, UnsupportedFeature
from providers.protocols import PROTOCOLS
from providers.protocols.base import ReportedError
from providers.wire_json import MalformedReply, encode


@dataclass(frozen=True, slots=True)
class Result:
    """How one request of a batch ended: the status and body that a live request would have had."""

    status: int
    body: bytes

    @classmethod
    def error(cls, status: int, error: Any) -> "Result":
        return cls(status, encode({"error": error}))

    @classmethod
    def not_run(cls, ending: str) -> "Result":
        """`ending` is the vendor's word for what became of the batch."""
        return cls(NOT_RUN, encode(ending))


NOT_RUN = 0


@dataclass(frozen=True)
class BatchState:
    ended: bool
    answered: int = 0  # so far, where the vendor tells
    queue_full: str | None = None  # the vendor's words, if it refused the batch for its quota of queued work
    files: Sequence[str] = ()  # the paths of its results
    results: dict[str, Result] = field(default_factory=dict)  # those that came with the state, by line id
    rest: Result | None = None  # stands for each line with no result, where it is known why there is none
    may_be_refused: bool = False  # the vendor has yet to check it against its quota
    leftovers: Sequence[str] = ()  # the paths to delete once its results are stored


@dataclass(frozen=True)
class Prepared:
    body: bytes  # of the create call
    uploads: Sequence[str] = ()  # the paths to delete if no batch is made


@dataclass(frozen=True)
class Intent:
    """What is recorded before a batch is created, so that it can be found if its id never arrives."""

    token: str  # the batch's label, and the start of each line's id
    requests: int
    since: float  # from `BatchApi.since`


class Undecided(Exception):
    """A batch that may be ours is still running, and only its results can tell."""


class BatchApi(ABC):
    """Speaks to one model's batch API. Each call is one attempt, and raises RequestError."""

    most_requests: ClassVar[int]
    most_bytes: ClassVar[int]  # of all lines together, with room for what is sent around them

    def __init__(self, endpoint: Endpoint, base_url: str, timeout_s: float) -> None:
        self.endpoint = replace(endpoint, stream=False)
        self.base_url, self.timeout_s = base_url, timeout_s
        self.protocol = PROTOCOLS[endpoint.provider]
        self.http = BatchHttp(self.endpoint, base_url, timeout_s)

    def body(self, request: Request, decoding: Decoding) -> dict[str, Any]:
        """Raises UnsupportedFeature."""
        return wire_body(self.endpoint, request, decoding, self.base_url)

    @abstractmethod
    def line(self, line_id: str, body: dict[str, Any]) -> bytes: ...

    async def since(self) -> float:
        """A time that is before the creation of any later batch, by the vendor's clock."""
        return 0.0

    @abstractmethod
    async def prepare(self, token: str, lines: Sequence[bytes]) -> Prepared:
        """Gets ready for the create call. It costs nothing, and so may be repeated."""

    @abstractmethod
    async def create(self, prepared: Prepared) -> str:
        """The new batch's id. No vendor makes this idempotent: after a failure, `find` before repeating."""

    @abstractmethod
    async def find(self, intent: Intent, known: Collection[str]) -> str | None:
        """The id of the batch that the intent led to. `known` are the ids of others. May raise Undecided."""

    @abstractmethod
    async def poll(self, batch_id: str) -> BatchState: ...

    async def results(self, state: BatchState) -> dict[str, Result]:
        """Of a batch that has ended, by line id."""
        results = dict(state.results)
        for path in state.files:
            results |= await self._read_file(path)
        return results

    def reply(self, result: Result, request: Request) -> Reply:
        """Raises RequestError or UnsupportedFeature, as a live request would."""
        failure: Exception
        try:
            return self.http.scrubber.reply(self._read_reply(result, request))
        except UnsupportedFeature as error:
            failure = error
        except RequestError as error:
            # Being throttled uses up no attempt, but each try in a batch may take a day.
            error.kind = Failure.OVERLOADED if error.kind is Failure.THROTTLED else error.kind
            error.retry_after, failure = None, error
        raise self.http.scrubber.error(failure)

    async def close(self) -> None:
        await self.http.close()

    def _read_reply(self, result: Result, request: Request) -> Reply:
        if result.status == NOT_RUN:
            raise RequestError(Failure.SERVER_ERROR, f"its batch ended as {result.body.decode()}")
        if result.status >= 300:
            return classify.reply_or_http_error(result.status, {}, result.body, request)
        self.endpoint.check_size(len(result.body))
        try:
            return self.protocol.parse(result.body)
        except ReportedError as reported:
            return classify.reply_or_error_in_200(reported, request)
        except MalformedReply as error:
            raise classify.malformed(error) from None
        except (KeyError, TypeError, AttributeError) as error:
            raise RequestError(Failure.BROKEN_REPLY, f"the reply has the wrong shape: {error!r}") from None

    async def _read_file(self, path: str) -> dict[str, Result]:
        return {}
