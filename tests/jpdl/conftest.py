import pytest


@pytest.fixture
def start(harness):
    """Deploys definitions, and starts the one called `p` with these variables."""

    def start(*definitions, **variables):
        for definition in definitions:
            harness.engine.deploy(definition)
        return harness.start("p", variables)

    return start


@pytest.fixture
def bind(harness):
    def bind(**handlers):
        for name, function in handlers.items():
            harness.engine.handler(name)(function)

    return bind


@pytest.fixture
def heard(bind):
    """The event and the element of each run of the handler `Hear`."""
    heard = []
    bind(Hear=lambda ctx: heard.append(f"{ctx.event} {ctx.element}"))
    return heard


@pytest.fixture
def tasks(harness):
    """Gives the open tasks by name."""
    return lambda: {task.name: task for task in harness.engine.tasks()}


@pytest.fixture
def complete(harness, tasks):
    def complete(name, variables=None, transition=None):
        harness.engine.complete(tasks()[name].id, variables, transition=transition)
        harness.engine.run_until_idle()

    return complete
