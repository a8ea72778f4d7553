import pytest


@pytest.fixture(autouse=True, scope="session")
def own_approvals(tmp_path_factory):
    """Sweeps record what the user has approved. Those of the tests stay out of the real home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield
