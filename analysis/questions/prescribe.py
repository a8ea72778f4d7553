"""Works out a prescription, and what to ask next for it: a pilot, and then a confirmation on fresh items."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import polars as pl

from analysis.answers import (
    IS_CONFIRMATION,
    IS_PILOT,
    Advice,
    Measured,
    PilotFindings,
    PrescribeQuestion,
    Prescription,
    Status,
)
from analysis.questions.piloting import PilotPlanner, is_out_of_reach
from analysis.results import WHY_UNMEASURED, Results, commonest_first
from analysis.statistics.intervals import lower_limit
from analysis.statistics.vote_planning import (
    FEWEST_ITEMS,
    Pilot,
    cheapest,
    confirmation,
    critical_z,
    items_needed,
)
from suites.strategies import pilot, stepwise
from suites.strategies.prescribed import setting_of
from suites.strategies.variants import VARIANT_MARK

_MOST_ATTEMPTS = 3
_LEAST_CHANCE = 0.5  # a confirmation that would more likely fail than pass is not paid for
_PARTS = 4  # a confirmation runs a part at a time, so that one which can no longer pass is given up
_MOST_WAITING = 0.1  # with more of its items still to be sent, a pilot is not yet used
_ENOUGH_TRIES = 6  # items at one chunk size, none of which got a reply


class Wanted(NamedTuple):
    """Generations to make: a strategy, on the items of one length at these places."""

    strategy: str
    steps: int
    places: range


def first_pilots(asked: PrescribeQuestion) -> list[Wanted]:
    counts = _planner(asked).wanted({}, {})
    return [_pilot(asked, size, range(count)) for size, count in counts.items()]


class Adviser:
    """Advises on one model. An item with no verdict counts against any setting that it was to confirm.

    The rows of `results` are its generations in the order of planning. They also have `cost`, and `waiting`,
    for those that are yet to be sent or sent again. `stock(steps, count)` says how many items of that length
    there are, up to `count`. Among more `contenders`, each needs more evidence to pass.
    """

    def __init__(
        self,
        asked: PrescribeQuestion,
        results: Results,
        pilots: Mapping[int, Pilot],
        stock: Callable[[int, int], int],
        contenders: int = 1,
    ) -> None:
        self._contenders = contenders
        self._asked, self._pilots, self._stock = asked, pilots, stock
        self._rows = results.rows.with_columns(
            right=pl.col(results.measures.headline),
            unmeasured=pl.when(pl.col("status") != "ok").then(WHY_UNMEASURED),
        )
        self._trials = self._rows.filter(IS_PILOT)
        self._attempts = self._rows.filter(IS_CONFIRMATION)["strategy"].unique(maintain_order=True).to_list()
        self._plain_items = len(self._rows.filter(strategy=asked.plain))

    def advise(self, model: str, unit: str) -> tuple[Advice, list[Wanted]]:
        plain = self._measured(self._asked.plain)
        advice = Advice(model, "unfinished", unit, self._findings(), plain=plain, contenders=self._contenders)
        advice, wanted = self._next(replace(advice, target_may_change=not self._attempts))
        if chosen := advice.prescription:
            settings = (f"stepwise.chunk_steps={chosen.chunk_steps}", f"stepwise.votes={chosen.votes}")
            advice = replace(advice, overrides=("strategies=[stepwise]", *settings, *self._asked.stepwise))
        return replace(advice, plain_is_enough=self._plain_is_enough(advice)), wanted

    def _next(self, advice: Advice) -> tuple[Advice, list[Wanted]]:
        if not self._attempts:
            is_running = (self._trials["status"] == "missing").any()
            if is_running or self._trials["waiting"].sum() > _MOST_WAITING * len(self._trials):
                return advice, []
            if wanted := self._more_pilots():
                return advice, wanted
            if 2 * self._trials["right"].null_count() > len(self._trials) or not self._pilots:
                return replace(advice, status="unmeasured"), []
        # The pilot's items come first at their length, so those after them are fresh.
        return self._confirming(advice, used=max(self._pilot_items().values(), default=0))

    def _pilot_items(self, answered_only: bool = False) -> dict[int, int]:
        """By chunk size."""
        trials = self._trials.filter(status="ok") if answered_only else self._trials
        return {setting_of(name)[0]: count for name, count in trials["strategy"].value_counts().iter_rows()}

    def _more_pilots(self) -> list[Wanted]:
        asked, planned, answered = self._asked, self._pilot_items(), self._pilot_items(answered_only=True)
        # A size whose few items all failed gets others in their place.
        counts = {size: 2 * n for size, n in planned.items() if size not in answered and n < _ENOUGH_TRIES}
        for each in (counts, _planner(asked).wanted(self._pilots, planned)):
            wanted = [
                _pilot(asked, size, places)
                for size, count in each.items()
                if (places := range(planned.get(size, 0), self._stock(asked.pilot_steps, count)))
            ]
            if wanted:
                return wanted
        return []

    def _confirming(self, advice: Advice, used: int) -> tuple[Advice, list[Wanted]]:
        """Each attempt has more votes than the last, and items of its own."""
        asked, fewest_votes = self._asked, 1
        for attempt in range(_MOST_ATTEMPTS):
            if not (chosen := self._chosen(attempt, fewest_votes)):
                break
            name = f"{stepwise.NAME}{VARIANT_MARK}chunk_steps={chosen.chunk_steps},votes={chosen.votes}"
            count, allowed, chance = confirmation(asked.target, chosen.success, self._contenders)
            if chance < _LEAST_CHANCE and name not in self._attempts:
                if advice.failed:
                    break
                return self._by_plain(advice, used, "too_close", chosen, count)
            own, measured = self._rows.filter(strategy=name), self._measured(name)
            if measured and (~own["right"]).sum() > allowed:
                advice = replace(advice, failed=(*advice.failed, (chosen, measured)))
                fewest_votes, used = chosen.votes + 1, used + count
                continue
            advice = replace(advice, prescription=chosen, items=count, measured=measured)
            if measured and measured.n - measured.right > allowed:
                # More votes would not bring back what the server withholds.
                return replace(advice, status="unfinished" if own["waiting"].any() else "unmeasured"), []
            return self._under_way(advice, name, range(used, used + count), len(own))
        return self._by_plain(advice, used, "not_confirmed" if advice.failed else "out_of_reach")

    def _chosen(self, attempt: int, fewest_votes: int) -> Prescription | None:
        """An attempt that has begun stands, whatever the pilot would now suggest."""
        asked = self._asked
        if attempt < len(self._attempts):
            size, votes = setting_of(self._attempts[attempt])
            return self._pilots[size].predict(votes, asked.steps) if size in self._pilots else None
        if is_out_of_reach(self._pilots, asked.steps, asked.target):
            return None
        return cheapest(self._pilots.values(), asked.steps, asked.target, fewest_votes)

    def _under_way(self, advice: Advice, name: str, places: range, done: int) -> tuple[Advice, list[Wanted]]:
        """The plain strategy gets the same items as the prescription, so that both have equal evidence."""
        asked = self._asked
        if done >= len(places):
            lacking = asked.confirm and self._plain_items < len(places)
            wanted = [Wanted(asked.plain, asked.steps, places)] if lacking else []
            return replace(advice, status="confirmed"), wanted
        if not asked.confirm:
            return replace(advice, status="predicted"), []
        if self._stock(asked.steps, places.stop) < places.stop:
            fewest = places.start + items_needed(asked.target, 0, self._contenders)
            if self._stock(asked.steps, fewest) < fewest:
                return replace(advice, status="too_few_items"), []
            return self._by_plain(advice, places.start, "too_few_items", advice.prescription, advice.items)
        part = places[done : done + ceil(len(places) / _PARTS)]
        return advice, [Wanted(name, asked.steps, part), Wanted(asked.plain, asked.steps, part)]

    def _by_plain(
        self, advice: Advice, used: int, status: Status, untried: Prescription | None = None, items: int = 0
    ) -> tuple[Advice, list[Wanted]]:
        """Ends with `status`, where no vote is confirmed, once the plain strategy has had its chance.

        It is tried on a few items, and on enough to pass if it makes no error on them.
        """
        advice = replace(advice, prescription=None, items=0)
        asked, plain = self._asked, advice.plain
        flawless = plain is not None and plain.right == plain.n
        enough = items_needed(asked.target, 0, self._contenders)
        count = enough if flawless else 0 if plain else FEWEST_ITEMS
        # Each failed confirmation gave it as many items as it had itself, and those lie before `used`.
        start = used + max(0, self._plain_items - sum(each.n for _, each in advice.failed))
        lacking = count - self._plain_items if asked.confirm else 0
        places = range(start, self._stock(asked.steps, start + lacking)) if lacking > 0 else range(0)
        if places or self._rows.filter(strategy=asked.plain, status="missing").height:
            return advice, [Wanted(asked.plain, asked.steps, places)] if places else []
        return replace(advice, status=status, prescription=untried, items=items), []

    def _measured(self, strategy: str) -> Measured | None:
        rows = self._rows.filter(strategy=strategy)
        if (rows["status"] == "missing").all():
            return None
        right = int(rows["right"].sum())
        low = lower_limit(right / len(rows), len(rows), critical_z(self._contenders))
        cost, times = float(rows["cost"].sum()), rows.filter(status="ok")["elapsed_s"]
        latency = (None if times.has_nulls() else times.quantile(each, "linear") for each in (0.5, 0.95))
        return Measured(strategy, right, len(rows), low, cost, commonest_first(rows["unmeasured"]), *latency)

    def _plain_is_enough(self, advice: Advice) -> bool:
        plain, prescribed = advice.plain, advice.measured
        if advice.status == "unfinished" or not plain or plain.n < FEWEST_ITEMS:
            return False
        if plain.low < self._asked.target:
            return False
        if advice.status != "confirmed" or prescribed is None:
            return True
        if self._asked.volume:
            return plain.cost / plain.n <= prescribed.cost / prescribed.n
        return plain.cost / plain.right <= prescribed.cost / prescribed.right

    def _findings(self) -> PilotFindings:
        asked, pilots = self._asked, self._pilots.values()
        disputed = [each for one in pilots for each in one.disputed]
        repeating = [each for each in disputed if each.repeats]
        is_proven = is_out_of_reach(self._pilots, asked.steps, asked.target)
        return PilotFindings(
            items=len(self._trials),
            unmeasured=commonest_first(self._trials["unmeasured"]),
            chunks=sum(each.chunks for each in pilots),
            disputed=len(disputed),
            repeating=dict(Counter(sorted(each.kind for each in repeating)).most_common()),
            unreadable=sum(not each.wrong for each in repeating),
            never_differed=all(each.right == 0 and len(each.wrong) == 1 for each in disputed),
            ceiling=max(each.ceiling(asked.steps) for each in pilots) if is_proven else None,
        )


def _planner(asked: PrescribeQuestion) -> PilotPlanner:
    return PilotPlanner(asked.steps, asked.target, asked.pilot_steps, asked.largest_chunk)


def _pilot(asked: PrescribeQuestion, size: int, places: range) -> Wanted:
    return Wanted(f"{pilot.NAME}{VARIANT_MARK}chunk_steps={size}", asked.pilot_steps, places)
