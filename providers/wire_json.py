"""Reads and writes JSON with msgspec. Flawed JSON, which some servers send, goes to the standard library."""

import json
from typing import Any, Generic, TypeVar

import msgspec

T = TypeVar("T")
_ENCODER = msgspec.json.Encoder(enc_hook=dict)  # any other Mapping


class MalformedReply(Exception):
    """The body is not what the protocol promises."""


class Decoder(Generic[T]):
    def __init__(self, shape: type[T]) -> None:
        self._shape = shape
        self._strict = msgspec.json.Decoder(shape)

    def decode(self, raw: bytes) -> T:
        try:
            return self._strict.decode(raw)
        except (ValueError, RecursionError):
            return self._decode_leniently(raw)

    def _decode_leniently(self, raw: bytes) -> T:
        """Takes lone surrogates, broken UTF-8, NaN, raw control characters and counts written as 7.0."""
        try:
            loose = json.loads(raw.decode("utf-8-sig", "replace"), strict=False)
            return msgspec.convert(loose, self._shape, strict=False)
        except msgspec.ValidationError as error:
            raise MalformedReply(f"the reply has the wrong shape: {error}") from None
        except (ValueError, RecursionError):
            raise MalformedReply(f"the reply is not JSON: {raw.decode('utf-8', 'replace')}") from None


def encode(value: Any) -> bytes:
    try:
        return _ENCODER.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value, enc_hook=dict)).encode()


def as_object(text: str | bytes) -> dict[str, Any]:
    """The JSON object that the text holds, or an empty one."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
