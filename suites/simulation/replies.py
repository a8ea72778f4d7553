"""What the suites' simulated models have in common."""

from providers.messages import FINISH_LENGTH, Reply, Request
from suites.simulation.faults import Faults

NO_ANSWER = "That completes the procedure."
_LOOP = "\nLet me check that step again, to be sure." * 60


def last_prompt(request: Request) -> str:
    return next((message.content for message in reversed(request.messages) if message.role == "user"), "")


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
