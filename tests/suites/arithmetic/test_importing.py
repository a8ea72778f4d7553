import json
import math

import polars as pl
import pytest

import stepsweep
from orchestrator.cli import main
from suites.arithmetic.datasets import Dataset
from suites.arithmetic.importing import read_generations
from suites.arithmetic.items import generate, generate_item
from suites.arithmetic.settings import ArithmeticSettings
from suites.base import Generation
from suites.errors import InputError

DATASET = Dataset("int_1_10", "mixed", 3)
ITEM = generate_item(DATASET, 5, 0)
ROW = {"algorithm": ITEM.data["algorithm"], "x": 4, "y": 1, "response": "<answer>1</answer>"}


def read(path, **settings):
    return list(read_generations(path, ArithmeticSettings(**settings)))


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_four_columns_are_enough(tmp_path):
    first, again, other = read(write(tmp_path / "a.jsonl", [ROW, ROW | {"x": "4.0"}, ROW | {"x": 4.5}]))
    assert (first.model, first.item.dataset, first.item.steps) == ("imported", "imported", 5)
    assert first.item.data == ITEM.data
    assert first.generation == Generation("<answer>1</answer>", None, None)
    assert first.item == again.item
    assert first.item.item_id != other.item.item_id
    assert first.item.axes == {
        "inputs": "int",
        "operation": "mixed",
        "look_back": 3,
        "soundness": "sound",
        "forgiveness": "26-50%",
        "largest_value": "0 to 1e2",
    }


def test_every_format_gives_the_same_generations(tmp_path):
    extra = {"id": 17, "model": "m", "dataset": "mine", "reasoning": "hm", "finish_reason": "MAX_TOKENS"}
    rows = [ROW | extra | {"input_tokens": 9, "output_tokens": 1200}, ROW | {"x": 0.958, "response": None}]
    frame = pl.DataFrame(rows)
    frame.write_ndjson(tmp_path / "a.jsonl")
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_csv(tmp_path / "a.csv", separator=";", decimal_comma=True, include_bom=True)
    full, bare = read(tmp_path / "a.jsonl")
    assert read(tmp_path / "a.parquet") == read(tmp_path / "a.csv") == [full, bare]
    assert (full.item.dataset, full.item.item_id, full.model) == ("mine", "17", "m")
    assert (full.input_tokens, full.output_tokens) == (9, 1200)
    assert full.generation == Generation("<answer>1</answer>", "hm", "length")
    assert (bare.generation.response, bare.item.data["x"], bare.output_tokens) == ("", 0.958, None)


def test_a_typeset_procedure_is_the_same_item(tmp_path):
    typeset = ROW["algorithm"].replace("*", "×").replace("/", "÷").replace("\n", "\\n")
    plain, other = read(write(tmp_path / "a.jsonl", [ROW, ROW | {"algorithm": typeset}]))
    assert plain.item == other.item


