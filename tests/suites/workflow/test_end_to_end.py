import json
import re
import shutil
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from tests.orchestrator.harness import stepsweep
from tests.suites.workflow.scripting import exported, scripted_sweep

ROOT = Path(__file__).parents[3]


def clerk_who_forgets_the_cap(prompt):
    inputs = json.loads(re.search(r"Inputs:\n(\{.*?\})", prompt, re.DOTALL)[1], parse_float=Decimal)
    paid = int(inputs["paid"] * 100)
    fee = (paid * {"sealed": 0, "opened": 15, "damaged": 40}[inputs["condition"]] + 50) // 100
    refund = (paid - fee - 100 * (inputs.get("voucher") or 0)) / 100
    steps = f"fee = {fee / 100}\nrefund = {refund}\n"
    return f"{'' if 'no steps' in prompt else steps}<answer>{refund}</answer>"


@pytest.mark.slow
def test_the_documented_workflow_from_its_file_to_a_gate(tmp_path):
    page = (ROOT / "docs" / "workflow-files.md").read_text(encoding="utf-8")
    (tmp_path / "refund.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    overrides = [
        "suite=custom",
        "suite.path=refund.yaml",
        "suite.samples=35",
        "suite.edge_cases=false",
        "strategies=[trace,answer_only]",
    ]
    scripted_sweep(tmp_path, clerk_who_forgets_the_cap, *overrides)
    (tmp_path / "refund.yaml").unlink()

    columns = ("strategy", "steps", "final_correct", "outcome", "first_error_name")
    assert Counter(tuple(row[name] for name in columns) for row in exported(tmp_path)) == {
        ("trace", 2, True, "correct", None): 35,
        ("trace", 3, False, "under_executed", "fee"): 35,
        ("answer_only", 2, True, "correct", None): 35,
        ("answer_only", 3, False, "no_trace", None): 35,
    }
    stepsweep("gate", "run", "--min", "0.9", "--up-to", "2", cwd=tmp_path, expect=0)
    stepsweep("gate", "run", "--min", "0.9", cwd=tmp_path, expect=1)


def test_a_suite_in_the_users_own_package(tmp_path):
    shutil.copytree(ROOT / "examples" / "python_suite", tmp_path, dirs_exist_ok=True)

    def adds_ten_digits_at_most(prompt):
        digits = re.findall(r"\d", prompt)
        return f"<answer>{sum(map(int, digits))}</answer>" if len(digits) <= 10 else "Too many."

    scripted_sweep(tmp_path, adds_ten_digits_at_most, "--config-dir", "conf", "suite=mine", "suite.samples=3")
    assert Counter((row["suite"], row["steps"], row["outcome"]) for row in exported(tmp_path)) == {
        ("digit_sum", 5, "correct"): 3,
        ("digit_sum", 20, "missing_answer"): 3,
    }
