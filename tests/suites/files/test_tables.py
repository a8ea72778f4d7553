import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from suites.errors import InputError
from suites.files import records
from suites.files.tables import has_columns, read_table

EXPECTED = [("7", 4.317, 'a, "b";\nc'), ("8", 0.5, "é")]
RECORDS = [{"item_id": int(name), "x": x, "text": text} for name, x, text in EXPECTED]
PLAIN = 'item_id,x,text\n7,4.317,"a, ""b"";\nc"\n8,0.5,é\n'
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def rows(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_table(path, ["x", "text"], ["item_id"], numbers=["x"]))


def values(found):
    return [(row.label("item_id"), row.number("x"), row.text("text")) for row in found]


SAVED = {
    "plain": PLAIN,
    "crlf and mark": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows-1252": PLAIN.encode("cp1252"),
    "unicode text": 'item_id\tx\ttext\n7\t4.317\t"a, ""b"";\nc"\n8\t0.5\té'.encode("utf-16"),
    "german": 'item_id;x;text\n7;4,317;"a, ""b"";\nc"\n8,0;0,5;é\n',
    "semicolons and points": 'item_id;x;text\n7;4.317;"a, ""b"";\nc"\n8;0.5;é\n',
    "quoted commas": PLAIN.replace("4.317", '"4,317"').replace("0.5", '"0,5"'),
    "sep line": 'sep=|\nitem_id|x|text\n7|4.317|"a, ""b"";\nc"\n8|0.5|é\n',
    "title rows": 'The "x" results,,\n"unclosed\n\n,,\n' + PLAIN,
    "NUL in a title": "Results, 1\0; all\n" + PLAIN,
    "blank rows": PLAIN.replace("\n8", "\n\n,,\n8") + "\n , ,\n",
    "header spelling": PLAIN.replace("item_id,x,text", " Item ID,X ,TEXT"),
    "padded": 'item_id, x, text\n7.0, 4.317 , "a, ""b"";\nc"\n8, +5E-1, é\n',
    "index and spare columns": ',item_id,x,text,\n0,7,4.317,"a, ""b"";\nc",\n1,8,0.5,é\n',
    "trailing delimiters": PLAIN.replace('c"', 'c",').replace("é", "é,"),
    "joined files": PLAIN.replace("\n8", "\n\ufeffitem_id,x,text\n8"),
    "guarded cells": PLAIN.replace("7,4", "'7,4").replace("8,0", '"=""8""",0'),
    "comma in a header": 'item_id;x;text;fee, net\n7;4.317;"a, ""b"";\nc";\n8;0.5;é;\n',
    "json lines": LINES,
    "json lines in utf-16": LINES.encode("utf-16"),
    "json array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "wrapped array": json.dumps({"count": 2, "data": RECORDS}),
    "numbers as text": json.dumps([{key: str(value) for key, value in each.items()} for each in RECORDS]),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert values(rows(tmp_path, content)) == EXPECTED


@pytest.mark.parametrize("kind", [pa.float64(), pa.float32(), pa.string(), pa.decimal128(9, 3)])
def test_parquet_reads_the_same(tmp_path, kind):
    table = pa.Table.from_pylist(RECORDS)
    table = table.set_column(1, "X", pa.array(["4.317", "0.5"]).cast(kind))
    pq.write_table(table, buffer := io.BytesIO())
    assert values(rows(tmp_path, buffer.getvalue(), "table.parquet")) == EXPECTED
    with pytest.raises(InputError, match="incomplete Parquet"):
        rows(tmp_path, buffer.getvalue()[:-20], "table.parquet")


def workbook(**sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        for name, lines in sheets.items():
            sheet = book.add_worksheet(name)
            for number, cells in enumerate(lines):
                sheet.write_row(number, 1, cells)
    return buffer.getvalue()


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    table = [[], ["Results", 2026], ["Item ID", "x", "text"], *(list(each.values()) for each in RECORDS)]
    found = rows(tmp_path, workbook(Empty=[], Notes=[["x", "y"]], Data=table), "table.xlsx")
    assert values(found) == EXPECTED and [row.line for row in found] == [4, 5]
    for content, cause in [
        (workbook(Data=[*table, [9, "many", "a"]]), "Data, row 6: x is 'many'"),
        (workbook(Data=[["x", "txet"]]), "Data, row 1: no column is named text"),
        (workbook(Old=table, New=table), "sheets Old and New have the same columns"),
        (workbook(Data=[]), "is empty"),
        (workbook(Data=table)[:-30], "cannot be read as a workbook"),
    ]:
        with pytest.raises(InputError, match=cause):
            values(rows(tmp_path, content, "table.xlsx"))


@pytest.mark.parametrize("layout", ["{}\n{}\n", "[{},\n{}\n]", "[\n{},\n{}\n]"])
def test_a_log_and_a_table_agree_on_what_is_json_lines(tmp_path, layout):
    assert values(rows(tmp_path, layout.format(*map(json.dumps, RECORDS)), "log.json")) == EXPECTED
    assert [record for _, record in records.whole_records(tmp_path / "log.json")] == RECORDS


def test_rows_know_the_line_where_they_start(tmp_path):
    assert [row.line for row in rows(tmp_path, "Title\n\n" + PLAIN)] == [4, 6]
    assert [row.line for row in rows(tmp_path, json.dumps(RECORDS, indent=1))] == [2, 7]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("x,text\n", "has no rows"),
        ("Title\nx,txet\n1,a\n", "line 2: no column is named text. Its columns: x, txet"),
        ("x,X,text\n1,2,a\n", "2 columns are named x"),
        ("x,text\n1,a\n2,b, c\n", "line 3: the row has 3 cells"),
        ("x,text\n1,a\n2,5,\n", "line 3: the row has 3 cells"),
        ("x,text\n1,a\nb\n", "line 3: the row has 1 cells"),
        ('x,text\n1,"a\n2,b\n', "line 2: the row is cut short"),
        ('x,text\n1,"a "b" c"\n', "line 2: .* badly quoted"),
        ('x,text\n"4,317",a\n', "line 2: x is '4,317', which may have decimals or thousands"),
        ("x;text\n4,317;a\n0.5;b\n", "line 2: .* decimals or thousands"),
        ("x,text\n1,a\n1-Feb,b\n", "line 3: x is '1-Feb', which is not a number"),
        ("x,text\n1e999,a\n", "not a number"),
        (LINES + '{"x": 1, "text": "cut', "line 3: the record is not valid JSON"),
        (LINES + '{"x": 1}\n', "line 3: no column is named text"),
        (LINES + '{"x": 1, "x": 2, "text": ""}', "line 3: the key 'x' has two values"),
        (LINES + '{"x": true, "text": ""}', "not a number"),
        (LINES + '{"x": 1, "text": ["a"]}', "text holds a list"),
        (LINES + "5\n", "line 3: expected an object"),
        (LINES + '{"x": ' + "[" * 100_000, "nested too deeply"),
        (json.dumps(RECORDS)[:-1], "never closed"),
        (json.dumps([*RECORDS, {"x": "a", "text": ""}]), "line 1, record 3: x is 'a'"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_doubtful_table_is_refused_with_its_line_and_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        values(rows(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        ('x,text\n"1,234",a\n"1,234.5",b\n4.0,c\n−3,d\nNA,e', [1234, 1234.5, 4, -3, None]),
        ("x;text\n1.234;a\n1.234,5;b\n4,0;c\n1 234;d\n1,5E+3;e", [1234, 1234.5, 4, 1234, 1500]),
        ("x,text\n123456789012345678901,a\n1e300,b", [123456789012345678901, 1e300]),
    ],
)
def test_numbers_follow_the_convention_that_the_file_shows(tmp_path, content, numbers):
    assert repr([row.number("x") for row in rows(tmp_path, content)]) == repr(numbers)


def test_counts_are_whole(tmp_path):
    grouped, decimal = rows(tmp_path, 'x,text\n"1,234",a\n1.234,b\n')
    assert grouped.integer("x") == 1234
    with pytest.raises(InputError, match="not a whole number"):
        decimal.integer("x")


def test_long_cells_are_read_whole_up_to_the_limit(tmp_path, monkeypatch):
    text = "step\n" * 100_000
    as_json = json.dumps([{"x": 1, "text": text}] * 2)
    for content in (f'x,text\n1,"{text}"\n1,"{text}"', as_json):
        assert [row.text("text") for row in rows(tmp_path, content)] == [text, text]
    monkeypatch.setattr(records, "MAX_RECORD_CHARACTERS", 100_000)
    with pytest.raises(InputError, match="longer than 100,000"):
        rows(tmp_path, as_json)


def test_a_layout_is_known_by_its_columns(tmp_path):
    rows(tmp_path, PLAIN)
    assert has_columns(tmp_path / "table.csv", ["x", "item id"])
    assert not has_columns(tmp_path / "table.csv", ["x", "y"])


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.text('ab ,;\t|"\n−{}[]\\'), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_any_text_survives(tmp_path_factory, texts, delimiter):
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows([("x", "text"), *enumerate(texts)])
    as_json = "\n".join(json.dumps({"x": 1, "text": text}) for text in texts)
    for content in (stream.getvalue(), as_json):
        assert [row.text("text") for row in rows(tmp_path_factory.mktemp("table"), content)] == texts
