import json
import shlex

import pytest
from lxml import html
from server.api.helpers import operations, resting
from server.support import on_sqlite

pytestmark = on_sqlite


@pytest.fixture
def page(app, client_of):
    return html.fromstring(client_of("viewer").get("/api/docs").text)


def test_it_shows_every_operation_and_needs_nothing_from_outside(page):
    shown = {each.get("id"): each[0].text_content().split()[:2] for each in page.find_class("operation")}
    assert shown == {it["operationId"]: [method.upper(), path] for method, path, it in operations()}
    fields = page.get_element_by_id("get_instance").xpath(".//th/code/text()")
    assert {"id", "wait", "waits", "reply_token", "due", "types"} <= set(fields)
    assert page.xpath("//style | //*[@style] | //script[not(@src)]") == []
    assert [link for _, _, link, _ in page.iterlinks() if "//" in link] == []


def test_every_example_fits_its_operation(page, client, engine):
    engine.deploy(resting("a", name="order"))
    for method, path, operation in operations():
        words = shlex.split(page.get_element_by_id(operation["operationId"]).findtext(".//pre"))
        address = next(word for word in words if word.startswith("http://testserver/"))
        if "--json" in words:
            response = client.request(method, address, json=json.loads(words[-1]))
            assert response.is_success or response.json()["code"].startswith("unknown-"), (path, response.text)
        else:
            assert "-F" in words or not operation.get("requestBody", {}).get("required"), path
