"""Which files are a log that the run already has, and which only look like one."""

import os
import shutil

import polars as pl
import pytest

from orchestrator.runs.imports.records import RECORDS
from tests.orchestrator.logs.samples import counts, imported, lines, rows_of, table


@pytest.mark.parametrize("names", ["day{}.jsonl", "2027-01-0{}/log.jsonl"])
@pytest.mark.parametrize("at_once", [True, False])
def test_daily_logs_whose_replies_repeat_are_all_kept(tmp_path, names, at_once):
    days = [lines(tmp_path / names.format(day), table("RR" if day else "WW")) for day in range(5)]
    results = [imported(tmp_path, *files) for files in ([days] if at_once else [[day] for day in days])]
    assert "has the same 2 rows as" in results[-1].warnings[-1]
    again = imported(tmp_path, *reversed(days))
    assert (again.added, again.known, again.warnings) == (0, 10, ())
    assert rows_of(tmp_path)["first_correct"].mean() == 0.8


def saved_again(path, name, change=lambda rows: rows):
    rows, target = change(pl.read_ndjson(path)), path.with_name(name)
    if target.suffix == ".csv":
        rows.write_csv(target, separator=";", decimal_comma=True, line_terminator="\r\n", include_bom=True)
    else:
        rows.write_parquet(target)
    return target


@pytest.mark.parametrize(
    "again",
    [
        lambda path: path.rename(path.with_name("other.jsonl")),
        lambda path: path.rename(path.with_name("day2.jsonl")),
        lambda path: shutil.copy(path, path.with_name("other.jsonl")),
        lambda path: shutil.copy(path, path.with_name("day1 (2).jsonl")),
        lambda path: saved_again(path, "day1.csv"),
        lambda path: saved_again(path, "sorted.parquet", lambda rows: rows.reverse().with_row_index()),
    ],
)
def test_the_same_log_under_another_name_adds_nothing_and_says_so(tmp_path, again):
    log = lines(
        tmp_path / "day1.jsonl", table("RWRRRRR", time="2027-01-01T06:00:00Z", seconds=1.5, flag=True)
    )
    imported(tmp_path, log)
    result = imported(tmp_path, again(log))
    assert (result.added, result.known) == (0, 7) and "is taken for that log" in result.warnings[0]


def test_a_log_that_has_grown_adds_only_its_new_rows(tmp_path):
    log = tmp_path / "log.jsonl"
    grown = [table("RRR"), table("R" * 12), table("W") + table("R" * 12)]
    assert [imported(tmp_path, lines(log, rows)).added for rows in grown] == [3, 9, 1]
    # It grows once more, and is then rotated, and a new log begins with the same rows.
    rotated = lines(log, grown[-1] + table("WW")).rename(tmp_path / "log.jsonl.1")
    assert imported(tmp_path, rotated, lines(log, table("WRW"))).added == 5
    assert counts(tmp_path) == (18, 0, 0)


@pytest.mark.parametrize(
    ("name", "rows", "warning"),
    [
        ("other.jsonl", table("RRRW"), None),
        ("other.jsonl", table("RRRRW"), "If it is a copy"),
        ("other.jsonl", table("RR"), "If it is a copy"),
        ("tuesday.jsonl", table("RRRR"), "If it is a copy"),
        ("other.jsonl", table("RRRR", day=2), None),
        ("other.jsonl", table("RRRR", model="b"), None),
        ("monday.jsonl", table("RRRR", day=2), "is taken for a new log"),
        ("monday.jsonl", table("RRRW"), "is taken for a new log"),
    ],
)
def test_another_days_log_is_kept_whole_though_it_is_equal_in_part(tmp_path, name, rows, warning):
    imported(tmp_path, lines(tmp_path / "monday.jsonl", table("RRRR", day=1)))
    result = imported(tmp_path, lines(tmp_path / name, rows))
    assert result.added == len(rows)
    assert [warning in each for each in result.warnings] == ([True] if warning else [])


def test_a_file_that_was_written_again_with_the_same_rows_is_named(tmp_path):
    imported(tmp_path, log := lines(tmp_path / "log.jsonl", table()))
    os.utime(log, (0, 0))
    result = imported(tmp_path, log)
    assert result.added == 0 and "If it logs other calls" in result.warnings[0]


def test_rows_that_were_lost_get_their_places_back(tmp_path):
    imported(tmp_path, log := lines(tmp_path / "log.jsonl", table("R" * 8)))
    shutil.rmtree(tmp_path / "run/generations")
    assert counts(tmp_path) == (0, 0, 8)
    assert imported(tmp_path, log).added == 8 and counts(tmp_path) == (8, 0, 0)


def test_a_run_without_records_knows_its_logs_by_their_text(tmp_path):
    """The last release kept no records, and dropped each reply that an earlier file had too."""
    imported(tmp_path, lines(tmp_path / "as_stored.jsonl", table("RRRR") + table("W")))
    shutil.rmtree(tmp_path / "run" / RECORDS)
    assert imported(tmp_path, lines(tmp_path / "new.jsonl", table("RWRR"))).added == 4
    first = imported(tmp_path, lines(tmp_path / "first.jsonl", table("RRRRRR")))
    assert (first.added, first.known) == (2, 4) and "only their text shows this" in first.warnings[0]
    second = imported(tmp_path, lines(tmp_path / "second.jsonl", table("WRRR")))
    assert (second.added, second.known) == (3, 1)
