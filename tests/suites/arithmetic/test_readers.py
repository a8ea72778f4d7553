"""The readers that all suites share."""

import json
import random
from decimal import Decimal

import pytest

from suites.grading.answers import answer_tags, boxes, find_answers, without_reasoning
from suites.grading.looping import LoopWatch, is_looping
from suites.grading.numbers import canonical, read_number


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,234,567.5", "1234567.5"),
        ("1 234", "1234"),
        ("1\\,234", "1234"),
        ("1\u202f234.567\u202f89", "1234.56789"),
        ("−.5", "-0.5"),
        ("+5.", "5"),
        ("1.2E+5", "120000"),
        ("1.2 x 10^-5", "0.000012"),
        ("1.2×10⁻⁵", "0.000012"),
        ("1.2 * 10**(-5)", "0.000012"),
        ("$-1.2 \\cdot 10^{5}$", "-120000"),
        ("-10^3", "-1000"),
        ("1.10 × 10^10", "11000000000"),
        ("-3/4", "-0.75"),
        ("-\\dfrac{3}{4}", "-0.75"),
        ("\\( \\frac{-1{,}000}{8} \\)", "-125"),
        ("\\left(-\\frac{3}{4}\\right)", "-0.75"),
        ("3/4 = 0.75", "0.75"),
        ("**≈ 3.5**", "3.5"),
        ("approximately 3.5 (rounded)", "3.5"),
        ("\n S_{7} = 12 \n", "12"),
        ("S7 = S5 + S6 = 12", "12"),
        ("`0.333...`", "0.333"),
        ("1e400", "1e400"),
    ],
)
def test_a_number_is_read_as_models_write_it(text, value):
    assert read_number(text) == Decimal(value)


@pytest.mark.parametrize(
    "text",
    [
        *("", "S7", "...", "value", "1,2", "1,2345", "0,123", "1 2", "1, 234", "1\n234", "[1, 2]", "5 or 6"),
        *(
            "2 + 3",
            "2^10",
            "1.5/2",
            "1/0",
            "1.2.3",
            "12abc",
            "S6 = 3, S7 = 12",
            "S6 = 3\nS7 = 12",
            "1e" + "9" * 30,
        ),
    ],
)
def test_what_is_no_number(text):
    assert read_number(text) is None


def test_equal_numbers_have_equal_text():
    assert {canonical(Decimal(text)) for text in ("500", "500.00", "5e2")} == {"500"}
    assert {canonical(Decimal(text)) for text in ("0", "-0.0", "0e9")} == {"0"}
    assert canonical(Decimal("10e999999")) == "1e+1000000"


def test_a_tag_runs_from_the_last_opening_before_its_close():
    text = "<answer> a <Answer>b</ANSWER> c</answer> <answer>d"
    [tag] = answer_tags(text)
    assert (tag.value, text[tag.start : tag.end]) == ("b", "<Answer>b</ANSWER>")


def test_boxes_hold_their_braces():
    assert [box.value for box in boxes("} \\boxed{\\frac{1}{2}} \\boxed{a \\boxed{3} \\boxed{4")] == [
        "\\frac{1}{2}",
        "3",
    ]


def test_boxes_count_only_where_no_tag_is_valid():
    assert [each.value for each in find_answers("\\boxed{1} <answer>0</answer>", read_number)] == [0]
    assert [each.value for each in find_answers("\\boxed{1} <answer>S7</answer>", read_number)] == [1]


@pytest.mark.parametrize(
    ("response", "reply"),
    [("a", "a"), ("a</think>b</think>c", "c"), ("a<think>b", "a"), ("<think>a</think>b<think>c", "b")],
)
def test_reasoning_is_split_off(response, reply):
    assert without_reasoning(response) == reply


def noise(length, seed=0):
    return "".join(random.Random(seed).choices("abcdefgh \n", k=length))


@pytest.mark.parametrize("size", [1, 7, 50, 99, 100, 101, 199, 200, 201, 777, 5_000])
def test_the_flag_needs_four_copies_and_200_characters(size):
    block = noise(size)
    enough = max(200, 4 * size)
    assert is_looping("start#" + (block * 200)[:enough])
    assert is_looping((block * 300)[: enough + size // 2])
    assert not is_looping("start#" + (block * 200)[: max(199, 3 * size)])
    assert not is_looping(block * 200 + "the end.")


def test_the_flag_counts_one_answer_20_times():
    assert is_looping("", ["1", "2"] * 20)
    assert not is_looping("", ["1", "2"] * 19)


def stopped_at(text, piece=3):
    watch = LoopWatch()
    return next((end for end in range(0, len(text), piece) if watch(text[end : end + piece])), None)


@pytest.mark.parametrize("size", [1, 73, 700, 3_000])
def test_the_watch_stops_a_loop_soon_after_it_is_plain(size):
    plain_at = 2_000 + max(6_000, 8 * size)
    assert (
        plain_at - 10 <= stopped_at(noise(2_000, seed=1) + noise(size) * (60_000 // size)) <= plain_at * 1.07
    )


@pytest.mark.parametrize(
    "text",
    [
        "".join(
            f"Step {n}: S{n + 2} = S{n + 1} * S2 = 3.1415927 * 1 = 3.1415927\n" * 2 for n in range(1, 96)
        ),
        "3.14159265358979 / 1.0 = 3.14159265358979\n" * 95,
        f"S97 = {10**3999:,}\n<answer>{10**3999:,}</answer>",
        "S4 = 0." + "142857" * 500 + "\nS5 = 0." + "3" * 4_000,
        json.dumps(["a" * 150] * 25) + json.dumps([["a"] * 30] * 25),
        noise(3_000) * 5,
    ],
    ids=["equal values", "unlabelled", "exact integer", "repeating decimals", "states", "checked five times"],
)
def test_the_watch_lets_healthy_text_run(text):
    assert stopped_at(noise(6_000, seed=1) + text) is None
