"""The questions that are put to one model, in order."""

import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from orchestrator.checking import window
from orchestrator.checking.caller import Caller
from orchestrator.checking.needs import Needs
from orchestrator.checking.results import Mark, Remark
from orchestrator.checking.server_facts import is_model, listed_models, stated_window
from orchestrator.planning.tokens import prompt_size
from orchestrator.reply_validation.control import FAULTS, HELLO, ask_control
from orchestrator.reply_validation.doubts import doubt_about
from orchestrator.reply_validation.fair_try import Evidence, other_model, why_unfair
from orchestrator.reply_validation.feature_checks import check_schema, check_tools
from providers.failures import Failure, RequestError
from providers.messages import Message, Reply, Request, UnsupportedFeature
from providers.tokens import likely_tokens
from suites.base import Generation
from suites.grading.answers import reasoning_mark, starts_inside_reasoning, whole_text

_INVENTION = Request.of("Write one surprising sentence about a strange animal that says hello.")
# Output caps. A model that thinks first needs room to reach its answer.
_BRIEF, _SHORT, _SAMPLE, _THINKING = 24, 96, 1024, 4096
_SAMPLE_S = 15  # a stream of the sample item is closed after this long
_SAMPLES_WHEN_HOT = 3
_LISTED_NAMES = 5
_ABOUT_THE_KEY = re.compile(r"HTTP 40[123]|api.key|quota|credit|billing|per day", re.IGNORECASE)


