"""`plan`'s bound holds against a model that does all it can to run up the bill."""

import asyncio
import json
from dataclasses import replace

import pytest

from orchestrator.config.compose import compose_tree
from orchestrator.config.convert import overlay
from orchestrator.config.resolve import resolve
from orchestrator.planning.estimates.estimate import workloads
from orchestrator.planning.estimates.forecast import _cost_notes
from orchestrator.planning.plan import Plan
from orchestrator.planning.tokens import prompt_size
from orchestrator.store.folder import Folder
from orchestrator.store.items import items_of
from providers.messages import Reply, ToolCall
from suites.strategies.catalog import strategies_of

CAP = 400
PRICE = {"input": 3, "output": 15, "tiers": [{"above": 20_000, "input": 6, "output": 22.5}]}
MODEL = {"model": "sim-a", "base_url": "http://127.0.0.1/v1", "price": PRICE, "decoding": {"max_tokens": CAP}}
SUITES = {
    "manual": ["suite=manual", "suite.hops=[2]", "suite.sections=100", "suite.max_steps=12"],
    "arithmetic": ["suite=arithmetic_small", "suite.steps=[12]"],
}


def source(suite):
    return compose_tree(["models=[endpoint]", *SUITES[suite], "suite.samples=1"])


def plan_of(tree, folder, strategy, **keys):
    tree = overlay(tree, {"strategies": [strategy], "models": {"endpoint": MODEL | keys}})
    return Plan(resolve(tree), Folder.at(folder))


def estimate_of(plan):
    return workloads(plan)[0]


def wasteful_bill(plan):
    """Every reply reaches the cap, calls tools for as long as it may, and is written to the cache."""
    (strategy,), price, costs = plan.strategies.values(), plan.config.models[0].config.price, []
    sections = getattr(plan.config.suite, "manual", None)
    longest = max(sections.sections.values(), key=lambda each: len(each.text)).id if sections else ""
    product = json.dumps({"left": int("9" * 150), "operator": "*", "right": int("9" * 150)})
    calls = {
        "calculate": [ToolCall("a", "calculate", product)],
        "open_section": [ToolCall("a", "open_section", json.dumps({"section": longest}))] * 8,
    }

    async def ask(request):
        read = prompt_size(request).most
        costs.append(price.of(read, CAP, written=read))
        if request.schema:
            return Reply("{", finish_reason="length")
        made = next((calls[tool.name] for tool in request.tools if tool.name in calls), ())
        return Reply(
            "" if made else "".join(f"S{n} = {'7' * 20}\n" for n in range(3, 16)), tool_calls=tuple(made)
        )

    async def run_all():
        for item in items_of(plan.items):
            await strategy.run(item, ask)

    asyncio.run(run_all())
    return sum(costs), len(costs)


@pytest.mark.parametrize("suite", ["manual", "arithmetic"])
def test_every_shipped_strategy_has_a_bound_that_holds(suite, tmp_path):
    tree = source(suite)
    for name in strategies_of(resolve(overlay(tree, {"models": {"endpoint": MODEL}})).suite):
        plan = plan_of(tree, tmp_path, name)
        estimate, (bill, calls) = estimate_of(plan), wasteful_bill(plan)
        assert max(estimate.usd, bill) <= estimate.bound.usd, name
        most_calls = sum(map(plan.strategies[name].most_calls, items_of(plan.items)))
        if name in ("react", "calculator", "chunked", "trace"):
            assert calls == most_calls
        if calls == most_calls == plan.items.num_rows:
            assert estimate.bound.usd < 1.02 * bill, name


def test_a_model_with_work_in_two_sweeps_is_counted_once(tmp_path):
    tree = source("arithmetic")
    both = [estimate_of(plan_of(tree, tmp_path, name)) for name in ("trace", "answer_only")]
    assert next(_cost_notes(both)).startswith("1 model with a price")


def test_a_strategy_that_states_no_limit_has_no_bound(tmp_path):
    def bound(stated, **keys):
        plan = plan_of(tree, tmp_path, "trace", **keys)
        plan.strategies["trace"] = replace(plan.strategies["trace"], **stated)
        return estimate_of(plan)

    tree = source("arithmetic")
    notes = list(_cost_notes([bound({"max_calls": None})]))
    assert "at most" not in notes[0]
    assert notes[1] == "There is no bound on the cost, because the strategy trace states no max_calls."
    assert "context is unset" in bound({"max_calls": 2}).bound.why_none
    assert bound({"max_calls": 2}, context=8000).bound.usd > 2 * bound({}).bound.usd
    assert "extra_body.n" in bound({}, extra_body={"n": 4}).bound.why_none
    assert bound({}, system="Be careful. " * 50).bound.usd > bound({}).bound.usd
    assert bound({}, batch=True).bound.usd == pytest.approx(bound({}).bound.usd / 2)
