import re

import pytest

from orchestrator.config.compose import choices, compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.endpoints import pool_name
from suites.errors import InputError

ENDPOINT = [
    "models=[endpoint]",
    "models.endpoint.base_url=http://127.0.0.1:1/v1",
    "models.endpoint.model=a/b:8b",
]


def config(*lines, config_dir=None, stored=None):
    return resolve(compose_tree(lines, config_dir, stored))


def user_file(tmp_path, name, content):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path


def test_every_shipped_model_composes():
    names = choices("models")
    tree = compose_tree(["suite=runbook", f"models=[{','.join(names)}]"])
    for name, keys in tree["models"].items():
        keys |= {key: f"http://127.0.0.1/{name}" for key, value in keys.items() if value == "???"}
    assert [model.name for model in resolve(tree).models] == names


@pytest.mark.parametrize("suite", choices("suite"))
def test_every_shipped_suite_composes_under_an_experiment(suite, tmp_path):
    path = [f"suite.path={tmp_path}/workflow.yaml"] if suite == "custom" else []
    assert config("experiment=rehearsal", f"suite={suite}", *path).suite.name == suite.partition("_")[0]


def test_the_paper_is_fourteen_models_at_its_decoding():
    paper = config("experiment=paper")
    assert len(paper.models) == 14
    settings = {
        (m.config.decoding.temperature, m.config.decoding.max_tokens, m.config.context) for m in paper.models
    }
    assert settings == {(0, 32_000, 32_768)}
    assert all(model.config.serve.gpus or model.config.addresses for model in paper.models)


@pytest.mark.parametrize("name", ["qwen3_14b", "deepseek_v3_2"])
def test_one_override_points_a_model_at_the_users_server(name):
    (model,) = config(f"models=[{name}]", f"models.{name}.base_url=http://127.0.0.1:8000/v1/").models
    assert model.config.addresses == ("http://127.0.0.1:8000/v1",)
    assert (model.config.managed, model.config.api_key_env, model.config.extra_body) == (False, None, {})


def test_a_models_own_key_outranks_model_defaults_which_outrank_the_run():
    first, second = config(
        "models=[sim_01,sim_02]",
        "decoding.max_tokens=10",
        "model_defaults.limits.rpm=6e3",
        "model_defaults.decoding.temperature=1",
        "models.sim_02.decoding.max_tokens=20",
        "models.sim_02.limits.rpm=5",
    ).models
    assert (first.config.decoding.max_tokens, first.config.limits.rpm) == (10, 6000)
    assert (second.config.decoding.max_tokens, second.config.limits.rpm) == (20, 5)
    assert second.config.decoding.temperature == 1


def test_labels():
    assert config(*ENDPOINT).models[0].label == "a/b:8b"
    assert config("models=[qwen3_14b]").models[0].label == "qwen3_14b"
    assert config("models=[qwen3_14b]", "models.qwen3_14b.model=sim-x").models[0].label == "sim-x"
    assert config("models=[sim_01]", "models.sim_01.label=early").models[0].label == "sim-early"


@pytest.mark.parametrize("revision", ["12e3456", "1234567", "1.10"])
def test_a_revision_that_looks_like_a_number_stays_as_typed(revision):
    assert config(*ENDPOINT, f"models.endpoint.revision={revision}").models[0].config.revision == revision


@pytest.mark.parametrize("path", ["out/model=a", "out/a,b", "out/a#b", "out/a b"])
def test_a_quoted_path_may_hold_hydras_own_punctuation(path):
    assert config(f'out="{path}"').out == path


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["model_defaults.limits.concurency=8"], "Did you mean model_defaults.limits.concurrency?"),
        (["models.smollm2_360m.limits.rmp=8"], "Did you mean models.smollm2_360m.limits.rpm?"),
        (["suite.sample=3"], "Did you mean suite.samples?"),
        (["repeat=3"], "Did you mean repeats?"),
        (["experiment=papr"], "Did you mean paper?"),
        (["models=[qwen3_14]"], "Did you mean qwen3_14b?"),
        (["strategies=[trase]"], "Did you mean trace?"),
        (["suite.operations=[mixd]"], "Did you mean mixed?"),
        (["models.smollm2_360m.provider=openia"], "Did you mean openai?"),
        (["models.qwen3_14b.stream=true"], "Select it with 'models=[qwen3_14b]'"),
        (["repeats=0"], "repeats cannot be 0"),
        (["repeats=1.5"], "repeats cannot be 1.5"),
        (["decoding.temperature=-1"], "decoding.temperature cannot be -1"),
        (["budget.usd=nan"], "budget.usd cannot be nan"),
        (["decoding=3"], "decoding is a group of keys"),
        (["models=[]"], "Name the whole choice"),
        (["models=[endpoint]"], "models.endpoint.base_url is not set"),
        ([*ENDPOINT, "models.endpoint.base_url=localhost:8000"], "Write it like http://"),
        (["suite.steps=5,15"], "'suite.steps=[5,15]'"),
        (["out=a/model=b"], "'out=\"a/model=b\"'"),
        (["out=${oc.env:NO_SUCH_VARIABLE}"], "NO_SUCH_VARIABLE"),
        (["hydra.run.dir=x"], "out=PATH"),
        (["models=[sim_01,sim_02]", "models.sim_02.model=sim-01"], "would both be called sim-01"),
        (["savers.precision=0.03", "repeats=2"], "needs repeats=1"),
    ],
)
def test_bad_input_names_its_cause(lines, message):
    with pytest.raises(InputError, match=re.escape(message)):
        config(*lines)


