import pytest

from tests.orchestrator.weights.hub import serving_hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with serving_hub(monkeypatch, tmp_path / "cache") as hub:
        yield hub
