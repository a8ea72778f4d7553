"""Small logs of every kind, of six arithmetic items."""

import json
import zipfile

import stepsweep

SETTINGS = ["suite.inputs=[int_1_10]", "suite.operations=[add]", "suite.steps=[5]", "suite.samples=6"]
SUITE = stepsweep.load_suite("arithmetic", inputs=["int_1_10"], operations=["add"], steps=[5], samples=6)
ITEMS = SUITE.items()
WRONG = "<answer>-1</answer>"


def answer(item):
    return f"<answer>{item.data['expected_output']}</answer>"


def lines(path, rows):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def table(marks="RRRRRR", **columns):
    """A row for each mark: R for a right reply, and W for a wrong one."""
    return [
        {
            **{name: item.data[name] for name in ("algorithm", "x", "y")},
            "response": answer(item) if mark == "R" else WRONG,
            **columns,
        }
        for mark, item in zip(marks, ITEMS * 100, strict=False)
    ]


def imported(folder, *files):
    """Imports into the folder's run. The settings are read only for a new one, which is quicker."""
    return stepsweep.import_generations(
        folder / "run", *files, *([] if (folder / "run/run.json").exists() else SETTINGS)
    )


def rows_of(folder):
    return stepsweep.open_run(folder / "run").generations().collect().sort("item_id", "repeat")


def counts(folder):
    status = stepsweep.open_run(folder / "run").status()
    return status["done"], status["failed"], status["left"]


def inspect_sample(number, text=None, stop="stop", **more):
    item = ITEMS[number]
    message = {"role": "assistant", "content": answer(item) if text is None else text}
    usage = {"input_tokens": 200, "output_tokens": 9}
    output = {"model": "m-2025", "choices": [{"message": message, "stop_reason": stop}], "usage": usage}
    return {"id": number + 1, "epoch": 1, "input": SUITE.prompt(item), "output": output, **more}


def inspect_log(path, samples, task="t", created="2027-01-01T06:00:00+00:00", planned=(), **spec):
    """An unfinished .eval file, or a JSON log."""
    dataset = {"sample_ids": list(planned)}
    spec = {"model": "openai/m", "task_id": task, "created": created, "dataset": dataset, **spec}
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps({"version": 2, "status": "success", "eval": spec, "samples": samples}))
        return path
    with zipfile.ZipFile(path, "w") as log:
        log.writestr("_journal/start.json", json.dumps({"eval": spec}))
        for sample in samples:
            log.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
    return path


def lm_eval_log(folder, replies, time="2027-01-01T06-00-00.000001", results=None, until=()):
    rows = [
        {
            "doc_id": number,
            "doc": {},
            "arguments": {"gen_args_0": {"arg_0": SUITE.prompt(item), "arg_1": {"until": until}}},
            "resps": [[reply]],
            "filter": name,
        }
        for name in ("strict", "loose")
        for number, (item, reply) in enumerate(zip(ITEMS, replies, strict=False))
    ]
    path = lines(folder / f"samples_task_{time}.jsonl", rows)
    if results:
        (folder / f"name_{time}.json").write_text(json.dumps(results, indent=2))
    return path


def batch_input(path):
    bodies = [{"model": "m", "messages": SUITE.messages(item)} for item in ITEMS]
    return lines(path, [{"custom_id": f"r{number}", "body": body} for number, body in enumerate(bodies)])


def batch_line(number, batch="a", error=None):
    choice = {"message": {"role": "assistant", "content": answer(ITEMS[number])}, "finish_reason": "stop"}
    body = {"error": error} if error else {"model": "m-2025", "choices": [choice]}
    response = {"status_code": 400 if error else 200, "body": body}
    name = f"batch_req_6a1b2c3d4e5f6a7b{batch}{number}"
    return {"id": name, "custom_id": f"r{number}", "response": response, "error": None}
