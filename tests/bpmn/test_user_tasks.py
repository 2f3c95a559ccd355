from datetime import timedelta

import pytest
from bpmn.drawing import after, begin, boundary, node, on

from wakeful import WakefulError


@pytest.fixture
def task(harness, start):
    def task(*content, variables=None, more="", **written):
        start(begin("a"), node("userTask", "a", *content, **written), more, variables=variables)
        (task,) = harness.engine.tasks()
        return task

    return task


def test_a_task_has_what_its_attributes_say(harness, task):
    made = task(
        "<documentation>For ${who}</documentation>",
        attributes='name="Call ${who}" camunda:assignee="${who}" camunda:candidateUsers="bo, cy"'
        ' camunda:candidateGroups="sales, ${teams}" camunda:dueDate="P2D" camunda:priority="70"'
        ' camunda:followUpDate="${dateTime().plusDays(1).toDate()}" camunda:formKey="call.html"',
        variables={"who": "ann", "teams": ["x", "y"]},
        more='<laneSet><lane name="Office"><flowNodeRef>a</flowNodeRef></lane></laneSet>',
    )
    now = harness.clock.now()
    assert (made.name, made.description, made.assignee, made.lane) == ("Call ann", "For ann", "ann", "Office")
    assert (list(made.candidate_users), list(made.candidate_groups)) == (["bo", "cy"], ["sales", "x", "y"])
    assert (made.due, made.follow_up) == (now + timedelta(days=2), now + timedelta(days=1))
    assert (made.priority, made.form) == (70, "call.html")


def test_bpmn_has_its_own_way_to_assign(task):
    def role(tag, text):
        expression = f"<formalExpression>{text}</formalExpression>"
        return f"<{tag}><resourceAssignmentExpression>{expression}</resourceAssignmentExpression></{tag}>"

    made = task(role("humanPerformer", "ann"), role("potentialOwner", "user(bo), group(sales), audit"))
    assert (made.assignee, list(made.candidate_users), list(made.candidate_groups)) == (
        "ann",
        ["bo"],
        ["sales", "audit"],
    )


def test_an_assignee_that_is_an_unknown_variable_leaves_the_task_open_to_all(task):
    assert task(attributes='camunda:assignee="${nobody}"').assignee is None


def test_a_form_checks_its_fields_with_upper_bounds_excluded(harness, task):
    def field(name, type, constraint, config):
        rule = f'<camunda:validation><camunda:constraint name="{constraint}" config="{config}"/></camunda:validation>'
        return f'<camunda:formField id="{name}" type="{type}">{rule}</camunda:formField>'

    fields = field("n", "long", "max", 10) + field("s", "string", "maxlength", 3) + field("r", "string", "required", "")
    fields += '<camunda:formField id="d" type="long" defaultValue="4"/>'
    made = task(extensions=f"<camunda:formData>{fields}</camunda:formData>")
    good = {"n": 9, "s": "ab", "r": "x"}
    for bad in ({"n": 10}, {"s": "abc"}, {"r": None}):
        with pytest.raises(WakefulError):
            harness.engine.complete(made.id, good | bad)
    harness.engine.complete(made.id, good)
    harness.engine.run_until_idle()
    assert harness.engine.instance(made.instance_id).variables == good | {"d": 4}


LISTENERS = "".join(
    f'<camunda:taskListener event="{event}" class="{event}"/>'
    for event in ("create", "assignment", "complete", "delete")
)


def test_listeners_follow_the_life_of_a_task(harness, task, heard):
    log = heard("create", "assignment", "complete", "delete")
    made = task(extensions=LISTENERS)
    harness.engine.claim(made.id, "ann")
    harness.engine.complete(made.id)
    harness.engine.run_until_idle()
    assert log == ["create", "assignment", "complete"]


def test_a_task_times_out_and_is_deleted(harness, task, heard):
    log = heard("create", "assignment", "complete", "delete", "nag")
    nag = f'<camunda:taskListener event="timeout" id="t" class="nag">{after("PT1H")}</camunda:taskListener>'
    task(extensions=LISTENERS + nag, more=boundary("a", after("PT2H"), "late") + boundary("a", on("error"), "b"))
    harness.skip(hours=2)
    assert log == ["create", "nag", "delete"]


def test_a_script_in_a_listener_binds_a_handler_that_can_assign(harness, task):
    harness.engine.handler("a.create")(lambda ctx: setattr(ctx.task, "assignee", "ann"))
    script = '<camunda:script scriptFormat="javascript">task.assignee = "ann"</camunda:script>'
    assert task(extensions=f'<camunda:taskListener event="create">{script}</camunda:taskListener>').assignee == "ann"
