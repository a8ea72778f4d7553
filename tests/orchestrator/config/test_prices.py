"""Prices agree with genai-prices' own arithmetic, and only a vendor's own host gets one."""

import random
from datetime import UTC, datetime

import pytest
from genai_prices import Usage
from genai_prices.data import providers

from orchestrator.config.compose import compose_tree
from orchestrator.config.convert import overlay
from orchestrator.config.listed_prices import batch_price, listing
from orchestrator.config.price import Price, Tier
from orchestrator.config.resolve import resolve
from orchestrator.planning.estimates.pricing import price_notices
from providers.messages import Reply
from suites.errors import InputError

OPENAI, MODEL = "https://api.openai.com/v1", "gpt-6.2-sol"
HOSTS = {
    "openai": OPENAI,
    "anthropic": "https://api.anthropic.com/v1",
    "google": "https://generativelanguage.googleapis.com/v1beta",
}
BASE = compose_tree(["models=[openai_responses]", f"models.openai_responses.model={MODEL}"])


def model(**keys):
    return resolve(overlay(BASE, {"models": {"openai_responses": keys}})).models[0]


def test_cache_writes_and_tiers_are_billed():
    price = Price(4, 20, cached_input=0.4, tiers=(Tier(above=1000, input=8, output=30),))
    short = Reply("", input_tokens=1000, output_tokens=10, cached_tokens=600, cache_write_tokens=300)
    assert price.cost(short) * 1e6 == pytest.approx(100 * 4 + 600 * 0.4 + 300 * 5 + 10 * 20)
    assert price.of(1001, 10, 600, 300) * 1e6 == pytest.approx(101 * 8 + 600 * 0.8 + 300 * 10 + 10 * 30)
    assert price.batched("anthropic").cost(short) == pytest.approx(price.cost(short) / 2)
    assert price.batched("gemini").of(100, 0, cached=100) == price.of(100, 0, cached=100)
    assert price.cost(Reply("", input_tokens=5)) is Price().cost(short) is None


def test_no_call_costs_more_than_its_bound():
    rng = random.Random(1)
    for _ in range(2000):
        tiers = tuple(Tier(rng.randint(1, 99), rng.random(), rng.random()) for _ in range(rng.randrange(3)))
        price = Price(rng.random(), rng.random(), *rng.choices([None, rng.random()], k=2), tiers)
        read, cached, written = sorted(rng.choices(range(100), k=3), reverse=True)
        cost = price.of(read, rng.randint(0, 50), cached - written, written)
        assert cost <= price.most(rng.randint(read, 100), 50) + 1e-15


@pytest.mark.parametrize("vendor", [each for each in providers if each.id in HOSTS], ids=lambda each: each.id)
def test_list_prices_give_what_the_package_itself_computes(vendor):
    compared = 0
    for entry in vendor.models:
        found = listing([HOSTS[vendor.id]], entry.id, {})
        if not found or vendor.find_model(entry.id) is not entry or "embed" in entry.id:
            continue
        compared += 1
        for read in (50_000, 272_000, 272_001):
            usage = Usage(input_tokens=read, cache_read_tokens=9000, cache_write_tokens=700, output_tokens=80)
            theirs = entry.get_prices(datetime.now(UTC)).calc_price(usage)["total_price"]
            assert found.price.of(read, 80, 9000, 700) == pytest.approx(float(theirs)), entry.id
    assert compared > 10


@pytest.mark.parametrize(
    "address",
    [
        "http://127.0.0.1:8000/v1",
        "https://gpu.example.org/v1",
        "https://api.openai.com.example.org/v1",
        "https://team.azure-api.net/openai/v1",
        [OPENAI, "https://gpu.example.org/v1"],
    ],
)
def test_another_host_gets_no_list_price(address):
    assert model().config.price.known
    assert not model(base_url=address).config.price.known


def test_a_model_that_the_user_deploys_on_a_vendors_cloud_gets_none():
    modal = next(each for each in providers if each.id == "modal")
    assert listing(["https://me--vllm.modal.run/v1"], modal.models[0].id, {}) is None


