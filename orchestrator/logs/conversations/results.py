"""A tool's arguments and result as JSON text, from whatever a log wrapped them in."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

TEXT_PARTS = ("text", "input_text", "output_text")
_MCP_KEYS = {"content", "isError", "is_error", "structuredContent", "structured_content", "_meta", "meta"}
_REFUSAL_KEYS = {"success", "status", "error", "error_message", "message", "reason", "detail", "code"}
# OpenAI's forms have no flag for a failure, so tools and frameworks say it in words.
_ERROR_TEXT = re.compile(
    r"\s*(\w*(error|exception)\s*[:(]|error (executing|invoking|calling|while|in) |an error occurred"
    r"|traceback \(most|<tool_use_error>)",
    re.IGNORECASE,
)
_RETRY_PROMPT = "Fix the errors and try again."  # pydantic-ai puts this after a tool's error
_LONGEST_LITERAL = 100_000


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def loaded(value: Any) -> Any:
    """What a JSON text holds. Anything else stays as it is."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value


def read_result(content: Any) -> tuple[str, bool]:
    """The result without its wrappings, and whether it says that the call failed."""
    value = loaded(content)
    if isinstance(value, dict) and value.keys() <= _MCP_KEYS and _are_parts(value.get("content")):
        text, failed = read_result(value["content"])
        return text, failed or bool(value.get("isError") or value.get("is_error"))
    if _are_parts(parts := value if isinstance(value, list) else [value]):
        texts = [each["text"] for each in parts if each["type"] in TEXT_PARTS]
        return read_result("".join(texts))
    if isinstance(value, str):
        if value is not content and not isinstance(loaded(value), int | float):
            return read_result(value)  # it was encoded twice
        if (literal := _python_literal(value)) is not None:
            return read_result(literal)
        text = content.removesuffix(_RETRY_PROMPT)
        return text.strip(), text != content or bool(_ERROR_TEXT.match(value))
    return as_text(content), isinstance(value, dict) and _states_failure(value)


def _are_parts(value: Any) -> bool:
    """Whether it is a list of content parts, of which some hold text."""
    if not isinstance(value, list) or not all(isinstance(each, dict) and "type" in each for each in value):
        return False
    texts = [each for each in value if each["type"] in TEXT_PARTS]
    return bool(texts) and all(isinstance(each.get("text"), str) for each in texts)


def _states_failure(result: dict[str, Any]) -> bool:
    is_refusal = result.get("success") is False or result.get("status") == "error"
    # A record may have such a field of its own, as a job that is in error has.
    return bool(result.get("error")) or (is_refusal and result.keys() <= _REFUSAL_KEYS)


def _python_literal(text: str) -> Any:
    """Programs often send str(result), with Python's quotes, for a dict or a list."""
    if text.startswith(("{", "[")) and len(text) <= _LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return json.loads(json.dumps(ast.literal_eval(text)))
    return None
