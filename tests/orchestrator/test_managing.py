"""Finishing every model of a run, dropping some of it, and raising a cap."""

import json
from contextlib import contextmanager

import polars as pl
import pytest
from aiohttp import web

import stepsweep
from orchestrator.cli import main
from orchestrator.planning.plan import Plan
from orchestrator.planning.resuming import stored_configs
from orchestrator.runs.run import StoredRun
from orchestrator.store.batches import BatchLine, BatchRecord, CallId
from orchestrator.store.folder import Folder
from providers.messages import FINISH_LOOP
from suites.base import Generation
from suites.errors import InputError
from tests.orchestrator.harness import grid, reply, scripted, stored_config
from tests.orchestrator.store.faults import cut_short
from tests.orchestrator.sweeping import chat, sweep_with

PRICED = ["model_defaults.price.input=1", "model_defaults.price.output=1"]
ONE_ITEM = {"inputs": ["int_1_10"], "operations": ["add"], "look_back": [1], "steps": [5], "samples": 1}


@contextmanager
def serving(answer=lambda body, number: None):
    """`answer` is given each request with its number, from 0."""

    async def script(body, _):
        return answer(body, next(at for at, each in enumerate(server.bodies) if each is body))

    with scripted(script) as server:
        yield server


def sweep(out, server, model, *overrides, samples=4, **options):
    """Every model has the same key, as when one command is repeated with another name."""
    chosen = ["models=[endpoint]", f"models.endpoint.model={model}", f"models.endpoint.base_url={server.url}"]
    return sweep_with(out, [*chosen, *PRICED, *grid(samples), *overrides], **options)


def refusal():
    return web.json_response({"error": {"message": "no"}}, status=400)


def counts(run):
    models = stepsweep.open_run(run).status()["models"]
    return {label: (each["done"], each["failed"] + each["left"]) for label, each in models.items()}


def asked(server, since):
    return sorted(body["model"] for body in server.bodies[since:])


def test_resume_finishes_each_model_and_strategy_on_its_own_grid(tmp_path):
    with serving(lambda _, number: refusal() if number in (1, 2, 3, 7) else None) as server:
        sweep(tmp_path, server, "a", "decoding.max_tokens=500", samples=6)
        sweep(tmp_path, server, "a", "decoding.max_tokens=500", "strategies=[answer_only]", samples=2)
        sweep(tmp_path, server, "b", samples=3)
        assert counts(tmp_path) == {"a": (4, 4), "b": (3, 0)}
        assert main(["resume", str(tmp_path)]) == 0
        assert [(body["model"], body["max_tokens"]) for body in server.bodies[11:]] == [("a", 500)] * 4
        assert counts(tmp_path) == {"a": (8, 0), "b": (3, 0)}
        assert stepsweep.resume(tmp_path).status()["finished"] and len(server.bodies) == 15


@pytest.mark.parametrize(
    ("overrides", "grown"),
    [
        (["repeats=2"], "aabb"),
        (["repeats=2", "models=[a]"], "aa"),
        (["repeats=2", "models=[endpoint]", "models.endpoint.limits.concurrency=1"], "bb"),
        (["models.endpoint.model=c"], "cc"),
        (["strategies=[trace,answer_only]"], "aabb"),
    ],
)
def test_overrides_reach_the_models_that_they_name(tmp_path, overrides, grown):
    with serving() as server:
        sweep(tmp_path, server, "a", "decoding.max_tokens=500", samples=2)
        sweep(tmp_path, server, "b", samples=2)
        stepsweep.resume(tmp_path, *overrides)
        assert asked(server, 4) == list(grown)


def test_a_model_that_cannot_run_holds_up_no_other(tmp_path, monkeypatch, capsys):
    with serving(lambda _, number: refusal() if number in (1, 3) else None) as server:
        monkeypatch.setenv("A_KEY", "0123456789abcdef")
        sweep(tmp_path, server, "a", "model_defaults.api_key_env=A_KEY", samples=2)
        sweep(tmp_path, server, "b", samples=2)
        monkeypatch.delenv("A_KEY")
        assert main(["resume", str(tmp_path)]) == 1
    assert counts(tmp_path) == {"a": (1, 1), "b": (2, 0)}
    assert "A_KEY" in capsys.readouterr().err


def test_a_model_with_no_result_yet_outlives_the_turn_of_an_earlier_one(tmp_path):
    with serving(lambda _, number: refusal() if number else None) as server:
        sweep(tmp_path, server, "a", samples=2)
        sweep(tmp_path, server, "b", samples=3)
    first, _ = stored_configs(tmp_path, [], None)
    Plan(first, Folder.at(tmp_path)).record()
    assert counts(tmp_path) == {"a": (1, 1), "b": (0, 3)}


def test_another_sweep_forgets_a_model_only_if_it_never_answered(tmp_path):
    with serving(lambda _, number: refusal() if number in (1, 2) else None) as server:
        for model in ("begun", "misspelt", "last"):
            sweep(tmp_path, server, model, samples=1, run=chat(2))
    assert counts(tmp_path) == {"begun": (0, 1), "last": (1, 0)}


def test_a_budget_holds_for_the_model_that_it_stopped(tmp_path):
    with serving() as server:
        limits = "decoding.max_tokens=20", "model_defaults.limits.concurrency=1"
        left = sweep(tmp_path, server, "a", "budget.usd=0.002", *limits, samples=40).left
        sweep(tmp_path, server, "b", samples=1)
        stepsweep.resume(tmp_path)
    assert 0 < left == counts(tmp_path)["a"][1] < 40


def test_the_estimated_cost_of_stopped_loops_outlives_a_sweep_of_another_model(tmp_path):
    async def looping(item, ask):
        return Generation("again " * 100, finish_reason=FINISH_LOOP)

    with serving() as server:
        sweep(tmp_path, server, "a", run=looping)
        before = stepsweep.open_run(tmp_path).scores()["cost_usd"]
        sweep(tmp_path, server, "b", "model_defaults.price.output=9", run=looping)
    after = stepsweep.open_run(tmp_path).scores().filter(model="a")["cost_usd"]
    assert before.count() and after.equals(before)


@pytest.fixture
def two_models(tmp_path):
    with serving() as server:
        for model in "ab":
            sweep(tmp_path / "run", server, model, "strategies=[trace,answer_only]", samples=2)
        yield tmp_path / "run", server


def test_the_first_line_of_a_resume_counts_the_finished_models_too(two_models, capsys):
    run, _ = two_models
    capsys.readouterr()
    stepsweep.resume(run)
    assert capsys.readouterr().err.splitlines()[:2] == [
        f"Run {run} holds 8 generations. The counts below leave out 4, of 1 finished model: a.",
        f"Run {run}: 0 generations to make, 4 already stored.",
    ]


def test_drop_says_what_would_go_and_waits_for_a_yes(two_models, capsys):
    run, _ = two_models
    assert main(["drop", str(run), "--model", "a"]) == 2
    shown = capsys.readouterr()
    assert "a under trace: 2 generations, which cost $0.0002" in shown.out and "--yes" in shown.err
    assert main(["drop", str(run), "--model", "aa", "--yes"]) == main(["drop", str(run), "--yes"]) == 2
    assert counts(run) == {"a": (4, 0), "b": (4, 0)}


def test_a_dropped_model_frees_its_name_and_its_spend_stays(two_models):
    run, server = two_models
    spent = stepsweep.open_run(run).status()["spent_usd"]
    assert main(["drop", str(run), "--model", "b", "--yes"]) == 0
    assert stepsweep.open_run(run).status()["spent_by_model"] == pytest.approx({"a": 48e-5, "b": 48e-5})
    assert set(pl.read_parquet(run / "generations")["model"]) == {"a"}
    assert stepsweep.resume(run).status()["spent_usd"] == spent and counts(run) == {"a": (4, 0)}
    sweep(run, server, "b", "decoding.temperature=1", samples=1)
    assert asked(server, 8) == ["b"]


def test_a_dropped_strategy_is_not_resumed(two_models):
    run, server = two_models
    assert stepsweep.drop(run, model="a", strategy="trace")["done"].to_list() == [2]
    assert counts(stepsweep.resume(run).path) == {"a": (2, 0), "b": (4, 0)}
    stepsweep.drop(run, strategy="answer_only")
    assert counts(stepsweep.resume(run).path) == {"b": (2, 0)} and len(server.bodies) == 8
    assert set(StoredRun.open(run).manifest.strategies) == {"trace"}
    stepsweep.drop(run, model="b")
    assert main(["status", str(run)]) == 0 and counts(run) == {}


def test_nothing_that_a_dropped_model_said_is_replayed(tmp_path):
    with serving(lambda _, number: refusal() if number == 2 else None) as server:
        sweep(tmp_path, server, "a", samples=1, run=chat(3))
        line = BatchLine(CallId("g", "k"), 1, 0.5)
        BatchRecord("t", "a", 0, 0, [line], {"trace"}, "id", 0, 0.5).save(Folder.at(tmp_path))
        assert stepsweep.drop(tmp_path, model="a")["in_batches"].to_list() == [1]
        swept = sweep(tmp_path, server, "a", samples=1, run=chat(3))
    assert (len(server.bodies), swept.left, swept.spent.unconfirmed) == (6, 0, 0.5)


def test_a_dropped_import_can_be_imported_again(tmp_path):
    (item,) = (suite := stepsweep.load_suite("arithmetic", **ONE_ITEM)).items()
    (tmp_path / "log.jsonl").write_text(
        json.dumps({"model": "m", **suite.suite.record(item), "response": "1"})
    )
    for _ in range(2):
        assert main(["import", str(tmp_path / "run"), str(tmp_path / "log.jsonl")]) == 0
        assert counts(tmp_path / "run") == {"m": (1, 0)}
        stepsweep.drop(tmp_path / "run", model="m")
        assert counts(tmp_path / "run") == {}


@pytest.mark.parametrize("full_disk", [False, True])
def test_a_drop_is_all_or_nothing(two_models, full_disk):
    copies = cut_short(two_models[0], lambda run: stepsweep.drop(run, model="a"), full_disk)
    assert {str(counts(copy)) for copy in copies} == {"{'a': (4, 0), 'b': (4, 0)}", "{'b': (4, 0)}"}


