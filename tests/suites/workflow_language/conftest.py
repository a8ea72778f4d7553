from tests.suites.workflow.conftest import load as load
