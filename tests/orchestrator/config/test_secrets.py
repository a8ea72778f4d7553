"""No secret is stored or shown, no ordinary value is refused, and no error can steer a terminal."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.cli import explain
from orchestrator.config.compose import compose_tree
from orchestrator.config.convert import overlay
from orchestrator.config.resolve import resolve
from orchestrator.planning.plan import Plan
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from orchestrator.store.folder import Folder
from suites.errors import InputError
from tests.orchestrator.harness import stored_config

SECRET = "Zq81hunter2Xw"
RANDOM = "9f8Kd72hQm4Lx0Pa5Zc3Vb6Nw1Er8Ty2"
BASE = compose_tree(
    ["models=[endpoint]", "models.endpoint.model=m", "models.endpoint.base_url=http://127.0.0.1/v1"]
)


def source(**keys):
    return overlay(BASE, {"models": {"endpoint": keys}})


@pytest.mark.parametrize(
    "keys",
    [
        {"api_key_env": f"hf_{RANDOM}"},
        {"api_key_env": RANDOM},
        {"api_key_env": RANDOM.upper()},
        {"api_key_env": SECRET},
        {"api_key": SECRET},
        {"api_key_header": f"Bearer {RANDOM}"},
        {"label": f"sk-proj-{RANDOM}"},
        {"base_url": f"http://127.0.0.1/v1?key={SECRET}"},
        {"base_url": ["http://127.0.0.1/v1", f"http://127.0.0.1/v1?api-version=1&subscription-key={SECRET}"]},
        {"base_url": f"http://127.0.0.1/v1?sv=2020&sig={SECRET}%3D"},
        {"hosted": {"base_url": f"http://me:{SECRET}@127.0.0.1/v1"}},
        {"extra_body": {"api_key": SECRET}},
        {"extra_body": {"user": {"accessToken": SECRET}}},
        {"extra_body": {"data_sources": [{"authentication": {"type": "api_key", "key": SECRET}}]}},
        {"headers": {"X-Auth": SECRET}},
        {"headers": {"Cookie": f"session={SECRET}"}},
        {"headers": {"X-Gateway": f"Bearer {SECRET}"}},
        {"headers": {"X-Gateway": RANDOM}},
        {"headers": {"X-Api-Key": f"${{oc.env:NOT_SET,{SECRET}}}"}},
        {"headers": {"X-Auth": "${..label}"}, "label": SECRET},
        {"query": {"code": SECRET}},
        {"serve": {"command": f"vllm serve m --api-key {SECRET}"}},
        {"serve": {"command": f"env HF_TOKEN={SECRET} vllm serve m"}},
        {"serve": {"env": {"HTTPS_PROXY": f"http://me:{SECRET}@127.0.0.1:3128"}}},
    ],
    ids=json.dumps,
)
def test_a_typed_secret_is_refused_without_being_shown(keys):
    with pytest.raises(InputError, match=r"stored in the run|not the key itself") as refusal:
        resolve(source(**keys))
    assert SECRET not in str(refusal.value)
    assert RANDOM.lower() not in str(refusal.value).lower()


@pytest.mark.parametrize(
    "line", ["query.code=hunter/two==", "headers.X-Auth=a,hunter", "base_url=h?key=hunter"]
)
def test_an_override_that_cannot_be_read_does_not_repeat_its_secret(line):
    with pytest.raises(InputError, match="stored in the run") as refusal:
        compose_tree([f"models.endpoint.{line}"])
    assert "hunter" not in str(refusal.value)


def test_a_key_that_the_shell_filled_in_is_known_wherever_it_lands(monkeypatch):
    monkeypatch.setenv("TEAM_API_KEY", SECRET)
    with pytest.raises(InputError, match="base_url holds a key"):
        resolve(source(base_url=f"http://127.0.0.1/{SECRET}/v1"))


def test_ordinary_values_are_kept_as_they_are():
    keys = {
        "api_key_env": "GPT4OMINI_AZURE_EASTUS2_API_KEY",
        "api_key_header": "api-key",
        "model": "sk-telecom/Qwen2.5-Coder-32B-Instruct",
        "revision": "3f2a9c1e5b7d4a6f8c0e2b4d6f8a0c2e4b6d8f01",
        "base_url": "http://127.0.0.1/v1/3f2a9c1e5b7d4a6f8c0e2b4d6f8a0c2e/openai?api-version=2024-10-21",
        "system": "Use basic arithmetic. The key: answer in one token only. The password: hunter2000.",
        "headers": {
            "X-Title": "Basic steps",
            "HTTP-Referer": "https://example.org/a",
            "OpenAI-Organization": "org-Ab3dE6gH9jK2mN5pQ8sT1vW4",
            "X-Request-Id": RANDOM,
            "X-Auth-Type": "oauth",
            "X-Author": "someone",
            "Idempotency-Key": "run-2026-12-01",
            "anthropic-beta": "token-efficient-tools-2025-02-19",
        },
        "query": {"api-version": "2024-10-21", "code": "en", "country_code": "united-states"},
        "extra_body": {
            "prompt_cache_key": "sweep-2026-run1",
            "stop_token_ids": [151645],
            "thinking_token_budget": 1024,
            "chat_template_kwargs": {"eos_token": "<|im_end|>", "tokenizer": "Qwen2Tokenizer"},
            "guided_json": {"properties": {"password": {"type": "string"}}},
            "api_key": "EMPTY",
        },
        "serve": {
            "command": "vllm serve {model} --tokenizer-mode mistral --ssl-keyfile key.pem --api-key $KEY"
            " --generation-config vllm",
            "env": {"TOKENIZERS_PARALLELISM": "false", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"},
        },
    }
    shown = resolve(source(**keys)).resolved()["models"]["endpoint"]
    assert overlay(shown, keys) == shown


def test_a_secret_from_the_environment_is_sent_but_never_stored(monkeypatch):
    monkeypatch.setenv("MINE", SECRET)
    drawn = "${oc.env:MINE}"
    for keys in (
        {"base_url": f"http://127.0.0.1/v1?code={drawn}"},
        {"headers": {"X-Auth": drawn}},
        {"headers": {"Authorization": f"Bearer {drawn}"}},
        {"extra_body": {"sources": [{"password": drawn}]}},
        {"serve": {"command": f"vllm serve m --api-key={drawn}"}},
    ):
        config = resolve(source(**keys))
        assert SECRET in str(config.models[0].config)
        assert SECRET not in f"{config.source}{config.resolved()}"


def test_a_secret_that_a_run_already_holds_lets_it_resume_but_is_not_shown():
    stored = source(query={"code": SECRET})
    config = resolve(stored, stored)
    assert config.models[0].config.query == {"code": SECRET}
    assert SECRET not in str(config.resolved())
    with pytest.raises(InputError, match="X-Auth"):
        resolve(source(query={"code": SECRET}, headers={"X-Auth": "another1secret"}), stored)


@pytest.mark.parametrize(
    "message",
    [
        f"Cannot read the override models.a.base_url=http://h/v1?key={SECRET}. Quote the value twice",
        f"Cannot read the override models.a.headers={{X-Auth:{SECRET}}}.",
        f"Cannot read the override models.a.query.code={SECRET}==.",
        f"unrecognized arguments: --api-key {SECRET}. See stepsweep --help.",
        f"Cannot open s3://me:{SECRET}@bucket/run",
    ],
)
def test_an_error_that_repeats_what_was_typed_leaves_the_secret_out(message, capsys):
    explain(InputError(message))
    shown = capsys.readouterr().err
    assert SECRET not in shown
    assert message[:14] in shown


def test_no_error_carries_an_escape_code(capsys):
    label = "a\x1b[2J\x9b\r\x07b"
    explain(FileNotFoundError(2, "No such file", label))
    assert r"a\x1b[2J\x9b\r\x07b" in capsys.readouterr().err
    assert str(InputError(f"{label}\nnext")) == r"a\x1b[2J\x9b\r\x07b" + "\nnext"
    program = (
        "import logging, warnings; from orchestrator.safe_errors import show_all_safely; show_all_safely()\n"
        "for say in logging.getLogger('stepsweep').warning, logging.getLogger('x').error, warnings.warn:\n"
        f"    say({label!r})\n"
        f"raise RuntimeError({label!r})"
    )
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False).stderr.decode()
    assert shown.count(r"a\x1b[2J") == 4
    assert "\x1b" not in shown


def test_a_released_run_with_a_secret_resumes_and_its_report_leaves_it_out(tmp_path, caplog):
    run = shutil.copytree(Path(__file__).parents[2] / "store/runs/format-1/arithmetic", tmp_path / "run")
    manifest = json.loads((run / "run.json").read_text())
    keys = manifest["source"]["models"]["sim_02"]
    keys["extra_body"]["api_key"] = manifest["models"]["sim-02"]["extra_body.api_key"] = SECRET
    (run / "run.json").write_text(json.dumps(manifest))
    assert SECRET not in str(results_of(StoredRun.open(run)).facts)
    assert len(Plan(stored_config(run, [], None), Folder.at(run)).model_plans()) == 3
    assert "holds a secret in models.sim_02.extra_body.api_key" in caplog.text

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINE", "the-next-key-1")
        moved = stored_config(run, ["models.sim_02.extra_body.api_key=${oc.env:MINE}"], None)
        Plan(moved, Folder.at(run)).record()
    assert not re.search(f"{SECRET}|the-next-key", (run / "run.json").read_text())


@pytest.mark.parametrize("name", ["project2026", "my Project 7", "hf_0123456789abcdefXY", "key=Abc12345678"])
@pytest.mark.parametrize("variable", ["PWD", "OLDPWD", "GOOGLE_APPLICATION_CREDENTIALS", "KEY_DIR"])
def test_a_folder_is_no_secret_whatever_it_or_its_variable_is_called(name, variable, tmp_path, monkeypatch):
    folder = tmp_path / name
    folder.mkdir()
    monkeypatch.setenv(variable, str(folder))
    for typed in (str(folder), f"${{oc.env:{variable}}}"):
        config = resolve(overlay(BASE, {"out": f"{typed}/runs/x"}))
        assert config.scrub(f"{folder}/runs/x") == f"{folder}/runs/x"


def test_a_password_that_starts_with_a_slash_is_still_a_secret(monkeypatch):
    monkeypatch.setenv("DB_PWD", f"/{RANDOM}")
    with pytest.raises(InputError, match="looks like a secret"):
        resolve(source(label=f"/{RANDOM}"))
