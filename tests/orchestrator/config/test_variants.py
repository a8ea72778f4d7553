"""A user's own prompts, and variants as an axis of the grid, seen in the requests that would be sent."""

import asyncio
import json
import re

import pytest

from orchestrator import cli
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.plan import Plan
from orchestrator.store.folder import Folder
from suites.base import seeded
from suites.errors import InputError
from tests.orchestrator.harness import generations, grid, models, reply, scripted, stepsweep

MODEL = ["models=[endpoint]", "models.endpoint.model=m", "models.endpoint.base_url=http://127.0.0.1:9/v1"]
TEMPLATE = 'Reply like {"answer": {"value": 0}} or {}.\n{procedure}\nx={x} y={{ y }}\n'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").write_text(TEMPLATE)
    (tmp_path / "wrap.txt").write_text("Be careful.\n{prompt}")
    (tmp_path / "system.txt").write_text("You are {strict}.\n")


def config(*lines):
    return resolve(compose_tree([*MODEL, *lines]))


def bodies(capsys, *lines):
    assert cli.main(["plan", "--show", *MODEL, *lines]) == 0
    shown = re.findall(r"^--- POST \S+\n(\{.*?^\})$", capsys.readouterr().out, re.DOTALL | re.MULTILINE)
    return [json.loads(each) for each in shown]


@pytest.mark.parametrize("saved", [TEMPLATE.encode(), TEMPLATE.replace("\n", "\r\n").encode("utf-16")])
def test_a_template_is_filled_and_its_other_braces_stay(tmp_path, capsys, saved):
    (tmp_path / "mine.txt").write_bytes(saved)
    (body,) = bodies(capsys, *grid(1), "prompt.template=mine.txt", "prompt.system=system.txt")
    data = next(config(*grid(1)).suite.items()).data
    asked = (
        f'Reply like {{"answer": {{"value": 0}}}} or {{}}.\n{data["algorithm"]}\nx={data["x"]} y={data["y"]}'
    )
    assert body["messages"] == [
        {"role": "system", "content": "You are {strict}."},
        {"role": "user", "content": asked},
    ]


@pytest.mark.parametrize(
    "suite",
    [
        [*grid(1), "strategies=[trace,few_shot,chunked,calculator]", "suite.chunk_steps=2"],
        ["suite=procbench", "suite.tasks=[sort]", "suite.steps=[3]", "suite.samples=1"],
        ["suite=manual", "suite.hops=[2]", "suite.samples=1", "strategies=[rag,react]"],
    ],
)
def test_every_request_of_every_suite_is_wrapped_once(suite):
    chosen = config(*suite, "prompt.template=wrap.txt", "prompt.system=system.txt")
    for name in chosen.strategies:
        sent = []

        async def ask(request, sent=sent):
            sent.append(request)
            return chosen.suite.simulate(request, {}, seeded(1))

        asyncio.run(chosen.make_strategy(name).run(next(chosen.suite.items()), ask))
        assert len(sent) > (name in ("chunked", "calculator", "react"))
        for request in sent:
            assert [each.role for each in request.messages].count("system") == 1
            assert request.messages[0].content.startswith("You are {strict}.")
            assert sum(each.content.count("Be careful.") for each in request.messages) == 1


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        ("{procedur} {x} {y}", [], "Did you mean {procedure}?"),
        ("{procedure} {x}", [], "lacks {y}"),
        ('{"a": 1}', [], "has no field"),
        (" \n", [], "is empty"),
        (TEMPLATE, ["strategies=[chunked]"], "replaces the wording of trace"),
        (TEMPLATE, ["variants.temperature=[0.5,0.50]"], "has 0.5 twice"),
        (TEMPLATE, ["variants.temperature=[0,1]", "models.endpoint.extra_body.temperature=1"], "override"),
        (
            TEMPLATE,
            ["variants.reasoning_effort=low", "models.endpoint.provider=openai_completions"],
            "no reas",
        ),
    ],
)
def test_what_would_give_a_wrong_number_is_refused(tmp_path, text, more, message):
    (tmp_path / "mine.txt").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        _ = Plan(config(*grid(1), "prompt.template=mine.txt", *more), Folder.at("run")).strategies


