"""Every finish reason that we know, in lower case, by who ended the reply."""

from providers.messages import FINISH_LENGTH, FINISH_LOOP

# Other servers' words for the reasons that we store.
SYNONYMS = {
    **dict.fromkeys(
        ("complete", "completed", "done", "end", "end_turn", "endoftext", "eos", "eos_token", "finished"),
        "stop",
    ),
    **dict.fromkeys(("normal", "stop_sequence", "stop_word", "stopped", "success"), "stop"),
    **dict.fromkeys(("function_call", "tool_call", "tool_use"), "tool_calls"),
    **dict.fromkeys(("max_output_tokens", "max_tokens", "model_length"), FINISH_LENGTH),
    "model_context_window_exceeded": FINISH_LENGTH,
    "repetition": FINISH_LOOP,
}
# The model ended the reply, or reached our cap. Gemini names two mistakes that a model can make in a call.
BY_MODEL = frozenset(
    {"stop", "tool_calls", FINISH_LENGTH, FINISH_LOOP, "malformed_function_call", "unexpected_tool_call"}
)
# The server failed, and another try may succeed.
ABORTED = frozenset(
    {
        "abort",
        "aborted",
        "cancelled",
        "error",
        "insufficient_system_resource",
        "load",
        "malformed_response",
        "network_error",
        "other",
        "schema_enforcement_failed",
        "timeout",
        "unload",
    }
)
FILTERED = frozenset(
    {
        "blocklist",
        "content_filter",
        "content_filtered",
        "escalation",
        "guardrail_intervened",
        "language",
        "model_armor",
        "prohibited_content",
        "recitation",
        "refusal",
        "safety",
        "sensitive",
        "spii",
    }
)
# A limit of the server's own ended the reply, before our cap did.
UNFINISHED = frozenset(
    {
        "continuation",
        "max_messages",
        "pause_turn",
        "reasoning_deadline_exceeded",
        "steered",
        "too_many_tool_calls",
    }
)
ACCOUNT_DISABLED = frozenset({"pup_limited_disabled"})
# The server lost the signed reasoning that must be replayed with a tool's result.
SIGNATURE_LOST = frozenset({"missing_thought_signature"})
