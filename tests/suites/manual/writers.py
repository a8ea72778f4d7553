"""Writes small PDFs and Word documents."""

from xml.sax.saxutils import escape
from zipfile import ZipFile

from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

REGULAR, BOLD = "Helvetica", "Helvetica-Bold"
_NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def names(**entries):
    return DictionaryObject(
        {
            NameObject(f"/{key}"): NameObject(f"/{value}") if isinstance(value, str) else value
            for key, value in entries.items()
        }
    )


def pdf(pages):
    """Each page is a list of ((font, size), text, height in points)."""
    writer = PdfWriter()
    fonts = {name: names(Type="Font", Subtype="Type1", BaseFont=name) for name in (REGULAR, BOLD)}
    for lines in pages:
        page = writer.add_blank_page(612, 792)
        page[NameObject("/Resources")] = names(Font=names(**fonts))
        stream = StreamObject()
        shown = (f"BT /{font} {size} Tf 72 {y} Td ({text}) Tj ET" for (font, size), text, y in lines)
        stream.set_data("\n".join(shown).encode())
        page.replace_contents(stream)
    return writer


def set_from(top, lines):
    """Lines of (style, text), one under another."""
    return [(style, text, top - 14 * at) for at, (style, text) in enumerate(lines)]


def paragraph(text, style=None, settings="", after=""):
    settings = (f'<w:pStyle w:val="{style}"/>' if style else "") + settings
    return f"<w:p><w:pPr>{settings}</w:pPr><w:r><w:t>{escape(text)}</w:t></w:r>{after}</w:p>"


def docx(path, body, **parts):
    headings = "".join(
        f'<w:style w:styleId="H{level}"><w:name w:val="heading {level}"/></w:style>' for level in (1, 2, 3)
    )
    with ZipFile(path, "w") as archive:
        for name, xml in {"document": f"<w:body>{body}</w:body>", "styles": headings, **parts}.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {_NAMESPACE}>{xml}</w:{name}>")
    return path
