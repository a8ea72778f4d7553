import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suites.base import Generation
from suites.errors import InputError
from suites.manual.replies import read_value
from suites.manual.settings import CaseColumns, ManualSettings
from suites.manual.suite import ManualSuite
from tests.suites.manual.support import CASES, suite_of


def data(suite, key):
    return [item.data[key] for item in suite.items()]


def test_the_length_is_the_number_of_sections_needed(tmp_path):
    items = list(suite_of(tmp_path).items())
    assert [(item.item_id, item.steps, item.data["sections"]) for item in items] == [
        ("a", 2, ["2.1", "3.1"]),
        ("b", 1, ["2.2"]),
    ]
    assert list(suite_of(tmp_path, hops=(1,)).items()) == items[1:]


def test_every_case_is_run_unless_samples_is_set(tmp_path):
    cases = "input,answer\n" + "".join(f"case {n},{n}\n" for n in range(30))
    everything, few = suite_of(tmp_path, cases), suite_of(tmp_path, cases, samples=3)
    assert len(list(everything.items())) == 30
    assert list(few.items()) == list(everything.items())[:3]
    assert few.identity() == everything.identity()


def test_tams_sentencing_layout(tmp_path):
    suite = suite_of(tmp_path, 'docket_id,input,output\n7,"Count 1\nCount 2",23\n7,Another defendant,8.0\n')
    assert [item.item_id for item in suite.items()] == ["7", "7~2"]
    assert data(suite, "answer") == [["23"], ["8"]]
    assert "total offense level" in data(suite, "question")[0]


@pytest.fixture
def coding(tmp_path):
    table = {
        "hadm_id": [20],
        "input_text": ["Diabetes."],
        "output_icd_codes": [["E119", "I10", "Z794", "N183"]],
    }
    pq.write_table(pa.table(table), tmp_path / "cases.parquet")
    return suite_of(tmp_path, tmp_path / "cases.parquet")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("<answer>e11.9, N18.3, Z79.4, I10</answer>", (True, 1, 1, True)),
        ("<answer>I10, E11.9, Z79.4, N18.3, I10</answer>", (True, 1, 1, False)),
        ("<answer>E11.9, E10.9</answer>", (False, 0.5, 0.25, True)),
        ("E11.9", (False, 0, 0, False)),
    ],
)
def test_tams_coding_layout_and_metrics(coding, reply, expected):
    scores = coding.grade(next(coding.items()), Generation(reply))
    assert (
        tuple(scores[name] for name in ("exact_match", "precision", "recall", "primary_correct")) == expected
    )


def test_a_parquet_folder_as_spark_writes_it(coding, tmp_path):
    folder = tmp_path / "notes.parquet"
    folder.mkdir()
    table = pq.read_table(coding.settings.cases)
    pq.write_table(table.slice(0, 0), folder / "part-00000.snappy.parquet")
    pq.write_table(table, folder / "part-00001.snappy.parquet")
    (folder / "_SUCCESS").touch()
    assert list(suite_of(tmp_path, folder).items()) == list(coding.items())


@pytest.mark.parametrize("cell", ["E11.9, I10", "E119;I10", "E119 I10", '["E11.9", "I10"]', "['E119' 'I10']"])
def test_lists_as_spreadsheets_hold_them(tmp_path, cell):
    quoted = cell.replace('"', '""')
    suite = suite_of(tmp_path, f'hadm_id,input_text,output_icd_codes\n1,x,"{quoted}"\n')
    assert data(suite, "answer") == [["E119", "I10"]]


def test_other_columns_are_named_in_config(tmp_path):
    row = {"ref": "k", "facts": "A shop.", "verdict": "Not  Guilty", "why": ["§2.1", "Armed robbery"]}
    (tmp_path / "cases.jsonl").write_text(json.dumps(row))
    columns = CaseColumns("ref", "facts", "verdict", "why")
    suite = suite_of(
        tmp_path, tmp_path / "cases.jsonl", columns=columns, answer_type="label", question="Guilty?"
    )
    [item] = suite.items()
    assert (item.item_id, item.data["sections"], item.data["question"]) == ("k", ["2.1", "2.2"], "Guilty?")
    assert suite.grade(item, Generation("<answer>**not guilty.**</answer>"))["exact_match"]
    assert not suite.grade(item, Generation("<answer>guilty</answer>"))["exact_match"]


