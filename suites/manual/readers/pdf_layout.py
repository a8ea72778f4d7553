"""What a PDF holds, as PDFium reads it: lines with their type and place, bookmarks and links."""

import ctypes
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from suites.errors import InputError

MAX_PAGES = 5000

# PDFium marks a hyphen that ends a line, and joins the two lines.
_CLEANED = str.maketrans({"\ufffe": "-", "\x02": "-", "\0": "", "ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl"})
# TeX calls its bold fonts CMBX, SFBX and NimbusRomNo9L-Medi.
_BOLD = re.compile(rb"bold|black|heavy|demi|cmbx|sfbx|-medi(?:ital)?$", re.IGNORECASE)


class Spot(NamedTuple):
    page: int
    height: float  # above the page's foot, as a share of the page


class TextLine(NamedTuple):
    text: str
    spot: Spot
    size: float
    bold: bool


class Bookmark(NamedTuple):
    level: int
    title: str
    spot: Spot


class PdfLink(NamedTuple):
    text: str
    source: Spot
    target: Spot


class Layout(NamedTuple):
    lines: list[TextLine]
    bookmarks: list[Bookmark]
    links: list[PdfLink]
    picture_pages: list[int]  # those with a picture and no text
    pages: int


def read_layout(path: Path) -> Layout:
    try:
        with closing(pdfium.PdfDocument(path)) as document:
            return _layout(path, document)
    except pdfium.PdfiumError as error:
        if error.err_code == raw.FPDF_ERR_PASSWORD:
            raise InputError(f"{path} needs a password. Save a copy without one.") from error
        raise InputError(f"{path} is damaged, or is not a PDF. Download or export it again.") from error


def _layout(path: Path, document: Any) -> Layout:
    if (pages := len(document)) > MAX_PAGES:
        raise InputError(f"{path} has {pages:,} pages, and the limit is {MAX_PAGES:,}. Give a part of it.")
    layout = Layout([], list(_bookmarks(document)), [], [], pages)
    for number in range(pages):
        with closing(document[number]) as page:
            text_page = page.get_textpage()
            layout.lines.extend(lines := list(_lines(text_page, number)))
            if not lines and any(True for _ in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                layout.picture_pages.append(number)
            layout.links.extend(_links(document, text_page, number))
    return layout


def with_text(layout: Layout, name: str) -> Layout:
    """Refuses a document in which most pages have no text."""
    blank = layout.pages - len({line.spot.page for line in layout.lines})
    if 2 * blank > layout.pages:
        raise InputError(
            f"{name} has no text on {blank} of its {layout.pages} pages. If it is a scan, run OCR on it."
        )
    return layout


def joined(pieces: Sequence[Layout]) -> Layout:
    """The pieces one after another. The bookmark of a single page names its file, and is dropped."""
    whole, before = Layout([], [], [], [], sum(piece.pages for piece in pieces)), 0

    def moved(spot: Spot) -> Spot:
        return Spot(before + spot.page, spot.height)

    for piece in pieces:
        whole.lines.extend(line._replace(spot=moved(line.spot)) for line in piece.lines)
        if piece.pages > 1:
            whole.bookmarks.extend(mark._replace(spot=moved(mark.spot)) for mark in piece.bookmarks)
        whole.links.extend(PdfLink(link.text, moved(link.source), moved(link.target)) for link in piece.links)
        whole.picture_pages.extend(before + page for page in piece.picture_pages)
        before += piece.pages
    return whole


def _lines(text_page: Any, number: int) -> Iterator[TextLine]:
    height = text_page.page.get_height()
    for match in re.finditer(r"\S(?:[^\r\n]*\S)?", text_page.get_text_range(errors="replace")):
        places = (match.start(), (match.start() + match.end()) // 2, match.end() - 1)
        first, middle, last = (raw.FPDFText_GetCharIndexFromTextIndex(text_page, at) for at in places)
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(text_page, first, x, y)
        # The median, since a line may start with a large initial or end with a footnote's mark.
        size = sorted(_size(text_page, at) for at in (first, middle, last))[1]
        bold = _is_bold(text_page, first) and _is_bold(text_page, last)
        text = " ".join(match[0].translate(_CLEANED).split())
        yield TextLine(text, Spot(number, y.value / height), size, bold)


def _size(text_page: Any, at: int) -> float:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text_page, at, matrix)
    return round(float(raw.FPDFText_GetFontSize(text_page, at)) * math.hypot(matrix.c, matrix.d), 1)


def _is_bold(text_page: Any, at: int) -> bool:
    name = ctypes.create_string_buffer(256)
    raw.FPDFText_GetFontInfo(text_page, at, name, len(name), None)
    return bool(_BOLD.search(name.value))


def _spot(document: Any, destination: Any) -> Spot | None:
    number = raw.FPDFDest_GetDestPageIndex(document, destination) if destination else -1
    if not 0 <= number < len(document):
        return None
    has_x, has_y, has_zoom = (ctypes.c_int() for _ in range(3))
    x, y, zoom = (ctypes.c_float() for _ in range(3))
    raw.FPDFDest_GetLocationInPage(destination, has_x, has_y, has_zoom, x, y, zoom)
    return Spot(number, y.value / document.get_page_size(number)[1] if has_y else 1.0)


def _bookmarks(document: Any) -> Iterator[Bookmark]:
    for bookmark in document.get_toc():
        if spot := _spot(document, raw.FPDFBookmark_GetDest(document, bookmark)):
            yield Bookmark(bookmark.level, bookmark.get_title().translate(_CLEANED), spot)


def _links(document: Any, text_page: Any, number: int) -> Iterator[PdfLink]:
    page = text_page.page
    at, link, box = ctypes.c_int(), raw.FPDF_LINK(), raw.FS_RECTF()
    while raw.FPDFLink_Enumerate(page, at, link):
        action = raw.FPDFLink_GetAction(link)
        leaves = action and raw.FPDFAction_GetType(action) != raw.PDFACTION_GOTO
        if not leaves and (target := _spot(document, raw.FPDFLink_GetDest(document, link))):
            raw.FPDFLink_GetAnnotRect(link, box)
            bottom, top = sorted((box.top, box.bottom))
            text = text_page.get_text_bounded(box.left, bottom, box.right, top)
            yield PdfLink(text, Spot(number, top / page.get_height()), target)
