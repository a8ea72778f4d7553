import pytest

from suites.custom.settings import CustomSettings
from suites.custom.suite import CustomSuite


@pytest.fixture
def load(tmp_path):
    """Makes a suite of a workflow's text or bytes."""

    def make(content, **settings):
        path = tmp_path / "workflow.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return CustomSuite(CustomSettings(path=path, **settings))

    return make
