"""What the tests of repairs share."""

from contextlib import contextmanager

import pytest
from bpmn.drawing import node
from support import sql

TABLES = ("instances", "work", "incidents", "tasks", "subscriptions", "parts", "history")


def service(id, *content, topic=None, **more):
    return node(
        "serviceTask", id, *content, attributes=f'camunda:type="external" camunda:topic="{topic or id}"', **more
    )


def events(run, kind):
    return [(event.element, event.detail) for event in run._engine.history(run.id) if event.kind == kind]


def stored(url):
    return [sql(url, f"SELECT * FROM wakeful_{table} ORDER BY 1, 2") for table in TABLES]


@contextmanager
def refused(url, error, text):
    """And nothing has changed."""
    before = stored(url)
    with pytest.raises(error, match=text):
        yield
    assert stored(url) == before
