"""Every finish reason that we know, in lower case, by who ended the reply."""

from providers.messages import FINISH_LENGTH, FINISH_LOOP

# The server found the model's output malformed, and said so.
MALFORMED_CALL, MALFORMED_JSON = "malformed_function_call", "malformed_json"
MALFORMED_OUTPUT, BROKE_SCHEMA = "malformed_output", "schema_enforcement_failed"
# The server's parser failed on the model's output. That is the model's mistake only if the parser works.
UNPARSED_CALL = "unparsed_tool_call"
# The model refused in its own words, and the server marked them as a refusal.
DECLINED = "declined"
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
MALFORMED = frozenset(
    {MALFORMED_CALL, MALFORMED_JSON, MALFORMED_OUTPUT, BROKE_SCHEMA, UNPARSED_CALL, "unexpected_tool_call"}
)
# The model ended the reply, reached our cap, or wrote something malformed.
BY_MODEL = frozenset({"stop", "tool_calls", DECLINED, FINISH_LENGTH, FINISH_LOOP}) | MALFORMED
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
        "server_timeout",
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
