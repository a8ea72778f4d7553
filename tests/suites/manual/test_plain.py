import pytest

from suites.manual.readers.loading import load_manual

TEXT = """\
Harbour manual

1. Fees
    1.1 Vessels
    1.2 Late payment
2. Waivers

1. Fees

1.1 Vessels
The fee is 2*3*4 pounds a tonne, and is waived for every kind of vessel that is named in
2.1 Charities, or that weighs under
1.5 tonnes. Pay in this order:
1. Berth
2. Pilot
3. Tug

1.2 Late payment
Add 5 for each week, as <the master> decides.

2. Waivers
2.1 A charity pays nothing at all, provided that it has applied in writing
before the vessel arrives.
2.2 Lifeboats pay nothing.

3. Appeals
Write to the board.
"""


def load(folder, text, name="m.txt"):
    (folder / name).write_text(text, encoding="utf-8")
    return load_manual(folder / name)


def test_numbered_lines_are_sections_but_lists_quantities_and_contents_are_not(tmp_path):
    manual = load(tmp_path, TEXT)
    assert [(each.heading, each.parent) for each in manual.sections.values()] == [
        ("[Preface]", None),
        ("[1] Fees", None),
        ("[1.1] Vessels", "1"),
        ("[1.2] Late payment", "1"),
        ("[2] Waivers", None),
        ("[2.1]", "2"),
        ("[2.2]", "2"),
        ("[3] Appeals", None),
    ]
    assert manual.find("1.1").text == TEXT[TEXT.index("The fee") : TEXT.index("\n\n1.2")]
    assert manual.find("2.2").text == "2.2 Lifeboats pay nothing."


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("1. Fees\n1.1 Pay ten.\n1.2 Pay now.\n2. Fines\n2.1 Pay more.", ["1", "1.1", "1.2", "2", "2.1"]),
        ("1. Fees\nPay.\n\n2. Fines\nPay more.", ["1", "2"]),
        ("1. Fees\n-------\nPay.\n\n2. Fines\n--------\nPay more.", ["1", "2"]),
        ("Section 1. Fees\nPay.\nSection 2. Fines\nPay more.", ["1", "2"]),
        ("ARTICLE I\nPay.\nARTICLE II\nPay more.", ["Article I", "Article II"]),
        (
            "§2B1.1. Theft\nSix.\n§2B1.10. Fraud\nSeven.\n§2C1.1. Bribes\nTen.",
            ["§2B1.1", "§2B1.10", "§2C1.1"],
        ),
        (
            "Part A\n1.1 Fees\nPay.\n1.2 Tolls\nPay.\nPart B\n1.1 Fines\nPay more.",
            ["Part A", "1.1", "1.2", "Part B", "Part B/1.1"],
        ),
        ("# Fees\n1.1 Pay.\n1.2 Now.\n# Fines\n2.1 Pay more.", ["Fees", "Fines"]),
    ],
)
def test_ways_of_numbering(tmp_path, text, ids):
    assert list(load(tmp_path, text).sections) == ids


def test_a_citation_that_starts_a_line_does_not_take_the_next_heading(tmp_path):
    manual = load(tmp_path, "1.1 Fees\nPay, unless waived:\n1.2 (Waivers) says how.\n\n1.2 Waivers\nAsk.")
    assert manual.find("1.2").text == "Ask."


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.md", "# Manual\n1.1 Fees\n\nPay.\n\n1.2 Fines\n\nPay more."),
        ("m.html", "<h1>Manual</h1><p><b>1.1 Fees</b><p>Pay.<p><b>1.2 Fines</b><p>Pay more."),
    ],
)
def test_markup_with_only_a_title_is_divided_at_its_numbers(tmp_path, name, text):
    found = [(each.heading, each.text) for each in load(tmp_path, text, name).sections.values()]
    assert found == [("[Manual]", ""), ("[1.1] Fees", "Pay."), ("[1.2] Fines", "Pay more.")]
