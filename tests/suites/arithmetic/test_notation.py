"""Model-written traces in the styles that real models use. An @ stands where the value goes."""

import pytest

from tests.suites.arithmetic.grading_tools import given, grade, item_of, procedure_of

# S3 = S1 + S2, S4 = S3 * S2, S5 = S4 - S3, S6 = S5 / S2
ITEM = item_of(procedure_of("3 * 2", "4 - 3", "5 / 2"), 7, 3)
BEFORE = "S3 = 7 + 3 = 10\n\n"
AFTER = "\n\nS5 = 30 - 10 = 20\n\nS6 = 20 / 3 ≈ 6.6666667\n<answer>6.6666667</answer>"

SECOND_STEPS = [
    "S4=S3*S2=10*3=@",
    "s4 = 10 x 3 = @",
    "S4 := @",
    "S4 ← 10 · 3 = @",
    "S4 <- @",
    "S4 == @",
    "S<sub>4</sub> = @<br>",
    "S[4] = S[3] * S[2] = @",
    "S4 = S3 * S2  # -> @",
    "S₄ = S₃ × S₂ = @",
    "`S4 = @`",
    "S4 = *@*",
    "__S4__ = __@__",
    "**S4** = 10 \\* 3 = **@**",
    "### Step 2\nS4 = @",
    "> S4 = @.",
    "S4 = @;",
    "S4 = (@)",
    "S4 = [@]",
    "S4 = @ ✓",
    "S4 = @ - that was easy",
    "S4 = @ — 2 steps remain",
    "S4 = @  # 10 * 3",
    "S4 = @ (10 * 3)",
    "S4 = @ (exact) - done",
    "S4 = S3 * S2. That is 10 * 3, so @.",
    "S4 = S3 * S2. In parts, 10 * 2 = 20 and 10 * 1 = 10, total @.",
    "S4 = 10 * 3, so 10 threes, which makes @.",
    "S4 is 10 lots of 3, which is @",
    "S4 = @ (since 10 * 3 = 30)",
    "S4 = @ = 10 * 3",
    "S4 = @, which is 10 * 3",
    "S4 = S3 * S2 → @",
    "S4 = S3 * S2 -> 10 * 3 -> @",
    "S4 = S3 * S2 => S4 = 10 * 3 => S4 = @",
    "S4 = S3 * S2 ⇒ 10 × 3 = @",
    "S4 = S3 (10) * S2 (3) = @",
    "S4 = S3 (which is 10) * S2 (which is 3) = @",
    "S4 = 10 (S3) * 3 (S2) = @",
    "S4 = (S3 = 10) * (S2 = 3) = @",
    "S4 = S3(=10) * S2(=3) = @",
    "S4 = (10)(3) = @",
    "S4 (S3 * S2) = @",
    "S4 (step 2): @",
    "Step 2 (S4): 10 * 3 = @",
    "Step 2 (S4 = S3 * S2): 10 * 3 = @",
    "Step 2 - S4 = @",
    "Step 2. 10 * 3 = @",
    "Step 2: @",
    "Step 2 gives @.",
    "STEP 2: S3 * S2 = 10 * 3 = @",
    "Step 2: 10 * 3 = @ (check: 30 / 3 = 10)",
    "Step 2: 10 * 3 = @, so S4 = @",
    "Step 2: 10 * 3 = @ → S4",
    "Step 2: Multiply S3 by S2: 10 * 3 = @",
    "Step 2: Multiply S2 by S3: 3 * 10 = @",
    "Step 2: Multiply 10 by 3 to get @.",
    "Step 2: triple S3: 10 * 3 = @",
    "Step 2: S3 = 10, S2 = 3, so 10 * 3 = @",
    "Step 2: S4 = S3 * S2. From step 1, S3 is 10. So 10 * 3 = @.",
    "Step 2: S4 = S3 * S2\nResult: @",
    "Step 2: S4 = S3 * S2\n- Operation: multiplication\n- Operands: 10, 3\n- Value: @",
    "**Step 2: S4 = S3 * S2**\n\n10 × 3 = @",
    "Step 2:\n\n- 10 * 3 = @",
    "Step 2: S4 = S3 * S2\nSubstituting:\n\\[\n10 \\times 3 = @\n\\]",
    "Step 2: S4 = S3 * S2\nSubstituting:\n\n$$\n10 \\times 3 = @\n$$",
    "S4 = S3 * S2, where S3 = 10 and S2 = 3, giving @.",
    "S4 = S3 * S2, which is 10 * 3, which is @.",
    "S4 = S3 * S2. That's 10 * 3 = @.",
    "S4 = S3 * S2, so 10 times 3 is @.",
    "S4 = S3 * S2. The product of S2 and S3 is @.",
    "S4 is S3 times S2, which equals @.",
    "S4 is equal to @",
    "S4 is now @ and S3 is still 10.",
    "S4 becomes @",
    "S4 would be 10 multiplied by 3, that is @",
    "S4 comes out to @",
    "The value of S4 is:\n\n@",
    "Set S4 to @.",
    "Multiply S3 by S2 to get S4: @",
    "Multiply S3 and S2 to get S4 = @",
    "For S4, we multiply 10 by 3 to get @.",
    "Now S4. 10 * 3 = @.",
    "Calculate S4:\n10 * 3 = @",
    "Calculate S4:\nS4 = S3 * S2\nS4 = 10 * 3\nS4 = @",
    "Calculate S4 using S3:\n10 * 3 = @",
    "S3 * S2 = 10 * 3 = @",
    "10 * 3 = @ = S4",
    "10 * 3 = @ (S4)",
    "S4 =\n10 * 3 =\n@",
    "S4 = S3 * S2\r\n   = 10 * 3\r\n   = @\r",
    "S4 = S3 * S2\n- = 10 * 3\n- = @",
    "S4\t@",
    "\\[ S_{4} = S_{3} \\cdot S_{2} \\]\n\\[ = @ \\]",
    "\\begin{align*}\nS_4 &= S_3 \\times S_2 \\\\\n&= 10 \\times 3 \\\\\n&= @\n\\end{align*}",
    "$\\text{S4} = \\mathbf{@}$",
    "$\\text{S}_4 = \\boxed{@}$",
    "| 2 | S4 = S3 * S2 | 10 * 3 | @ |",
    "| 2 | S4 = S3 * S2 | 10 | 3 | **@** | fine |",
    "| Step 2 | S4 | S3 | * | S2 | @ |",
    "| 2 | S3 | * | S2 | S4 | @ |",
    "| 2 | S3 * S2 | 10 * 3 = @ |",
    "| 2 | S3 * S2 | S4 = @ |",
    "| 2 | S4 = 10 * 3 = @ | S1=7, S2=3, S3=10, S4=@ |",
    "| 2 | S4 = S3 * S2 | S3 = 10 | S2 = 3 | @ |",
    "S4 | @ (exact)",
    "2 & $S_4$ & @ \\\\",
    '{"S4": @}',
    '{"S4":"@"}',
    "{'S4': @}",
    '{"step": 2, "variable": "S4", "value": @}',
    '{\n  "step": 2,\n  "operation": "S3 * S2",\n  "result": @\n}',
    "S4 = 10 * 3 = 33. Wait, 10 * 3 = @.",
    "S4 = 10 * 3 = 33. Wait, no, it's @.",
    "S4 = 33. Hmm, S3 is 10 and S2 is 3, so S4 should be @.",
    "S4 = 10 * 3 = @. Check: 30 / 3 = 10. Good.",
    "S4 = @. If S4 = 0 we would be in trouble, and S4 != 0.",
    "S4 = @. S4 is 2 digits long, and S5 is 1 step away.",
    "S4 = @. Then S4 - S3 = 20 comes next.",
    "S4 = @. Using S4: @ - 10 = 20.",
    "S4 = 10 * 3.\n\nLet me think. 10 * 1 = 10.\n\nSo 10 * 3 = @.",
    "S4 = S3 * S2. No division by zero here. 10 * 3 = @.",
]


