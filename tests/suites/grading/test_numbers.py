"""One reader of numbers serves every suite, so each spelling is tried as the answer in each."""

import json
from decimal import Decimal

import pytest

from suites.base import Generation, Item
from suites.grading.numbers import read_number
from suites.manual import grading as manual
from suites.procbench import grading as procbench
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite
from tests.suites.arithmetic.grading_tools import grade, item_of, procedure_of


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """Whether each suite takes the text for a whole number, in a tag and in JSON."""
    path = tmp_path_factory.mktemp("numbers") / "one.yaml"
    values = (0, 72, 1200, -1200, 120000)
    steps = "steps: [{name: payout, instruction: Pay it., value: due}]"
    path.write_text(f"name: one\ninputs: {{due: number}}\ncases: {[{'due': n} for n in values]}\n{steps}")
    workflow = WorkflowSuite(WorkflowSettings(path=path))
    cases = {json.loads(item.data["inputs"])["due"]: item for item in workflow.items()}

    def judge(text, value):
        tag = Generation(f"<answer>{text}</answer>")
        case = Item("m", "0", 1, 0, {}, {"answer": [str(value)], "answer_type": "number", "sections": []})
        states = Item("copy", "0", 1, 0, {}, {"question": "", "states": [value]})
        return {
            "arithmetic": grade(item_of(procedure_of(), value - 1, 1), tag.response)["final_correct"],
            "workflow": workflow.grade(cases[value], tag)["final_correct"],
            "json": workflow.grade(cases[value], Generation(json.dumps({"payout": text})))["final_correct"],
            "manual": manual.grade(case, tag)["exact_match"],
            "procbench": procbench.grade(states, Generation(json.dumps({"final": text})))["final_match"],
        }

    return judge


SPELLINGS = {
    1200: [
        *(r"1200 \text{ dollars}", r"\$1{,}200", r"1200~\text{USD}", r"1200\,\mathrm{kg}", r"\fbox{1200}"),
        *(r"\framebox{$1200$}", r"\mbox{1200 euros}", r"\textcolor{red}{1200}", r"\boxed{\text{\$1,200.00}}"),
        *(
            "USD 1,200",
            "US$1,200",
            "1,200 USD",
            "1200€",
            "£1,200.00",
            "1.200,00 €",
            "1'200",
            "1200.-",
            "1200kg",
        ),
        *("1200 pallets", "1200 business days", "$1,200 per month", "1200 (dollars)", "１２００", "١٢٠٠"),
        *("<b>1200</b>", "1&nbsp;200", "Final answer: 1200", "The answer is 1,200.", "**1200** points"),
        *("<|begin_of_box|>1200<|end_of_box|>", "1200.4 ≈ 1200", "1100 + 100 = 1200"),
    ],
    -1200: ["-$1,200", "$-1,200", "−1200 dollars", "&minus;1200", "EUR -1200"],
    0: ["-0-", "$-0-", "zero", "Nil", "0.00 €", "-0"],
    72: ["seventy-two", r"72^\circ", "72 °F", "72 years old"],
    120000: ["1,20,000", "₹1,20,000", "Rs. 1,20,000", "120_000"],
}
NOT_1200 = [
    *(
        "1200 or more",
        "1200 or less",
        "1200 or so",
        "1200 and up",
        "1200 at most",
        "1200 max",
        "1200+",
        "1200?",
    ),
    *("at least 1200", "up to 1200", "> 1200", ">= 1200", "≤ 1200", "not 1200", "1200 maybe", "1200 perhaps"),
    *("1200 upwards", "1200 tops", "1200 plus tax", "1200 ± 50", "1200 (or 1300)", "1200 (approx, or more)"),
    *(
        "1100 or 1200",
        "1100-1200",
        "1100 to 1200",
        "1100~1200",
        "1100, 1200",
        "[1200]",
        "1100/1200",
        "3:1200",
    ),
    *(
        "1100 or x = 1200",
        "1100 ≈ 1200",
        "1100 = 1200",
        "1100 or 1000 + 200 = 1200",
        "1200 (k)",
        "rejected_option = 1200",
        "alternative: 1200",
        "at least ≈ 1200",
        "~~1200~~",
    ),
    *("1200 bn", "1200 k", "1200K", "1200M", "1200 m", "$1200 MM", "1200 mn", "1200 lakh", "1200 crores"),
    *("1200 thousand", "1200 Million", "1200 trillion", "1200 hundred", "1200 dozen", "1200 hundredths"),
    *("1200 million dollars", r"1200 \text{ billion}", "1200 (in thousands)", "1200 grand", "1200 cents"),
    *("1200%", r"1200\%", "1200 percent", "1200 per cent", "1200 bps", "1200 squared", "1200 negative"),
    *("(1,200)", "1200 CR", "1.200", "12,00", "1200 times", "1200 less"),
]


@pytest.mark.parametrize(("value", "text"), [(n, each) for n, texts in SPELLINGS.items() for each in texts])
def test_a_number_is_read_as_it_is_written_in_every_suite(verdicts, value, text):
    assert [suite for suite, right in verdicts(text, value).items() if not right] == []


@pytest.mark.parametrize("text", NOT_1200)
def test_a_hedged_listed_or_scaled_number_is_wrong_in_every_suite(verdicts, text):
    assert [suite for suite, right in verdicts(text, 1200).items() if right] == []


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("12%", "the discount in percent"),
        ("12 per cent", "tax_rate"),
        ("12 cents", "Give the fee in cents."),
        ("12 m", "the depth in metres"),
        ("12k", "sales in thousands"),
    ],
)
def test_a_scale_is_a_unit_only_where_the_question_is_put_in_it(text, question):
    assert (read_number(text, question), read_number(text, "the payout")) == (12, None)


@pytest.mark.parametrize("text", ["1 1/2", "1½", r"1\frac{1}{2}", "3/2 hours"])
def test_mixed_numbers(text):
    assert read_number(text) == Decimal("1.5")


@pytest.mark.parametrize(
    "unit", ["1 ", "a ", "(", "1a", "usd ", "&", "= 1", "or ", "\\text{", "1,00", "%", " "]
)
def test_a_long_text_is_no_number(unit):
    assert read_number(f"1 {unit * (100_000 // len(unit))}!") is None
