import pytest
from server.camunda.rest import Rest
from support import sql


@pytest.fixture
def rest(client):
    return Rest(client)


@pytest.fixture
def expire_locks(url):
    """Locks go by real time, which no manual clock moves."""
    return lambda: sql(url, "UPDATE wakeful_work SET lease_until = 1 WHERE lease_until IS NOT NULL")
