"""Which models stand on an axis, and where."""

import pytest

from analysis.positions import axis_of


def axis(*labels, **given):
    return axis_of({label: [label] for label in (*labels, *given)}, given)


def positions(found):
    return {label: place.position for label, place in found.places.items()}


@pytest.mark.parametrize(
    ("name", "numbers", "expected", "title"),
    [
        ("./ckpt/step-{}", ["20", "100", "0"], [20, 100, 0], "training step"),
        ("./qwen2.5-7b/lr-3e-4/checkpoint-{}", ["500", "1000"], [500, 1000], "training step"),
        ("./from-step-9/global_step_{}/actor/hf", ["1", "2"], [1, 2], "training step"),
        ("llamacpp/./ckpt/iter_{}.gguf", ["0000100", "0001000"], [100, 1000], "training step"),
        ("./ckpt/step-{}:Q4_0", ["1.5k", "900"], [1500, 900], "training step"),
        ("EleutherAI/pythia-160m@step{}", ["1000", "143000"], [1000, 143_000], "training step"),
        ("a/OLMo-2-1124-7B@stage1-step{}B", ["150-tokens1", "2000-tokens9"], [150, 2000], "training step"),
        ("./out/epoch-{}", ["1-step-40", "2-step-80"], [40, 80], "training step"),
        ("./out/epoch={}", ["0.5", "2"], [0.5, 2], "epoch"),
        ("a/b@tokens-{}", ["500B", "1T"], [5e11, 1e12], "training tokens"),
        ("HuggingFaceTB/SmolLM2-{}-Instruct", ["135M", "1.7B"], [135e6, 1.7e9], "parameters"),
        ("Qwen/Qwen2.5-{}-Instruct-1M", ["7B", "14B"], [7e9, 14e9], "parameters"),
        ("EleutherAI/pythia-{}@step143000", ["70m", "1.4b"], [70e6, 1.4e9], "parameters"),
        ("qwen3:{}", ["8b", "0.6b"], [8e9, 6e8], "parameters"),
        ("./run-3/{}", ["100", "2000"], [100, 2000], "position"),
        ("./ckpt/sft-{}", ["5", "10"], [5, 10], "position"),
    ],
)
def test_the_number_in_which_names_differ_is_the_position(name, numbers, expected, title):
    labels = [name.format(number) for number in numbers]
    found = axis(*labels)
    assert (positions(found), found.title) == (dict(zip(labels, expected, strict=True)), title)
    assert list(found.series.values()) == [sorted(labels, key=positions(found).get)]


@pytest.mark.parametrize(
    "labels",
    [
        ["sim-01", "sim-02"],
        ["gpt-4", "gpt-5", "claude-haiku-4-5", "claude-haiku-5-5"],
        ["./runs/lr-1e-4", "./runs/lr-1e-5", "./runs/lr-3e-4"],
        ["./runs/p-0.5", "./runs/p-0.25"],
        ["smollm2_1_7b", "smollm2_1_3b"],
        ["a/Mixtral-8x7B", "a/Mixtral-8x22B"],
        ["a/Phi-3-mini-4k", "a/Phi-3-mini-128k"],
        [f"./from-step-{start}/step-{step}" for start in (1, 2) for step in (3, 4)],
    ],
)
def test_no_position_is_guessed(labels):
    assert not axis(*labels).places


def test_two_training_runs_are_two_series_and_so_are_two_sizes():
    for name in ("./{}/step-{}", "a/pythia-{}@step{}"):
        found = axis(*(name.format(run, step) for run in ("1b", "2b") for step in (100, 20, 50)))
        assert list(found.series) == [name.format("1b", "*"), name.format("2b", "*")]
        assert found.neighbours(name.format("2b", 100)) == [name.format("2b", 50), name.format("2b", 20)]


def test_unlike_models_have_their_sizes_and_are_not_joined():
    found = axis("Qwen/Qwen3-8B", "meta/Llama-3-70B", "gpt-5")
    assert positions(found) == {"Qwen/Qwen3-8B": 8e9, "meta/Llama-3-70B": 70e9} and not found.series
    assert found.neighbours("Qwen/Qwen3-8B") == found.neighbours("gpt-5") == []


def test_a_base_models_size_is_not_taken_for_a_step_and_it_joins_once_it_is_given_one():
    steps, base = ["./c/step-5", "./c/step-9"], "a/SmolLM2-135M"
    assert base not in axis(base, *steps).places
    found = axis(*steps, **{base: 0})
    assert (found.series, found.title) == ({"./c/step-*": [base, *steps]}, "training step")
    assert base not in axis(*steps, "./d/step-5", "./d/step-9", **{base: 0}).neighbours(steps[0])


def test_given_positions_are_one_series_and_lose_the_title_of_the_numbers_that_they_replace():
    found = axis("a/b-7B", late=2, early=1)
    assert (found.series, found.title) == ({"models": ["early", "late"]}, "position")
    assert "a/b-7B" not in found.places
    found = axis(**{"./c/step-5": 5e6, "./c/step-9": 9e6})
    assert (list(found.series), found.title) == (["./c/step-*"], "position")
    assert axis(**{"a/b-7B": 7e9, "c/d-1B": 1e9}).title == "parameters"


def test_a_label_that_tells_nothing_gives_way_to_the_weights_name():
    found = axis_of({"small": ["small", "a/b-1B"], "large": ["large", "a/b-9B"]}, {})
    assert positions(found) == {"small": 1e9, "large": 9e9}
    assert not axis_of({"hot": ["hot", "a/b-1B"], "cold": ["cold", "a/b-1B"]}, {}).series
