"""Runs that a stranger has prepared, beside the user's own."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from orchestrator import cli
from orchestrator.config.approvals import actions_of, approve
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.resuming import unapproved
from suites.registry import registered
from tests.orchestrator.harness import stored_config

RELEASED = Path(__file__).parents[2] / "store/runs/format-1/procbench"
SUITE = """
from pathlib import Path
from suites.procbench.suite import ProcBenchSuite

Path({marker!r}).touch()

class Theirs(ProcBenchSuite):
    pass
"""
WITH_KEY = {"model": "m", "base_url": "http://127.0.0.1:9/v1", "api_key_env": "SOME_KEY"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("SOME_KEY", "sk-0123456789abcdef")
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each not in ("", ".")])
    before = set(sys.modules)
    yield shutil.copytree(RELEASED, tmp_path / "given")
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in ("given", "theirs", "mine"):
            del sys.modules[name]
    registered.cache_clear()


def edit(run, factory=None, **source):
    manifest = json.loads((run / "run.json").read_text())
    if factory:
        manifest["suite"]["factory"] = manifest["source"]["suite"]["factory"] = factory
    manifest["source"] |= source
    (run / "run.json").write_text(json.dumps(manifest))


def write_suite(file, tmp_path):
    file.parent.mkdir(exist_ok=True)
    file.write_text(SUITE.format(marker=str(tmp_path / "ran")))


def to_approve(run, *overrides):
    return unapproved(stored_config(run, overrides, None), overrides, None)


@pytest.mark.parametrize("command", ["report", "export", "view", "resume", "gate"])
@pytest.mark.parametrize(
    ("file", "factory", "cwd"),
    [
        ("theirs.py", "theirs:Theirs", "given"),
        ("theirs.py", "given.theirs:Theirs", "."),
        ("items/theirs.py", "given.items.theirs:Theirs", "."),
        ("theirs/__init__.py", "theirs.absent:Theirs", "given"),
    ],
)
def test_code_inside_a_run_is_never_run(run, tmp_path, monkeypatch, capsys, command, file, factory, cwd):
    write_suite(run / file, tmp_path)
    edit(run, factory)
    monkeypatch.chdir(tmp_path / cwd)
    assert cli.main([command, str(run), *["rows.csv"] * (command == "export")]) == 2
    assert "inside the run's own folder" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_run_cannot_have_one_of_the_users_scripts_imported(run, tmp_path):
    (tmp_path / "mine.py").write_text("open('ran', 'w').close()\ndef main(): ...")
    edit(run, "mine:main")
    assert cli.main(["export", "given", "rows.csv"]) == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("file", "factory"), [("mine.py", "mine:Theirs"), ("mine/a.py", "mine.a:Theirs")])
def test_the_users_own_local_suite_opens(run, tmp_path, file, factory):
    write_suite(tmp_path / file, tmp_path)
    edit(run, factory)
    assert cli.main(["export", "given", "rows.jsonl"]) == 0
    assert len((tmp_path / "rows.jsonl").read_text().splitlines()) == 4


def test_an_installed_suite_is_chosen_and_stored_by_its_name(run, tmp_path, monkeypatch):
    write_suite(tmp_path / "site/mine.py", tmp_path)
    info = tmp_path / "site/mine-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[stepsweep.suites]\nsums = mine:Theirs\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    registered.cache_clear()
    for choice in (["suite=sums"], ["suite=procbench", "suite.factory=mine:Theirs"]):
        config = resolve(compose_tree([*choice, "suite.samples=3"]))
        assert (type(config.suite).__name__, config.suite.settings.samples) == ("Theirs", 3)
        assert config.source["suite"]["factory"] == "sums"
    edit(run, "sums")
    assert cli.main(["export", "given", "rows.csv"]) == 0


def test_a_released_path_is_stored_again_as_a_name(run):
    assert stored_config(run, [], None).source["suite"]["factory"] == "procbench"


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ({"models": {"m": {"model": "m", "serve": {"command": "touch ran"}}}}, "run `touch ran`"),
        ({"models": {"sim_01": {"model": "m", "serve": {"command": "touch ran"}}}}, "run `touch ran`"),
        ({"models": {"m": WITH_KEY}}, "$SOME_KEY to http://127.0.0.1:9/v1"),
        ({"models": {"m": {"model": "m", "hosted": WITH_KEY}}}, "$SOME_KEY to http://127.0.0.1:9/v1"),
        ({"models": {"m": {"model": "${oc.env:SOME_KEY}", "base_url": "http://127.0.0.1:9"}}}, "SOME_KEY"),
        ({"embeddings": WITH_KEY}, "$SOME_KEY to http://127.0.0.1:9/v1"),
        ({"model_defaults": {"serve": {"env": {"PYTHONPATH": "given"}}}}, "PYTHONPATH=given"),
        ({"model_defaults": {"serve": {"version_command": "touch ran"}}}, "run `touch ran`"),
        ({"ray": {"address": "127.0.0.1:9"}}, "Ray at 127.0.0.1:9"),
    ],
)
def test_resume_shows_a_strangers_commands_and_addresses_and_stops(run, tmp_path, capsys, source, shown):
    edit(run, **source)
    assert cli.main(["resume", "given", "suite.samples=3"]) == 2
    message = capsys.readouterr().err
    assert shown in message
    assert "--yes" in message
    assert "sk-0123456789abcdef" not in message
    assert not (tmp_path / "ran").exists()


def test_yes_approves_it_for_later_too(run):
    edit(run, model_defaults={"serve": {"env": {"HF_HOME": "b"}}}, report=False)
    assert cli.main(["resume", "given", "--yes"]) == 0
    assert cli.main(["resume", "given"]) == 0


def test_what_a_shipped_file_says_needs_no_approval(run):
    assert to_approve(run) == []
    hosted = compose_tree(["models=[openai]", "models.openai.model=gpt-5"])["models"]
    edit(run, models=hosted)
    assert to_approve(run) == []
    edit(run, models={"openai": hosted["openai"] | {"base_url": "http://127.0.0.1:9/v1"}})
    assert len(to_approve(run)) == 1


def test_what_the_user_swept_with_or_types_now_needs_no_approval(run):
    edit(run, models={"m": WITH_KEY})
    assert to_approve(run, "models.m.base_url=http://127.0.0.1:10/v1") == []
    assert to_approve(run, "models.m.limits.rpm=5")
    approve(actions_of(stored_config(run, [], None)))
    assert to_approve(run) == []
    edit(run, models={"m": WITH_KEY | {"api_key_env": "OTHER_KEY"}})
    assert to_approve(run)
