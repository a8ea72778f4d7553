"""What the suites' simulated models have in common."""

from collections.abc import Callable

from providers.messages import FINISH_LENGTH, Reply, Request
from suites.simulation.faults import Faults, Lapse

NO_ANSWER = "That completes the procedure."
_LOOP = "\nLet me check that step again, to be sure." * 60


def last_prompt(request: Request) -> str:
    return next((message.content for message in reversed(request.messages) if message.role == "user"), "")


def lapsed_ending(lapse: Lapse | None, right: str, wrong: Callable[[], str]) -> str | None:
    """How a reply ends, given its right answer and a maker of a wrong one. None is for `laid_out` to loop."""
    match lapse:
        case "missing_answer":
            return NO_ANSWER
        case "self_corrected":
            return f"{wrong()}\nWait, I copied that wrongly.\n{right}"
        case "wrong_answer":
            return wrong()
        case "looping":
            return None
    return right


def lapsed_trace(
    lapse: Lapse | None, lines: list[str], place: int, right: str, wrong: Callable[[], str]
) -> tuple[list[str], str | None]:
    """The lines and the ending of a trace with a line for each step. `place` steps come before the lapse."""
    ending = lapsed_ending(lapse, right, wrong)
    match lapse:
        case "premature_answer":
            return [*lines[:place], f"\n{wrong()}\n", *lines[place:]], NO_ANSWER
        case "stopped_early":
            return lines[:place], f"The rest goes the same way.\n{wrong()}"
        case "skipped_step":
            return [line for at, line in enumerate(lines) if at != max(place - 1, 0)], ending
        case "no_trace":
            return [], ending
        case "looping":
            return lines[:place], ending
    return lines, ending


def laid_out(work: str, ending: str | None, faults: Faults) -> Reply:
    """Puts the work where the model keeps its reasoning. With no ending, it repeats itself until the cap."""
    finish = "stop"
    if ending is None:
        work, finish = work + _LOOP, FINISH_LENGTH
    if work and faults.reasoning == "apart":
        return Reply(ending or "", work, finish)
    if work and faults.reasoning == "inline":
        work = f"<think>\n{work}" if ending is None else f"<think>\n{work}\n</think>"
    return Reply("\n\n".join(filter(None, (work, ending))), None, finish)
