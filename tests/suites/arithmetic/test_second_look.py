"""Model-written traces with the habits of reasoning models, where a careless reader blames a right step."""

import pytest

from suites.arithmetic.grading import GradedReply
from suites.base import Generation
from tests.suites.arithmetic.grading_tools import SETTINGS, grade, item_of, procedure_of

# S3 = 83, S4 = S3 * S2 = 2988, S5 = S4 - S3 = 2905, S6 = S5 / S2 = 80.694444
ITEM = item_of(procedure_of("3 * 2", "4 - 3", "5 / 2"), 47, 36)
BEFORE = "Given x = 47, y = 36.\n\nStep 1: S3 = 47 + 36 = 83\n\n"
AFTER = "\n\nStep 3: S5 = 2988 - 83 = 2905\n\nStep 4: S6 = 2905 / 36 ≈ 80.694444\n<answer>80.694444</answer>"
# The same, by a model that takes S4 to be 2888.
AFTER_A_SLIP = "\n\nStep 3: S5 = 2888 - 83 = 2805\n\nStep 4: S6 = 2805 / 36 ≈ 77.92\n<answer>77.92</answer>"

# An @ stands where the step's value goes.
WORKED_STEPS = [
    "Step 2: S4 = S3 * S2. That's 83 * 36. 83 * 30 = 2490, and 83 * 6 = 498. Adding gives @.",
    "Step 2: S4 = S3 * S2. 83 times 36 is @. Check: @ / 36 = 83.",
    "Step 2: S4 = S3 * S2. 83 * 36 = @, and as a check 36 * 80 = 2880.",
    "Step 2: S4 = 83 * 36 ≈ 3000? Let's compute precisely: 2490 + 498 = @. So S4 = @.",
    "Step 2: S4 = 83 * 36 = 2,? Let me see. 80 * 36 = 2880, 3 * 36 = 108, so S4 is @.",
    "Step 2: S4 = 83 * 36 ≈ 2, let's compute 83 * 40 = 3320, minus 332 gives @. Thus S4 = @.",
    "Step 2: S4 = 83 * 36 = let's compute: (80 * 36) + (3 * 36) = 2880 + 108 = @. So S4 = @.",
    "Step 2: S4 = S3 * S2\n83 × 36\n= 83 × (30 + 6)\n= 83 × 30 = 2490\n+ 83 × 6 = 498\nTotal: @\nSo, S4 = @",
    "Step 2: S4 = S3 * S2. Roughly 80 * 40 = 3200. More precisely, it comes to @.",
    "Step 2: S4 = S3 * S2. So S4 is 83 multiplied by 36, which is @.",
    "Step 2: S4 = S3 * S2 = 36 y + 1692 = 1296 + 1692 = @\nS4 = @",
    "Step 2: S4 = 36(x + y). With numbers, S4 = 36 * 83 = @.",
    "**Step 2: S4 = S3 * S2**\n- S4 = 83 × 36\n- S4 = **@**",
    "Step 2: \\( S_4 = 83 \\times 36 = @ \\)",
    "| 2 | `S4 = S3 * S2` | 83 × 36 = **@** |",
    "Step 2: S4 = 83 * 36 = @ (I did 83 * 3 = 249 first)",
    "Step 2: S4 = S3 * S2 = 83 * 36 = 83 * 30 = 2490; plus 83 * 6 = 498; total @.",
    "Step 2: S4 = 83*36 = 80*36 = 2880 plus 3*36 = 108 => @.",
    "Step 2: S4 = S3 * S2.\n\nCompute 83 * 36.\n\n83 * 30 = 2490.\n\n83 * 6 = 498.\n\nSum = @.",
    "Step 2: S4 = S3 * S2. So S4 is about 3000, but let me be exact: 83 * 36 = @.",
    "Step 2: S4 = S3 * S2. Tripling S3 gives 249, and 12 times that is @.",
    "Step 2: S4 = @. Then log10(S4) = 3.475, and half of S4 is 1494.",
    "Step 2: S4 = @. Earlier I thought S4 was 2998, which was wrong.",
    "Step 2: S4 = 83 * 36 = @. Check: 83 * 36 ≈ 3000, fine.",
]


def verdict(response, **generation):
    scores = grade(ITEM, response, **generation)
    return scores["first_error_step"], scores["first_error_type"], scores["reader_unsure"]