def test_a_row_named_as_one_of_our_items_is_that_item(tmp_path):
    item = generate_item(Dataset("float_1_10", "mixed", 7), 5, 3)
    row = ROW | dict(item.data) | {"dataset": item.dataset, "id": item.item_id}
    assert read(write(tmp_path / "a.jsonl", [row]))[0].item == item
    with pytest.raises(InputError, match="line 1: this is not the item 5-3"):
        read(tmp_path / "a.jsonl", seed=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": None}, "x is blank"),
        ({"y": "four"}, "y is 'four'"),
        ({"algorithm": ""}, "algorithm is blank"),
        ({"algorithm": ROW["algorithm"].replace("S4 / S3", "S9 / S3")}, "no earlier line sets"),
        ({"output_tokens": -1}, "output_tokens is -1"),
        ({"id": "a", "x": 5}, "the id a has another procedure or other inputs at line 1"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"a.jsonl, line 2: .*{cause}"):
        read(write(tmp_path / "a.jsonl", [ROW | {"id": "a"}, ROW | change]))


def authors_rows(items, model="Their-Model"):
    """As their runner writes them: 10 decimal places, "nan" as text and infinity as null."""
    for number, item in enumerate(items):
        dtype, span = item.axes["inputs"].split("_", 1)
        answer = float(item.data["expected_output"])
        yield {
            "id": f"random-{number}",
            "model": model,
            "range": f"range_{span}",
            "dtype": dtype,
            "look_back": f"look_back{item.axes['look_back']}",
            "task": item.axes["operation"],
            "num_steps": item.steps,
            "x": item.data["x"] * (1 + 2e-16),
            "y": item.data["y"],
            "expected_output": "nan"
            if math.isnan(answer)
            else None
            if math.isinf(answer)
            else round(answer, 10),
            "predicted_text": f"text {number}",
            "input_tokens": 300,
            "output_tokens": 32_000 if number == 1 else 50,
        }


def test_the_authors_folders_give_the_very_items_of_a_sweep(tmp_path):
    whole = list(generate([Dataset("int_10_100", "mixed", 3)]))
    unfinished = list(generate([Dataset("float_0_1", "divide", 1)], [5, 15]))[:130]
    assert {item.axes["soundness"] for item in whole} == {"sound", "unstable", "undefined", "overflow"}
    write(tmp_path / "A/range_10_100/int/look_back3/mixed/results.jsonl", authors_rows(whole, "A"))
    single = write(
        tmp_path / "B/range_0_1/float/look_back1/divide/results.jsonl", authors_rows(unfinished, "B")
    )
    found = read(tmp_path)
    assert [each.item for each in found] == whole + unfinished
    assert [each.model for each in found] == ["A"] * 1000 + ["B"] * 130
    assert found[0].generation == Generation("text 0", None, None, {"authors_prompt": True})
    assert found[1].generation.cut_off
    assert read(single) == found[1000:]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": 99}, "x is 99, but item 5-2 of int_1_10-mixed-lb3 has"),
        ({"expected_output": 123.456}, "expected_output is 123.456"),
        ({"expected_output": None}, "expected_output is blank"),
        ({"num_steps": 6}, "num_steps is 6"),
        ({"task": "add"}, "not one of the paper's 55"),
    ],
)
def test_an_authors_row_that_is_not_its_item_is_refused(tmp_path, change, cause):
    rows = list(authors_rows(generate([DATASET], [5], 3)))
    rows[2] |= change
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        read(write(tmp_path / "results.jsonl", rows))


def test_the_folders_name_what_the_rows_leave_out(tmp_path):
    named = ("model", "range", "dtype", "look_back", "task")
    row = {key: value for key, value in next(authors_rows([ITEM])).items() if key not in named}
    (found,) = read(write(tmp_path / "M/range_1_10/int/look_back3/mixed/results.jsonl", [row]))
    assert (found.model, found.item) == ("M", ITEM)
    with pytest.raises(InputError, match="or their folders"):
        read(write(tmp_path / "results.jsonl", [row]))


def test_the_authors_results_need_the_papers_items(tmp_path):
    with pytest.raises(InputError, match=r"no results\.jsonl"):
        read(tmp_path)
    rows = list(authors_rows(generate([DATASET], [5])))
    with pytest.raises(InputError, match=r"line 101: .* only 100 items"):
        read(write(tmp_path / "results.jsonl", rows * 2))
    with pytest.raises(InputError, match="new run"):
        read(tmp_path, variant="sound")


@pytest.mark.parametrize(("options", "answer"), [([], "42"), (["suite.imported_prompt=authors"], "1")])
def test_an_option_names_the_authors_prompt(tmp_path, options, answer):
    file = write(tmp_path / "a.jsonl", [ROW | {"response": "As in <answer>42</answer>: <answer>1</answer>"}])
    assert main(["import", str(tmp_path / "run"), str(file), *options]) == 0
    assert stepsweep.open_run(tmp_path / "run").generations().collect()["answer"].to_list() == [answer]