@pytest.mark.parametrize(
    "line",
    [
        "models.endpoint.api_key_env=sk-live-SECRET",
        "models.endpoint.headers.Authorization=SECRET",
        "models.endpoint.base_url=http://me:SECRET@127.0.0.1/v1",
    ],
)
def test_a_secret_typed_into_the_config_is_refused_without_being_shown(line):
    with pytest.raises(InputError) as refusal:
        config(*ENDPOINT, line)
    assert "SECRET" not in str(refusal.value)


def test_a_secret_drawn_from_the_environment_is_used_and_not_stored(monkeypatch):
    monkeypatch.setenv("TEAM", "very-secret-value")
    made = config(*ENDPOINT, "models.endpoint.headers.X-Token=${oc.env:TEAM}")
    assert made.models[0].config.headers == {"X-Token": "very-secret-value"}
    assert "very-secret" not in f"{made.source}{made.resolved()}"


def test_models_with_one_key_and_host_share_a_pool(monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "k")
    names = "models=[deepseek_v3_2,kimi_k2_5,sim_01,sim_02]"
    assert len({pool_name(model) for model in config(names).models}) == 3
    assert len({pool_name(model) for model in config(names, "models.kimi_k2_5.limits.pool=own").models}) == 4


def test_the_default_folder_follows_what_may_not_be_mixed():
    usual = config().out
    assert re.fullmatch(r"runs/quickstart-[0-9a-f]{8}", usual)
    for growth in ("suite.samples=99", "models=[sim_01]", "repeats=2", "model_defaults.limits.rpm=1"):
        assert config(growth).out == usual
    for change in ("suite.seed=1", "suite.variant=sound", "decoding.temperature=1", "savers.stop_loops=true"):
        assert config(change).out != usual


def test_a_stored_config_keeps_its_models_overrides_and_takes_new_ones():
    stored = config("models=[sim_01,sim_02]", "models.sim_01.limits.rpm=7", "repeats=3").source
    resumed = config("models=[sim_01,sim_03]", "model_defaults.limits.rpm=9", stored=stored)
    assert [(m.name, m.config.limits.rpm) for m in resumed.models] == [("sim_01", 7), ("sim_03", 9)]
    assert resumed.run.repeats == 3


MINE = "# @package models.mine\nmodel: café\nbase_url: http://127.0.0.1:1/v1\n"


@pytest.mark.parametrize(
    "content",
    [MINE, MINE.replace("\n", "\r\n").encode("utf-8-sig"), MINE.encode("utf-16"), MINE.partition("\n")[2]],
    ids=["plain", "notepad", "utf-16", "no header"],
)
def test_a_users_model_file(tmp_path, content):
    (model,) = config("models=[mine]", config_dir=user_file(tmp_path, "models/mine.yaml", content)).models
    assert (model.label, model.config.model) == ("mine", "café")


def anchors(form, count):
    """Each holds the one before."""
    lines = (f"  a{n + 1}: &a{n + 1} {form.format(n)}\n" for n in range(count))
    return "extra_body:\n  a0: &a0 [1]\n" + "".join(lines)


def test_a_file_may_use_anchors_and_go_as_deep_as_the_limit(tmp_path):
    folder = user_file(tmp_path, "models/mine.yaml", MINE + anchors("[*a{0}]", 21))
    (model,) = config("models=[mine]", config_dir=folder).models
    assert model.config.extra_body["a2"] == [[[1]]]


@pytest.mark.parametrize(
    "line", ["+a=" + "[" * 400 + "]" * 400, "+models.sim_01.extra_body" + ".a" * 400 + "=1"]
)
def test_an_override_that_is_too_deep_is_refused(line):
    with pytest.raises(InputError, match="nested more than 24 deep"):
        config("models=[sim_01]", line)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("models/copy.yaml", MINE, "Make it '# @package models.copy'"),
        ("models/qwen3_14b.yaml", "model: x", "ships with stepsweep"),
        ("models/mine.yml", MINE, "Rename"),
        ("models/mine.yaml", MINE + "limits: [\n", "line 5"),
        ("models/mine.yaml", MINE + "contxt: 1\n", "Did you mean models.mine.context?"),
        ("models/mine.yaml", MINE + "extra_body: " + "{a: " * 400 + "}" * 400, "nested more than 24 deep"),
        ("models/mine.yaml", MINE + "extra_body: &me {a: [*me]}", "the anchor me holds itself"),
        ("models/mine.yaml", MINE + anchors("[*a{0}]", 40), "nested more than 24 deep"),
        ("models/mine.yaml", MINE + anchors("[" + "*a{0}, " * 9 + "]", 9), "more than 20,000 values"),
    ],
)
def test_mistakes_in_a_users_files(tmp_path, name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        config("models=[mine]", config_dir=user_file(tmp_path, name, content))
