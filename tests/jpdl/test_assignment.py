import pytest
from support import jpdl, to

IDENTITY = "org.jbpm.identity.assignment.ExpressionAssignmentHandler"


def step(name, target, attributes="", content=""):
    return f'<task-node name="{name}"><task {attributes}>{content}</task>{to(target)}</task-node>'


def assigned(attributes, content=""):
    return jpdl(step("a", "end", content=f"<assignment {attributes}>{content}</assignment>"))


@pytest.mark.parametrize(
    ("attributes", "assignee", "groups"),
    [
        ('actor-id="ann"', "ann", []),
        ('actor-id="#{owner}" pooled-actors="sales, support"', "bo", ["sales", "support"]),
        ('pooled-actors="#{teams}"', None, ["red", "blue"]),
        ('expression="user(ann)"', "ann", []),
        ('expression="group(sales)"', None, ["sales"]),
        ('expression="variable(the owner\'s boss)"', "cy", []),
    ],
)
def test_assignment_without_code(start, tasks, attributes, assignee, groups):
    start(assigned(attributes), **{"owner": "bo", "teams": ["red", "blue"], "the owner's boss": "cy"})
    assert (tasks()["a"].assignee, list(tasks()["a"].candidate_groups)) == (assignee, groups)


def test_a_class_assigns_by_its_configuration(start, bind, tasks):
    bind(Pick=lambda ctx: setattr(ctx.task, "assignee", ctx.evaluate(ctx.config["actor"])))
    start(assigned('class="Pick"', "<actor>#{owner}</actor>"), owner="bo")
    assert tasks()["a"].assignee == "bo"


@pytest.mark.parametrize("expression", ["previous", "user(ann) --> group(hierarchy) --> member(boss)"])
def test_an_expression_that_needs_a_directory_goes_to_one_handler(start, bind, tasks, expression):
    bind(**{IDENTITY: lambda ctx: setattr(ctx.task, "assignee", ctx.config["expression"])})
    start(assigned(f'expression="{expression}"'))
    assert tasks()["a"].assignee == expression


def test_an_exception_handler_catches_the_error_of_an_assignment(start, bind, tasks, heard):
    bind(Pick=lambda ctx: 1 / 0)
    rescue = '<exception-handler><action class="Hear"/></exception-handler>'
    run = start(jpdl(step("a", "end", content=f'<assignment class="Pick"/>{rescue}')))
    assert (run.status, tasks()["a"].assignee, heard) == ("active", None, ["exception a"])


def test_a_swimlane_is_resolved_once(start, tasks, complete):
    lane = '<swimlane name="clerk"><assignment actor-id="#{owner}"/></swimlane>'
    start(jpdl(lane + step("a", "b", 'swimlane="clerk"') + step("b", "end", 'swimlane="clerk"')), owner="ann")
    complete("a", {"owner": "bo"})
    assert tasks()["b"].assignee == "ann"


@pytest.mark.parametrize(
    ("attributes", "content"),
    [
        ('swimlane="clerk"', ""),
        ("", '<assignment expression="swimlane(clerk)"/>'),
        ("", '<assignment actor-id="#{clerk}"/>'),
    ],
)
def test_a_swimlane_remembers_who_claimed_its_task(start, harness, tasks, complete, attributes, content):
    lane = '<swimlane name="clerk"><assignment pooled-actors="clerks"/></swimlane>'
    start(jpdl(lane + step("a", "b", 'swimlane="clerk"') + step("b", "end", attributes, content)))
    (offered,) = harness.engine.tasks(group="clerks")
    harness.engine.claim(offered.id, "ann")
    complete("a")
    assert tasks()["b"].assignee == "ann"


def test_an_unknown_swimlane_leaves_the_task_unassigned(start, tasks):
    start(jpdl(step("a", "end", 'swimlane="nobody"')))
    assert tasks()["a"].assignee is None


def test_the_swimlane_of_the_start_task_goes_to_the_variable_of_its_name(start, tasks):
    definition = jpdl('<swimlane name="buyer"/>' + step("a", "end", 'swimlane="buyer"'))
    start(definition.replace('name="start">', 'name="start"><task swimlane="buyer"/>'), buyer="ann")
    assert {name: task.assignee for name, task in tasks().items()} == {"a": "ann"}
