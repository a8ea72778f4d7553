import pytest

from orchestrator.servers.llamacpp.converter import with_rope_keys

LLAMA_3 = {"rope_type": "llama3", "factor": 32.0, "original_max_position_embeddings": 8192}


@pytest.mark.parametrize(
    ("parameters", "earlier"),
    [
        ({"rope_type": "default", "rope_theta": 5e6}, {"rope_theta": 5e6}),
        (LLAMA_3 | {"rope_theta": 5e5}, {"rope_theta": 5e5, "rope_scaling": LLAMA_3}),
        (
            {"rope_theta": 1e4, "partial_rotary_factor": 0.5},
            {"rope_theta": 1e4, "partial_rotary_factor": 0.5},
        ),
        (
            {"sliding_attention": {"rope_theta": 1e4}, "full_attention": {"rope_theta": 1e6}},
            {"rope_theta": 1e6},
        ),
        (None, {}),
    ],
)
def test_the_rotary_settings_stand_where_the_converter_looks(parameters, earlier):
    config = {"rope_parameters": parameters}
    assert with_rope_keys(config) == config | earlier
    assert with_rope_keys({"text_config": config}) == {"text_config": config | earlier}
