import pytest
from PIL import Image
from pypdf.annotations import Link
from pypdf.generic import Fit

from suites.errors import InputError
from suites.manual.readers.loading import inspect_manual, load_manual
from tests.suites.manual.writers import pdf, set_from

BODY, BOLD, LARGE = ("Helvetica", 10), ("Helvetica-Bold", 10), ("Helvetica-Bold", 18)
PAGES = [
    [
        (LARGE, "Chapter One: Fees"),
        (BOLD, "1.1 Fees for vessels"),
        (BOLD, "of every kind"),
        (BODY, "The fee is 10, unless section 2.1 waives it, or the master asks for more time to pay."),
    ],
    [
        (BODY, "1.2 tonnes is the least that is charged for."),
        (BOLD, "1.2 Late payment"),
        (BODY, "Add 5, but see the waiver."),
    ],
    [(LARGE, "Chapter Two: Waivers"), (BOLD, "2.1 Charities"), (BODY, "A charity pays nothing at all.")],
]


def height(line):
    return 700 - 120 * line


def written(pages):
    def placed(number, lines):
        body = [(style, text, height(at)) for at, (style, text) in enumerate(lines)]
        return [(BODY, "Harbour manual", 760), *body, (BODY, f"Page {number}", 30)] if lines else []

    return pdf([placed(number, lines) for number, lines in enumerate(pages, 1)])


def load(writer, folder):
    writer.write(folder / "manual.pdf")
    return load_manual(folder / "manual.pdf")


@pytest.mark.parametrize("bookmarks", [False, True])
def test_sections_run_across_pages_without_the_running_heads(tmp_path, bookmarks):
    writer = written([[(BODY, text) for _, text in page] for page in PAGES] if bookmarks else PAGES)
    if bookmarks:
        fees = writer.add_outline_item(title="Fees", page_number=0)
        writer.add_outline_item(title="Fees for vessels of every kind", page_number=0, parent=fees)
        writer.add_outline_item(title="1.2 Late payment", page_number=1, parent=fees)
        waivers = writer.add_outline_item(title="Chapter Two: Waivers", page_number=2)
        writer.add_outline_item(title="Charities", page_number=2, parent=waivers)
    link = Link(
        rect=(150, height(2) - 2, 200, height(2) + 10), target_page_index=2, fit=Fit.xyz(0, height(1) + 12)
    )
    writer.add_annotation(1, link)
    manual = load(writer, tmp_path)
    assert [(each.heading, each.parent, each.references) for each in manual.sections.values()] == [
        ("[Chapter 1] Fees", None, ()),
        ("[1.1] Fees for vessels of every kind", "Chapter 1", ("2.1",)),
        ("[1.2] Late payment", "Chapter 1", ("2.1",)),
        ("[Chapter 2] Waivers", None, ()),
        ("[2.1] Charities", "Chapter 2", ()),
    ]
    assert manual.find("1.1").text == f"{PAGES[0][3][1]}\n{PAGES[1][0][1]}"


def test_with_no_headings_each_page_is_a_section(tmp_path):
    manual = load(written([[(BODY, f"Rule of the {word}.")] for word in ("sea", "air", "land")]), tmp_path)
    assert [(each.id, each.text) for each in manual.sections.values()][1] == ("Page 2", "Rule of the air.")
    assert "each page is a section" in inspect_manual(tmp_path / "manual.pdf").warnings[0]


WORDS = ("sea", "air", "land", "river", "road", "rail")


def rule(word):
    return [
        f"A carrier by {word} pays the fee of the {order} schedule, unless it is exempt." for order in WORDS
    ]


def commentary(word):
    return [
        f"The fee by {word} was set after the {order} inquiry, which heard the carriers." for order in WORDS
    ] * 2


@pytest.mark.parametrize("heading", [("Helvetica-Bold", 11.5), ("Helvetica", 11.5), ("Helvetica-Bold", 14)])
def test_rules_in_larger_type_than_their_commentary_are_text(tmp_path, heading):
    pages = [
        [
            (heading, f"2.{number} Fees by {word}"),
            *((("Helvetica", 11.5), line) for line in rule(word)),
            *((BODY, line) for line in commentary(word)),
        ]
        for number, word in enumerate(WORDS, 1)
    ]
    manual = load(pdf([set_from(700, lines) for lines in pages]), tmp_path)
    assert [(each.heading, each.text) for each in manual.sections.values()] == [
        (f"[2.{number}] Fees by {word}", "\n".join(rule(word) + commentary(word)))
        for number, word in enumerate(WORDS, 1)
    ]


@pytest.mark.parametrize("top", [760, 715])
@pytest.mark.parametrize("style", [("Helvetica", 13), ("Helvetica-Bold", 13), ("Helvetica-Bold", 22)])
@pytest.mark.parametrize(
    "head", ["2.{number}", "Harbour manual 2.{number}", "Fees by {word}", "Harbour manual"]
)
def test_a_large_running_head_is_dropped(tmp_path, head, style, top):
    pages = []
    for number, word in enumerate(WORDS[:4], 1):
        running = (style, head.format(number=number, word=word), top)
        opening = [(BOLD, f"2.{number} Fees by {word}"), *((BODY, line) for line in rule(word))]
        pages.append([running, *set_from(650, opening)])
        pages.append([running, *set_from(650, [(BODY, line) for line in commentary(word)])])
    manual = load(pdf(pages), tmp_path)
    assert [(each.id, each.text) for each in manual.sections.values()] == [
        (f"2.{number}", "\n".join(rule(word) + commentary(word))) for number, word in enumerate(WORDS[:4], 1)
    ]


