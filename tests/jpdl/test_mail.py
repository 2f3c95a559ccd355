import pytest
from support import jpdl, to


@pytest.fixture
def sent(harness):
    """Gives the entries of each mail that are not null."""
    calls = harness.stub("mail")
    return lambda: [{name: value for name, value in call.variables.items() if value is not None} for call in calls]


def mail_node(attributes, content=""):
    return jpdl(f'<mail-node name="a" {attributes}>{content}{to("end")}</mail-node>')


def test_a_mail_node_sends_and_leaves(start, sent):
    text = "<text>\n  Dear #{name},\n  it is on its way.\n</text>"
    run = start(mail_node('to="#{name}@example.com" bcc-actors="audit" subject="Order ${n}"', text), name="ann", n=7)
    assert run.status == "completed"
    assert sent() == [
        {"to": "ann@example.com", "bcc-actors": "audit", "subject": "Order 7", "text": "Dear ann,\nit is on its way."}
    ]


def test_the_token_does_not_wait_for_the_mail_service(start):
    assert start(mail_node('to="ann@example.com"')).status == "completed"


@pytest.mark.parametrize("attributes", ['subject="Hello"', 'to="#{nobody}" subject="Hello"'])
def test_without_a_recipient_nothing_is_sent(start, sent, attributes):
    assert (start(mail_node(attributes)).status, sent()) == ("completed", [])


def test_a_template_comes_with_the_variables_to_fill_it(start, sent):
    way = to("end", inside='<mail template="welcome"/>')
    start(jpdl(f'<node name="a">{way}</node>'), name="ann")
    assert sent() == [{"template": "welcome", "variables": {"name": "ann"}}]


def test_a_task_mails_whoever_gets_it_and_reminds_them_until_it_ends(start, harness, sent, tasks, complete):
    task = '<task name="sign" notify="yes"><reminder duedate="2 days" repeat="1 day"/></task>'
    start(jpdl(f'<task-node name="a">{task}{to("b")}</task-node><state name="b"/>'))
    harness.skip(days=2)
    assert sent() == []
    harness.engine.assign(tasks()["sign"].id, "ann")
    harness.skip(days=1)
    complete("sign")
    harness.skip(days=5)
    assert [(mail["template"], mail["actors"], mail["task"]["name"]) for mail in sent()] == [
        ("task-assign", "ann", "sign"),
        ("task-reminder", "ann", "sign"),
    ]
