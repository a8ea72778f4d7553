import pytest

from suites.errors import InputError
from suites.manual.readers import word
from suites.manual.readers.loading import inspect_manual, load_manual
from tests.suites.manual.writers import docx, paragraph


def level(depth, style, label):
    settings = f'<w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{label}"/>'
    return f'<w:lvl w:ilvl="{depth}">{settings}</w:lvl>'


def listed(depth, number=1):
    return f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{number}"/></w:numPr>'


NUMBERING = (
    f'<w:abstractNum w:abstractNumId="0">{level(0, "decimal", "%1.")}{level(1, "decimal", "%1.%2")}'
    f"{level(2, 'lowerLetter', '(%3)')}</w:abstractNum>"
    '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    '<w:num w:numId="2"><w:abstractNumId w:val="0"/>'
    '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride></w:num>'
)
STYLES = (
    f'<w:style w:styleId="Top"><w:pPr>{listed(0)}<w:outlineLvl w:val="0"/></w:pPr></w:style>'
    f'<w:style w:styleId="Rule"><w:basedOn w:val="Top"/><w:pPr>{listed(1)}<w:outlineLvl w:val="1"/></w:pPr>'
    '</w:style><w:style w:styleId="Mine"><w:basedOn w:val="Rule"/></w:style>'
)


def test_headings_and_lists_have_the_numbers_that_word_shows(tmp_path):
    body = (
        paragraph("Fees", "Top")
        + paragraph("Vessels", "Rule")
        + paragraph("Pay ten, or", settings=listed(2))
        + paragraph("see section 2.1.", settings=listed(2))
        + paragraph("Waivers", "Top")
        + paragraph("Charities", "Mine")
        + paragraph("None.", settings=listed(2))
        + paragraph("Forms", "Top", listed(0, number=2))
    )
    manual = load_manual(docx(tmp_path / "m.docx", body, styles=STYLES, numbering=NUMBERING))
    assert [(each.heading, each.parent, each.text) for each in manual.sections.values()] == [
        ("[1] Fees", None, ""),
        ("[1.1] Vessels", "1", "(a) Pay ten, or\n(b) see section 2.1."),
        ("[2] Waivers", None, ""),
        ("[2.1] Charities", "2", "(a) None."),
        ("[7] Forms", None, ""),
    ]
    assert manual.find("1.1").references == ("2.1",)


def test_tables_notes_boxes_and_tracked_changes(tmp_path):
    box = f"<w:txbxContent>{paragraph('Boxed')}</w:txbxContent>"
    changed = (
        "<w:del><w:r><w:delText> five</w:delText></w:r></w:del><w:ins><w:r><w:t> ten</w:t></w:r></w:ins>"
        '<w:r><w:footnoteReference w:id="2"/></w:r>'
        f"<w:r><w:Choice>{box}</w:Choice><w:Fallback>{box}</w:Fallback></w:r>"
    )
    row = f"<w:tr><w:trPr/><w:tc>{paragraph('1')}{paragraph('kg')}</w:tc><w:tc>{paragraph('2')}</w:tc></w:tr>"
    body = paragraph("Fees", "H1") + paragraph("Pay", after=changed)
    body += f"<w:sdt><w:sdtContent><w:tbl>{row}</w:tbl></w:sdtContent></w:sdt>"
    notes = f'<w:footnote w:id="2">{paragraph("Not minors.")}</w:footnote>'
    manual = load_manual(docx(tmp_path / "m.docx", body, footnotes=notes))
    assert manual.find("Fees").text == "Pay ten [note: Not minors.]\nBoxed\n1 kg | 2"


def test_without_heading_styles_numbered_paragraphs_are_sections(tmp_path):
    body = "".join(map(paragraph, ["1. Fees", "1.1 Vessels", "Pay ten.", "1.2 Rafts", "Pay one."]))
    assert list(load_manual(docx(tmp_path / "m.docx", body)).sections) == ["1", "1.1", "1.2"]


def test_what_cannot_be_read_is_named(tmp_path, monkeypatch):
    path = docx(tmp_path / "m.docx", paragraph("Pay.") + "<w:altChunk/>")
    assert "embeds another document" in inspect_manual(path).warnings[0]
    with pytest.raises(InputError, match="has no text"):
        load_manual(docx(tmp_path / "empty.docx", paragraph(" ")))
    monkeypatch.setattr(word, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="limit of 100 bytes"):
        load_manual(path)
