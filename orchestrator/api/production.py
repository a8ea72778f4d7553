"""Carries out a workflow or a runbook on new inputs, under the strategy that `prescribe` confirmed."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from analysis.answers import Measured, Study
from orchestrator.api.runs import Run, address_of
from orchestrator.config.convert import to_dataclass
from orchestrator.config.schema import ModelConfig, PromptFiles
from orchestrator.config.system_prompt import with_system_prompt
from orchestrator.config.variants import prompted_by
from orchestrator.planning.tokens import asked_again, decoding_for, prompt_size
from orchestrator.runs.run import StoredRun
from orchestrator.runs.study import STUDY_FILE, stored_study
from providers.endpoint import Endpoint
from providers.messages import Reply, Request
from providers.protocols import PROTOCOLS
from providers.wire_json import encode
from suites.base import Strategy
from suites.errors import InputError, short_list
from suites.strategies.live import CallTool, RunLive
from suites.strategies.prescribed import settings_for, with_prompts
from suites.strategies.stepwise import STOPPED_NOTE, VOTES_NOTE, StepwiseSettings

# Is given a request's JSON body. It returns the reply's text, the response's JSON or SDK object, or a Reply.
CallModel = Callable[[dict[str, Any]], Awaitable[Any]]


@dataclass(frozen=True)
class Carried:
    """What `carry_out` returns. It is true only where there is an answer and every vote was decided."""

    answer: Any  # None where `stopped` says why there is none
    stopped: str | None  # undecided, unreadable, too_many_steps, cut_off or no_answer
    undecided: tuple[int, ...]  # the votes in which no result led by enough, counted from 1
    response: str  # the working
    model: str
    strategy: str
    calls: int

    def __bool__(self) -> bool:
        return self.stopped is None and not self.undecided


async def carry_out(
    run: Run | str | Path,
    inputs: Mapping[str, Any],
    call: CallModel,
    *,
    model: str | None = None,
    path: str | Path | None = None,
    tools: CallTool | None = None,
) -> Carried:
    """Carries out the procedure of a `prescribe` run on these inputs, sending every request through `call`.

    It takes the model that the run chose, or else `model`. `path` is where the procedure's file is now, if it
    has moved. A runbook's calls are made through `tools`. Whatever `call` or `tools` raises is passed on.
    """
    address = str(address_of(run))
    study_file = Path(address, STUDY_FILE)
    version = (study_file.resolve(), study_file.stat().st_mtime_ns) if study_file.is_file() else None
    prescribed = _prescribed(address, version, model, path and Path(path).resolve())
    item = prescribed.suite.live_item(inputs, prescribed.steps)
    strategy = prescribed.strategy(tools) if tools else prescribed.without_tools
    caller = _Sender(prescribed.config, call)
    try:
        generation = await strategy.run(item, caller.ask)
    finally:
        caller.cancel()
    notes, lead = generation.notes or {}, prescribed.settings.votes if prescribed.settings else 1
    undecided = tuple(at for at, ranks in enumerate(notes.get(VOTES_NOTE, ()), 1) if _lead(ranks) < lead)
    stopped = notes.get(STOPPED_NOTE) or ("cut_off" if generation.cut_off else None)
    answer = None if stopped else prescribed.suite.live_answer(item, generation)
    stopped = stopped or ("no_answer" if answer is None else None)
    named = prescribed.label, prescribed.name
    return Carried(answer, stopped, undecided, generation.response, *named, caller.asked.total())


def _lead(ranks: Sequence[int | None]) -> int:
    return ranks.count(0) - ranks.count(1)


class _Sender:
    """Makes each request the body that a sweep would send."""

    def __init__(self, config: ModelConfig, call: CallModel) -> None:
        self._config, self._call = config, call
        self._endpoint = Endpoint(
            config.provider,
            config.model,
            extra_body=config.extra_body,
            max_tokens_field=config.max_tokens_field,
        )
        self.asked: Counter[str] = Counter()
        self._in_flight: set[asyncio.Future[Any]] = set()

    async def ask(self, request: Request) -> Reply:
        from providers.client import completed, wire_body  # its HTTP library is slow to import

        request = with_system_prompt(request, self._config)
        decoding = decoding_for(self._config, prompt_size(request), repeat=0)
        decoding = asked_again(decoding, self.asked[key := repr(request)])
        self.asked[key] += 1
        address = next(iter(self._config.addresses), "")
        body = json.loads(encode(wire_body(self._endpoint, request, decoding, address)))
        self._in_flight.add(sent := asyncio.ensure_future(self._call(body)))
        sent.add_done_callback(self._in_flight.discard)
        return completed(self._reply(await sent), decoding)

    def cancel(self) -> None:
        """Where one call of a vote has failed, the others are of no use."""
        for each in self._in_flight:
            each.cancel()

    def _reply(self, returned: Any) -> Reply:
        if isinstance(returned, str | Reply):
            return Reply(returned) if isinstance(returned, str) else returned
        if hasattr(returned, "model_dump"):
            returned = returned.model_dump(mode="json", by_alias=True, exclude_none=True)
        if not isinstance(returned, dict):
            raise InputError(
                f"call returned {type(returned).__name__}. Return the reply's text, or the whole response."
            )
        return PROTOCOLS[self._config.provider].parse(encode(returned))


class _Prescribed:
    """It reads only the run's run.json and study.json, and the procedure's own files."""

    def __init__(self, run: StoredRun, model: str | None, path: Path | None) -> None:
        study, manifest = stored_study(run), run.manifest
        if study is None or study.prescribed_for is None:
            raise InputError(f"{run.folder.address} has no prescription. Make one with stepsweep prescribe.")
        self.label, passing = _chosen(study, model)
        self.name, self.steps = passing.strategy, study.prescribed_for.steps
        self._confirmed = manifest.strategies[self.name]
        if path and "path" in manifest.suite:
            manifest.suite["path"] = str(path)
        if not isinstance(suite := run.suite, RunLive):
            raise InputError(f"Only workflows and runbooks can be carried out, and not {suite.name}.")
        self.suite, self._run = suite, run
        if suite.file_digest() != manifest.identity.get("suite.path"):
            raise InputError(f"{manifest.suite['path']} has changed since it was confirmed. Prescribe again.")
        self.config = to_dataclass(ModelConfig, manifest.models[self.label].config)
        self.settings = settings_for(self.name, to_dataclass(StepwiseSettings, manifest.config["stepwise"]))
        self._variant = prompted_by(to_dataclass(PromptFiles, manifest.config["prompt"]))

    def strategy(self, tools: CallTool | None) -> Strategy:
        made = self.suite.live_strategy(self.settings, tools)
        strategy = with_prompts(self._run.suite, self.name, made, self._variant)
        if changed := [key for key, value in strategy.identity.items() if self._confirmed.get(key) != value]:
            raise InputError(f"{self.name} was confirmed with another {changed[0]}. Prescribe again.")
        return strategy

    @cached_property
    def without_tools(self) -> Strategy:
        return self.strategy(None)


@lru_cache(maxsize=16)
def _prescribed(address: str, _version: object, model: str | None, path: Path | None) -> _Prescribed:
    return _Prescribed(StoredRun.open(address), model, path)


def _chosen(study: Study, model: str | None) -> tuple[str, Measured]:
    passing = {each.model: each.passing for each in study.advice if each.passing}
    if model is None and study.decision:
        model = study.decision.take.model if study.decision.take else None
    elif model is None and len(study.advice) == 1:
        model = study.advice[0].model
    if model in passing:
        return model, passing[model]
    if not passing:
        raise InputError(
            "No setting in this run was shown to reach its target. stepsweep prescribe says why."
        )
    problem = f"{model} has no setting that passed" if model else "This run chose no model"
    raise InputError(f"{problem}. Give model= one of those that passed: {short_list(passing)}.")
