"""What a run still has to ask once its seed or its list of cases has changed."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import stepsweep
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.plan import Plan
from orchestrator.store.folder import Folder
from orchestrator.store.items import items_of
from providers.messages import Reply
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from suites.errors import InputError
from tests.orchestrator.harness import serving, stored_config
from tests.orchestrator.sweeping import sweep
from tests.suites.manual.support import MARKDOWN

ROOT = Path(__file__).parents[3]
INVOICE = f"suite.path={ROOT}/examples/workflows/invoice.yaml"
WORKFLOW = """\
name: double
inputs: {x: integer}
steps: [{name: y, instruction: Double x., value: 2 * x}]
cases: %s
"""
KINDS = ("with ids", "without ids", "in the workflow", "manual")


def listing(folder, kind, numbers):
    """Writes a case for each number, and gives the settings that name them."""
    sheet, workflow = folder / "cases.csv", folder / "workflow.yaml"
    if kind == "manual":
        (folder / "manual.md").write_text(MARKDOWN, encoding="utf-8")
        sheet.write_text("id,input,answer\n" + "".join(f"c{n % 100},Case {n},1\n" for n in numbers))
        return ["suite=manual", f"suite.manual={folder}/manual.md", f"suite.cases={sheet}"]
    heading = "id" if kind == "with ids" else "team"
    sheet.write_text(f"{heading},x\n" + "".join(f"c{n % 100},{n}\n" for n in numbers))
    listed = json.dumps([{"x": n} for n in numbers]) if kind == "in the workflow" else sheet.name
    workflow.write_text(WORKFLOW % listed)
    return ["suite=custom", f"suite.path={workflow}"]


def requests(out, settings):
    """Sweeps, and gives the number of requests that the server got."""
    asked = []

    def respond(request, *_):
        asked.append(request)
        return Reply("y = 2\n<answer>2</answer>")

    with serving(make_app(respond, Behaviour())) as url:
        assert sweep(out, SimpleNamespace(url=url), *settings, samples=0).left == 0
    return len(asked)


def resumed(run, *overrides):
    return Plan(stored_config(str(run), overrides, None), Folder.at(run))


def restate(run, **identity):
    manifest = json.loads((run / "run.json").read_text())
    manifest["identity"] |= {f"suite.{key}": value for key, value in identity.items()}
    (run / "run.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_new_or_changed_case_is_asked(tmp_path, kind):
    run, numbers = tmp_path / "run", list(range(1, 41))
    assert requests(run, listing(tmp_path, kind, numbers)) == 40
    assert requests(run, listing(tmp_path, kind, [41, *numbers])) == 1
    before = items_of(resumed(run).items)
    # Case c7 gets other inputs, c40 goes, and the rest change places.
    assert requests(run, listing(tmp_path, kind, [107 if n == 7 else n for n in (*numbers[38::-1], 41)])) == 1
    suite = resumed(run).config.suite
    assert [at for at, item in enumerate(before) if not suite.still_lists(item)] == [7, 40]


def test_a_new_row_that_repeats_an_id_leaves_the_other_cases_as_they_were(tmp_path):
    assert requests(tmp_path / "run", listing(tmp_path, "with ids", [1, 2, 3])) == 3
    assert requests(tmp_path / "run", listing(tmp_path, "with ids", [1, 2, 3, 103])) == 1


@pytest.mark.parametrize(
    ("kind", "identity"),
    [
        ("with ids", {"path": "8b6805daa53d86fc"}),
        ("in the workflow", {"path": "d4c4ec641ca733f7"}),
        ("manual", {"cases": "b93b4343f7a46790"}),
    ],
)
def test_a_run_whose_identity_covered_its_cases_goes_on_and_grows(tmp_path, kind, identity):
    """The digests are those that version 0.2 stored for these files."""
    run = tmp_path / "run"
    requests(run, listing(tmp_path, kind, [1, 2, 3]))
    restate(run, **identity)
    assert resumed(run).left() == 0
    listing(tmp_path, kind, [1, 2, 4, 3])
    assert resumed(run).left() == 1
    reworded = tmp_path / ("manual.md" if kind == "manual" else "workflow.yaml")
    reworded.write_bytes(reworded.read_bytes() + b"system: Be brief.\n")
    with pytest.raises(InputError, match="would be mixed"):
        resumed(run)


@pytest.mark.parametrize("stored_seed", [434, None])
def test_a_released_run_of_drawn_inputs_resumes_with_its_own_seed_alone(tmp_path, stored_seed):
    run = shutil.copytree(ROOT / "tests/store/runs/format-1/custom", tmp_path / "run")
    restate(run, seed=stored_seed)
    assert resumed(run, INVOICE).left() == 0
    with pytest.raises(InputError, match=r"suite\.seed=434, and would be mixed with 2"):
        resumed(run, INVOICE, "suite.seed=2")


def test_each_seed_of_drawn_inputs_has_its_own_folder():
    configs = [resolve(compose_tree(["suite=custom", INVOICE, f"suite.seed={seed}"])) for seed in (1, 2)]
    assert configs[0].out != configs[1].out


@pytest.mark.parametrize("kind", ["with ids", "without ids", "manual"])
def test_a_changed_or_removed_case_counts_for_no_model_until_it_comes_back(tmp_path, kind):
    def standing():
        opened = stepsweep.open_run(run)
        status = opened.status()
        return status["done"], status["left"], status["withdrawn"], len(opened.generations().collect())

    run, other = tmp_path / "run", "models.endpoint.model=sim-other"
    requests(run, [*listing(tmp_path, kind, [1, 2, 3]), other])
    requests(run, listing(tmp_path, kind, [1, 2, 3]))
    assert requests(run, listing(tmp_path, kind, [1, 102])) == 1
    assert standing() == (3, 1, 4, 3)
    assert requests(run, listing(tmp_path, kind, [1, 2, 3])) == 0
    assert standing() == (6, 0, 1, 6)
