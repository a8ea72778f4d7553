"""One colour for one thing: for an outcome everywhere, and for a model or a strategy throughout a report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from colorsys import hls_to_rgb
from itertools import cycle
from zlib import crc32

from suites.probing import CONDITIONS

GREY = "#B8BEC6"
# Only success is green, and it is the palest, so that the failures stand out for colour-blind readers too.
_OUTCOMES = {
    "correct": "#B5DEC4",
    "step_error": "#D55E00",
    "wrong_answer": "#E6A700",
    "under_executed": "#0072B2",
    "extra_steps": "#56B4E9",
    "missing_answer": "#7B52AB",
    "premature_answer": "#CC79A7",
    "self_corrected": "#8C5A2B",
    "no_trace": "#59636E",
    "unreadable": "#B39DDB",
    "not_found": "#3949AB",
    "not_followed": "#B2182B",
    "wrong": "#E6A700",
    "out_of_steps": "#8E2C68",
    "truncated": "#F4A582",
    "looping": "#2B2B2B",
    "scoring_differs": "#C9CDD2",
    # A runbook's. Each has the colour of the outcome above that is most like it.
    "repeated_effect": "#B2182B",
    "ignored_failure": "#E6A700",
    "skipped_prerequisite": "#3949AB",
    "wrong_branch": "#CC79A7",
    "invented_value": "#8C5A2B",
    "wrong_argument": "#D55E00",
    "extra_action": "#56B4E9",
    "stopped_early": "#0072B2",
    "out_of_calls": "#8E2C68",
    "cut_off": "#F4A582",
    "missing_report": "#7B52AB",
    "cannot_be_judged": "#59636E",
}
WAY_COLOURS = dict(zip(CONDITIONS, ("#C2E3F5", "#6699CC", "#EE8866", "#DDCC77"), strict=True))
# For the values of other scores: Paul Tol's colours, less his greens.
_AREAS = (
    *("#88CCEE", "#332288", "#DDCC77", "#CC6677", "#882255", "#AA4499", "#EE8866", "#6699CC"),
    *("#FFAABB", "#997700", "#004488", "#D1BBD7", "#A5170E", "#F7F056", "#663333", "#C2E3F5"),
)
# Okabe and Ito's come first. All are dark enough for a line's name, and black is kept for averages.
_LINES = (
    *("#0072B2", "#D55E00", "#009E73", "#C2609A", "#B07A00", "#3A9BD1", "#6A3D9A", "#8C2D04", "#5F7A00"),
    *("#D7193F", "#1F2F8A", "#00686B", "#9A6FE0", "#7A6652", "#8E0152", "#1B5E20", "#E0705F", "#5C7C99"),
    "#C724C7",
)
_MARKERS = dict(zip(_LINES, cycle("osD^vPX<")))


class Palette:
    """Gives each name a colour when it is first drawn, and the same one from then on."""

    def __init__(self, colours: Sequence[str]) -> None:
        self._colours = colours
        self._given: dict[str, str] = {}

    def of(self, names: Iterable[str]) -> dict[str, str]:
        """The colours of one figure. Once all are in use, a new name shares one that this figure lacks."""
        names = list(names)
        for name in names:
            if name not in self._given:
                here, anywhere = Counter(map(self._given.get, names)), Counter(self._given.values())
                self._given[name] = min(self._colours, key=lambda each: (here[each], anywhere[each]))
        return {name: self._given[name] for name in names}


class Palettes:
    """Those of one report."""

    def __init__(self) -> None:
        self.lines, self.areas = Palette(_LINES), Palette(_AREAS)


def marker_of(colour: str) -> str:
    """The shape that goes with a line's colour, for those who cannot tell two colours apart."""
    return _MARKERS.get(colour, "o")


def outcome_colour(outcome: str) -> str:
    """An outcome of a user's own suite gets a colour from its name, so that it too is the same everywhere."""
    if outcome in _OUTCOMES:
        return _OUTCOMES[outcome]
    digest = crc32(outcome.encode(errors="replace"))
    # Hues from blue through red to orange, which leaves out the greens.
    hue, lightness = (205 + digest % 195) % 360, 0.35 + digest // 195 % 4 / 10
    return "#" + "".join(f"{round(255 * part):02X}" for part in hls_to_rgb(hue / 360, lightness, 0.6))
