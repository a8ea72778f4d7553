"""Tells from a server's count of input tokens that it dropped part of the prompt.

The model's tokenizer is not at hand, so the count is set against the fewest tokens that any would need.
"""

import re

from providers.messages import Request

# No window is this small. A lower count is a placeholder, or leaves out the tokens that were cached.
SMALLEST_WINDOW = 200
# No count is suspect unless it gives each token more characters than this.
USUAL_CHARACTERS_PER_TOKEN = 4.2
_MOST_CHARACTERS_PER_TOKEN = 7
# Most tokenizers split at every space, and the best merge some common phrases.
_FEWEST_TOKENS_PER_WORD = 0.6
_MOST_LETTERS_PER_TOKEN = 12
# Ollama keeps a whole window or half of one, give or take a few tokens.
_WINDOW_SLACK = 8
_WORD = re.compile(r"[^\W_]\S*")
_NOT_LETTER = re.compile(r"[\W_]+")
_PIECE = re.compile(r"[^\W\d_]{1,12}|\d{1,3}")


def prompt_length(request: Request) -> int:
    return sum(len(message.content) for message in request.messages)


def fills_window(tokens: int | None, context: int | None) -> bool:
    """A prompt that fills the window leaves no room for a reply, so the server must have dropped some."""
    return bool(tokens and context and tokens >= SMALLEST_WINDOW and abs(tokens - context) <= _WINDOW_SLACK)


def was_cut(request: Request, tokens: int | None, tokens_before: int | None, cut_to: int | None) -> bool:
    """`tokens_before` is the count of the call before, and `cut_to` that of a prompt known to be cut."""
    if tokens is None or tokens < SMALLEST_WINDOW:
        return False
    if tokens == cut_to and _is_window_size(tokens):
        return True
    length = prompt_length(request)
    if length <= tokens * USUAL_CHARACTERS_PER_TOKEN:
        return False
    # A tool's result only adds to a conversation, so its count should not fall.
    shrank = tokens < (tokens_before or 0) and request.messages[-1].role == "tool"
    suspect = shrank or _is_window_size(tokens)
    if not suspect and length <= tokens * _MOST_CHARACTERS_PER_TOKEN:
        return False
    # Templates drop the reasoning of earlier turns, so only what the model was told is counted.
    text = "\n".join(message.content for message in request.messages if message.role != "assistant")
    if suspect and tokens < _PIECE.subn("", text)[1]:
        return True
    words, letters = _WORD.subn("", text)[1], len(_NOT_LETTER.sub("", text))
    return tokens < max(words * _FEWEST_TOKENS_PER_WORD, letters / _MOST_LETTERS_PER_TOKEN)


def _is_window_size(tokens: int) -> bool:
    """Windows are set in multiples of 1,024 or 1,000."""
    return any((tokens + _WINDOW_SLACK) % unit <= 2 * _WINDOW_SLACK for unit in (1024, 1000)) or any(
        abs(tokens - small) <= _WINDOW_SLACK for small in (256, 512)
    )
