import pytest
from server.console.browsing import Visitor


@pytest.fixture
def visit(client_of, accounts):
    return lambda name=None: Visitor(client_of(), name and accounts.open_session(name))


@pytest.fixture
def operator(visit):
    return visit("operator")


@pytest.fixture
def outage(engine):
    """The service `pay` fails with the text that this holds, if any."""
    state = {"error": "no route"}

    @engine.service("pay", retries=0)
    def pay(call):
        if state["error"]:
            raise ConnectionError(state["error"].replace("TOKEN", call.reply_token))

    return state
