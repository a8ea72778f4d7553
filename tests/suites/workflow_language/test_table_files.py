"""Tables from files: look-ups by key and by range, mistakes, and what an item keeps of a large one."""

import json
import random
import re

import polars as pl
import pytest

from suites.base import Generation
from suites.errors import InputError
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite
from suites.workflow_language import table_files
from tests.suites.workflow.scripting import simulated_scores

COLUMNS = "columns: {low: number, high: number, fee: number}"
ROWS = "low,high,fee\n10,20,2\n0,10,1\n20,30,3\n"


@pytest.fixture
def make(load, tmp_path):
    def suite(table, rows=ROWS, value="fees[x].fee", cases="[{x: 5}]", file="fees.csv", **settings):
        if rows:
            (tmp_path / file).write_text(rows)
        return load(
            "name: fees\ninputs: {x: {type: number, min: -5, max: 20000}}\n"
            f"table_files:\n  fees: {{file: {file}, {table}}}\n"
            "steps:\n  - {name: amount, instruction: Take x., value: x}\n"
            f'  - {{name: fee, instruction: Look it up., value: "{value}"}}\n'
            + (f"cases: {cases}\n" if cases else ""),
            **settings,
        )

    return suite


def answers(suite):
    return [suite.record(item)["answer"] for item in suite.items()]


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ("from: low, below: high", "0 1 1 2 3 0 0"),
        ("above: low, to: high", "0 0 1 1 3 3 0"),
        ("from: low", "0 1 1 2 3 3 3"),
        ("above: low", "0 0 1 1 3 3 3"),
        ("to: high", "1 1 1 1 3 3 0"),
        ("below: high", "1 1 1 2 3 0 0"),
    ],
)
def test_each_end_of_a_range_is_included_or_not_as_declared(make, ends, expected):
    cases = json.dumps([{"x": x} for x in (-1, 0, 9.99, 10, 29.99, 30, 31)])
    suite = make(f"{COLUMNS}, {ends}", value="fees[x].fee if x in fees else 0", cases=cases)
    assert answers(suite) == expected.split()


@pytest.mark.parametrize(
    ("table", "rows", "value", "answer"),
    [
        (
            f"{COLUMNS}, from: low, below: high",
            "low,high,fee\n,3,1\n3,-,2\n",
            "fees[x].fee + fees[-9].fee",
            "3",
        ),
        (f"{COLUMNS}, from: low", 'Fees\n\nLow;High;Fee\n0;1;"1.200,50"\n', "fees[x].fee", "1200.5"),
        ("columns: {zip: text, fee: number}, key: zip", "zip,fee\n007,1\n7,2\n", "fees['007'].fee", "1"),
        ("columns: {n: integer, fee: number}, key: n", "n,fee\n5,8\n", "fees[x / 3 * 3].fee", "8"),
        (
            "columns: {kind: text, day: date, fee: number}, key: kind, from: day",
            "kind,day,fee\nb,1 Jan 2020,1\na,1 Jan 2020,2\na,31 Mar 2024,3\n",
            "fees['a', '2024-03-30'].fee",
            "2",
        ),
        (COLUMNS, ROWS, "sum(row.fee for row in fees if row.low < 15)", "3"),
        (
            "columns: {n: integer, cap: {type: number, optional: true}}, key: n",
            "n,cap\n5,\n6,1\n",
            "given(fees[x].cap)",
            "false",
        ),
    ],
)
def test_a_look_up(make, table, rows, value, answer):
    assert answers(make(table, rows, value)) == [answer]


def test_every_format_gives_the_same_item(make, tmp_path):
    frame = pl.read_csv(ROWS.encode()).with_columns(pl.col("fee") / 10)
    frame.write_csv(tmp_path / "t.csv")
    frame.write_parquet(tmp_path / "t.parquet")
    frame.reverse().write_ndjson(tmp_path / "t.jsonl")
    frame.write_excel(tmp_path / "t.xlsx")
    found = [
        list(make(f"{COLUMNS}, from: low", None, file=each.name).items()) for each in tmp_path.glob("t.*")
    ]
    assert len(found) == 4 and all(each == found[0] for each in found)


