"""No reader loses text, and the loader says what it skipped and what it doubts."""

import json
import logging
import random
import re
from argparse import Namespace
from itertools import count

import pytest

from orchestrator.commands import outline
from suites.manual.browsing.view import ManualView
from suites.manual.readers import loading
from suites.manual.readers.loading import inspect_manual
from suites.manual.sections import PAGE_CHARACTERS
from tests.suites.manual.support import MARKDOWN, suite_of
from tests.suites.manual.writers import BOLD, REGULAR, docx, paragraph, pdf, set_from


class Planter:
    """Writes lines, some of which look like headings, in which every word that starts with Zq is unique."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.planted = set()
        self._numbers = count()

    def word(self):
        self.planted.add(word := "Zq" + "".join(chr(97 + int(each)) for each in str(next(self._numbers))))
        return word

    def words(self, most=12):
        return " ".join(self.word() for _ in range(self.rng.choice([1, 2, 7, most])))

    def line(self, most=12):
        number = self.rng.choice(["", "", "", "{}. ", "{}.{} ", "Chapter {} ", "Section {}.{}: "])
        number = number.format(self.rng.randint(1, 4), self.rng.randint(1, 9))
        return number + self.words(most) + self.rng.choice(["", "."])

    def filled(self, *forms, times=25):
        """Forms at random, with a line for each @ and a word for each %."""
        text = "".join(self.rng.choice(forms) for _ in range(times))
        return re.sub("[@%]", lambda sign: self.line(90) if sign[0] == "@" else self.word(), text)


def write_text(path, planter):
    forms = (
        "@\n",
        "\n",
        "# @\n",
        "### @\n",
        "@\n-----\n",
        "~~~\n",
        "    @\n",
        "> @\n",
        "\n<%> @\n",
        "\n[1]: %\n",
    )
    odd = ("\n| % | % |\n|-|-|\n| % | % | % |\n", "\n<nav> @\n", "\n<!-- @\n", "\n<script> @\n", "a <%> b\n")
    path.write_text(planter.filled(*forms, *odd))


def write_html(path, planter):
    forms = ("<p>@", "<h1>@</h1>", "<h3>@", "</h3>", "<table><tr><td>@", "</table>", "<ol><li>@", "<pre>@")
    path.write_text(planter.filled(*forms, "<h2><button>@</button></h2>", "<nav>@", "<b>@<svg>", "<br>@"))


def write_json(path, planter):
    def section(number):
        keys = planter.rng.sample(["notes", "body", "content", "exceptions"], 2)
        sentence = lambda: " ".join(planter.word() for _ in range(7))  # noqa: E731
        others = {keys[0]: [sentence()], keys[1]: {"first": sentence()}}
        return {"id": str(number), "title": planter.words(1200), "text": planter.line(), **others}

    preamble = " ".join(planter.word() for _ in range(7))
    path.write_text(json.dumps({"preamble": preamble, "sections": list(map(section, range(5)))}))


def write_icd(path, planter):
    notes = ("<includes><note>@</note></includes>", "<newKind><note>@</note></newKind>", "<remark>@</remark>")
    codes = "".join(
        f"<diag><name>A0{at}</name><desc>{planter.words(90)}</desc>{planter.filled(*notes, times=2)}</diag>"
        for at in range(5)
    )
    chapter = f'<name>1</name>{planter.filled(*notes, times=2)}<section id="A00-A09">{codes}</section>'
    path.write_text(f"<ICD10CM.tabular><chapter>{chapter}</chapter></ICD10CM.tabular>")


def write_docx(path, planter):
    forms = [paragraph("@", style) for style in (None, None, None, "H1", "H3")]
    row = f"<w:tbl><w:tr><w:tc>{paragraph('@', 'H2')}</w:tc><w:tc>{paragraph('@')}</w:tc></w:tr></w:tbl>"
    docx(path, planter.filled(*forms[: planter.rng.choice([1, 5])], row))


def write_pdf(path, planter):
    rng = planter.rng
    styles = [(rng.choice([REGULAR, BOLD]), rng.choice([8, 10, 10, 11.5, 13])) for _ in range(3)]

    def page():
        lines = [
            (style, planter.line(9)) for style in rng.choices(styles, k=3) for _ in range(rng.randint(1, 9))
        ]
        return set_from(rng.choice([770, 770, 700]), lines)

    writer = pdf([page() for _ in range(4)])
    for _ in range(rng.choice([0, 0, 9])):
        writer.add_outline_item(title=rng.choice(["Fees", "2.1 Fines"]), page_number=rng.randrange(4))
    writer.write(path)


WRITERS = {
    **dict.fromkeys((".md", ".markdown", ".txt"), write_text),
    **dict.fromkeys((".html", ".htm", ".xhtml"), write_html),
    **dict.fromkeys((".json", ".jsonl"), write_json),
    ".xml": write_icd,
    ".docx": write_docx,
    ".pdf": write_pdf,
}


@pytest.mark.parametrize("suffix", loading._READERS)
def test_a_model_can_be_shown_every_word_whatever_the_guess(tmp_path, suffix):
    for seed in range(20):
        WRITERS[suffix](path := tmp_path / f"m{suffix}", planter := Planter(seed))
        manual = inspect_manual(path).manual
        view = ManualView(manual)
        pages = [
            view.opened(section, page)
            for section in manual.sections.values()
            for page in range(1, len(section.pages()) + 1)
        ]
        assert planter.planted - set(re.findall("Zq[a-j]+", " ".join(pages))) == set(), seed
        assert max(len(each.title) for each in manual.sections.values()) <= PAGE_CHARACTERS


def inspected(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
    return inspect_manual(folder / name)


def test_a_folder_reads_word_documents_and_names_what_it_skips(tmp_path):
    for name in ("a.md", "b.rtf", "_old/c.md", "~$d.docx", ".git/e.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("# Fees\nTen.")
    docx(tmp_path / "d.docx", paragraph("Fines", "H1") + paragraph("Twenty."))
    manual, _, warnings = inspect_manual(tmp_path)
    assert [(each.id, each.text) for each in manual.sections.values()] == [
        ("Fees", "Ten."),
        ("Fines", "Twenty."),
    ]
    assert warnings == [f"{tmp_path}: these are not read: _old/, b.rtf."]


def test_metadata_is_named_and_changes_no_section(tmp_path):
    section = {"id": "1", "text": "Pay the fee before the vessel arrives."}
    manual, left_out, [warning] = inspected(
        tmp_path, "m.json", json.dumps([{**section, "url": "/a", "page": 3}])
    )
    assert manual.digest == inspected(tmp_path, "m.json", json.dumps([section])).manual.digest
    assert left_out == ["/a", "3"] and "'url', 'page' are not read" in warning


def test_only_front_matter_is_left_out_of_markdown(tmp_path):
    assert inspected(tmp_path, "m.md", "---\nlang: en\n---\n" + MARKDOWN).left_out == ["lang: en"]
    ruled = inspected(tmp_path, "m.md", "---\nNote: all fees\n\nare doubled.\n\n---\n" + MARKDOWN)
    assert ruled.manual.find("Preface").text == "Note: all fees\nare doubled."


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("Pay the fee.\n\n" * 600, "the section Preface holds 100% of the text"),
        ("# A\n# B\n# C\n# D\nPay.", "3 of 4 sections, such as A, have no text"),
        ("".join(f"# {name} {'pays a fee ' * 30}\nPay.\n" for name in "ABC"), "a paragraph for a heading"),
        ("# 2.1 Fees\nPay.\n" * 4, "such as 2.1~2, have the number of another"),
        ("# A\n1.1 Pay.\n1.2 Now.\n1.3 Here.\n# B\nNone.", "3 numbered lines, such as 1.1, are not sections"),
        ("# 1.1 Fees\nSee §2.1, §2.2 and §2.3.", "3 of 3 references, such as 2.1, name no section"),
        ("# Fees\n<nav>Pay the fee, unless it is waived.</nav>", "more text was left out"),
    ],
    ids=lambda value: value[:16],
)
def test_a_structure_that_looks_wrong_is_doubted(tmp_path, text, doubt):
    [warning] = inspected(tmp_path, "m.md", text).warnings
    assert doubt in warning


def test_the_outline_and_the_suite_both_warn(tmp_path, capsys, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("stepsweep"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("stepsweep"), "propagate", False)
    suite_of(tmp_path).identity()
    assert caplog.text == ""
    suite_of(tmp_path, manual="<nav>Home</nav>\n\n" + MARKDOWN + "# A\n# B\n# C\n").identity()
    outline.main(Namespace(manual=tmp_path / "manual.md"))
    printed = capsys.readouterr().err
    assert caplog.text.count("have no text") == printed.count("have no text") == 1
    assert "Commonest: 'Home' (1)" in printed
