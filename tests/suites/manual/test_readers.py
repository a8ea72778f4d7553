import json
import subprocess
import sys

import pytest

from suites.errors import InputError
from suites.manual.readers.citations import citations
from suites.manual.readers.loading import MAX_MANUAL_BYTES, load_manual
from tests.suites.manual.support import MARKDOWN

TABULAR = """<?xml version="1.0" encoding="utf-8"?>
<ICD10CM.tabular><chapter><name>19</name><desc>Injury (S00-T88)</desc><section id="S72"><desc>Hip</desc>
<diag><name>S72</name><desc>Fracture of femur</desc>
<excludes1><note>near the T12 vertebra (S72.9XXA, S00-T88, Z99.-)</note></excludes1>
<sevenChrDef><extension char="A">initial encounter</extension></sevenChrDef>
<diag><name>S72.9</name><desc>Unspecified</desc></diag></diag></section></chapter></ICD10CM.tabular>"""
INDEX = """<ICD10CM.index><title>Index to diseases</title><letter><title>B</title>
<mainTerm><title>Break<nemod>(clean)</nemod></title><see>Fracture, femur</see></mainTerm></letter>
<letter><title>F</title><mainTerm><title>Fracture, traumatic</title><seeAlso>condition</seeAlso>
<term level="1"><title>femur</title><code>S72.9-</code></term></mainTerm></letter></ICD10CM.index>"""


@pytest.fixture
def load(tmp_path):
    def load(name, content, **saving):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, **{"encoding": "utf-8", **saving})
        return load_manual(tmp_path / name)

    return load


def test_markdown_becomes_a_tree_with_its_references(load):
    manual = load("m.md", MARKDOWN)
    assert [(each.id, each.parent, each.references) for each in manual.sections.values()] == [
        ("Chapter 1", None, ()),
        ("1.1", "Chapter 1", ("Chapter 2", "3.1")),
        ("Chapter 2", None, ()),
        ("2.1", "Chapter 2", ("2.2", "3.1")),
        ("2.2", "Chapter 2", ("3.1",)),
        ("Chapter 3", None, ()),
        ("3.1", "Chapter 3", ()),
    ]
    assert manual.find("2.2").unresolved == ("9.9",)
    assert manual.find("Section 2.2(b)").text.startswith("1. The base level is 20.\n2. Section")


@pytest.mark.parametrize(
    "saving", [{"encoding": "utf-8-sig", "newline": "\r\n"}, {"encoding": "utf-16"}, {"encoding": "cp1252"}]
)
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.md", MARKDOWN),
        ("m.html", "<h1>§1 Café</h1>\n<p>été</p>"),
        ("m.xml", TABULAR.replace("Hip", "Hanché")),
        ("m.json", '[{"id": "§1",\n"text": "été"}]'),
    ],
    ids=["md", "html", "xml", "json"],
)
def test_the_way_a_file_was_saved_changes_nothing(load, name, text, saving):
    assert load(name, text, **saving).sections == load(name, text).sections


def test_markdowns_other_forms(load):
    text = "---\ntitle: x\n---\nScope {#top}\n=====\n```\n# no heading\n```\nUse <your name>.\n"
    manual = load("m.md", text + "## Notes\n[Up](#top)")
    assert [(each.id, each.text, each.references) for each in manual.sections.values()] == [
        ("Scope", "# no heading\nUse <your name>.", ()),
        ("Notes", "Up", ("Scope",)),
    ]


def test_paragraph_numbers_and_struck_out_text_are_kept(load):
    text = "# A\n1. a\n3. <del>b</del>\n\n# B\n1. a\n1. b"
    assert [each.text for each in load("m.md", text).sections.values()] == ["1. a\n3. ~~b~~", "1. a\n2. b"]


