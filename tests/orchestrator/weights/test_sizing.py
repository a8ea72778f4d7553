"""The GPUs and the window that follow from a model's own files."""

import os

import pytest

from orchestrator.weights.files import Unavailable
from orchestrator.weights.sizing import Cards, cards_here, gpus_for, shape_of, window_on_cpu, window_on_gpus
from tests.orchestrator.weights.hub import LARGE, SMALL, described

SLIDING = described(
    36, 64, 8, 2880, 131_072, head_dim=64, layer_types=["sliding_attention", "full_attention"] * 18
)


@pytest.mark.parametrize(
    ("config", "gb", "cards", "gpus", "window"),
    [
        (SMALL, 16.4, Cards(), 1, 40_960),
        (SMALL, 16.4, Cards(24, 1), 1, 16_384),
        (SMALL, 16.4, Cards(24, 4), 2, 40_960),
        (SMALL, 16.4, Cards(16, 1), 2, 40_960),  # the sweep then says that it needs two
        (SMALL | {"torch_dtype": "float32"}, 128, Cards(80, 1), 1, 40_960),
        ({"text_config": SMALL, "vision_config": LARGE}, 16.4, Cards(), 1, 40_960),
        (LARGE, 141, Cards(), 4, 131_072),
        (LARGE, 141, Cards(80, 2), 2, 16_384),
        (LARGE, 141, Cards(40), 8, 131_072),
        (LARGE | {"max_position_embeddings": 10_000_000}, 141, Cards(), 4, 262_144),
        (described(28, 28, 4, 3584, 32_768), 15.2, Cards(8), 4, 32_768),
        (described(30, 9, 3, 576, 8192), 200, Cards(), 3, 8192),
        (SLIDING, 65, Cards(), 1, 131_072),
        (
            described(27, 16, 16, 2048, 163_840, kv_lora_rank=512, qk_rope_head_dim=64),
            31,
            Cards(),
            1,
            163_840,
        ),
        ({"n_layer": 12, "n_head": 12, "n_embd": 768, "n_positions": 1024}, 0.5, Cards(), 1, 1024),
    ],
)
def test_gpus_and_window(config, gb, cards, gpus, window):
    shape = shape_of(config, gb * 1e9)
    assert (gpus_for(shape, cards), window_on_gpus(shape, gpus, cards)) == (gpus, window)


@pytest.mark.parametrize(
    ("config", "gb", "said"),
    [
        (LARGE, 1000, "do not fit on 8 card"),
        (described(28, 28, 4, 3584, 32_768), 400, "do not fit on 4 card"),
        (SMALL | {"num_attention_heads": "many"}, 1, "gives no num_attention_heads"),
        (SMALL | {"max_position_embeddings": None}, 1, "gives no max_position_embeddings"),
    ],
)
def test_what_cannot_be_worked_out_is_said(config, gb, said):
    with pytest.raises(Unavailable, match=said):
        gpus_for(shape_of(config, gb * 1e9), Cards())


def test_on_a_cpu_the_window_keeps_the_cache_small():
    windows = [window_on_cpu(shape_of(each, 0)) for each in (described(30, 9, 3, 576, 8192), SMALL, LARGE)]
    assert windows == [8192, 4096, 4096]


@pytest.mark.parametrize(("printed", "cards"), [("81559\n40960", Cards(40, 2)), ("[N/A]", None), ("", None)])
def test_the_cards_of_this_machine(tmp_path, monkeypatch, printed, cards):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{printed}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert cards_here() == cards
