"""The trivial question that tells a broken server from a model that failed."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from orchestrator.reply_validation.doubts import Doubt, doubt_about
from orchestrator.reply_validation.fair_try import Cause, Unfair, why_unfair
from orchestrator.reply_validation.feature_checks import Finding
from providers.failures import RequestError
from providers.messages import Reply, Request, UnsupportedFeature
from suites.base import Generation

HELLO = Request.of("Say hello, in one word.")
# With no chat template a model continues its prompt, and may rightly take a finished sentence to be the end.
_TO_CONTINUE = Request.of("Say hello five times: hello, hello,")
# A model that thinks first needs the second cap to reach its answer.
_BRIEF_CAP, _THINKING_CAP = 64, 4096
_SAME_ON_CONTROL = "to this request, and to a trivial control question too"
FAULTS = {
    Doubt.SILENT: Unfair(Cause.EMPTY, f"the server gave an empty reply {_SAME_ON_CONTROL}"),
    Doubt.GARBLED: Unfair(
        Cause.GARBLED,
        f"the server gave garbled text {_SAME_ON_CONTROL}. Restart it, and check its precision and kernels",
    ),
    Doubt.ONLY_REASONING: Unfair(
        Cause.REASONING_PARSER,
        f"the server gave only reasoning {_SAME_ON_CONTROL}, so its reasoning parser does not fit this "
        "model. Change or remove --reasoning-parser (llama.cpp: --reasoning-format)",
    ),
}
# Sends a request under an output cap.
AskWithCap = Callable[[Request, int], Awaitable[Reply]]


async def ask_control(ask: AskWithCap, doubt: Doubt, provider: str, own_cap: int) -> Finding:
    """Whether the server is sound. It is not, only if it shows the very symptom that raised the doubt."""
    request = _TO_CONTINUE if provider == "openai_completions" else HELLO
    for cap in (_BRIEF_CAP, max(_THINKING_CAP, own_cap)):
        # Anthropic refuses a cap that is below its thinking budget.
        with suppress(RequestError, UnsupportedFeature):
            reply = await ask(request, cap)
            if unfair := why_unfair(request, reply):
                return Finding(None, unfair.detail)
            symptom = doubt_about(request, reply)
            still_thinking = Generation.of(reply).cut_off and not reply.text.strip() and reply.output_tokens
            if still_thinking and cap == _BRIEF_CAP and symptom is not Doubt.GARBLED:
                continue
            if symptom is doubt:
                return Finding(False, FAULTS[doubt].detail)
            if symptom or still_thinking:
                return Finding(None, "the control question got no clear answer")
            return Finding(True, "a control question was answered")
    return Finding(None, "the control question failed")
