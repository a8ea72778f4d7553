"""Removes secrets from whatever is stored or shown."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from providers.messages import Reply, ToolCall, valid_unicode

_LINE_LENGTH = 300


class Scrubber:
    """Replaces each secret with `mask`, also where it is escaped for JSON or a URL.

    A secret shorter than `min_length`, such as the key "ollama", may be an ordinary word. Only `error_line`
    removes those.
    """

    def __init__(
        self, secrets: Iterable[str | None] = (), mask: str = "[redacted]", min_length: int = 12
    ) -> None:
        self._mask, self._min_length = mask, min_length
        self._long: list[str] = []
        self._short: list[str] = []
        self.add(*secrets)

    def add(self, *secrets: str | None) -> None:
        for secret in filter(None, ((each or "").strip() for each in secrets)):
            escaped = json.dumps(secret)[1:-1]
            spellings = {secret, escaped, escaped.replace("/", "\\/")}
            spellings |= {quote(secret, safe, errors="surrogateescape") for safe in ("/", "")}
            # Longest first, since one secret may contain another.
            known = sorted({*self._long, *self._short, *spellings}, key=len, reverse=True)
            self._long = [each for each in known if len(each) >= self._min_length]
            self._short = known[len(self._long) :]

    def __call__(self, text: str) -> str:
        """The text without secrets, and as valid Unicode."""
        text = valid_unicode(text)
        for secret in self._long:
            text = text.replace(secret, self._mask)
        return text

    def tree(self, value: Any) -> Any:
        """A copy of JSON-like data with every string scrubbed."""
        if isinstance(value, dict):
            return {self(str(key)): self.tree(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.tree(each) for each in value]
        return self(value) if isinstance(value, str) else value

    def error_line(self, message: str) -> str:
        """One short, printable line. It is shortened last, since half a secret would not be found."""
        message = self(message)
        for secret in self._short:
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", self._mask, message)
        message = " ".join(message.split(maxsplit=_LINE_LENGTH))
        if len(message) > _LINE_LENGTH:
            message = message[: _LINE_LENGTH - 3] + "..."
        return "".join(char if char.isprintable() else "?" for char in message)

    def error(self, failure: Exception) -> Exception:
        """The failure with a scrubbed message. Raise it outside `except`, so no traceback shows its cause."""
        failure.args, failure.__context__ = (self.error_line(str(failure)),), None
        failure.__suppress_context__ = True
        return failure

    def reply(self, reply: Reply) -> Reply:
        reply.text = self(reply.text)
        reply.finish_reason = self(reply.finish_reason)
        reply.reasoning = reply.reasoning and self(reply.reasoning)
        reply.served_model = reply.served_model and self(reply.served_model)
        reply.fingerprint = reply.fingerprint and self(reply.fingerprint)
        reply.finish_detail = reply.finish_detail and self.error_line(reply.finish_detail)
        reply.matched_stop = reply.matched_stop and self(reply.matched_stop)
        if reply.tool_calls:
            reply.tool_calls = tuple(
                ToolCall(self(call.id), self(call.name), self(call.arguments)) for call in reply.tool_calls
            )
        if reply.native is not None:
            reply.native = self.tree(reply.native)
        return reply
