"""GPT-4o's airline conversations from tau-bench, against that benchmark's own labels."""

import json
from collections import defaultdict

import pytest

import stepsweep
from orchestrator import INSTALL_ROOT
from orchestrator.runs.run import StoredRun
from tests.orchestrator.logs.conversations.forms import write_lines

AIRLINE = INSTALL_ROOT.parent / "shared" / "data" / "tau-bench" / "airline.jsonl"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not AIRLINE.exists(), reason=f"{AIRLINE} is absent")]


def runbook_of(task, parameters):
    """The task's expected writes, in any order, and its required phrases."""
    writes = [each for each in task["expected_actions"] if each["name"] in task["write_tools"]]
    tables = {f"due{at}": each["kwargs"] for at, each in enumerate(writes)}
    for due in tables.values():
        if "flights" in due:
            due["flights"] = [
                {key: each[key] for key in ("flight_number", "date")} for each in due["flights"]
            ]
    steps = [
        {"call": each["name"], "with": {key: f"{name}.{key}" for key in due}, "instruction": "Do it."}
        for each, (name, due) in zip(writes, tables.items(), strict=True)
    ]
    tools = {
        name: {"writes" if name in task["write_tools"] else "reads": declared, "optional": list(declared)}
        for name, declared in parameters.items()
    }
    return {
        "name": "airline",
        "inputs": {"task_id": {"type": "integer", "min": 0, "max": 99}},
        "shown": ["task_id"],
        "tables": tables,
        "tools": tools,
        "steps": [{"any_order": steps}] if steps else [{"let": "changes", "value": "0"}],
        "report": {f"phrase{at}": repr(each) for at, each in enumerate(task["expected_outputs"])},
    }


def test_successful_writes_match_ninety_labels_and_refused_ones_are_reported(tmp_path):
    rows = [json.loads(line) for line in AIRLINE.read_text().splitlines()]
    kinds, parameters, tasks = (
        {str: "text", int: "number", float: "number", list: "list"},
        defaultdict(dict),
        defaultdict(list),
    )
    for row in rows:
        tasks[row["task_id"]].append(row | {"model": f"trial{row['trial']}"})
        for call in (
            each["function"] for message in row["messages"] for each in message.get("tool_calls") or ()
        ):
            parameters[call["name"]] |= {
                key: kinds[type(value)] for key, value in json.loads(call["arguments"]).items()
            }
    found = {}
    for number, trials in tasks.items():
        (runbook := tmp_path / f"{number}.yaml").write_text(json.dumps(runbook_of(trials[0], parameters)))
        log, run = write_lines(tmp_path / f"{number}.jsonl", trials), tmp_path / str(number)
        stepsweep.import_generations(run, log, "suite=runbook", f"suite.path={runbook}")
        scores = StoredRun.open(run).scored().rows_by_key("model", named=True, unique=True)
        found |= {(number, each["trial"]): (each["reward"] == 1, scores[each["model"]]) for each in trials}
    assert len(found) == 92
    assert [key for key, (passed, row) in found.items() if row["state_correct"] != passed] == [
        (44, 1),
        (44, 3),
    ]
    assert [found[44, trial][1]["outcome"] for trial in range(4)] == ["correct", "missing_report"] * 2
    refused = [key for key, (passed, row) in found.items() if passed and row["failed_writes"]]
    assert refused == [(11, 0), (13, 1), (13, 2)]
    assert all(found[key][1]["right_state_wrong_path"] for key in refused)
