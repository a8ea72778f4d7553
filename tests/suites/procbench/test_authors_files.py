import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from suites.errors import InputError
from suites.procbench.settings import ProcBenchSettings
from suites.procbench.suite import ProcBenchSuite
from suites.procbench.tasks import TASKS
from tests.suites.workflow.scripting import converse, simulated_scores

SHARED = Path(__file__).parents[4] / "shared" / "data" / "procbench"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"the authors' items are not at {SHARED}")
PROMPT = "Their wording.\n\n[Question]\nString: ab1\nCommand: ['b', '2']\n"
LABEL = {"init": ["b", "2"], "intermediate": [["1", "1"]], "final": "a"}


def suite_of(path, **settings):
    return ProcBenchSuite(ProcBenchSettings(path=path, **settings))


def write(folder, number=23, **columns):
    row = {"prompt": PROMPT, "label": LABEL, "problem_name": "task23_0000", **columns}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), folder / f"task{number}.parquet")
    return folder


@needs_shared
@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_our_solver_reproduces_every_label(task):
    suite = suite_of(SHARED, tasks=(task.name,))
    items = list(suite.items())
    assert sorted(item.steps for item in items) == sorted([*range(2, 26)] * 4)
    for item in items:
        assert list(task.solve(item.data["question"])) == item.data["states"]
    assert simulated_scores(suite, "few_shot", items[-1], {})["sequential_match"]


@needs_shared
def test_steps_and_samples_select_among_their_items():
    items = suite_of(SHARED, tasks=("sort",), steps=(3,), samples=2).items()
    assert [item.data["problem_name"] for item in items] == ["task01_0010", "task01_0011"]


def test_their_prompt_is_sent_unchanged_before_our_format(tmp_path):
    suite = suite_of(write(tmp_path))
    (item,) = suite.items()
    reply = '<answer>{"intermediate": [["1", 1]], "final": "a"}</answer>'
    generation, prompt = converse(suite, "standard", item, lambda _: reply)
    assert prompt.startswith(PROMPT + "\n\n[Answer format]\n")
    assert suite_of(tmp_path / "gone").grade(item, generation)["sequential_match"]


@pytest.mark.parametrize(
    "label",
    [
        LABEL,
        json.dumps(LABEL),
        {**LABEL, "intermediate": '[["1", 1]]'},
        {**LABEL, "intermediate": ['["1", 1]']},
    ],
)
def test_a_label_may_be_nested_or_json_text(tmp_path, label):
    (item,) = suite_of(write(tmp_path, label=label)).items()
    assert item.data["states"] == [["1", 1], "a"]


def test_identity_follows_the_content_and_not_the_choice_of_tasks(tmp_path):
    before = suite_of(write(tmp_path)).identity()
    assert suite_of(tmp_path, tasks=("find_cyclic",), seed=1).identity() == before
    assert suite_of(write(tmp_path, prompt=PROMPT + " ")).identity() != before


@pytest.mark.parametrize(
    ("file", "settings", "message"),
    [
        ({"number": 21}, {}, "row 1: not an item of the cumulate task"),
        ({"prompt": "No mark"}, {}, r"row 1: the prompt has no \[Question\]"),
        ({"label": None}, {}, "row 1: not an item"),
        ({"number": 24}, {}, "not a folder with any of task01.parquet"),
        ({}, {"tasks": ("sort",)}, "has no task01.parquet"),
        ({}, {"steps": (40,)}, "no item .* has one of the lengths"),
    ],
)
def test_bad_folders_are_refused(tmp_path, file, settings, message):
    with pytest.raises(InputError, match=message):
        list(suite_of(write(tmp_path, **file), **settings).items())


def test_a_pointer_in_place_of_a_file_is_refused(tmp_path):
    (tmp_path / "task01.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="Git LFS"):
        list(suite_of(tmp_path).items())