@pytest.mark.parametrize(
    ("cases", "keys", "message"),
    [
        ("facts,level\nx,1\n", {}, "Its columns: facts, level.*suite.columns.input"),
        ("input,answer\nx,1\n", {"columns": CaseColumns(sections="why")}, "no column is named why"),
        ("input,answer\nx,1\ny,E11.9\n", {}, "line 3.*suite.answer_type"),
        ("hadm_id,output_icd_codes\n1,I10\n", {}, "no column is named input_text"),
        ("input,answer\nx,0389\n", {}, "line 2.*suite.answer_type"),
        ("input,answer\nx,ten\n", {"answer_type": "number"}, "line 2.*not a number"),
        ("input,answer\nx,E11.9 diabetes\n", {"answer_type": "codes"}, "line 2.*codes alone"),
        ("input,answer\nx,1\ny,\n", {}, "line 3.*no answer"),
        ("input,answer\n ,1\n", {}, "line 2.*input is empty"),
        ("id,input,answer\na,x,1\na,y,1\na,y,1\n", {}, "line 4.*repeats"),
        ("input,answer,sections\nx,1,2.1; 3.11\n", {}, "line 2.*no section '3.11'. Did you mean 3.1"),
        ('{"input": "x", "answer": 1, "sections": [2.10]}', {}, "line 1.*as text"),
        (CASES, {"hops": (5,)}, "No case needs 5"),
    ],
)
def test_bad_cases_are_refused_with_the_cause(tmp_path, cases, keys, message):
    with pytest.raises(InputError, match=message):
        list(suite_of(tmp_path, cases, **keys).items())


def test_identity_follows_content_and_not_the_way_it_was_saved(tmp_path):
    before = suite_of(tmp_path)
    identity, cases = before.identity(), before.cases_digest()
    (tmp_path / "saved.csv").write_text(CASES, encoding="utf-16", newline="\r\n")
    assert suite_of(tmp_path, tmp_path / "saved.csv").cases_digest() == cases
    after = suite_of(tmp_path, CASES.replace("20", "21"))
    assert after.identity() == identity and after.cases_digest() != cases


def test_grading_needs_none_of_the_users_files(tmp_path):
    item = next(suite_of(tmp_path).items())
    suite = ManualSuite(ManualSettings(manual=tmp_path / "gone.pdf", cases=tmp_path / "gone.csv"))
    generation = Generation("<answer>12</answer>", notes={"opened": ["2.1"]})
    scores = suite.grade(item, generation)
    assert scores.keys() == suite.measures.scores.keys() and scores["first_error_name"] == "3.1"
    assert [(view.instruction, view.verdict) for view in suite.explain(item, generation)] == [
        ("2.1", "ok"),
        ("3.1", "missing"),
        ("Answer", "wrong"),
    ]


@pytest.mark.parametrize(
    ("reply", "predicted"),
    [
        ("<answer>9</answer> No: <answer>Total offense level: **10**</answer>", "10"),
        ("<think><answer>9</answer></think> I cannot say.", None),
        ("<answer>9 or 10</answer>", None),
        ("\\boxed{10.0}", "10"),
    ],
)
def test_the_last_answer_outside_the_reasoning_counts(tmp_path, reply, predicted):
    suite = suite_of(tmp_path)
    assert suite.grade(next(suite.items()), Generation(reply))["predicted"] == predicted


@pytest.mark.parametrize(
    "text",
    [
        "E53.8 I10",
        "E53.8 and I10.",
        '["E53.8", "I10"]',
        "Codes: **E53.8**; `I10`",
        "1. E53.8 - Vitamin B12 deficiency, unspecified\n2. I10: Hypertension",
        "- **Primary:** E53.8 (deficiency, B12)\n- Secondary: I10",
    ],
)
def test_codes_as_models_write_them(text):
    assert read_value(text, "codes") == ("E538", "I10")


PIECES = [
    "<answer>",
    "</answer>",
    "<path>",
    "</path>",
    "<think>",
    "\n",
    "§1.3",
    ": ",
    "9" * 5000,
    "1e999999",
    "(",
    "²",
]
SUITE = ManualSuite(ManualSettings(hops=(3,), samples=1))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=14).map("".join))
def test_any_text_gets_every_score(text):
    [item] = SUITE.items()
    scores = SUITE.grade(item, Generation(text))
    assert all(
        value is None or type(value) is SUITE.measures.scores[name].kind for name, value in scores.items()
    )
    assert scores["outcome"] in SUITE.measures.outcomes
    assert SUITE.explain(item, Generation(text))[-1].instruction == "Answer"


@pytest.mark.parametrize("answer_type", [None, "number"])
@pytest.mark.parametrize("written", ["1,200", "1\u00a0200", "1'200", "+1,200"])
def test_an_answer_with_thousands_is_a_number(tmp_path, written, answer_type):
    suite = suite_of(tmp_path, f'input,answer\nx,"{written}"\ny,"1,000"\nz,7\n', answer_type=answer_type)
    items = list(suite.items())
    for item, said in zip(items, ("1200", "1,000", "7"), strict=True):
        assert suite.grade(item, Generation(f"<answer>{said}</answer>"))["exact_match"]


def test_where_commas_start_decimals_1_200_is_not_taken_for_thousands(tmp_path):
    with pytest.raises(InputError, match=r"line 2.*decimals or thousands"):
        list(suite_of(tmp_path, "input;answer\nx;1,200\n").items())
    item, _ = suite_of(tmp_path, "input;answer\nx;1,200\ny;0,125\n", answer_type="number").items()
    assert item.data["answer"] == ["1.2"]
