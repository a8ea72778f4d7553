"""The items that the settings choose, from a generated manual or from a user's cases."""

from collections.abc import Iterator, Sequence

from suites.base import Item
from suites.errors import InputError
from suites.manual.generated import GeneratedManual
from suites.manual.settings import DEFAULT_HOPS, DEFAULT_SAMPLES, ManualSettings


def generated_items(manual: GeneratedManual, settings: ManualSettings) -> Iterator[Item]:
    for hops in sorted(set(settings.hops or DEFAULT_HOPS)):
        for sample in range(settings.samples or DEFAULT_SAMPLES):
            yield manual.item(hops, sample)


def chosen_cases(cases: Sequence[Item], settings: ManualSettings) -> Iterator[Item]:
    hops, samples = settings.hops, settings.samples
    lengths = {case.steps for case in cases}
    if absent := sorted(set(hops or ()) - lengths):
        raise InputError(f"No case needs {absent[0]} sections. Choose suite.hops from {sorted(lengths)}.")
    for case in cases:
        if (hops is None or case.steps in hops) and (samples is None or case.sample < samples):
            yield case
