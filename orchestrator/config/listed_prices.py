"""Hosted models' list prices, from the data that comes with genai-prices. Nothing is fetched."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from orchestrator.config.convert import leaves
from orchestrator.config.price import USUAL_BATCH_FACTOR, Price, Rates

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# Hosts in the list where users also run their own servers or gateways, under any model's name.
_OWN_SERVERS = re.compile(r"\.modal\.(run|direct)\b|\.azure-api\.net\b|/endpoints/\d")
# A model that is billed for these cannot be priced by its input and output tokens alone.
_OTHER_CHARGES = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")
# The options that choose a price, each with the values that cost no more than leaving it out.
_NO_DEARER = {
    "service_tier": ("auto", "default", "flex", "on_demand", "standard", "standard_only", "unspecified"),
    "speed": ("standard",),
}
_VERTEX_TIER_HEADER = "x-vertex-ai-llm-shared-request-type"
_US_ONLY_FACTOR = 1.1  # Anthropic's, for `inference_geo: us`, which the list lacks
_CHECKED = re.compile(r"(?:verified|checked|as of)(?: on)? (\d{4}-\d\d-\d\d)", re.IGNORECASE)
# OpenAI and Anthropic charge this multiple of the input price to keep a prompt for longer than usual.
_LONG_TTLS, _LONG_TTL_FACTOR = ("1h", "12h"), 2


@dataclass(frozen=True)
class Listing:
    price: Price
    name: str  # the list's entry, and who sells it
    context: int | None
    batch_price: Price | None = None


def listing(
    addresses: Sequence[str],
    model: str,
    extra_body: Mapping[str, Any],
    headers: Mapping[str, str] | None = None,
) -> Listing | None:
    """The model's entry, if every address is one vendor's own host."""
    if not addresses or not all(address.startswith("https://") for address in addresses):
        return None
    from genai_prices.data import providers

    vendor, *others = (next((each for each in providers if _hosts(each, at)), None) for at in addresses)
    if vendor is None or any(other is not vendor for other in others):
        return None
    entry = vendor.find_model(model.removeprefix("models/"), all_providers=providers)
    options = _options(extra_body, headers or {})
    if entry is None or (price := _price_today(entry, options)) is None:
        return None
    is_batched = "batch" in _listed_values(entry, "processing")
    in_batches = _price_today(entry, options | {"processing": "batch"}) if is_batched else None
    return Listing(price, f"{entry.id} at {vendor.name}", entry.context_window, in_batches)


def price_in_force(own: Price, listed: Listing | None, extra_body: Mapping[str, Any]) -> Price:
    """The user's own keys win. Those left unset follow the list, in proportion to the user's prices."""
    if listed:
        given = {key: value for key in Price.__dataclass_fields__ if (value := getattr(own, key)) is not None}
        filled = replace(_in_proportion(listed.price, own) if own.known else listed.price, **given)
    else:
        filled = own
    long_ttl = any(key.endswith("ttl") and value in _LONG_TTLS for key, value in leaves(extra_body))
    if filled.known and long_ttl and own.cache_write is None:
        return filled.with_rates(
            [replace(each, cache_write=each.input * _LONG_TTL_FACTOR) for each in filled.rates]
        )
    return filled


def batch_price(in_force: Price, listed: Listing | None, provider: str) -> Price:
    """The price of batched calls. Each kind of token gets the list's cut, unless the user set another."""
    if in_force.batch_factor != USUAL_BATCH_FACTOR or not listed or not listed.batch_price:
        return in_force.batched(provider)
    prices = in_force, listed.price, listed.batch_price
    rates = []
    for start in sorted({each.above for price in prices for each in price.rates}):
        columns = zip(*(astuple(price.at(start + 1))[1:] for price in prices), strict=True)
        rates.append(Rates(start, *(own * cut / live if live else own for own, live, cut in columns)))
    return in_force.with_rates(rates)


@cache
def list_date() -> str:
    """The list has no date of its own, so this is the last on which its notes say a price was checked."""
    from genai_prices.data import providers

    notes = [vendor.price_comments or "" for vendor in providers]
    notes += [entry.price_comments or "" for vendor in providers for entry in vendor.models]
    checked = max(_CHECKED.findall(" ".join(notes)), default=None)
    return f"genai-prices {version('genai-prices')}" + (f", last checked {checked}" if checked else "")


def _hosts(vendor: "Provider", address: str) -> bool:
    """The list's patterns match only a prefix, so api.openai.com.example.org would pass for OpenAI."""
    match = re.match(vendor.api_pattern, address)
    if not match or _OWN_SERVERS.search(address):
        return False
    rest_of_host = f"https://{urlsplit(address).hostname}"[match.end() :]
    return not rest_of_host or (match[0].endswith(".") and "." not in rest_of_host)


def _options(extra_body: Mapping[str, Any], headers: Mapping[str, str]) -> dict[str, str]:
    """The request's options as the list spells them. Gemini writes `serviceTier`, in either letter case."""
    options = {
        re.sub(r"(?=[A-Z])", "_", key).lower(): value.lower().removeprefix("service_tier_")
        for key, value in extra_body.items()
        if isinstance(value, str)
    }
    for name, value in headers.items():
        if name.lower() == _VERTEX_TIER_HEADER:
            options["service_tier"] = value.lower()
    return options


def _listed_values(entry: "ModelInfo", option: str) -> set[str]:
    """The values of the option that have a price of their own today."""
    now = datetime.now(UTC)
    return {
        variant.when[option]
        for variant in entry.price_variants or ()
        if option in variant.when and (variant.constraint is None or variant.constraint.active(now))
    }


def _price_today(entry: "ModelInfo", options: Mapping[str, str]) -> Price | None:
    """Where the price changes through the day, the dearest, so that a budget holds at any hour."""
    for option, no_dearer in _NO_DEARER.items():
        if option in options and options[option] not in (*no_dearer, *_listed_values(entry, option)):
            return None
    now = datetime.now(UTC)
    prices = [_price(entry.get_prices(now.replace(hour=hour), options), entry.id) for hour in range(24)]
    price = max(filter(None, prices), key=lambda price: price.of(1, 1), default=None)
    if price and options.get("inference_geo") == "us":
        factor = _US_ONLY_FACTOR
        return price.with_rates([each.scaled(factor, factor, factor) for each in price.rates])
    return price


def _price(listed: "ModelPrice", name: str) -> Price | None:
    keys = {key: value for key, value in vars(listed).items() if value is not None}
    if "embed" in name:
        keys.setdefault("output_mtok", 0)
    if not {"input_mtok", "output_mtok"} <= keys.keys() or keys.keys() & _OTHER_CHARGES:
        return None
    columns = [
        keys.get(f"{key}_mtok", keys["input_mtok"])
        for key in ("input", "output", "cache_read", "cache_write")
    ]
    starts = sorted({0, *(tier.start for column in columns for tier in getattr(column, "tiers", ()))})
    return Price().with_rates([Rates(start, *(_above(start, each) for each in columns)) for start in starts])


def _above(start: int, column: Any) -> float:
    reached = [tier.price for tier in getattr(column, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(column, "base", column))


def _in_proportion(listed: Price, own: Price) -> Price:
    if not listed.input:
        return own
    for_input, for_output = (own.input or 0) / listed.input, (own.output or 0) / (listed.output or 1)
    return listed.with_rates([each.scaled(for_input, for_output, for_input) for each in listed.rates])