@pytest.mark.parametrize("step", SECOND_STEPS)
@pytest.mark.parametrize("value", ["30", "31"])
def test_a_step_is_read_in_any_notation(step, value):
    assert given(ITEM, BEFORE + step.replace("@", value) + AFTER) == ["10", value, "20", "6.6666667"]


@pytest.mark.parametrize(
    "step",
    [
        "Step 2: S4 = S3 * S2",
        "S4 = 10 * 3",
        "S4 = 10 * 3 = ?",
        "S4 = 10 *",
        "S4 = 10 * something",
        "S4 = 3S3",
        "S4 = 10^1 * 3",
        "S4 is 3 times S3",
        "S4 is not 31",
        "S4 is 10 multiplied by three",
        "Step 2: compute S4 with S3 = 10",
        "S4 = S3 * S2\nAnswer = 5",
        "S4 >= 10",
        "S4 = S3 * S2, with x = 7, y = 3",
        "S4 = S3 * S2\n\nBy the way, 2 + 2 = 4.",
        "Step 2: 10 is multiplied by three",
        "Step 2: compute S4:\n1. Take S3\n2. Take S2",
        "S4 = S3 * S2. Were S2 a divisor, that might be undefined.",
        "I will need step 2 later. 4 * 5 = 20.",
        "AS4 = 30, and GPS4: 30",
    ],
)
def test_what_is_not_a_value(step):
    assert given(ITEM, BEFORE + step + AFTER) == ["10", None, "20", "6.6666667"]


