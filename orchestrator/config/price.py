"""What a call costs, and the most that it can cost. Prices are US dollars for a million tokens."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

from msgspec import Meta, Struct

from providers.messages import Reply

Dollars = Annotated[float, Meta(ge=0, le=1e15)]
# What OpenAI and Anthropic charge for writing a prompt to their cache, as a multiple of the input price.
CACHE_WRITE_FACTOR = 1.25
USUAL_BATCH_FACTOR = 0.5


class Tier(Struct, frozen=True, forbid_unknown_fields=True):
    """The prices of every token of a call whose prompt has more than `above` tokens."""

    above: Annotated[int, Meta(ge=1)]
    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None


@dataclass(frozen=True)
class Rates:
    """A tier with none of its prices left out."""

    above: int
    input: float
    output: float
    cached_input: float
    cache_write: float

    def scaled(self, for_input: float, for_output: float, for_cached: float) -> "Rates":
        return Rates(
            self.above,
            self.input * for_input,
            self.output * for_output,
            self.cached_input * for_cached,
            self.cache_write * for_input,
        )


@dataclass(frozen=True)
class Price:
    input: Dollars | None = None  #: Dollars for a million input tokens. Unset, the list's price.
    output: Dollars | None = None  #: The same for output. Give both or neither.
    cached_input: Dollars | None = None  #: The same for input read from a cache. Unset, the list's or input.
    #: The same for input written to a cache. Unset, the list's, or else 1.25 times input, or twice input
    #: where extra_body asks for a ttl of 1h or 12h.
    cache_write: Dollars | None = None
    #: Prices of calls with long prompts, as in [{above: 200000, input: 6, output: 22.5}]. [] turns them off.
    tiers: tuple[Tier, ...] | None = None
    #: A batched call's price, as a share of a live one's. At the default, a listed model gets the list's cut.
    batch_factor: Annotated[float, Meta(gt=0, le=1)] = USUAL_BATCH_FACTOR

    @property
    def known(self) -> bool:
        return self.input is not None and self.output is not None

    def of(self, input_tokens: float, output_tokens: float, cached: float = 0, written: float = 0) -> float:
        """The cost of one call. The input includes the tokens read from the cache and those written to it."""
        rates = self.at(input_tokens)
        return (
            max(input_tokens - cached - written, 0) * rates.input
            + cached * rates.cached_input
            + written * rates.cache_write
            + output_tokens * rates.output
        ) / 1e6

    def cost(self, reply: Reply) -> float | None:
        """None where the price or the token counts are unknown. Some servers send zeros for no counts."""
        if not self.known or not reply.input_tokens or reply.output_tokens is None:
            return None
        if not reply.output_tokens and (reply.text or reply.reasoning or reply.tool_calls):
            return None
        return self.of(reply.input_tokens, reply.output_tokens, reply.cached_tokens, reply.cache_write_tokens)

    def most(self, input_tokens: float, output_tokens: float) -> float:
        """No call with at most this many tokens costs more, whatever the server does with its cache."""
        costs = (
            input_tokens * max(rates.input, rates.cached_input, rates.cache_write)
            + output_tokens * rates.output
            for rates in self.rates
            if not rates.above or input_tokens > rates.above
        )
        return max(costs) / 1e6

    def at(self, input_tokens: float) -> Rates:
        """The prices for a prompt of this length."""
        return next(rates for rates in reversed(self.rates) if not rates.above or input_tokens > rates.above)

    def batched(self, provider: str) -> "Price":
        """The price of calls that are sent in a batch, where no list gives it."""
        if not self.known:
            return self
        factor = self.batch_factor
        # Gemini takes nothing more off tokens that came from its cache.
        cached = 1 if provider == "gemini" else factor
        return self.with_rates([each.scaled(factor, factor, cached) for each in self.rates])

    def with_rates(self, rates: list[Rates]) -> "Price":
        """The first of `rates` is for the shortest prompts."""
        base = {name: value for name, value in vars(rates[0]).items() if name != "above"}
        return replace(self, **base, tiers=tuple(Tier(**vars(each)) for each in rates[1:]))

    @cached_property
    def rates(self) -> tuple[Rates, ...]:
        """By rising prompt length. A tier's cache prices keep their proportion to the input price."""
        base = Tier(0, self.input or 0, self.output or 0, self.cached_input, self.cache_write)
        cached, written = (
            default if given is None or not base.input else given / base.input
            for given, default in ((self.cached_input, 1), (self.cache_write, CACHE_WRITE_FACTOR))
        )
        return tuple(
            Rates(
                tier.above,
                tier.input,
                tier.output,
                tier.input * cached if tier.cached_input is None else tier.cached_input,
                tier.input * written if tier.cache_write is None else tier.cache_write,
            )
            for tier in sorted((base, *(self.tiers or ())), key=lambda tier: tier.above)
        )