@pytest.mark.parametrize("step", WORKED_STEPS)
def test_scratch_work_is_not_blamed_and_hides_no_slip(step):
    assert verdict(BEFORE + step.replace("@", "2988") + AFTER) == (None, None, False)
    assert verdict(BEFORE + step.replace("@", "2888") + AFTER_A_SLIP) == (2, "arithmetic_slip", False)


@pytest.mark.parametrize("step", WORKED_STEPS)
def test_no_cut_of_a_right_trace_is_blamed(step):
    text = BEFORE + step.replace("@", "2,988") + AFTER[:30]
    for end in range(len(BEFORE), len(text)):
        assert verdict(text[:end], finish_reason="length")[1] == "stopped_early", text[:end]


@pytest.mark.parametrize("finish_reason", ["stop", "length"])
@pytest.mark.parametrize(
    "guesses",
    [
        "{name} = 1001\n{name} = {right}\n{name} = 1002",
        "{name} = {right}\n{name} = 1001",
        "{name} = 1001 = {right} = 1002",
        "{name} = 1001 or {right} or 1002",
        "{name} = {right}? {name} = 1001?",
        "{name} = S1 + S2. It is 1002. It is {right}. It is 1001.",
        "{name} = S1 + S2.\n\nIt is 1002.\n\nIt is {right}.\n\nIt is 1001.",
    ],
)
def test_a_right_number_among_guesses_earns_nothing(guesses, finish_reason):
    rights = enumerate([83, 2988, 2905, 80.694444], 3)
    text = "".join(guesses.format(name=f"S{variable}", right=right) + "\n" for variable, right in rights)
    views = GradedReply(ITEM, Generation(text, finish_reason=finish_reason), SETTINGS).step_views()
    assert "ok" not in [view.verdict for view in views]
    assert not grade(ITEM, text, finish_reason=finish_reason)["steps_correct"]


def test_a_revision_that_the_model_goes_on_with_stands_though_it_is_wrong():
    step = "Step 2: S4 = 83 * 36 = 2988. Wait, no. S4 = 2888."
    assert verdict(BEFORE + step + AFTER_A_SLIP) == (2, "arithmetic_slip", False)


@pytest.mark.parametrize(
    ("ending", "blamed"),
    [
        ("\n", True),
        (". ", True),
        ("\n\nStep 3", True),
        (". Wait, let me check.\n\nStep 3: S5 = S4 - S3. That", True),
        (". Wait, that seems low. Let me", False),
        ("\n\n83 * 30 = 2490\n", False),
    ],
)
def test_a_wrong_value_before_the_cap_is_blamed_unless_it_was_being_checked(ending, blamed):
    expected = (2, "arithmetic_slip", False) if blamed else (2, "stopped_early", True)
    assert verdict(f"{BEFORE}Step 2: S4 = 83 * 36 = 2888{ending}", finish_reason="length") == expected


@pytest.mark.parametrize(
    "step",
    [
        "Step 2: S4 = S3 * S2. First 83 * 30 = 2490.\n\nWith the other part I have it.",
        "Step 2: S4 = S3 * S2. Maybe S4 = 3000, or so.",
        "Step 2: S4 = S3 * S2. S4 is undefined at this point.",
    ],
)
def test_an_unclear_step_is_neither_blamed_nor_counted_as_right(step):
    scores = grade(ITEM, BEFORE + step + AFTER)
    assert (scores["first_error_step"], scores["reader_unsure"], scores["steps_correct"]) == (
        None,
        True,
        None,
    )
    view = GradedReply(ITEM, Generation(BEFORE + step + AFTER), SETTINGS).step_views()[1]
    assert (view.instruction, view.verdict) == ("Step 2: S4 = S3 * S2 (the reader is unsure)", "missing")


def test_a_step_that_builds_on_an_unclear_one_is_not_blamed_for_it():
    step = "Step 2: S4 = S3 * S2. First 83 * 30 = 2490.\n\nWith the other part I have it."
    assert verdict(BEFORE + step + AFTER_A_SLIP) == (None, None, True)


def test_a_guess_is_replaced_by_the_real_run():
    guess = "If the product wraps around, S4 = 940, S5 = 857 and S6 = 23.8.\n\nIt does not. S4 = 2988."
    assert verdict(BEFORE + guess + AFTER) == (None, None, False)


TRIAL = "S3 = 3\nS4 = 6\nS5 = 3\nS6 = 1.5\n"
REAL = "S3 = 47 + 36 = 83\nS4 = 2988" + AFTER


