"""The first request of a sweep as it would be sent, for `plan --show`."""

import json
from collections.abc import Iterator

import msgspec
import polars as pl

from orchestrator.config.resolve import Model
from orchestrator.config.system_prompt import with_system_prompt
from orchestrator.planning.endpoints import endpoint_of
from orchestrator.planning.estimates.dry_run import opening_requests, task_of
from orchestrator.planning.plan import Plan
from orchestrator.planning.tokens import decoding_for, prompt_size
from orchestrator.store.items import items_of
from providers.client import wire_body
from providers.messages import Request, UnsupportedFeature
from providers.protocols import PROTOCOLS
from suites.errors import InputError
from suites.waiting import run_to_end


def first_requests(plan: Plan) -> Iterator[str]:
    """The first model's first item, under each strategy and variant. Headers are left out: they hold keys."""
    order = (
        pl.DataFrame(plan.items.select(["sample", "item_key"])).with_row_index().sort("sample", "item_key")
    )
    (item,) = items_of(plan.items.slice(order["index"][0], 1))
    model = plan.config.models[0]
    for name, strategy in plan.strategies.items():
        yield f"=== {model.label}, {name}, {item.dataset} {item.item_id}"
        if model.agent:
            yield f"--- the task for {model.agent.target}"
            yield run_to_end(task_of(strategy, item, model.config)) + "\n"
            continue
        for request in run_to_end(opening_requests(strategy, item))[:1]:
            yield from _shown(with_system_prompt(request, model.config), model)


def _shown(request: Request, model: Model) -> Iterator[str]:
    endpoint = endpoint_of(model)
    for message in request.messages:
        yield f"--- {message.role}\n{message.content}"
    try:
        body = wire_body(endpoint, request, decoding_for(model.config, prompt_size(request), repeat=0))
    except UnsupportedFeature as error:
        raise InputError(f"{model.label} cannot be sent this request: {error}.") from None
    address = next(iter(model.config.addresses), "(its managed server)")
    yield f"--- POST {address}/{PROTOCOLS[endpoint.provider].path(endpoint)}"
    yield json.dumps(msgspec.to_builtins(body, enc_hook=dict), indent=2, ensure_ascii=False) + "\n"
