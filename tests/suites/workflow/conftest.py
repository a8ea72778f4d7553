import pytest

from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite


@pytest.fixture
def load(tmp_path):
    """Makes a suite of a workflow's text or bytes."""

    def make(content, **settings):
        path = tmp_path / "workflow.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return WorkflowSuite(WorkflowSettings(path=path, **settings))

    return make
