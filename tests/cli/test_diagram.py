from pathlib import Path

import pytest
from cli.support import (
    BROKEN,
    NO_SUCH_ID,
    ORDER,
    databases,
    document,
    jpdl,
    refusal,
    suspended_order,
    waiting_order,
    wakeful,
)
from diagrams.pictures import badge_titles, ids_having
from lxml import etree


def drawn(*arguments: str):
    return etree.fromstring(wakeful("diagram", *arguments).stdout_bytes)


def test_a_file_is_drawn_without_a_database():
    assert ids_having(drawn("order.bpmn"), "d-node") == {"placed", "charge", "approve", "late", "done"}
    assert databases() == []


def test_a_file_and_json_hold_the_same_svg_in_utf_8():
    Path("order.bpmn").write_text(ORDER.replace('id="approve"', 'id="approve" name="注文"'), encoding="utf-8")
    printed = wakeful("diagram", "order.bpmn").stdout_bytes
    assert "注文".encode() in printed
    assert wakeful("diagram", "order.bpmn", "-o", "order.svg").stdout == ""
    assert Path("order.svg").read_bytes() == printed
    assert document("diagram", "order.bpmn") == {"svg": printed.decode().strip()}
    assert document("diagram", "order.bpmn", "-o", "order.svg") == {"file": "order.svg"}


def test_one_of_several_processes_must_be_chosen():
    Path("loan.xml").write_text(jpdl("loan", '<state name="a"><transition to="end"/></state>'))
    assert refusal("diagram", "./").endswith("choose one with --process: loan, order")
    assert refusal("diagram", "./", "--process", "lone").endswith("has no process 'lone'; it has loan, order")
    assert drawn("./", "--process", "loan").get("aria-label") == "Diagram of loan"


def test_a_deployed_process_has_its_counts_and_an_instance_its_path():
    id = waiting_order()
    suspended_order()
    Path("order").mkdir()
    assert badge_titles(drawn("order")) == [
        "1 failed at charge (service task)",
        "1 waiting at approve (user task)",
    ]
    root = drawn("--instance", id)
    states = [ids_having(root, f"d-{state}") for state in ("taken", "waiting", "dim")]
    assert states == [{"placed", "charge"}, {"approve"}, {"late", "done"}]
    wakeful("deploy", "order.bpmn", "--force")
    assert (len(badge_titles(drawn("order"))), len(badge_titles(drawn("order", "--version", "1")))) == (0, 2)
    assert "ordre" in refusal("diagram", "ordre")
    assert NO_SUCH_ID in refusal("diagram", "--instance", NO_SUCH_ID)


@pytest.mark.parametrize(
    ("arguments", "cause", "status"),
    [
        ([], "Missing a MODEL", 2),
        (["order", "--instance", NO_SUCH_ID], "--instance goes with no model", 2),
        (["order.bpmn", "--version", "1"], "order.bpmn is a file", 2),
        (["order.bpmn", "-o", "./order.bpmn"], "would overwrite the model", 2),
        (["missing.bpmn"], "no such file", 1),
        (["broken.bpmn", "-o", "out.svg"], "nowhere", 1),
        (["order.bpmn", "-o", "no/out.svg"], "cannot be written", 1),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(arguments, cause, status):
    Path("broken.bpmn").write_text(BROKEN)
    assert cause in refusal("diagram", *arguments, status=status)
    assert sorted(path.name for path in Path().iterdir()) == ["broken.bpmn", "order.bpmn", "shop.py"]
    assert Path("order.bpmn").read_text() == ORDER
