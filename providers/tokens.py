"""A guess at a text's tokens, where the model's tokenizer is not at hand."""

import string

_LETTERS = string.ascii_letters.encode()
_LETTERS_PER_TOKEN = 5


def likely_tokens(text: str | bytes) -> int:
    """On the high side, since many tokenizers give every digit a token."""
    content = text.encode(errors="replace") if isinstance(text, str) else text
    return tokens_for(len(content), letters_in(content))


def letters_in(content: bytes) -> int:
    return len(content) - len(content.translate(None, _LETTERS))


def tokens_for(size: int, letters: int) -> int:
    """The likely tokens of `size` bytes, of which so many are letters."""
    return size - letters + letters // _LETTERS_PER_TOKEN