@pytest.mark.parametrize(
    "text",
    [
        f"Let me test with x=1, y=2:\n{TRIAL}\nNow for x=47, y=36:\n{REAL}",
        f"For example, take S1 = 1 and S2 = 2.\n{TRIAL}\n{REAL}",
        f"Try\nx = 1\ny = 2\n{TRIAL}\nBack to the task.\nS3 = 83\nS4 = 2988{AFTER}",
        f"Suppose x is 1 and y is 2.\n{TRIAL}\nS3 = 83\nS4 = 2988{AFTER}",
        f"{BEFORE}S4 = 2988\n\nWith x = 1, y = 2 we would have:\n{TRIAL}S7 = 3.5\nOur values, then:{AFTER}",
    ],
)
def test_a_trial_run_is_no_part_of_the_trace(text):
    scores = grade(ITEM, text)
    assert (scores["steps_correct"], scores["extra_steps"], scores["premature_answer"]) == (
        True,
        False,
        False,
    )


def test_a_slip_after_a_trial_run_is_found():
    text = f"Let me test with x=1, y=2:\n{TRIAL}\nNow x=47, y=36:\nS3 = 83\nS4 = 2888{AFTER_A_SLIP}"
    assert verdict(text) == (2, "arithmetic_slip", False)


def test_misread_inputs_are_no_trial():
    assert verdict(f"We have x = 1, y = 2.\n{TRIAL}<answer>1.5</answer>") == (1, "arithmetic_slip", False)


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        ("S5 = S4 / S2 = 5 / 9", "wrong_operand"),
        ("S5 = S4 / S2 = 5 / 9 ≈ 0.5556", "wrong_operand"),
        ("S5 = S4 / S2 = 4 ÷ 9 = 0.7", "wrong_operand"),
        ("S5 = S1 / S3 = 0.4444", "wrong_operand"),
        ("S5 = S4 / S2 = 9 - 4 = 5", "wrong_operand"),
        ("S5 = S4 / S2. That's 4 divided by 9. So S5 is 0.4444.", "wrong_operand"),
        ("S5 = S4 / S2 = 5 / (5/9) = 8", "swapped_operands"),
        ("S5 = S4 / S2 = 0.556 * 5 = 2.5", "wrong_operation"),
        ("S5 = S4 / S2 = 0.556 / 5 = 0.131", "arithmetic_slip"),
        ("S5 = S4 / S2 = 0.655 / 5 = 0.131", "arithmetic_slip"),
    ],
)
def test_operands_that_are_written_out_tell_the_type(step, kind):
    item = item_of(procedure_of("2 / 3", "4 / 2"), 4, 5)
    scores = grade(item, f"S3 = S1 + S2 = 4 + 5 = 9\nS4 = S2 / S3 = 5 / 9\n{step}\n")
    assert (scores["first_error_step"], scores["first_error_type"]) == (3, kind)


@pytest.mark.parametrize(
    ("text", "flagged"),
    [
        ("<answer>83*36^94</answer>", True),
        ("\\boxed{83 \\times 36^{94}}", True),
        ("<answer>S6 = 83 × 35 / 36</answer>", True),
        ("<answer>(x + y) * y^74</answer>", True),
        ("\\boxed{\\frac{115}{43^4}}", True),
        ("<answer>2905/36</answer>", False),
        ("<answer>8.07 × 10^1</answer>", False),
        ("<answer>S5 / S2</answer>", False),
        ("<answer>1, 2</answer>", False),
        ("<answer>1 2</answer>", False),
        ("<answer>83*35/36</answer> <answer>80.694444</answer>", False),
        (f"{BEFORE}S4 = S3 * S2 = 83 * 6^2{AFTER}", True),
        (f"{BEFORE}S4 = S3 * S2 = 83 * 6^2. So S4 = 2988.{AFTER}", False),
        (f"{BEFORE}S4 = 83 * 36 = ?{AFTER}", False),
        (f"{BEFORE}S4 = S3 * S2{AFTER}", False),
    ],
)
def test_an_exact_expression_is_flagged(text, flagged):
    assert grade(ITEM, text)["exact_expression"] is flagged
    views = GradedReply(ITEM, Generation(text), SETTINGS).step_views()
    assert any("(left as" in view.instruction for view in views) is flagged


def test_an_expression_where_the_cap_fell_is_not_flagged():
    assert not grade(ITEM, f"{BEFORE}S4 = 83 * 36. Let me", finish_reason="length")["exact_expression"]
