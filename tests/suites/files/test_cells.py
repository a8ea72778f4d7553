"""Cells as people save them: each is read as meant, or refused by name."""

import json
import zipfile
from datetime import date

import pytest
import xlsxwriter

from suites.errors import InputError
from suites.files.tables import read_table
from suites.workflow.loading import read_workflow
from suites.workflow_language.written_values import read_answer

MONEY = "{type: number, decimals: 2}"


def inputs(folder, declared, name="cases.csv"):
    workflow = folder / "workflow.yaml"
    workflow.write_text(
        f"name: n\ncases: {name}\ninputs: {{who: text, x: {declared}}}\n"
        "steps: [{name: y, instruction: Repeat x., value: x}]"
    )
    return [str(case.inputs["x"]) for case in read_workflow(workflow).cases.listed]


def column(folder, declared, delimiter, *cells):
    rows = [f"case {at}{delimiter}{json.dumps(cell, ensure_ascii=False)}" for at, cell in enumerate(cells)]
    (folder / "cases.csv").write_text("\n".join([f"who{delimiter}x", *rows]), encoding="utf-8")
    return inputs(folder, declared)


@pytest.mark.parametrize(
    ("declared", "delimiter", "cells", "first"),
    [
        (MONEY, ";", ["1.200 €"], "1200.00"),
        (MONEY, ",", ["$1,200"], "1200.00"),
        (MONEY, "\t", ["1.200 €", "35,75 €"], "1200.00"),
        (MONEY, ";", ["$1,200", "$35.75"], "1200.00"),
        (MONEY, ",", ["1.200", "0.350"], "1.20"),
        (MONEY, ",", ["($1,200.50)"], "-1200.50"),
        (MONEY, ";", ["1.200,50- EUR"], "-1200.50"),
        (MONEY, ",", ["₹1,20,000.00"], "120000.00"),
        ("{type: number, decimals: 3}", ",", ["$1.290"], "1.290"),
        ("number", ",", ["4.317", "5"], "4.317"),
        ("number", ";", ["1,200", "1,234.5"], "1200"),
        ("integer", ",", ["1,000"], "1000"),
        ("integer", ";", ["1.000"], "1000"),
        ("{type: date, max: 1999-12-31}", ",", ["15-Mar-58"], "1958-03-15"),
        ("{type: date, min: 1940-01-01, max: 2010-01-01}", ",", ["Mar 15, 05"], "2005-03-15"),
        ("{type: date, min: 2000-01-01, order: day_first}", ",", ["01/02/75"], "2075-02-01"),
        ("text", ",", ["#1 N/A"], "#1 N/A"),
    ],
)
def test_a_cell_with_one_reading_is_read(tmp_path, declared, delimiter, cells, first):
    assert column(tmp_path, declared, delimiter, *cells)[0] == first


@pytest.mark.parametrize(
    ("declared", "delimiter", "cells", "cause"),
    [
        (MONEY, "\t", ["1.200 €"], "Write 1200 for thousands, or 1.2000 for decimals"),
        (MONEY, ",", ["1.200 €"], "decimals or thousands"),
        (MONEY, ";", ["$1,200"], "decimals or thousands"),
        (MONEY, ",", ["1.200", "35.75"], "decimals or thousands"),
        ("number", ",", ["1.299 €", "35.75 €"], "decimals or thousands"),
        ("number", ",", ["15.000"], "decimals or thousands"),
        ("number", "\t", ["1.234", "950"], "decimals or thousands"),
        ("number", ",", ["1.234", "0.5", "0,5"], "decimals or thousands"),
        ("integer", "\t", ["1.000"], "decimals or thousands"),
        ("integer", ";", ["2,000"], "decimals or thousands"),
        ("number", ",", ["15%"], "as 15 or as 0.15"),
        ("number", ",", ["#####"], "too narrow"),
        ("date", ",", ["15-Mar-58"], "1958 or 2058.*in full"),
        ("{type: date, order: month_first}", ",", ["3/15/58"], "1958 or 2058"),
        ("{type: date, min: 2000-01-01}", ",", ["25/03/15"], "more than one way"),
        ("text", ",", ["#N/A"], "spreadsheet's error"),
        ("text", ";", ["#BEZUG!"], "spreadsheet's error"),
        ("text", ",", ["1.23457E+11"], "Format the column as text"),
    ],
)
def test_a_cell_with_two_readings_or_none_is_refused_by_name(tmp_path, declared, delimiter, cells, cause):
    with pytest.raises(InputError, match=f"cases.csv, line 2: x is .*{cause}"):
        column(tmp_path, declared, delimiter, *cells)


