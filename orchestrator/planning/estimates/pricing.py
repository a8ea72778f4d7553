"""The price that a model's calls are billed at, and what the user should know about it."""

from collections.abc import Iterator

from orchestrator.config.convert import leaves
from orchestrator.config.listed_prices import list_date
from orchestrator.config.price import Price
from orchestrator.config.resolve import Model

_CAP_FIELDS = {
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "generationConfig.maxOutputTokens",
}
_SAMPLE_FIELDS = {"n", "best_of", "generationConfig.candidateCount"}


def billed_price(model: Model) -> Price:
    return model.batch_price if model.config.batch else model.config.price


def unbounded_output(model: Model) -> str | None:
    """The key of `extra_body` by which a call can be billed for more output than its cap."""
    for field, value in leaves(model.config.extra_body):
        if field in _CAP_FIELDS or field in _SAMPLE_FIELDS:
            usual = model.config.decoding.max_tokens if field in _CAP_FIELDS else 1
            if not isinstance(value, int | float) or value > usual:
                return model.key(f"extra_body.{field}")
    return None


def price_notices(model: Model, has_budget: bool) -> Iterator[str]:
    if model.listing and model.has_list_price:
        price = billed_price(model)
        base, *tiers = price.rates
        more = "".join(
            f"; ${each.input:g} and ${each.output:g} above {each.above:,} tokens" for each in tiers
        )
        kind = "batch" if model.config.batch else "list"
        yield (
            f"{model.label} has the {kind} price of {model.listing.name}: ${base.input:g} in and "
            f"${base.output:g} out, for a million tokens{more} ({list_date()}). "
            f"{model.key('price.input')} and price.output set your own."
        )
    if has_budget and model.config.price.known and (field := unbounded_output(model)):
        yield f"Warning: {field} lifts the output cap, so the calls in flight can pass budget.usd."