def test_html_reads_as_a_browser_shows_it(load):
    manual = load(
        "m.html",
        """<title>Site</title><![if x]><![odd]>
        <nav><h2>Menu</h2><nav></nav>Home</nav><script>let a = "<h1>";</script>
        <section id="fees"><H1><span>4.</span> Fees<a href="#fees">¶</a></H1>
        <ol type=a start=2><li><p>Pay &pound;10<sup>2</sup><li>Or <a href="#note">less</a></ol>
        <table><tr><td><p>Weight</p><td><td>Fee<tr><td>1<br>kg<td>x<td>2</table></section>
        <h2>Commentary</h2><p id=note>See <a href="https://example.org/#fees">this</a>.
        <h1>5. Fines</h1><h2>Commentary</h2><img alt="Table of fines"><a href="#lost">x</a>""",
    )
    assert list(manual.sections) == ["4", "4/Commentary", "5", "5/Commentary"]
    assert manual.find("4").text == "b. Pay £10^2\nc. Or less\nWeight | | Fee\n1 kg | x | 2"
    assert [each.references for each in manual.sections.values()] == [("4/Commentary",), (), (), ()]
    assert manual.find("5/commentary")[2:] == ("[image: Table of fines] x", "5", (), ("#lost",))


def test_a_folder_is_one_manual(load, tmp_path):
    load("book/10.md", "# 1.1 Forms\nSee §1.2 and [fees](2.md#fees).\n# 1.2 Stamps\nNone.")
    load("book/2.md", "# Fees\n## 1.2 Rates\nTen.")
    manual = load_manual(tmp_path / "book")
    assert list(manual.sections) == ["Fees", "2/1.2", "10", "1.1", "10/1.2"]
    assert manual.find("1.1").references == ("10/1.2", "Fees")
    assert manual.find("1.2") is None and manual.nearest("1.2") == "Did you mean 2/1.2 or 10/1.2?"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("under §2B1.1(b)(1), or 2J1.5.", ["2B1.1", "2J1.5"]),
        ("§§ 3.1 (Fees, 2 kinds), 3.2 and 3.4", ["3.1", "3.2", "3.4"]),
        ("Chapter Three, Part D", ["Chapter 3/Part D"]),
        ("Part D (Counts) of Chapter Three", ["Chapter 3/Part D"]),
        ("section 4.1, 30 days later; see 4.2", ["4.1", "4.2"]),
        ("18 U.S.C. §§ 3, 4; chapter 71 of title 18", []),
        ("2.5 kg is part of a load", []),
        ("section 12, 13 or 14 applies", ["12", "13", "14"]),
        ("Section 12(a) or (b), 12A,\n13, and 14.", ["12", "12A", "13", "14"]),
        ("§ 4.2, 3.1 and/or 5.1.2; see 6.1 or 6.2", ["4.2", "3.1", "5.1.2", "6.1", "6.2"]),
        ("section 2 (Fees) or 3 (Waivers)", ["2", "3"]),
        ("rule 3 or 4, and Articles 5, 6 & 7", ["Rule 3", "Rule 4", "Article 5", "Article 6", "Article 7"]),
        ("§2B3.1 or 2B3.2", ["2B3.1", "2B3.2"]),
        ("under section 12, 40 vessels pay", ["12"]),
        ("section 12 and 30 days, section 13 or 50%, section 14 and 2 copies", ["12", "13", "14"]),
        ("section 2 or 5,000 dollars; section 2.1 and 3.5 tonnes", ["2", "2.1"]),
        ("section 12 or 13 of title 18; 18 U.S.C. § 3 or 4", []),
        ("Chapters 7, 11, or 13 of the Bankruptcy Code", []),
    ],
)
def test_citations(text, expected):
    assert list(citations(text)) == expected


def test_json_sections_nested_or_flat(load):
    flat = '{"id": 4, "title": "Fees", "text": "See §4.10."}\n{"id": 4.10, "body": "<p>A &lt; B</p>"}\n'
    flat += '{"id": "x", "parent": 4.10, "content": "a < b"}'
    inner = {"id": "4.10", "text": "A < B", "children": [{"id": "x", "text": "a < b"}]}
    nested = {"sections": [{"id": "4", "title": "4. Fees", "text": "See §4.10.", "sections": [inner]}]}
    manual = load("m.jsonl", flat)
    assert manual.sections == load("m.json", nested).sections
    assert manual.find("4").references == ("4.10",)
    assert [each.id for each in manual.ancestors(manual.find("x"))] == ["4", "4.10"]