class ModelCheck:
    def __init__(self, caller: Caller, needs: Needs, has_budget: bool) -> None:
        self._caller, self._needs, self._has_budget = caller, needs, has_budget
        self._config, self._key = caller.config, caller.model.key
        self._is_raw = self._config.provider == "openai_completions"
        self._listed: dict[str, dict[str, Any]] = {}
        self._hello = Reply("")
        self._thinks = self._thinks_inline = self._streams = False
        self._window: window.ContextWindow | None = None
        self._token_scale = 1.0  # the server's count of a prompt, over our estimate

    async def results(self) -> AsyncIterator[Remark]:
        for result in (contact := await self._contact()):
            yield result
        if contact[-1].state is Mark.FAILED:
            return
        config, needs = self._config, self._needs
        topics: list[tuple[str, Callable[[], Awaitable[Remark | None]], bool]] = [
            ("streaming", self._streaming, config.stream),
            ("token counts", self._token_counts, False),
            ("system prompt", self._system_prompt, True),
            ("reasoning", self._reasoning, True),
            ("output cap", self._output_cap, True),
            (window.TOPIC, self._context, True),
            ("tools", self._tools, bool(needs.tools)),
            ("schemas", self._schemas, bool(needs.schemas)),
            ("temperature", self._temperature, bool(config.decoding.temperature)),
            ("model", self._model, True),  # last, so that it sees the name in every reply
        ]
        for topic, check, needed in topics:
            try:
                if found := await check():
                    yield found
            except (RequestError, UnsupportedFeature) as error:
                yield Remark.of(topic, None, needed, f"its request failed: {error}")
        if retried := self._caller.retried:
            failed = f"{len(retried)} of {self._caller.requests} requests failed"
            yield Remark("retries", Mark.WARNING, f"{failed} and were sent again: {retried[0]}")

    async def _contact(self) -> list[Remark]:
        parts = urlsplit(self._caller.address)
        shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        answers = Remark("address", Mark.OK, f"{shown} answers")
        variable = self._config.api_key_env
        try:
            await self._say_hello()
        except RequestError as error:
            if error.kind in (Failure.UNREACHABLE, Failure.TIMEOUT) or "base_url" in str(error):
                fix = f"Check {self._key('base_url')} and {self._key('model')}, and that the server runs"
                return [Remark("address", Mark.FAILED, f"{shown}: {error}. {fix}{await self._offered()}")]
            if _ABOUT_THE_KEY.search(str(error)):
                key = self._key("api_key_env")
                fix = f"Check the key in {variable} ({key})" if variable else f"Set {key}=VARIABLE"
                return [answers, Remark("key", Mark.FAILED, f"{error}. {fix}")]
            return [answers, Remark("first reply", Mark.FAILED, f"{error}. {await self._advice(error)}")]
        self._listed = await listed_models(self._caller)
        key_result = Remark("key", Mark.OK, f"{variable} is accepted" if variable else "none is needed")
        if fault := await self._fault_in_hello():
            return [answers, key_result, Remark("first reply", Mark.FAILED, fault)]
        return [answers, key_result]

    async def _fault_in_hello(self) -> str | None:
        """What a sweep would hold against the server, had an item got this reply."""
        if unfair := why_unfair(HELLO, self._hello):
            return unfair.detail
        if (doubt := doubt_about(HELLO, self._hello)) and doubt in FAULTS:
            provider, own_cap = self._config.provider, self._config.decoding.max_tokens
            finding = await ask_control(self._caller.ask, doubt, provider, own_cap)
            return finding.detail if finding.works is False else None
        return None

    async def _say_hello(self) -> None:
        try:
            self._hello = await self._caller.ask(HELLO, _BRIEF)
        except RequestError as error:
            if "budget" not in str(error) and "max_tokens" not in str(error):
                raise
            # Anthropic refuses a cap that is below the thinking budget.
            self._caller.keeps_own_cap = True
            self._hello = await self._caller.ask(HELLO, None)

    async def _advice(self, error: RequestError) -> str:
        """The key that a refusal is most likely about."""
        text, key = str(error).lower(), self._key
        if stated := window.window_in(error):
            return f"Set {key('context')}={stated.tokens}"
        if "max_completion_tokens" in text and self._config.max_tokens_field == "max_tokens":
            return f"Set {key('max_tokens_field')}=max_completion_tokens"
        for name in ("temperature", "top_p", "seed"):
            if name in text:
                return f"Set {key(f'decoding.{name}')}=null"
        if "stream" in text and self._config.stream:
            return f"Set {key('stream')}=false"
        if "system" in text and self._config.system:
            return f"Set {key('system')}=null"
        if re.search(r"max_\w*tokens|maxoutputtokens", text):
            return f"Lower {key('decoding.max_tokens')}"
        names = ", ".join(map(key, ("model", "provider", "base_url")))
        return f"Check {names} and the server's log{await self._offered()}"

    async def _offered(self) -> str:
        names = list(await listed_models(self._caller))
        more = f" and {len(names) - _LISTED_NAMES} more" if len(names) > _LISTED_NAMES else ""
        return f". The server lists {', '.join(names[:_LISTED_NAMES])}{more}" if names else ""

    async def _model(self) -> Remark:
        asked, aliases, served = self._config.model, self._config.aliases, self._caller.served_models
        for name in served[1:]:
            if changed := other_model(Evidence(served[0], aliases), name):
                return Remark("model", Mark.FAILED, f"{changed.detail} ({self._key('aliases')})")
        # llama.cpp may repeat whatever name it is asked for, but it lists the one model that it has.
        names = [*served, *(self._listed if len(self._listed) == 1 else ())]
        if not names:
            return Remark("model", Mark.UNKNOWN, "the server names no model")
        if not (others := [name for name in names if not is_model(asked, name, aliases)]):
            return Remark("model", Mark.OK, names[0])
        # On Azure, `model` names a deployment, and so differs as a rule.
        state = Mark.WARNING if self._config.api_key_header == "api-key" else Mark.FAILED
        fix = f"Set {self._key('model')} to that or, if they are one model, list it in {self._key('aliases')}"
        return Remark("model", state, f"{asked} was asked for, and the server has {others[0]}. {fix}")

    async def _streaming(self) -> Remark:
        pieces: list[str] = []

        def watch(piece: str) -> bool:
            pieces.append(piece)
            return False

        try:
            reply = await self._caller.ask(HELLO, _BRIEF, True, watch)
        except RequestError as error:
            text = f"{error}. Keep {self._key('stream')}=false"
            return Remark.of("streaming", False, self._config.stream, text)
        if whole_text(Generation.of(reply)) and not pieces:
            return Remark(
                "streaming", Mark.NO, "the server sends the whole reply at once, which is still read"
            )
        self._streams = True
        counted = reply.output_tokens is not None or self._hello.output_tokens is None
        return Remark(
            "streaming", Mark.OK, "works" if counted else "works, but streams carry no token counts"
        )

    async def _token_counts(self) -> Remark:
        if self._hello.input_tokens and self._hello.output_tokens is not None:
            return Remark("token counts", Mark.OK, "replies have them")
        limits = self._config.limits
        priced = self._has_budget and self._config.price.known
        needed = priced or (bool(limits.tpm) and limits.tpm_counts == "used")
        fix = f". Try {self._key('stream')}=false" if self._config.stream else ""
        text = (
            f"replies have none, so budget.usd and {self._key('limits.tpm')} can only estimate, and a "
            f"prompt that the server cuts goes unnoticed{fix}"
        )
        return Remark("token counts", Mark.FAILED if needed else Mark.WARNING, text)

    async def _system_prompt(self) -> Remark | None:
        if not self._config.sent_system:
            return None
        longer = Request((Message("system", "Be brief, be plain, and be exact. " * 4), *HELLO.messages))
        counts = self._hello.input_tokens, (await self._caller.ask(longer, _BRIEF)).input_tokens
        if not all(counts):
            return Remark("system prompt", Mark.UNKNOWN, "it is accepted, but no token count shows it")
        text = f"the chat template drops it. Use one that has it, or set {self._key('system')}=null"
        works = counts[0] != counts[1]
        return Remark.of("system prompt", works, True, "it reaches the model" if works else text)

    async def _reasoning(self) -> Remark:
        reply, request = self._hello, self._needs.sample or HELLO
        if not reply.reasoning and not reasoning_mark(reply.text):
            cap, until = _SHORT if self._is_raw else _SAMPLE, time.monotonic() + _SAMPLE_S
            try:
                reply = await self._caller.ask(
                    request, cap, self._streams, lambda _: time.monotonic() > until
                )
            except RequestError as error:
                if not window.window_in(error):
                    raise
                return Remark("reasoning", Mark.UNKNOWN, "the window has no room for a sample item")
            if reply.input_tokens and request is not HELLO and not why_unfair(request, reply):
                self._token_scale = min(1, reply.input_tokens / prompt_size(request).likely)
        mark, unseen = reasoning_mark(reply.text), (reply.output_tokens or 0) - 2 * likely_tokens(reply.text)
        self._thinks, self._thinks_inline = True, bool(mark)
        if reply.reasoning:
            return Remark("reasoning", Mark.OK, "arrives apart from the answer")
        if mark and starts_inside_reasoning(reply.text) and not self._config.thinks_first:
            text = (
                f"arrives in the text, before {mark}, with no opening mark. Set {self._key('thinks_first')}"
                "=true, or give the server a --reasoning-parser, so that cut-off reasoning is no answer"
            )
            return Remark("reasoning", Mark.WARNING, text)
        if mark:
            return Remark("reasoning", Mark.OK, f"arrives in the text, marked by {mark}")
        if unseen > _BRIEF // 2:
            return Remark("reasoning", Mark.OK, "is counted in the output tokens, but not returned")
        self._thinks = bool(self._config.thinks_first)
        if Generation.of(reply).cut_off:
            return Remark("reasoning", Mark.UNKNOWN, "none was marked in the part of a reply that was read")
        return Remark("reasoning", Mark.OK, "none was seen")

    async def _output_cap(self) -> Remark:
        """The other requests have small caps. A stream is closed at its first piece, so this is cheap too."""
        wanted = self._config.decoding.max_tokens
        try:
            await self._caller.ask(HELLO, None, self._streams, lambda _: True)
        except RequestError as error:
            if error.kind is Failure.TIMEOUT:
                return Remark("output cap", Mark.UNKNOWN, f"{wanted:,} was not refused, but {error}")
            self._window = window.window_in(error)
            return Remark("output cap", Mark.FAILED, f"{error}. {await self._advice(error)}")
        return Remark("output cap", Mark.OK, f"{wanted:,} is accepted")

    async def _context(self) -> Remark:
        needed = round(self._needs.window * self._token_scale)
        if stated := await stated_window(self._caller, self._listed):
            self._window = window.ContextWindow(stated, "as the server states")
        found = self._window or await window.measured_window(self._caller, needed)
        if found.is_whole:
            self._caller.context = min(found.tokens, self._config.context or found.tokens)
        return window.judged(found, self._caller, needed)

    async def _tools(self) -> Remark:
        exchanges: list[tuple[Request, Reply]] = []

        async def ask(request: Request) -> Reply:
            exchanges.append((request, await self._ask_with_room(request)))
            return exchanges[-1][1]

        finding = await check_tools(ask)
        if finding.works:
            request, reply = exchanges[-1]
            answers = (Message("tool", "hello", answers=call) for call in reply.tool_calls)
            follow_up = replace(request, messages=(*request.messages, reply.as_message(), *answers))
            try:
                await self._caller.ask(follow_up, _BRIEF)
            except RequestError as error:
                text = f"a call is parsed, but its result is refused: {error}. Check the --chat-template"
                return self._feature("tools", False, self._needs.tools, text)
        return self._feature("tools", finding.works, self._needs.tools, finding.detail)

    async def _schemas(self) -> Remark:
        finding, strategies = await check_schema(self._ask_with_room), self._needs.schemas
        if finding.works and self._needs.largest_schema:
            try:
                await self._caller.ask(self._needs.largest_schema, _BRIEF)
            except (RequestError, UnsupportedFeature) as error:
                text = f"a small one works, but the longest item's is refused: {error}. Lower suite.steps"
                return self._feature("schemas", False, strategies, text)
        if finding.works and strategies and self._thinks_inline:
            text = "enforced from the first token, which switches thinking off. Add a --reasoning-parser"
            return Remark("schemas", Mark.WARNING, text)
        return self._feature("schemas", finding.works, strategies, finding.detail)

    def _feature(self, topic: str, works: bool | None, strategies: tuple[str, ...], text: str) -> Remark:
        if not works and self._is_raw:
            text = f"raw completions cannot carry them. Set {self._key('provider')}=openai"
        if not works and strategies:
            text = f"{', '.join(strategies)} cannot run: {text}"
        return Remark.of(topic, works, bool(strategies), text)

    async def _ask_with_room(self, request: Request) -> Reply:
        reply = None if self._thinks else await self._caller.ask(request, _SHORT)
        has_more_room = self._config.decoding.max_tokens > _SHORT
        if reply and (reply.tool_calls or not (Generation.of(reply).cut_off and has_more_room)):
            return reply
        return await self._caller.ask(request, _THINKING)

    async def _temperature(self) -> Remark:
        wanted, key = self._config.decoding.temperature, self._key("decoding.temperature")
        if wanted is None:
            return Remark("temperature", Mark.OK, f"none is sent, since {key} is null")
        hot = await self._varies(1.0, _SAMPLES_WHEN_HOT)
        if hot is None:
            return Remark.of("temperature", None, False, "the replies had no text to compare")
        if not hot:
            text = (
                f"has no effect: {_SAMPLES_WHEN_HOT} replies at 1 were the same. For transformers serve, set "
                f'{self._key("extra_body.generation_config")} to the text {{"do_sample": true}}'
            )
            return Remark.of("temperature", False, wanted > 0, text)
        if await self._varies(0.0, 2):
            text = f"may have no effect: replies differ even at 0. If the server ignores it, set {key}=null"
            return Remark("temperature", Mark.WARNING, text)
        return Remark("temperature", Mark.OK, "has effect: replies repeat at 0, and differ at 1")

    async def _varies(self, temperature: float, samples: int) -> bool | None:
        first_seed, texts = self._config.decoding.seed, set()
        # Reasoning that is not returned must end before there is any text.
        is_hidden = self._thinks and not whole_text(Generation.of(self._hello))
        for repeat in range(samples):
            seed = None if first_seed is None else first_seed + repeat
            cap = _THINKING if is_hidden else _SHORT if self._thinks else _BRIEF
            reply = await self._caller.ask(_INVENTION, cap, temperature=temperature, seed=seed)
            texts.add(whole_text(Generation.of(reply)))
            if len(texts) > 1:
                return True
        return None if texts == {""} else False
