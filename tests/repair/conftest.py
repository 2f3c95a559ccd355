import pytest
from bpmn.drawing import process


@pytest.fixture
def engine(harness):
    return harness.engine


@pytest.fixture
def start(harness):
    """Deploys the BPMN process `p` with this content, and starts it."""

    def start(*body, key=None, **variables):
        harness.engine.deploy(process(*body))
        return harness.start("p", variables, key=key)

    return start
