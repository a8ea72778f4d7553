"""One colour for each outcome, the same in every suite, figure and page."""

from colorsys import hls_to_rgb
from zlib import crc32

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
    "wrong": "#E3C567",
    "out_of_steps": "#8E2C68",
    "truncated": "#F4A582",
}
# For the values of other scores: Paul Tol's colours, less his greens.
AREA_COLOURS = ("#88CCEE", "#332288", "#DDCC77", "#CC6677", "#882255", "#AA4499", "#EE8866", "#6699CC")


def outcome_colour(outcome: str) -> str:
    """An outcome of a user's own suite gets a colour from its name, so that it too is the same everywhere."""
    if outcome in _OUTCOMES:
        return _OUTCOMES[outcome]
    digest = crc32(outcome.encode(errors="replace"))
    # Hues from blue through red to orange, which leaves out the greens.
    hue, lightness = (205 + digest % 195) % 360, 0.35 + digest // 195 % 4 / 10
    return "#" + "".join(f"{round(255 * part):02X}" for part in hls_to_rgb(hue / 360, lightness, 0.6))