@pytest.mark.parametrize("born", ["1958-03-15", "1975-03-15", "2025-03-15"])
def test_a_reply_may_shorten_the_year_that_a_cell_must_spell_out(born):
    assert read_answer(f"15 Mar {born[2:4]}", born) == born


def names(folder, rows):
    path = folder / "table.csv"
    path.write_text("\n".join(["name,count,price", *rows]), encoding="utf-8")
    return [row.text("name") for row in read_table(path, ["name", "count"])]


ROWS = ["a,3,10.25", "b,4,20", "c,5,5.50"]


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ([*ROWS, "Total,12,35.75"], 5),
        ([*ROWS, "", "GRAND TOTAL:,99,1"], 6),
        ([*ROWS, "Average,4,11.92"], 5),
        ([*ROWS, "Yhteensä,12,$35.75"], 5),
        ([*ROWS, ",12,35.75"], 5),
        ([*ROWS, "North Total,12,35.75", "d,1,2"], 5),
        (["Total,12,35.75", *ROWS], 2),
    ],
)
def test_a_row_of_totals_is_refused(tmp_path, rows, line):
    with pytest.raises(InputError, match=f"line {line}: .*totals"):
        names(tmp_path, rows)


@pytest.mark.parametrize(
    "rows",
    [
        ["total,7,1", *ROWS, "total,2,2"],
        [*ROWS, "Total Energies,1,2"],
        [*ROWS[:2], "sum,9,9", ROWS[2]],
        [*ROWS, "d,12,1"],
    ],
)
def test_a_row_that_only_resembles_a_total_is_kept(tmp_path, rows):
    assert names(tmp_path, rows) == [row.partition(",")[0] for row in rows]


def workbook(folder, cells, change=lambda sheet: None):
    with xlsxwriter.Workbook(folder / "cases.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet("Data")
        sheet.merge_range("A1:B1", "A title over both columns")
        sheet.write_row(1, 0, ["who", "x"])
        sheet.write_column(2, 1, cells)
        change(sheet)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda sheet: sheet.merge_range("A3:A4", "Ann"), "row 4: who is one of the merged cells A3:A4"),
        (lambda sheet: sheet.write_formula("A4", "=NA()", None, "#N/A"), "row 4: who is #N/A"),
        (lambda sheet: sheet.write_formula("A3", "=1/0", None, "#DIV/0!"), "row 3: who is #DIV/0!"),
        (lambda sheet: sheet.write_formula("A3", "=B1", None, ""), "row 3: who is a formula with no stored"),
    ],
)
def test_a_workbooks_cell_without_a_value_of_its_own_is_refused(tmp_path, change, cause):
    workbook(tmp_path, [1, 2])
    assert inputs(tmp_path, "integer", "cases.xlsx") == ["1", "2"]
    workbook(tmp_path, [1, 2], change)
    with pytest.raises(InputError, match=f"Data, {cause}"):
        inputs(tmp_path, "integer", "cases.xlsx")


def test_dates_that_a_spreadsheet_converted_only_where_it_could_swap_them_are_refused(tmp_path):
    workbook(tmp_path, [date(2025, 2, 20), date(2025, 2, 1), "13/01/2025"])
    assert inputs(tmp_path, "date", "cases.xlsx") == ["2025-02-20", "2025-02-01", "2025-01-13"]
    workbook(tmp_path, [date(2025, 2, 1), "13/01/2025"])
    with pytest.raises(InputError, match="row 3: x may have its day and month swapped"):
        inputs(tmp_path, "date", "cases.xlsx")


def test_merged_cells_of_an_opendocument_sheet_are_refused(tmp_path):
    def cell(text, more=""):
        return (
            f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'
        )

    rows = [
        cell("who") + cell("x"),
        cell("Ann", 'table:number-rows-spanned="2"') + cell(1),
        "<table:covered-table-cell/>" + cell(2),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "cases.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="Data">{table}</table:table>'
            "</office:document-content>",
        )
    with pytest.raises(InputError, match="row 3: who is one of the merged cells A2:A3"):
        inputs(tmp_path, "integer", "cases.ods")