def numbered_pages(heading, head, pages_each):
    """Bold headings at the body's size, close under a larger running head."""
    pages = []
    for number, word in enumerate(WORDS, 1):
        running = (("Helvetica", 14), head.format(number=number, word=word), 750)
        opening = [(BOLD, f"{heading.format(number)} Fees by {word}"), *((BODY, line) for line in rule(word))]
        later = [(BODY, line) for line in commentary(word)]
        pages += [[running, *set_from(720, lines)] for lines in (opening, later)[:pages_each]]
    return pages


@pytest.mark.parametrize("pages_each", [1, 2])
@pytest.mark.parametrize(
    "head", ["{number} Fees by {word}", "Fees by {word}", "Section {number}: Fees by {word}"]
)
@pytest.mark.parametrize("heading", ["{}", "{}.", "Section {}"])
def test_bold_numbered_headings_under_a_head_that_names_them(tmp_path, heading, head, pages_each):
    manual = load(pdf(numbered_pages(heading, head, pages_each)), tmp_path)
    assert [(each.heading, each.text.split("\n")) for each in manual.sections.values()] == [
        (f"[{number}] Fees by {word}", rule(word) + (commentary(word) if pages_each == 2 else []))
        for number, word in enumerate(WORDS, 1)
    ]


def test_bold_lists_that_start_again_are_no_sections(tmp_path):
    steps = [(BOLD, "1. Fill in the form"), (BODY, "Use ink."), (BOLD, "2. Pay"), (BODY, "Bring cash.")]
    pages = [[(LARGE, f"Fees by {word}"), *((BODY, line) for line in rule(word)), *steps] for word in WORDS]
    manual = load(pdf([set_from(650, lines) for lines in pages]), tmp_path)
    assert list(manual.sections) == [f"Fees by {word}" for word in WORDS]


def saved_apart(folder, pages, names):
    folder.mkdir()
    size = len(pages) // len(names)
    for at, name in enumerate(names):
        pdf(pages[at * size : (at + 1) * size]).write(folder / f"{name}.pdf")
    return folder


@pytest.mark.parametrize(
    "names", [[f"page-{n}" for n in range(1, 13)], "abcdefghijkl", [f"part {n}" for n in range(4)]]
)
def test_a_pdf_that_was_split_into_files_is_read_as_one(tmp_path, names):
    pages = numbered_pages("2.{}", "Harbour manual", 2)
    pages[3] = []
    whole = load(pdf(pages), tmp_path)
    assert load_manual(saved_apart(tmp_path / "pages", pages, names)).sections == whole.sections


def test_pages_whose_names_give_no_order_are_refused(tmp_path):
    folder = saved_apart(tmp_path / "pages", numbered_pages("2.{}", "Harbour manual", 2), "lkjihgfedcba")
    with pytest.raises(InputError, match=r"pages of one PDF.*Join them"):
        load_manual(folder)


def test_one_page_documents_that_each_have_a_first_section_stay_apart(tmp_path):
    pages = [
        set_from(650, [(BODY, f"By {word}"), (BOLD, "1.1 Fees"), *((BODY, line) for line in rule(word))])
        for word in WORDS[:2]
    ]
    manual = load_manual(saved_apart(tmp_path / "forms", pages, ["form-1", "form-2"]))
    assert [manual.find(f"form-{n}/1.1").text.split("\n") for n in (1, 2)] == [rule("sea"), rule("air")]


def test_a_small_bold_foot_that_names_the_section_does_not_take_its_id(tmp_path):
    pages = []
    for number, word in enumerate(WORDS, 1):
        opening = [(BOLD, f"2.{number} Fees by {word}"), *((BODY, line) for line in rule(word))]
        pages.append([*set_from(650, opening), (BOLD, f"2.{number} Fees by {word} {2 * number - 1}", 30)])
        rest = set_from(650, [(BODY, line) for line in commentary(word)])
        pages.append([*rest, (BOLD, f"{2 * number} Chapter 2. Fees", 30)])
    assert list(load(pdf(pages), tmp_path).sections) == [f"2.{number}" for number in range(1, 7)]


@pytest.mark.parametrize("style", [BOLD, LARGE])
def test_a_heading_at_the_top_of_each_page_is_no_running_head(tmp_path, style):
    pages = [
        [(style, f"Rule {number}", 750), *set_from(700, [(BODY, line) for line in rule(word)])]
        for number, word in enumerate(WORDS, 1)
    ]
    assert list(load(pdf(pages), tmp_path).sections) == [f"Rule {number}" for number in range(1, 7)]


def test_text_that_recurs_at_the_top_of_pages_with_narrow_margins_is_kept(tmp_path):
    pages = [[f"The base level is {at}.", *rule(word)] for at, word in enumerate(WORDS[:3])]
    pages += [rule(word) for word in WORDS[3:]]
    manual = load(pdf([set_from(760, [(BODY, line) for line in lines]) for lines in pages]), tmp_path)
    assert [each.text.split("\n") for each in manual.sections.values()] == pages


def test_a_scanned_page_among_others_is_named(tmp_path):
    Image.new("1", (50, 50)).save(tmp_path / "scan.pdf")
    writer = written(PAGES)
    writer.append(tmp_path / "scan.pdf")
    writer.write(tmp_path / "manual.pdf")
    [warning] = inspect_manual(tmp_path / "manual.pdf").warnings
    assert "no text are not read: 4." in warning


def test_a_scan_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no text on 2 of its 3 pages.*OCR"):
        load(written([PAGES[0], [], []]), tmp_path)


def test_only_a_pdf_that_needs_a_password_to_open_is_refused(tmp_path):
    protected, locked = written(PAGES), written(PAGES)
    protected.encrypt("", "owner")
    locked.encrypt("reader")
    assert load(protected, tmp_path).find("2.1").text == "A charity pays nothing at all."
    with pytest.raises(InputError, match="needs a password"):
        load(locked, tmp_path)
