from pathlib import Path

import pytest
from cli.support import NO_SUCH_ID, ORDER, databases, document, refusal, suspended_order, waiting_order, wakeful


def last(id, kind):
    return [event["detail"] for event in document("show", id)["history"] if event["kind"] == kind][-1]


def test_set_skip_and_move_say_where_the_instance_stands_and_record_who_did_it():
    id = suspended_order()
    assert document("set", id, "--at", "charge", "--var", "n=1", "--user", "ada")["variables"] == {"n": 1}
    assert "approve" in wakeful("skip", id, "--var", "receipt=r-9", env={"WAKEFUL_USER": "bob"}).stdout
    moved = document("move", id, "--to", "done", "--user", "eve")
    assert (moved["status"], moved["variables"]) == ("completed", {"n": 1, "receipt": "r-9"})
    assert [last(id, kind)["user"] for kind in ("variables-set", "skipped", "moved")] == ["ada", "bob", "eve"]


def test_migrate_previews_first_and_groups_its_reasons():
    waiting, suspended = [waiting_order() for _ in range(4)], suspended_order()
    Path("order.bpmn").write_text(ORDER.replace('"approve"', '"review"').replace("P2D", "P3D"))
    wakeful("deploy", "order.bpmn")
    preview = wakeful("migrate", "order", status=1).stdout
    assert "1 would be migrated" in preview and "--no-simulate" in preview
    assert f"version 2 has no element 'approve'\n    {', '.join(waiting[:3])} and 1 more" in preview
    assert document("migrate", "order", "--id", "", "--no-simulate")["migrated"] == []
    assert document("migrate", "--id", suspended, "--no-simulate")["migrated"] == [suspended]
    done = wakeful(
        "migrate", "order", "--from", "1", "--map", "approve=review", "--no-simulate", "--user", "ada"
    ).stdout
    assert "4 migrated" in done and "4 instances  the timer 'late' at 'approve' has changed, and keeps" in done
    assert last(waiting[0], "migrated")["user"] == "ada"
    assert "Nothing is selected" in wakeful("migrate", "order").stdout


def test_mistakes_get_one_line():
    id = waiting_order()
    assert "has no transition 'x'" in refusal("skip", id, "--transition", "x")
    assert "has no element 'x'" in refusal("move", id, "--to", "x")
    assert "has no element 'x'" in refusal("migrate", "order", "--map", "approve=x")
    assert "PROCESS or --id" in refusal("migrate", status=2)
    assert "OLD=NEW" in refusal("migrate", "order", "--map", "approve", status=2)
    assert "two targets" in refusal("migrate", "order", "--map", "a=b", "--map", "a=c", status=2)


@pytest.mark.parametrize("words", [("skip", NO_SUCH_ID), ("move", NO_SUCH_ID, "--to", "a"), ("migrate", "order")])
def test_no_database_is_created(words):
    refusal(*words)
    assert databases() == []
