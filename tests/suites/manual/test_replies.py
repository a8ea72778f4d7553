import pytest

from suites.manual.paths import stated_path
from suites.manual.replies import read_value


@pytest.mark.parametrize(
    "text",
    [
        *(
            "E53.8 or E53.9",
            "E53.8 (or E53.9)",
            "E53.8?",
            "E53.8, maybe",
            "Rejected: E53.8",
            "either E53.8 or I10",
        ),
        *(
            "E53.8 vs. E53.9",
            "E53.8 (ruled out)",
            "Alternative code: E53.8",
            "E53.8 - anemia, or possibly D51.9",
        ),
    ],
)
def test_a_hedged_code_is_not_given(text):
    assert read_value(text, "codes") is None


@pytest.mark.parametrize(
    "text", ["E53.8 - deficiency, with or without anemia", r"\text{E53.8}", "E53.8\nRejected: D51.9"]
)
def test_a_code_is_read_beside_its_description(text):
    assert read_value(text, "codes") == ("E538",)


@pytest.mark.parametrize("text", [r"\text{Not covered}", r"$\textbf{not covered}$", "**Not  covered.**"])
def test_a_label_is_read_less_its_markup(text):
    assert read_value(text, "label") == ("not covered",)


def test_a_label_keeps_the_form_that_stored_items_have():
    assert read_value("Owner’s risk – B", "label") == ("owner’s risk – b",)


@pytest.mark.parametrize(
    "block",
    [
        "| Section | Level | Reading |\n|--|--|--|\n| §1.2 | 14 | 52 |\n| §4.7 | 0 | 9 |",
        "| # | Section | Level after | Before |\n|-|-|-|-|\n| 1 | 1.2 | 14 | 3 |\n| 2 | 4.7 | 0 | 14 |",
        "| Level | Section |\n|-|-|\n| 14 | §1.2 |\n| 0 | §4.7 |",
        "| §1.2 | 14 |\n| §4.7 | 0 |",
        "§1.2: \\boxed{14}\n§4.7: -0-",
    ],
)
def test_a_path_is_read_in_tables_and_boxes(block):
    assert stated_path(f"<path>{block}</path>") == [("§1.2", 14), ("§4.7", 0)]


@pytest.mark.parametrize("level", ["13 or 14", "14 or more", "14?"])
def test_a_hedged_level_is_not_stated(level):
    assert stated_path(f"<path>§1.2: {level}</path>") == []