def test_variants_cross_and_a_null_is_the_plain_strategy():
    chosen = config(
        "variants.template=[null,mine.txt]", "variants.temperature=[null,1]", "strategies=[trace,chunked]"
    )
    assert chosen.strategies == (
        *("trace", "trace@temperature=1", "trace@template=mine", "trace@template=mine,temperature=1"),
        *("chunked", "chunked@temperature=1"),
    )
    assert chosen.make_strategy("trace").identity == config().make_strategy("trace").identity
    assert chosen.out == config().out != config("prompt.template=mine.txt").out


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("openai", "reasoning_effort"),
        ("openai_responses", "reasoning.effort"),
        ("anthropic", "output_config.effort"),
        ("gemini", "generationConfig.thinkingConfig.thinkingLevel"),
    ],
)
def test_each_protocol_carries_the_reasoning_effort(capsys, provider, path):
    sent = bodies(
        capsys, *grid(1), f"models.endpoint.provider={provider}", "variants.reasoning_effort=[low,high]"
    )
    for key in path.split("."):
        sent = [each[key] for each in sent]
    assert sent == ["low", "high"]


def test_one_file_serves_two_models_only_under_two_names():
    with pytest.raises(InputError, match=re.escape("'models=[a:endpoint,b:endpoint]'")):
        compose_tree(["models=[endpoint,endpoint]"])
    keys = [
        f"models.{name}.{key}" for name in "ab" for key in (f"model={name}-7b", f"base_url=http://{name}/v1")
    ]
    pair = resolve(compose_tree(["models=[a:endpoint,b:endpoint]", *keys]))
    assert [(each.label, each.config.base_url) for each in pair.models] == [
        ("a-7b", "http://a/v1"),
        ("b-7b", "http://b/v1"),
    ]
    assert list(compose_tree(["models=[b,c:sim_01]"], None, pair.source)["models"]) == ["b", "c"]


def test_list_shows_ours_and_the_users_own(tmp_path, capsys):
    (tmp_path / "conf/models").mkdir(parents=True)
    (tmp_path / "conf/models/prod.yaml").write_text("# What we ship.\nmodel: acme-7b")
    assert cli.main(["list", "--config-dir", "conf"]) == 0
    shown = capsys.readouterr().out
    for expected in (
        r"prod +\(yours\) acme-7b\. What we ship\.",
        r"procbench +standard \(default\)",
        "rehearsal",
    ):
        assert re.search(expected, shown)


@pytest.mark.slow
def test_variants_are_swept_on_the_same_items_and_resume_from_another_folder(tmp_path):
    async def by_temperature(body, _):
        return reply(f"<answer>{body['temperature']}</answer>")

    with scripted(by_temperature) as server:
        command = [*models(server, "m"), *grid(4), "prompt.template=mine.txt", "variants.temperature=[0,0.7]"]
        shown = stepsweep("plan", "--show", *command, cwd=tmp_path)
        assert "Gain over trace@temperature=0" in stepsweep(*command, "out=run", "report=true", cwd=tmp_path)
        assert any(json.dumps(body, indent=2) in shown for body in server.bodies)
    rows = generations(tmp_path / "run")
    assert dict(rows.select("strategy", "response").unique().iter_rows()) == {
        "trace@temperature=0": "<answer>0.0</answer>",
        "trace@temperature=0.7": "<answer>0.7</answer>",
    }
    assert rows.group_by("item_key").len()["len"].to_list() == [2] * 4
    assert "0 generations to make" in stepsweep("resume", tmp_path / "run", "report=false", cwd="/")
    (tmp_path / "mine.txt").write_text(TEMPLATE + "Thanks.")
    assert "prompt.template=" in stepsweep("resume", "run", cwd=tmp_path, expect=2)