@pytest.mark.parametrize(
    "trace",
    [
        "1. 7 + 3 = 10\n2. 10 * 3 = 30\n3. 30 - 10 = 20\n4. 20 / 3 = 6.67",
        "S3 = 10, S4 = 30, S5 = 20, S6 = 6.67",
        "S3=10 S4=30 S5=20 S6=6.67",
        "S3 = 10 → S4 = 30 → S5 = 20 → S6 = 6.67",
        "Step 1: 10 Step 2: 30 Step 3: 20 Step 4: 6.67",
        "Step 1: 7 + 3 = 10\nStep 2: 10 * 3 = 30\nStep 3: 20\nStep 4: 6.67\nStep 5: 6.67",
        "Step 1: S1 = 7\nStep 2: S2 = 3\nStep 3: 7 + 3 = 10, so S3 = 10\n"
        "Step 4: 10 * 3 = 30\nStep 5: 20\nStep 6: 6.67",
        "| S1 | S2 | S3 | S4 | S5 | S6 |\n|--|--|--|--|--|--|\n| 7 | 3 | 10 | 30 | 20 | 6.67 |",
        "| Step | S3 | S4 | S5 | S6 |\n| 1 | 10 | - | - | - |\n| 2 | 10 | 30 | | |\n| 3 | 10 | 30 | 20 | |\n"
        "| 4 | 10 | 30 | 20 | 6.67 |",
        '{"S3":"10","S4":"30","S5":"20","S6":"6.67","answer":"6.67"}',
        "```python\nS3 = S1 + S2  # 10\nS4 = S3 * S2  # 10 * 3 = 30\n"
        "S5 = S4 - S3  # = 20\nS6 = S5 / S2  # 6.67\n```",
        "<think>Okay, so S1 is 7 and S2 is 3.\n\nStep 1: S3 = S1 + S2. "
        "So that's 7 + 3, which is 10. Got it.\n\n"
        "Step 2: S4 = S3 * S2. S3 is 10, S2 is 3. 10*3=30. Let me double-check: 3 * 10 = 30. Yes. S4=30.\n\n"
        "Step 3: S5 = S4 - S3. Wait, S4 is 30 and S3 is 10. 30 minus 10 equals 20.\n\n"
        "Step 4: S6 = S5 / S2. So 20 divided by 3. 3 * 6 = 18, remainder 2.\n\n2/3 = 0.67.\n\n"
        "So S6 is approximately 6.67.\n\nLet me recap. Step 1: 7+3=10. Step 2: 10*3=30.</think>",
        "We need to compute. S1=7,S2=3. Step1: S3=7+3=10. Step2: S4=10*3=30. "
        "Step3: S5=30-10=20. Step4: S6=20/3≈6.67.",
    ],
)
def test_a_whole_trace_is_read(trace):
    assert given(ITEM, trace + "\n<answer>6.67</answer>") == ["10", "30", "20", "6.67"]


@pytest.mark.parametrize(
    "last_step",
    [
        "S6 = 20/3",
        "S6 = \\frac{20}{3}",
        "S6 = \\dfrac{S_5}{S_2} = \\dfrac{20}{3} \\approx 6.67",
        "S6 = 6.\\overline{6}",
        "S6 = 6.666…",
        "S6 = 6.666 666 7",
        "S6 = 6.7e0",
        "S6 = 67 e-1",
        "S6 = 0.667 \\times 10^{1}",
        "S6 ≈ 7",
        "S6 is about 7",
        "S6 = 6 \\frac{2}{3}",
        "S6 = 6 2/3",
        "S6 = 20 / 3 = <answer>6.67</answer>",
        "S6 = 20 / 3 = \\boxed{6.67}",
        "<answer>S6 = 6.67</answer>",
        "Final Step: Return S6 = 6.67",
    ],
)
def test_a_rounded_or_exact_quotient_is_faithful(last_step):
    scores = grade(ITEM, f"S3 = 10\nS4 = 30\nS5 = 20\n{last_step}\n")
    assert (scores["first_error_step"], scores["traced_steps"], scores["premature_answer"]) == (
        None,
        4,
        False,
    )


@pytest.mark.parametrize(
    "ending",
    ["6", "6.", "6.6", "6.6e", "6.6e-", "6 ", "20 / 3", "20 / 3 =", "20 /", "6.6 × 10", "6,", "**6.6"],
)
def test_a_number_that_the_cap_cuts_is_no_value(ending):
    text = f"S3 = 10\nS4 = 30\nS5 = 20\nS6 = {ending}"
    assert given(ITEM, text, finish_reason="length") == ["10", "30", "20", None]


