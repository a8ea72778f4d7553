"""Hosted models' list prices, from the data that comes with genai-prices. Nothing is fetched."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from orchestrator.config.convert import leaves
from orchestrator.config.price import Price, Rates

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# Hosts in the list where users also run their own servers or gateways, under any model's name.
_OWN_SERVERS = re.compile(r"\.modal\.(run|direct)\b|\.azure-api\.net\b|/endpoints/\d")
# A model that is billed for these cannot be priced by its input and output tokens alone.
_OTHER_CHARGES = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")
_NO_DEARER_TIERS = ("auto", "default", "flex", "on_demand", "standard", "standard_only")
_CHECKED = re.compile(r"(?:verified|checked|as of)(?: on)? (\d{4}-\d\d-\d\d)", re.IGNORECASE)
# OpenAI and Anthropic charge this multiple of the input price to keep a prompt for longer than usual.
_LONG_TTLS, _LONG_TTL_FACTOR = ("1h", "12h"), 2


@dataclass(frozen=True)
class Listing:
    price: Price
    name: str  # the list's entry, and who sells it
    context: int | None


def listing(addresses: Sequence[str], model: str, extra_body: Mapping[str, Any]) -> Listing | None:
    """The model's entry, if every address is one vendor's own host."""
    if not addresses or not all(address.startswith("https://") for address in addresses):
        return None
    from genai_prices.data import providers

    vendor, *others = (next((each for each in providers if _hosts(each, at)), None) for at in addresses)
    if vendor is None or any(other is not vendor for other in others):
        return None
    entry = vendor.find_model(model.removeprefix("models/"), all_providers=providers)
    if entry is None or (price := _price_today(entry, extra_body)) is None:
        return None
    return Listing(price, f"{entry.id} at {vendor.name}", entry.context_window)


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


def _price_today(entry: "ModelInfo", extra_body: Mapping[str, Any]) -> Price | None:
    """Where the price changes through the day, the dearest, so that a budget holds at any hour."""
    options = {key: value for key, value in extra_body.items() if isinstance(value, str)}
    tiers = [variant.when.get("service_tier") for variant in entry.price_variants or ()]
    if options.get("service_tier", "default") not in (*_NO_DEARER_TIERS, *tiers):
        return None
    now = datetime.now(UTC)
    prices = [_price(entry.get_prices(now.replace(hour=hour), options), entry.id) for hour in range(24)]
    return max(filter(None, prices), key=lambda price: price.of(1, 1), default=None)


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