def test_a_list_price_is_shown_with_its_date_and_the_users_own_wins():
    (notice,) = price_notices(model(), has_budget=False)
    assert f"{MODEL} at OpenAI" in notice
    assert ", last checked 20" in notice
    listed = model().config.price
    own = model(price={"input": listed.input * 3, "output": listed.output * 3})
    assert list(price_notices(own, has_budget=False)) == []
    assert own.config.price.of(400_000, 5, 70, 9) == pytest.approx(3 * listed.of(400_000, 5, 70, 9))
    flat = model(price={"input": 1, "output": 1, "cached_input": 1, "cache_write": 1, "tiers": []})
    assert flat.config.price.of(999_999, 1, 70, 9) == 1
    assert own.identity() == model().identity()


def test_dearer_options_raise_the_price_or_leave_none():
    usual = model().config.price
    assert model(extra_body={"service_tier": "priority"}).config.price.output > usual.output
    assert not model(extra_body={"service_tier": "unheard_of"}).config.price.known
    assert (
        model(extra_body={"prompt_cache_options": {"ttl": "12h"}}).config.price.cache_write == 2 * usual.input
    )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"price": {"input": 1}}, "Set both"),
        ({"model": "unlisted", "price": {"cached_input": 1}}, "Set both"),
        ({"price": {"tiers": [{"above": 9, "input": 1, "output": 1, "cached": 1}]}}, "unknown field cached"),
        ({"price": {"tiers": [{"above": 9, "input": 1, "output": 1}] * 2}}, "two tiers"),
        ({"decoding": {"stop": ["END"]}}, "has no stop strings"),
    ],
)
def test_settings_that_cannot_hold_are_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        model(**keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"extra_body": {"serviceTier": "priority"}},
        {"extra_body": {"serviceTier": "PRIORITY"}},
        {"extra_body": {"service_tier": "priority"}},
        {"headers": {"X-Vertex-AI-LLM-Shared-Request-Type": "priority"}},
    ],
)
def test_geminis_priority_tier_has_its_own_price(keys):
    gemini = {"provider": "gemini", "base_url": HOSTS["google"], "model": "gemini-4-argon"}
    usual, dearer = model(**gemini).config.price, model(**gemini, **keys).config.price
    assert dearer.of(1000, 1000) == pytest.approx(1.8 * usual.of(1000, 1000))


def test_anthropics_dearer_options_raise_the_price_or_leave_none():
    def price(name, **options):
        return model(base_url=HOSTS["anthropic"], model=name, extra_body=options).config.price

    usual = price("claude-opus-5-6").of(10, 10)
    assert price("claude-opus-5-6", speed="fast").of(10, 10) == pytest.approx(2 * usual)
    assert price("claude-opus-5-6", inference_geo="us").of(10, 10) == pytest.approx(1.1 * usual)
    assert not price("claude-haiku-4-5", speed="fast").known


@pytest.mark.parametrize("vendor", [each for each in providers if each.id in HOSTS], ids=lambda each: each.id)
def test_batch_prices_give_what_the_package_itself_computes(vendor):
    compared = 0
    for entry in vendor.models:
        found = listing([HOSTS[vendor.id]], entry.id, {})
        if (
            not found
            or not found.batch_price
            or vendor.find_model(entry.id) is not entry
            or "embed" in entry.id
        ):
            continue
        compared += 1
        for read in (50_000, 272_001):
            usage = Usage(input_tokens=read, cache_read_tokens=9000, output_tokens=80)
            theirs = entry.get_prices(datetime.now(UTC), {"processing": "batch"}).calc_price(usage)
            ours = batch_price(found.price, found, "openai").of(read, 80, 9000)
            assert ours == pytest.approx(float(theirs["total_price"])), entry.id
    assert compared > 10


def test_the_users_own_prices_get_the_lists_cut_unless_they_give_one():
    own = {"input": 10, "output": 10, "cached_input": 4}
    assert model(model="gpt-4o", price=own).batch_price.of(2e6, 0, 1e6) == 5 + 4
    assert model(model="gpt-4o", price=own | {"batch_factor": 0.25}).batch_price.of(2e6, 0, 1e6) == 2.5 + 1


def test_a_stored_config_that_spells_out_the_usual_batch_factor_means_the_same():
    spelled = {"price": {"batch_factor": 0.5}}
    stored = resolve(overlay(BASE, {"embeddings": spelled, "model_defaults": spelled}))
    assert stored.models[0].batch_price == model().batch_price
