"""Makes a server's text fit to store and show: free of our secrets, and valid Unicode."""

import json
import re
from typing import Any
from urllib.parse import quote

from providers.endpoint import Endpoint
from providers.messages import Reply, ToolCall

REDACTED = "[redacted]"
# A shorter secret, such as the key "ollama", may be an ordinary word in a reply.
_DISTINCTIVE_LENGTH = 12
_MESSAGE_LENGTH = 300
_SECRET_PARAMETER = re.compile(r"key|token|secret|sig|code|pass|auth", re.IGNORECASE)


class Scrubber:
    def __init__(self, endpoint: Endpoint) -> None:
        self._secrets: list[str] = []
        self._distinctive: list[str] = []
        self.add(endpoint.api_key)
        for value in endpoint.headers.values():
            self.add(value)
            if value.lower().startswith(("bearer ", "basic ", "token ")):
                self.add(value.partition(" ")[2])
        for name, value in endpoint.query.items():
            if _SECRET_PARAMETER.search(name):
                self.add(value)

    def add(self, secret: str | None) -> None:
        if secret := (secret or "").strip():
            escaped = json.dumps(secret)[1:-1]
            spellings = {secret, escaped, escaped.replace("/", "\\/"), quote(secret), quote(secret, safe="")}
            self._secrets = sorted({*self._secrets, *spellings}, key=len, reverse=True)
            self._distinctive = [each for each in self._secrets if len(each) >= _DISTINCTIVE_LENGTH]

    def line(self, message: str) -> str:
        """One short line. It is cut last, since a cut secret would no longer be found."""
        message = self._text(message)
        for secret in self._secrets[len(self._distinctive) :]:
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", REDACTED, message)
        message = " ".join(message.split(maxsplit=_MESSAGE_LENGTH))
        if len(message) > _MESSAGE_LENGTH:
            message = message[: _MESSAGE_LENGTH - 3] + "..."
        return "".join(char if char.isprintable() else "?" for char in message)

    def reply(self, reply: Reply) -> Reply:
        clean = self._text
        reply.text = clean(reply.text)
        reply.finish_reason = clean(reply.finish_reason)
        reply.reasoning = reply.reasoning and clean(reply.reasoning)
        reply.served_model = reply.served_model and clean(reply.served_model)
        reply.fingerprint = reply.fingerprint and clean(reply.fingerprint)
        if reply.tool_calls:
            reply.tool_calls = tuple(
                ToolCall(clean(call.id), clean(call.name), clean(call.arguments)) for call in reply.tool_calls
            )
            reply.native = self._json(reply.native)
        return reply

    def _text(self, text: str) -> str:
        if not text.isascii():
            # Joins the halves of a pair that two events split, and replaces any half left alone.
            text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        for secret in self._distinctive:
            text = text.replace(secret, REDACTED)
        return text

    def _json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._text(key): self._json(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._json(each) for each in value]
        return self._text(value) if isinstance(value, str) else value
