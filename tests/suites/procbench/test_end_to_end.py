import json
import re
from collections import Counter

from tests.suites.workflow.scripting import exported, scripted_sweep


def slips_at_the_fourth_step(prompt):
    question = prompt.rpartition("[Question]")[2]
    value, states = int(re.search(r"N = (\d+)", question)[1]), []
    for step, (operation, operand) in enumerate(re.findall(r"(Add|Multiply) (\d+)", question), 1):
        value = (value + int(operand) if operation == "Add" else value * int(operand)) + (step == 4)
        states.append(value)
    return f"<answer>{json.dumps({'intermediate': states[:-1], 'final': states[-1]})}</answer>"


def test_each_setting_gets_its_known_scores(tmp_path):
    grid = ["suite.tasks=[cumulate]", "suite.steps=[3,12]", "suite.samples=2"]
    scripted_sweep(
        tmp_path, slips_at_the_fourth_step, "suite=procbench", *grid, "strategies=[standard,few_shot,one_go]"
    )
    columns = (
        "strategy",
        "band",
        "prefix_match_length",
        "prefix_accuracy",
        "sequential_match",
        "final_match",
    )
    assert Counter(tuple(row[name] for name in columns) for row in exported(tmp_path)) == {
        ("standard", "short", 3, 1.0, True, True): 2,
        ("standard", "medium", 3, 0.25, False, False): 2,
        ("few_shot", "short", 3, 1.0, True, True): 2,
        ("few_shot", "medium", 3, 0.25, False, False): 2,
        ("one_go", "short", None, None, None, True): 2,
        ("one_go", "medium", None, None, None, False): 2,
    }
