"""Run by Inspect's own Python: writes a folder of logs for each way in which Inspect marks a sample."""

import sys
from pathlib import Path

from inspect_ai import Task, eval, eval_retry, task
from inspect_ai.dataset import Sample
from inspect_ai.log import ProvenanceData, exclude_samples, invalidate_samples, read_eval_log, write_eval_log
from inspect_ai.log._recorders.chunked.convert import convert_eval_logs_to_chunked
from inspect_ai.scorer import accuracy, includes, scorer
from inspect_ai.solver import generate, prompt_template, solver

import stepsweep

SUITE = stepsweep.load_suite("arithmetic", inputs=["int_1_10"], operations=["add"], steps=[5], samples=6)
OUTAGE = Path("outage")


@solver
def fails_in_an_outage():
    async def solve(state, _generate):
        if state.sample_id == 4 and OUTAGE.exists():
            raise RuntimeError("Incorrect API key provided: sk-proj-a1B2c3D4e5F6g7H8i9J0k1L2")
        return state

    return solve


@scorer([accuracy()])
def crashes():
    async def score(_state, _target):
        raise ValueError("the scorer cannot parse this reply")

    return score


@task
def wrapped():
    """The input is half of the prompt, and the template holds the rest."""
    opening = "function(x, y):"
    assert all(SUITE.prompt(item).count(opening) == 1 for item in SUITE.items())
    before = SUITE.prompt(SUITE.items()[0]).partition(opening)[0] + opening
    samples = [Sample(SUITE.prompt(item).removeprefix(before), target="a") for item in SUITE.items()]
    template = prompt_template(before.replace("{", "{{").replace("}", "}}") + "{prompt}")
    return Task(samples, solver=[template, fails_in_an_outage(), generate()], scorer=includes())


def run(name, **options):
    (log,) = eval(wrapped(), model=sys.argv[1], log_dir=name, display="none", max_samples=1, **options)
    return log


if __name__ == "__main__":
    for _ in range(2):
        run("twice")
    run("json", log_format="json", epochs=2)
    run("token_limit", token_limit=10)
    run("message_limit", message_limit=1)
    convert_eval_logs_to_chunked(run("whole").location, "chunked")
    eval(
        Task(wrapped().dataset, solver=wrapped().solver, scorer=crashes()),
        model=sys.argv[1],
        log_dir="scorer_error",
        display="none",
        fail_on_error=False,
    )
    log, why = read_eval_log(next(Path("whole").iterdir())), ProvenanceData(author="a", reason="bad batch")
    log = invalidate_samples(log, [log.samples[0].uuid], why)
    exclude_samples(log, [2], why)
    write_eval_log(log, "withdrawn/log.eval")
    OUTAGE.touch()
    failed = run("retried")
    OUTAGE.unlink()
    eval_retry(failed, log_dir="retried", display="none")
