import pytest
from bpmn.drawing import after, begin, boundary, flow, node, path, tasks

SPLIT = (
    begin("split"),
    node("inclusiveGateway", "split", attributes='default="split-c"'),
    flow("split", "a", "${a}") + flow("split", "b", "${b}") + flow("split", "c"),
    path("a", "join") + path("b", "join") + path("c", "join", "done"),
    node("inclusiveGateway", "join"),
    tasks("a", "b", "c", "done"),
)


@pytest.mark.parametrize(("a", "b", "taken"), [(True, True, ["a", "b"]), (False, True, ["b"]), (False, False, ["c"])])
def test_an_inclusive_join_waits_for_the_flows_that_were_taken(start, a, b, taken):
    run = start(*SPLIT, variables={"a": a, "b": b})
    for position, task in enumerate(taken):
        assert run.waiting_at == taken[position:]
        run.signal(task)
    assert run.waiting_at == ["done"]


def test_an_inclusive_join_goes_on_when_a_token_leaves_by_another_way(harness, start):
    run = start(*SPLIT, boundary("b", after("PT1H"), "late"), variables={"a": True, "b": True})
    run.signal("a")
    harness.skip(hours=1)
    assert sorted(run.waiting_at) == ["done", "late"]


def choice(condition):
    gateway = node("exclusiveGateway", "g", attributes='default="g-no"')
    yes = f'<sequenceFlow id="ask" sourceRef="g" targetRef="yes">{condition}</sequenceFlow>'
    return begin("g"), gateway, yes, flow("g", "no"), tasks("yes", "no")


@pytest.mark.parametrize(
    "condition",
    [
        "<conditionExpression>= n > 1</conditionExpression>",
        '<conditionExpression language="feel">n > 1</conditionExpression>',
        '<conditionExpression language="juel">n > 1</conditionExpression>',
        '<conditionExpression language="groovy">n > 1</conditionExpression>',
        '<conditionExpression language="javascript" camunda:resource="big.js"/>',
        "<conditionExpression>n > 1</conditionExpression>",
        "<conditionExpression>${sizes.isBig(n)}</conditionExpression>",
    ],
)
def test_a_condition_is_evaluated_or_asks_a_handler(harness, start, condition):
    harness.engine.handler("ask")(lambda ctx: ctx.variables["n"] > 1)
    harness.engine.handler("sizes.isBig")(lambda ctx: ctx.args[0] > 1)
    assert start(*choice(condition), variables={"n": 2}).waiting_at == ["yes"]
    assert harness.start("p", {"n": 1}).waiting_at == ["no"]
