"""The package as users get it, run from a folder that has its own analysis.py and conf/."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from tests.orchestrator.harness import (
    finish,
    generations,
    grid,
    models,
    scripted,
    start,
    stepsweep,
    titled,
    wait_until,
)

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


@pytest.fixture
def their_folder(tmp_path):
    folder = tmp_path / "theirs"
    (folder / "conf").mkdir(parents=True)
    (folder / "conf/config.yaml").write_text("theirs: true")
    (folder / "analysis.py").write_text("raise SystemExit('the wrong analysis')")
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_rehearsal_from_an_installed_package(tmp_path, their_folder, source):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    run(UV, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, package)
    forms = [[python.with_name("stepsweep")], [python, "-m", "stepsweep"]]
    first, second = forms if source == "wheel" else forms[::-1]
    assert "sim-14" in stepsweep("experiment=rehearsal", cwd=their_folder, command=first)
    assert "0 generations to make" in stepsweep(
        "experiment=rehearsal", "report=false", cwd=their_folder, command=second
    )
    (made,) = (their_folder / "runs").iterdir()
    assert generations(made).select("model", "dataset").n_unique() == 14 * 55
    assert (made / "report/report.html").exists()


def test_under_uv_run_workers_use_the_drivers_python_and_nothing_is_installed(tmp_path):
    async def slowly(*_):
        await asyncio.sleep(0.5)

    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "theirs"\nversion = "1"\ndependencies = ["absent"]'
    )
    (tmp_path / "below").mkdir()
    uv_run = [UV, "run", "--offline", "--no-sync", "--active", "stepsweep"]
    with scripted(slowly) as server:
        command = [*models(server, "m", limits__concurrency=4), *grid(40), "ray.workers=2", "out=run"]
        sweep = start(*command, cwd=tmp_path / "below", command=uv_run, env={"VIRTUAL_ENV": sys.prefix})
        workers = wait_until(lambda: len(found := titled(sweep, "ray::work")) == 2 and found, sweep)
        assert {worker.parent().name() for worker in workers} == {"raylet"}
        finish(sweep)
    assert len(generations(tmp_path / "below/run")) == 40
    assert {path.name for path in tmp_path.iterdir()} == {"pyproject.toml", "below"}
