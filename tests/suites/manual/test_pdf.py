import pytest
from pypdf import PdfWriter
from pypdf.annotations import Link
from pypdf.generic import DictionaryObject, Fit, NameObject, StreamObject

from suites.errors import InputError
from suites.manual.loading import load_manual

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


def names(**entries):
    return DictionaryObject(
        {
            NameObject(f"/{key}"): NameObject(f"/{value}") if isinstance(value, str) else value
            for key, value in entries.items()
        }
    )


def written(pages):
    writer = PdfWriter()
    fonts = {name: names(Type="Font", Subtype="Type1", BaseFont=name) for name in (BODY[0], BOLD[0])}
    for number, lines in enumerate(pages, 1):
        page = writer.add_blank_page(612, 792)
        page[NameObject("/Resources")] = names(Font=names(**fonts))
        placed = [(style, text, height(at)) for at, (style, text) in enumerate(lines)]
        if lines:
            placed = [(BODY, "Harbour manual", 760), *placed, (BODY, f"Page {number}", 30)]
        stream = StreamObject()
        shown = (f"BT /{font} {size} Tf 72 {y} Td ({text}) Tj ET" for (font, size), text, y in placed)
        stream.set_data("\n".join(shown).encode())
        page.replace_contents(stream)
    return writer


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
