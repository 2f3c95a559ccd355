import ast
from itertools import count
from pathlib import Path

import pytest
from cli.support import databases, document, refusal, suspended_order, wakeful
from lxml import etree

import wakeful.demo as demo
from wakeful.demo import shop, story


@pytest.fixture(autouse=True)
def quick_payments(monkeypatch):
    monkeypatch.setattr(shop, "LATENCY", 0)
    monkeypatch.setattr(story, "STAYS_DOWN", 0)


def test_the_demo_adds_up_and_ignores_the_users_settings():
    result = wakeful("demo", env={"WAKEFUL_DB": "sqlite:///mine.db", "WAKEFUL_APP": "nope", "WAKEFUL_CREATE": "0"})
    assert "120 recovered, 0 failed again." in result.stdout
    assert "100 completed, also the " in result.stdout
    assert "ok  No order was charged twice" in result.stdout
    assert max(map(len, result.stdout.splitlines())) < 80
    assert result.stderr == ""
    assert databases() == []


def test_in_a_shared_database_it_counts_and_resumes_only_its_own_orders():
    foreign = suspended_order()
    account = document("demo", "--db", "sqlite:///wakeful.db")
    assert account["adds_up"]
    assert [account[name] for name in ("orders", "shipped", "declined", "recovered")] == [400, 384, 16, 120]
    assert (account["unwatched"], account["healed"]) == (100, 100)
    assert account["calls_while_down"] < 3 * 100
    assert len(document("list", "--status", "completed", "--limit", "0")) == 400
    assert [each["id"] for each in document("list", "--status", "suspended")] == [foreign]


def test_it_fails_if_an_order_is_charged_twice(monkeypatch):
    charge, fresh_keys = shop.PaymentProvider.charge, map(str, count())
    monkeypatch.setattr(shop.PaymentProvider, "charge", lambda self, _, *rest: charge(self, next(fresh_keys), *rest))
    result = wakeful("demo", status=1)
    assert "FAILED  No order was charged twice" in result.stdout
    assert "does not add up" in result.stderr


def test_a_bad_database_is_refused_before_the_story_begins():
    assert "bad database URL" in refusal("demo", "--db", "nope")


def test_the_model_is_clean_and_every_element_is_drawn():
    assert document("check", str(shop.MODEL))["findings"] == []
    root = etree.parse(shop.MODEL).getroot()
    process = root.find("{*}process")
    assert set(root.xpath("//@bpmnElement")) == {element.get("id") for element in (process, *process)}


def test_it_uses_only_the_public_api():
    nodes = [node for file in Path(demo.__file__).parent.glob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name for name in modules if name.startswith("wakeful") and not name.startswith("wakeful.demo")} == {
        "wakeful"
    }
