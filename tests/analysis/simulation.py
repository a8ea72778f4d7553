"""Runs a real suite's strategies against its simulated model, and grades them, with no server."""

import asyncio

import polars as pl

from analysis.results import Detail, Results
from analysis.statistics.sample import DTYPES
from suites.base import digest, seeded


def simulate(suite, faults_by_model, strategies=None):
    makers = suite.strategies()
    chosen = {name: makers[name]() for name in strategies or suite.default_strategies}
    items, rows, made = list(suite.items()), [], {}

    async def generate(model, strategy, item):
        rng = seeded(model, strategy, item.dataset, item.item_id)

        async def ask(request):
            return suite.simulate(request, faults_by_model[model], rng)

        generation = await chosen[strategy].run(item, ask)
        generation_id = f"g{len(rows)}"
        made[generation_id] = item, generation
        row = {
            "model": model,
            "strategy": strategy,
            "repeat": 0,
            "status": "ok",
            "generation_id": generation_id,
        }
        row |= {
            "dataset": item.dataset,
            "item_id": item.item_id,
            "item_key": digest(item.dataset, item.item_id),
        }
        rows.append({**row, "steps": item.steps, **item.axes, **suite.grade(item, generation)})

    async def generate_all():
        for model in faults_by_model:
            for strategy in chosen:
                for item in items:
                    await generate(model, strategy, item)

    def detail(generation_id):
        item, generation = made[generation_id]
        steps = suite.explain(item, generation)
        return Detail(None, generation.response, generation.reasoning, steps, notes=generation.notes)

    asyncio.run(generate_all())
    measures = suite.measures
    kinds = {name: DTYPES[column.kind] for name, column in measures.scores.items()}
    departures = measures.published.departures if measures.published else ()
    return Results(
        "simulated", suite.name, measures, pl.DataFrame(rows, schema_overrides=kinds), detail, departures
    )