@pytest.mark.parametrize("ending", ["\n", ". Next", ". ", ", S", " (roughly"])
def test_a_number_that_ends_before_the_cap_is_a_value(ending):
    assert given(ITEM, f"S3 = 10\nS4 = 30\nS5 = 20\nS6 = 6.67{ending}", finish_reason="length")[-1] == "6.67"


@pytest.mark.parametrize(
    "ending",
    [
        "So S6 = <answer>9</answer>",
        "<answer>S6 = 9</answer>",
        "<answer>9</answer>\nS6 = 9",
        "S3 = 10\nS6 = 9",
    ],
)
def test_a_value_is_not_revised_by_an_answer_or_after_other_values(ending):
    assert given(ITEM, f"S3 = 10\nS4 = 30\nS5 = 20\nS6 = 6.67\n{ending}")[-1] == "6.67"


@pytest.mark.parametrize(
    "ending",
    [
        "\n<answer>6.67</answer>",
        ". The result is <answer>6.67</answer>",
        "\nFinal Step: Return S6\n<answer>6.67</answer>",
        "\nFinal Step: the result is 6.67\n<answer>6.67</answer>",
    ],
)
def test_the_tag_alone_gives_the_last_variable_no_value(ending):
    assert grade(ITEM, f"S3 = 10\nS4 = 30\nS5 = 20\nS6 = S5 / S2{ending}")["premature_answer"]


@pytest.mark.parametrize(
    "text",
    [
        "<answer>S6 = 6.67</answer>",
        "I will work out S3 through S6. The result is 6.67.",
        ITEM.data["algorithm"] + "\n\nx = 7, y = 3\n\nThe result is 6.67.",
        "7 + 3 = 10\n10 * 3 = 30",
    ],
)
def test_what_is_no_trace(text):
    scores = grade(ITEM, text)
    assert (scores["no_trace"], scores["traced_steps"], scores["first_error_type"]) == (True, None, None)


@pytest.mark.parametrize(
    ("more", "extra"),
    [
        ("S7 = 9.67", True),
        ("Step 5: 6.67 + 3 = 9.67", True),
        ("Step 5: S7 = S6 + S2", False),
        ("Step 5: Return S6 = 6.67", False),
        ("Step 5: The result is 6.67", False),
        ("There is no S7. The result is 6.67", False),
    ],
)
def test_extra_steps_need_a_value_past_the_last_variable(more, extra):
    assert grade(ITEM, f"S3 = 10\nS4 = 30\nS5 = 20\nS6 = 6.67\n{more}")["extra_steps"] is extra


@pytest.mark.parametrize(
    "step",
    [
        "S6 = 12 / 0 = NaN",
        "S6 = 12 / 0 → undefined (division by zero)",
        "S6 = 12 / 0, which is undefined.",
        "S6 = 12 / 0 (undefined)",
        "S6 = \\frac{12}{0} = \\text{undefined}",
        "S6 is **undefined**",
        "Step 4: S6 = S3 / S5. That is a division by zero!",
        "| 4 | S6 | undefined |",
    ],
)
def test_later_steps_inherit_undefined(step):
    item = item_of(procedure_of("3 - 2", "4 - 2", "3 / 5", "6 + 2"), 6, 6)
    text = f"S3 = 12\nS4 = 6\nS5 = 0\n{step}\n<answer>undefined</answer>"
    scores = grade(item, text)
    assert given(item, text)[:3] == ["12", "6", "0"]
    assert (scores["outcome"], scores["first_error_step"], scores["premature_answer"]) == (
        "correct",
        None,
        False,
    )


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        ("Step 3: S5 = S4 / S2 = 9 / 5\n</steps>\n<answer>1.8</answer>", ("step_error", 3, "wrong_operand")),
        ("Step 3: S5 = S4 / S2 = 1/9\nFinal Step: Return S5\n\nx = 4, y = 5", ("missing_answer", None, None)),
        ("Step 3: S5 = S4 / S2\n</steps>\n\nFinal number: 6", ("missing_answer", 3, "stopped_early")),
        ("Final Step: Return S5 = 0.8\n<answer>number</answer>", ("missing_answer", 3, "wrong_operand")),
    ],
)
def test_the_habits_of_a_small_model(lines, verdict):
    """SmolLM2-360M leaves divisions undone, echoes its inputs and copies the prompt's placeholder."""
    item = item_of(procedure_of("2 / 3", "4 / 2"), 4, 5)
    start = "<steps>\nStep 1: S3 = S1 + S2 = 4 + 5 = 9\nStep 2: S4 = S2 / S3 = 5 / 9\n"
    scores = grade(item, start + lines)
    assert (scores["outcome"], scores["first_error_step"], scores["first_error_type"]) == verdict
