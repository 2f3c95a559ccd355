import pytest
from bpmn.drawing import process


@pytest.fixture
def url(path):
    """What a model means does not depend on the database."""
    return f"sqlite:///{path}"


@pytest.fixture
def start(harness):
    """Deploys the process `p` with this content, and starts it."""

    def start(*body, variables=None, key=None, beside=""):
        harness.engine.deploy(process(*body, beside=beside))
        return harness.start("p", variables, key=key)

    return start


@pytest.fixture
def publish(harness):
    def publish(name, variables=None, key=None):
        receipt = harness.engine.publish(name, key=key, variables=variables, ttl=0)
        harness.engine.run_until_idle()
        return receipt.instance_id

    return publish


@pytest.fixture
def broadcast(harness):
    def broadcast(name, variables=None):
        harness.engine.broadcast(name, variables)
        harness.engine.run_until_idle()

    return broadcast


@pytest.fixture
def assign(harness):
    def assign(run, **variables):
        harness.engine.set_variables(run.id, variables)
        harness.engine.run_until_idle()

    return assign


@pytest.fixture
def heard(harness):
    """`heard("a", "b")` binds handlers of these names, and gives the list of those that have run."""

    def heard(*names):
        log = []
        for name in names:
            harness.engine.handler(name)(lambda ctx, name=name: log.append(name))
        return log

    return heard
