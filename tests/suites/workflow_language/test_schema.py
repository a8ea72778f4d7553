"""The JSON Schema that editors use agrees with the loaders."""

import copy
import json
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml

from suites.errors import InputError
from suites.runbook.reading.loading import read_runbook
from suites.workflow.loading import read_workflow
from suites.workflow_language.document import Node

ROOT = Path(__file__).parents[3]
SCHEMA = json.loads(files("suites.workflow_language").joinpath("schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
EXAMPLES = [path for path in sorted(ROOT.glob("examples/**/*.yaml")) if "\ninputs:" in path.read_text()]
# Between them, these two have every kind of mapping.
WORKFLOW = """
name: all
inputs:
  a: {type: integer, min: 1, max: 2}
  b: {type: number, choices: [1]}
  c: {type: text, choices: [x], optional: true}
  d: boolean
  g: {type: record, fields: {f: {type: date, min: 2020-01-01, max: 2020-01-02}}}
  e: {type: list, max_length: 1, of: {type: record, fields: {}}}
table_files: {t: {file: t.csv, columns: {k: text}, key: k}}
steps:
  - {name: y, instruction: i, value: a}
SHARED
"""
SHARED = """
  - {let: z, value: 1}
  - {if: true, instruction: i, steps: [{let: z, value: 1}]}
  - {elif: true, instruction: i, steps: [{let: z, value: 1}]}
  - {else: [{let: z, value: 1}]}
  - {for: n, in: "[1]", instruction: i, steps: [{let: z, value: 1}]}
  - {while: false, max_passes: 1, instruction: i, steps: [{let: z, value: 1}]}
  - {stop: true}
"""
RUNBOOK = """
name: all
inputs: {}
tools: {t: {writes: {}, fails: [{error: e}]}}
steps:
  - any_order: [{one_of: [{optional: [{in_order: [{call: t, instruction: i}]}]}]}]
SHARED
"""
FILES = {read_workflow: WORKFLOW.replace("SHARED", SHARED), read_runbook: RUNBOOK.replace("SHARED", SHARED)}


class AsAnEditor(yaml.SafeLoader):
    """Editors read YAML 1.2, in which a date is text."""


AsAnEditor.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_scalar)


@pytest.fixture
def written(tmp_path):
    (tmp_path / "t.csv").write_text("k\nx\n")

    def write(text):
        (tmp_path / "file.yaml").write_text(text)
        return tmp_path / "file.yaml"

    return write


def test_it_is_a_schema():
    VALIDATOR.check_schema(SCHEMA)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_fits(path):
    VALIDATOR.validate(yaml.load(path.read_text(), AsAnEditor))


def test_it_has_the_keys_that_the_loaders_take_and_no_others(written, monkeypatch):
    taken, fields = set(), Node.fields

    def noted(node, what, required, optional=()):
        taken.add((frozenset(required), frozenset([*required, *optional])))
        return fields(node, what, required, optional)

    monkeypatch.setattr(Node, "fields", noted)
    for read, text in FILES.items():
        read(written(text))
    described = {
        (frozenset(each.get("required", ())), frozenset(each["properties"]))
        for name, each in SCHEMA["$defs"].items()
        # A runbook's loader takes `any_order` out of a loop before it reads the rest.
        if "properties" in each and name != "runbook_for"
    }
    assert described <= taken
    # The entries of a list cannot be optional, which only the loader tells.
    assert all(any(keys <= more for _, more in described) for _, keys in taken)


def mappings(value):
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from mappings(each)


@pytest.mark.parametrize("read", FILES)
def test_both_refuse_a_stray_key_anywhere(written, read):
    content = yaml.load(FILES[read], AsAnEditor)
    VALIDATOR.validate(content)
    for place in range(len(list(mappings(content)))):
        changed = copy.deepcopy(content)
        list(mappings(changed))[place]["stray"] = [[]]
        assert not VALIDATOR.is_valid(changed), changed
        with pytest.raises(InputError, match="line"):
            read(written(yaml.dump(changed, sort_keys=False)))