@pytest.mark.parametrize(
    ("table", "rows", "value", "message"),
    [
        ("from: low, to: high", ROWS, "1", r"fees.csv, line 2: its range overlaps that of line 3"),
        ("from: low", ROWS + "10,15,9\n", "1", r"fees.csv, line 5: its range overlaps that of line 2"),
        (
            "from: low, to: high",
            "low,high,fee\n9,1,1\n",
            "1",
            "line 2: no value lies between low 9 and high 1",
        ),
        ("key: low", ROWS + "10,0,0\n", "1", "line 5: it has the same low as line 2"),
        ("from: low", ROWS + "30,40,\n", "1", "line 5: fee is blank"),
        ("from: low", ROWS + "30,40,4%\n", "1", "line 5: fee is '4%'"),
        ("from: low", "lo,high,fee\n1,2,3\n", "1", "no column is named low"),
        ("from: lo", ROWS, "1", "line 4: table fees, `from` is lo, .* Did you mean low"),
        ("from: low, above: low", ROWS, "1", "line 4: table fees has both `from` and `above`"),
        ("key: low, from: low", ROWS, "1", "line 4: table fees names one column twice"),
        ("from: low", ROWS, "fees[-1].fee", "line 7: step fee: fees has no row for -1"),
        ("from: low", ROWS, "fees['a'].fee", "line 7: step fee: fees has values such as 0, not the text"),
        ("from: low", ROWS, "fees[1, 2].fee", r"line 7: .* is found by fees\[a value in the range\]"),
        ("from: low", ROWS, "fees[1].fees", "line 7: .* no entry 'fees'. Did you mean fee"),
        ("shown_rows: 10", "low,high,fee\n" + "1,2,7\n" * 11, "1", "line 4: table fees has 11 rows"),
    ],
)
def test_a_mistake_is_reported_with_its_line(make, table, rows, value, message):
    with pytest.raises(InputError, match=message):
        list(make(f"{COLUMNS}, {table}", rows, value).items())


def test_a_key_with_two_spellings_does_not_split_its_ranges(make):
    rows, table = (
        "kind,low,fee\nair,0,1\nAir,4,2\n",
        "columns: {kind: %s, low: number, fee: number}, key: kind, from: low",
    )
    with pytest.raises(InputError, match="line 3: kind is 'Air', and on line 2 it is 'air'"):
        list(make(table % "text", rows).items())
    assert answers(make(table % "{type: text, choices: [air]}", rows, "fees['air', x].fee")) == ["2"]


def test_too_many_rows_are_refused_before_the_rest_is_read(make, monkeypatch):
    monkeypatch.setattr(table_files, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        list(make(f"{COLUMNS}, from: low", ROWS + '"never closed').items())


LARGE = "low,high,fee\n" + "".join(f"{10 * n - 10},{10 * n},{7 * n}\n" for n in range(2100))


def test_an_item_shows_part_of_a_large_table_and_is_graded_without_the_file(make, tmp_path):
    suite = make(f"{COLUMNS}, from: low, below: high", LARGE, "fees[amount].fee", cases=None, samples=40)
    items, positions = list(suite.items()), set()
    for item in items:
        record = suite.record(item)
        fees = re.findall(r"^\S+ \| \S+ \| (\d+)$", record["prompt"], re.MULTILINE)
        assert len(fees) == 50 and len(item.data["procedure"]) < 2000
        positions.add(fees.index(record["answer"]))
        assert simulated_scores(suite, "trace", item, {})["all_steps_correct"]
    assert len(positions) > 20 and len(items) == 40 + 2 * 5
    slip = simulated_scores(suite, "trace", items[0], {"fixed_error_rate": 1, "fixed_error_at": "amount"})
    assert (slip["final_correct"], slip["first_error_name"]) == (False, "amount")
    reply = suite.simulate(
        suite.stepper_type(items[0]).request(suite.stepper_type(items[0]).start(), 9), {}, random.Random(0)
    )
    answer = suite.record(items[0])["answer"]
    assert f"fee = {answer}" in reply.text
    (tmp_path / "fees.csv").unlink()
    stored = WorkflowSuite(WorkflowSettings())
    assert stored.grade(items[0], Generation(f"<answer>{answer}</answer>"))["final_correct"]


def test_a_large_table_cannot_be_gone_through_or_left_out_of_a_template(make):
    table = f"{COLUMNS}, from: low"
    assert list(make(table, LARGE).needed_fields({"x"})) == ["x", "fees"]
    with pytest.raises(InputError, match=r"line 7: .*sees only part of fees"):
        list(make(table, LARGE, "len(fees)").items())


def test_a_changed_cell_changes_the_identity(make):
    table = f"{COLUMNS}, from: low"
    assert make(table, LARGE).identity() != make(table, LARGE.replace(",14693\n", ",1\n")).identity()
