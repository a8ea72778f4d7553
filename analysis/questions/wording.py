"""A study's answer in words, as its command prints it and the report shows it."""

from analysis.answers import Study
from analysis.questions import deciding, horizon_words, prescribe_words, probe_words


def paragraphs(study: Study, run: str = "RUN") -> list[list[str]]:
    """The sentences for each model, and for any decision. The first of each is the answer.

    `run` is the run's path, for advice.
    """
    if asked := study.searched_for:
        several = len({each.strategy for each in study.horizons}) > 1
        return [
            list(
                horizon_words.sentences(asked, each, study.config_names.get(each.model, "NAME"), several, run)
            )
            for each in study.horizons
        ]
    if wanted := study.prescribed_for:
        said = [list(prescribe_words.sentences(wanted, each, run)) for each in study.advice]
        return [*said, list(deciding.sentences(wanted, study.decision))] if study.decision else said
    return [list(probe_words.sentences(each)) for each in study.probes]
