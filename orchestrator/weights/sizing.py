"""Works out the GPUs and the window that weights can be served with."""

import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestrator.weights.files import Unavailable

GIB = 2**30
ASSUMED_CARD_GIB = 80
# What vLLM takes of a card by default, and what of that goes to activations and CUDA graphs.
_USED_SHARE, _OVERHEAD = 0.9, 2.5 * GIB
_LARGEST_NODE = 8
# A server with room for only one long reply would write them one at a time.
_LONG_REPLY, _REPLIES = 32_768, 4
_SHORTEST_WINDOW = 4096
_CPU_CACHE = 4 * GIB


@dataclass(frozen=True)
class Cards:
    gib: float = ASSUMED_CARD_GIB
    count: int = _LARGEST_NODE


@dataclass(frozen=True)
class Shape:
    """What of a model decides the memory that it takes."""

    weight_bytes: float
    window: int
    heads: int
    cache_heads: int  # among which its cache of keys and values can be divided
    cache_bytes: int  # for each token

    def room(self, gpus: int, cards: Cards) -> int:
        """How many tokens fit in the memory that the weights leave."""
        free = cards.gib * GIB * _USED_SHARE - _OVERHEAD - self.weight_bytes / gpus
        return int(free * min(gpus, self.cache_heads) / self.cache_bytes)

    def divides_among(self, gpus: int) -> bool:
        return self.heads % gpus == 0 and (self.cache_heads % gpus == 0 or gpus % self.cache_heads == 0)


def shape_of(config: Mapping[str, Any], weight_bytes: int, window: int | None = None) -> Shape:
    """Reads a config.json. `window` takes the place of the model's own."""
    nested = (config.get(name) for name in ("text_config", "llm_config"))
    config = {**config, **next((each for each in nested if isinstance(each, dict)), {})}

    def number(*names: str, default: int | None = None) -> int:
        values = (config.get(name) for name in names)
        if found := next((each for each in values if isinstance(each, int) and each > 0), default):
            return found
        raise Unavailable(f"its config.json gives no {names[0]}")

    heads = number("num_attention_heads", "n_head", "n_heads")
    layers = number("num_hidden_layers", "n_layer", "n_layers", "num_layers")
    # Layers with a sliding window or a recurrent state keep little or nothing for each further token.
    kinds = config.get("layer_types") or config.get("hybrid_override_pattern") or ()
    layers = sum(kind in ("full_attention", "attention", "*") for kind in kinds) or layers
    if config.get("kv_lora_rank"):
        cache_heads, width = 1, number("kv_lora_rank") + number("qk_rope_head_dim")
    else:
        cache_heads = number("num_key_value_heads", "n_kv_heads", default=heads)
        head = (
            number("head_dim") if config.get("head_dim") else number("hidden_size", "n_embd", "dim") // heads
        )
        width = 2 * cache_heads * max(head, 1)
    # Servers load 32-bit weights in 16 bits.
    is_wide = "float32" in (config.get("dtype"), config.get("torch_dtype"))
    halved = is_wide and not config.get("quantization_config")
    window = window or number("max_position_embeddings", "n_positions", "seq_length", "max_seq_len")
    return Shape(weight_bytes / 2 if halved else weight_bytes, window, heads, cache_heads, 2 * layers * width)


def gpus_for(shape: Shape, cards: Cards, shortest_window: int | None = None) -> int:
    """The fewest GPUs with room for several long replies, or else the most that a node has."""
    needed = shortest_window or min(shape.window, _SHORTEST_WINDOW)
    ample = max(needed, _REPLIES * min(shape.window, _LONG_REPLY))
    sizes = [each for each in range(1, max(cards.count, _LARGEST_NODE) + 1) if shape.divides_among(each)]
    fitting = [each for each in sizes if shape.room(each, cards) >= needed]
    if not fitting:
        raise Unavailable(
            f"its {shape.weight_bytes / 1e9:.0f} GB of weights and a window of {needed:,} do not fit on "
            f"{sizes[-1]} card(s) of {cards.gib:g} GB, the most of one node that its heads divide among"
        )
    # Other sizes often fail to divide its other layers.
    fitting = [each for each in fitting if each.bit_count() == 1] or fitting
    at_hand = [each for each in fitting if each <= cards.count] or fitting[:1]
    return next((each for each in at_hand if shape.room(each, cards) >= ample), at_hand[-1])


def window_on_gpus(shape: Shape, gpus: int, cards: Cards) -> int:
    room = shape.room(gpus, cards)
    # Given fewer GPUs than it seems to need, it may be quantized as it loads.
    return _within(shape.window, room if room > 0 else _LONG_REPLY)


def window_on_cpu(shape: Shape) -> int:
    return _within(shape.window, _CPU_CACHE // (_REPLIES * shape.cache_bytes))


def cards_here() -> Cards | None:
    """This machine's NVIDIA GPUs, each taken to be as small as the smallest."""
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        printed = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
        mib = [int(line) for line in printed.split()]
        return Cards(round(min(mib) / 1024, 1), len(mib))
    return None


def _within(window: int, room: int) -> int:
    """The window, or else a power of two, so that cards which differ slightly give the same."""
    return window if window <= room else min(window, 1 << (max(room, _SHORTEST_WINDOW).bit_length() - 1))
