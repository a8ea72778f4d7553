"""A guess at a text's tokens, where the model's tokenizer is not at hand."""

import string

_LETTERS = string.ascii_letters.encode()
_LETTERS_PER_TOKEN = 5


def likely_tokens(text: str | bytes) -> int:
    """On the high side, since many tokenizers give every digit a token."""
    content = text.encode(errors="replace") if isinstance(text, str) else text
    others = len(content.translate(None, _LETTERS))
    return others + (len(content) - others) // _LETTERS_PER_TOKEN
