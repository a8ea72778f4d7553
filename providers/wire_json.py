"""Reads and writes JSON with msgspec. Flawed JSON, which some servers send, goes to the standard library."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

T = TypeVar("T")
NOT_JSON = "not JSON"
_ENCODER = msgspec.json.Encoder(enc_hook=dict)  # any other Mapping
_decoder: Callable[[type], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


class MalformedReply(Exception):
    """The body is not what the protocol promises.

    `shape` names the flaw where the body arrived whole, so that the same flaw can be known again.
    """

    def __init__(self, message: str, shape: str | None = None) -> None:
        super().__init__(message)
        self.shape = shape

    @classmethod
    def lacking(cls, part: str, body: bytes) -> "MalformedReply":
        return cls(f"the reply holds no {part}: {body.decode(errors='replace')}", f"no {part}")


def decode(raw: bytes, shape: type[T]) -> T:
    try:
        return cast(T, _decoder(shape).decode(raw))
    except (ValueError, RecursionError):
        return _decode_leniently(raw, shape)


def _decode_leniently(raw: bytes, shape: type[T]) -> T:
    """Takes lone surrogates, broken UTF-8, NaN, raw control characters and counts written as 7.0."""
    try:
        loose = json.loads(raw.decode("utf-8-sig", "replace"), strict=False)
        return msgspec.convert(loose, shape, strict=False)
    except msgspec.ValidationError as error:
        flaw = re.sub(r"\d+", "", str(error))  # the same flaw may be in any event of a stream
        raise MalformedReply(f"the reply has the wrong shape: {error}", flaw) from None
    except (ValueError, RecursionError):
        text = raw.decode("utf-8", "replace")
        maybe_cut = text.lstrip()[:1] in ("", "{", "[")
        raise MalformedReply(f"the reply is not JSON: {text}", None if maybe_cut else NOT_JSON) from None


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