def cutting_off(*numbers):
    return serving(lambda _, number: reply("S3 =", "length") if number in numbers else None)


@pytest.mark.parametrize(
    ("raised", "redone"),
    [
        (["decoding.max_tokens=200"], 2),
        (["models.endpoint.context=9000"], 2),
        (["decoding.max_tokens=200", "redo=all"], 4),
    ],
)
def test_a_higher_cap_redoes_only_what_was_cut_off(tmp_path, raised, redone):
    with cutting_off(0, 1) as server:
        before = sweep(tmp_path, server, "a", "decoding.max_tokens=100", "models.endpoint.context=8000")
        assert stepsweep.resume(tmp_path, *raised).status()["finished"]
        stepsweep.resume(tmp_path)
    rows = pl.read_parquet(tmp_path / "generations")
    assert len(server.bodies) == 4 + redone and rows["finish_reason"].to_list() == ["stop"] * 4
    assert len(rows.join(before.rows, on="row_id")) == 4 - redone


def test_a_higher_context_leaves_what_the_output_cap_cut_off(tmp_path):
    with cutting_off(0) as server:
        sweep(tmp_path, server, "a", "decoding.max_tokens=20", "models.endpoint.context=8000")
        stepsweep.resume(tmp_path, "models.endpoint.context=9000")
    assert len(server.bodies) == 4


def test_a_conversation_counts_as_cut_off_by_any_turn_or_by_its_window(tmp_path):
    def answer(_, number):
        full = {"error": {"message": "This model's maximum context length is 8000 tokens."}}
        return {1: reply("S3 =", "length"), 5: web.json_response(full, status=400)}.get(number)

    with serving(answer) as server:
        limits = "model_defaults.limits.concurrency=1", "decoding.max_tokens=100"
        rows = sweep(tmp_path, server, "a", *limits, samples=3, run=chat(3)).ok
        redone = sweep(
            tmp_path,
            server,
            "a",
            *limits,
            "models.endpoint.context=9000",
            "redo=cut_off",
            samples=3,
            run=chat(3),
        )
    assert len(rows) == 3 and len(redone.ok.join(rows, on="row_id")) == 1 and len(server.bodies) == 15


@pytest.mark.parametrize(
    "sampled", ["decoding.temperature=0.7", "decoding.temperature=null", "variants.temperature=[1]"]
)
def test_under_sampling_it_says_why_not_and_offers_to_redo_all(tmp_path, sampled):
    with cutting_off(0) as server:
        sweep(tmp_path, server, "a", "decoding.max_tokens=100", sampled)
        with pytest.raises(InputError, match=r"favour short replies.*redo=all to make all 4"):
            stepsweep.resume(tmp_path, "decoding.max_tokens=200")
        stepsweep.resume(tmp_path, "decoding.max_tokens=200", "redo=all")
    assert [body["max_tokens"] for body in server.bodies] == [100] * 4 + [200] * 4


def test_a_model_whose_every_row_is_to_be_redone_stays_in_the_run(tmp_path):
    with serving() as server:
        sweep(tmp_path, server, "a", "decoding.max_tokens=100")
        Plan(
            stored_config(tmp_path, ["decoding.max_tokens=200", "redo=all"], None), Folder.at(tmp_path)
        ).record()
        sweep(tmp_path, server, "b", samples=1)
    assert counts(tmp_path) == {"a": (0, 4), "b": (1, 0)}


def test_a_sweep_does_not_redo_unasked_and_no_cap_is_lowered(tmp_path):
    with cutting_off(0) as server:
        sweep(tmp_path, server, "a", "decoding.max_tokens=100")
        with pytest.raises(InputError, match="give the new value to stepsweep resume"):
            sweep(tmp_path, server, "a", "decoding.max_tokens=200")
        for changed in (["decoding.max_tokens=50"], ["decoding.max_tokens=200", "decoding.top_p=0.5"]):
            with pytest.raises(InputError, match="would be mixed"):
                stepsweep.resume(tmp_path, *changed)
    assert counts(tmp_path) == {"a": (4, 0)}


@pytest.mark.parametrize("full_disk", [False, True])
def test_a_redo_that_is_cut_short_never_mixes_two_caps_unseen(tmp_path, full_disk):
    def begin_redo(run):
        Plan(stored_config(run, ["decoding.max_tokens=200"], None), Folder.at(run)).record()

    states = set()
    with cutting_off(0, 1) as server:
        sweep(tmp_path / "run", server, "a", "decoding.max_tokens=100")
        for copy in cut_short(tmp_path / "run", begin_redo, full_disk):
            cap = StoredRun.open(copy).manifest.models["a"].identity["decoding.max_tokens"]
            states.add((cap, *stepsweep.open_run(copy).status()["models"]["a"]["failed_by_cause"].items()))
        assert states == {(100,), (200, ("cap_raised", 2))}
        assert stepsweep.resume(copy).status()["finished"]
    assert [body["max_tokens"] for body in server.bodies[4:]] == [200, 200]