def test_half_a_surrogate_pair_in_a_json_table_can_be_sent(load):
    assert load("m.json", [{"statute": "a\ud83d"}]).find("m").text == "statute: a?"


def test_json_may_state_its_references(load):
    manual = load(
        "m.json", [{"id": "a", "text": "See §1.", "references": ["b", "c"]}, {"id": "b"}, {"id": 1}]
    )
    assert manual.find("a")[4:] == (("b",), ("c",))


def test_no_break_spaces_are_spaces(load):
    assert load("m.md", MARKDOWN.replace(" ", "\u00a0")).sections == load("m.md", MARKDOWN).sections


def test_icd_tabular_and_index_resolve_into_each_other(load, tmp_path):
    load("icd/tabular.xml", TABULAR)
    load("icd/index.xml", INDEX)
    manual = load_manual(tmp_path / "icd")
    assert [each.id for each in manual.ancestors(manual.find("s729xxa"))] == ["Chapter 19", "S72-S72", "S72"]
    assert manual.find("S72")[4:] == (("S72.9", "Chapter 19"), ("Z99",))
    assert "- A initial encounter" in manual.find("S72").text and manual.find("S72.9").references == ("S72",)
    assert manual.find("Break")[2:] == (
        "Break (clean): see Fracture, femur",
        "Letter B",
        ("Fracture, traumatic",),
        (),
    )
    assert manual.find("Fracture").text.endswith("Fracture, traumatic > femur: S72.9-")
    assert manual.find("Fracture")[4:] == (("S72.9",), ())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.rtf", "x", "Save it as one of .md"),
        ("m.docx", "x", "not a .docx file"),
        ("m.md", " \n", "has no text"),
        ("m.pdf", "<html>Not found</html>", "not a PDF"),
        ("m.xml", "<book/>", "starts with <book>"),
        ("m.xml", TABULAR[:-30], "not well-formed XML.*line 6"),
        ("m.xml", '<!DOCTYPE a [<!ENTITY b "c">]><ICD10CM.index>&b;</ICD10CM.index>', "entities"),
        ("m.json", '[\n{"id": }]', "line 2"),
        ("m.json", "[" * 100_000, "too deeply"),
        (
            "m.json",
            '[{"id": "1", "text": "x", "tags": ' + '{"a": ' * 700 + "1" + "}" * 701 + "]",
            "too deeply",
        ),
        ("m.json", [{"id": "1", "text": "x"}, {"text": "y"}], "section 2 has no id"),
        ("m.json", [{"id": "1", "prose": "x"}], "no text, but has 'prose'"),
        ("m.json", [{"id": "1", "text": "x"}, {"id": "§1", "text": "y"}], "two sections"),
        ("m.json", [{"id": "1", "text": "x", "parent": "0"}], "parent of 1 is 0"),
        ("m.json", [{"id": "a", "parent": "b"}, {"id": "b", "parent": "a"}], "own ancestors"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_manuals_are_refused_with_the_cause(load, name, content, message):
    with pytest.raises(InputError, match=message):
        load(name, content)


def test_a_manual_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "m.pdf").open("wb") as file:
        file.truncate(MAX_MANUAL_BYTES + 1)
    with pytest.raises(InputError, match="limit"):
        load_manual(tmp_path / "m.pdf")


def test_the_outline_shows_ids_and_what_did_not_resolve(load, tmp_path):
    load("m.md", MARKDOWN)
    command = [sys.executable, "-m", "stepsweep", "outline", tmp_path / "m.md"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[4].startswith("  [2.2] Armed robbery") and lines[4].endswith("UNRESOLVED: 9.9")
    assert lines[-1] == "7 sections; 5 of 6 references resolve."
