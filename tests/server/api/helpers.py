from urllib.parse import quote

from support import calling

from wakeful import Process
from wakeful.server.api import document

AWKWARD = "sales/emea: runs/pause 100%?"
"""A name with all that could confuse a path."""


def operations():
    return [(method, path, it) for path, methods in document()["paths"].items() for method, it in methods.items()]


def in_path(name):
    return quote(name, safe="")


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def refused(response):
    error = response.json()
    assert error.keys() == {"code", "message", "details"}
    return response.status_code, error["code"]


def everything(client, path, limit=2, **parameters):
    """Follows the cursors."""
    items, cursor = [], {}
    while True:
        page = ok(client.get(path, params={"limit": limit, **parameters, **cursor}))
        items += page["items"]
        if page["next"] is None:
            return items
        cursor = {"cursor": page["next"]}


def last_entry(client):
    (entry,) = ok(client.get("/api/audit?limit=1"))["items"]
    return entry["author"], entry["action"], entry["target"], entry["detail"], entry["outcome"]


def resting(*elements, name="p"):
    process = Process(name)
    for element in elements:
        process.wait(element)
    return process


def suspend(engine, count):
    """Instances of `p` whose service `pay` has failed, and now works."""
    engine.deploy(calling("pay"))
    engine.service("pay", retries=0)(lambda call: 1 / 0)
    ids = engine.start_many("p", [{}] * count)
    engine.run_until_idle()
    engine.service("pay")(lambda call: None)
    return ids
