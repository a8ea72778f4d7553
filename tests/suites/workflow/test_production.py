"""A workflow as a team runs it: its own prompts, JSON replies, a table of cases and a log."""

import json
import shutil
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import stepsweep
from orchestrator.cli import main
from suites.errors import InputError

EXAMPLE = Path(__file__).parents[3] / "examples/claims"
CASE = "plan,policy_start,incident_date,reported_date,amount\nplus,{},2025-06-20,2025-06-25,1000.50\n"
RIGHT = {"days_covered": 170, "days_to_report": 5, "decision": "approve", "payment": {"amount": 750.5}}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def edited(folder, old, new, name="claims.yaml"):
    text = (folder / name).read_text()
    assert old in text
    (folder / name).write_text(text.replace(old, new))


def loaded():
    return stepsweep.load_suite("custom", path="claims.yaml")


def graded(folder, reply):
    (folder / "cases.csv").write_text(CASE.format("2025-01-01"))
    suite = loaded()
    return suite.grade(suite.items()[0], reply if isinstance(reply, str) else json.dumps(reply))


def test_the_request_is_the_teams_own(folder):
    (folder / "cases.csv").write_text(CASE.format("2025-01-01"))
    system, user = loaded().messages(loaded().items()[0])
    assert system == {"role": "system", "content": (folder / "system.txt").read_text().strip()}
    assert "Plan: plus, in force since 2025-01-01" in user["content"] and "1000.50" in user["content"]
    assert user["content"].endswith('"payment": {"amount": 0}}') and "<answer>" not in user["content"]


def test_prompts_may_stand_in_the_file_itself(folder):
    edited(folder, "system: system.txt", "system: Be exact. See rules.txt")
    edited(folder, "prompt: prompt.txt", "prompt: |\n  {procedure}\n  {inputs}")
    system, user = loaded().messages(loaded().items()[0])
    assert system["content"] == "Be exact. See rules.txt" and '"plan": ' in user["content"]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("prompt.txt", "{amount}", "some", "lacks {amount}"),
        ("prompt.txt", "{plan}", "{plans}", "Did you mean {plan}"),
        ("claims.yaml", "prompt.txt", "absent.txt", "absent.txt"),
        ("claims.yaml", "[decision, payout]", "[decision, payuot]", "Did you mean payout"),
        (
            "cases.csv",
            ",deny\n",
            ",approve\n",
            r"disagree with the workflow in 40 .*\n.*line 3: expected_decision",
        ),
    ],
)
def test_mistakes_are_named_before_any_request(folder, name, old, new, message):
    edited(folder, old, new, name)
    with pytest.raises(InputError, match=message):
        loaded().items()


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "Here it is: {} Thanks.", "<think>hm</think>{}"])
def test_a_json_reply_is_read_by_step_name(folder, form):
    scores = graded(folder, form.format(json.dumps(RIGHT, indent=1)))
    assert (scores["final_correct"], scores["steps_correct"], scores["outcome"]) == (True, True, "correct")


@pytest.mark.parametrize(
    ("change", "wrong"),
    [
        ({"decision": "deny"}, "decision"),
        ({"payment": {"amount": 750}}, "payout"),
        ({"payment": {}}, "payout"),
    ],
)
def test_accuracy_needs_every_output(folder, change, wrong):
    scores = graded(folder, RIGHT | change)
    assert (scores["final_correct"], scores["wrong_outputs"]) == (False, wrong)


def test_a_name_given_once_is_judged_on_its_last_value(folder):
    (folder / "cases.csv").write_text(CASE.format("2025-01-01").replace("1000.50", "9000"))
    suite = loaded()
    (item,) = suite.items()
    verdicts = [suite.grade(item, json.dumps(RIGHT | {"payment": {"amount": each}})) for each in (5000, 8750)]
    assert [(each["final_correct"], each["first_error_name"]) for each in verdicts] == [
        (True, None),
        (False, "payout"),
    ]


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "jsonl"])
def test_every_format_gives_the_same_items(folder, kind):
    expected, table = loaded().items(), pl.read_csv("cases.csv", try_parse_dates=True)
    assert isinstance(table["policy_start"][0], date)
    {"xlsx": table.write_excel, "parquet": table.write_parquet, "jsonl": table.write_ndjson}[kind](
        f"c.{kind}"
    )
    edited(folder, "cases.csv", f"c.{kind}")
    assert loaded().items() == expected and expected[0].item_id == "C-1001"


@pytest.mark.parametrize("written", ["1 January 2025", "Jan 1, 2025", "2025/01/01", "2025-01-01 00:00:00"])
def test_dates_as_people_write_them(folder, written):
    (folder / "cases.csv").write_text(CASE.format(f'"{written}"'))
    assert json.loads(loaded().items()[0].data["inputs"])["policy_start"] == "2025-01-01"


def test_a_date_that_reads_two_ways_needs_its_order(folder):
    (folder / "cases.csv").write_text(CASE.format("01/02/2025"))
    with pytest.raises(InputError, match=r"line 2.*more than one way.*order: day_first"):
        loaded().items()
    edited(folder, "policy_start: date", "policy_start: {type: date, order: day_first}")
    assert json.loads(loaded().items()[0].data["inputs"])["policy_start"] == "2025-02-01"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("add_months(d, 1)", "2024-02-29"),
        ("d + 30", "2024-03-01"),
        ("years_between('2000-02-01', d)", "23"),
        ("months_between(d, '2024-02-29')", "1"),
        ("weekday(d)", "3"),
        ("d < date(2024, 2, 1)", "true"),
    ],
)
def test_arithmetic_on_dates(load, expression, value):
    steps = f'steps:\n- {{name: x, instruction: Do it., value: "{expression}"}}'
    suite = load(f"name: n\ninputs: {{d: date}}\ncases: [{{d: 2024-01-31}}]\n{steps}")
    assert suite.record(next(suite.items()))["answer"] == value


def test_a_log_is_diagnosed_and_grouped_by_the_cases_own_columns(folder, capsys):
    assert main(["import", "run", "log.jsonl", "suite=custom", "suite.path=claims.yaml"]) == 0
    for name in ("claims.yaml", "cases.csv"):
        (folder / name).unlink()
    run = stepsweep.open_run("run")
    assert (run.status()["done"], run.status()["failed"]) == (11, 1)
    wrong = run.generations().filter(~pl.col("decision_correct")).collect().sort("item_id")
    assert wrong.select("claim_id", "first_error_name").rows() == [
        ("C-1004", "decision"),
        ("C-1008", "decision"),
    ]
    assert run.table(by="region")["final_correct_n"].sum() == 11
    assert main(["gate", "run", "--metric", "payout_correct", "--min-samples", "2"]) == 1
    assert "payout correct 66.67%" in capsys.readouterr().out


def test_a_column_that_has_one_of_our_names_keeps_a_prefix(folder):
    edited(folder, "region", "Status", "cases.csv")
    assert main(["import", "run", "log.jsonl", "suite=custom", "suite.path=claims.yaml"]) == 0
    rows = stepsweep.open_run("run").scores()
    assert set(rows["status"]) == {"ok", "failed"} and "north" in rows["case_status"]


def test_a_grid_that_is_too_large_is_refused_from_its_size(tmp_path, capsys):
    path = EXAMPLE.parent / "workflows/loan.yaml"
    settings = ["suite=custom", f"suite.path={path}", "suite.samples=60000000", f"out={tmp_path}/run"]
    assert main(["plan", "models=[sim_01]", *settings]) == 2
    assert "the limit is 50,000,000" in capsys.readouterr().err
