import pytest
from bpmn.drawing import after, begin, boundary, each, node, parameters, tasks

ITEMS = 'camunda:collection="items" camunda:elementVariable="item"'


@pytest.mark.parametrize(
    "marker",
    [
        each(ITEMS),
        each('isSequential="true" activiti:collection="${items}" activiti:elementVariable="item"'),
        each(content='<loopDataInputRef>items</loopDataInputRef><inputDataItem name="item"/>'),
    ],
)
def test_each_item_gets_a_call_with_its_own_inputs(harness, start, marker):
    calls = harness.stub("a")
    task = node("serviceTask", "a", marker, extensions=parameters({"label": "${loopCounter}:${item}"}))
    run = start(begin("a"), task, variables={"items": ["x", "y"]})
    assert sorted(call.variables["label"] for call in calls) == ["0:x", "1:y"]
    assert (run.status, run.variables) == ("completed", {"items": ["x", "y"]})


@pytest.mark.parametrize(("sequential", "open"), [("false", 3), ("true", 1)])
def test_a_completion_condition_ends_the_rest(start, sequential, open):
    until = "<completionCondition>${nrOfCompletedInstances/nrOfInstances > 0.5}</completionCondition>"
    marker = each(f'isSequential="{sequential}"', f"<loopCardinality>${{n}}</loopCardinality>{until}")
    run = start(begin("a"), node("userTask", "a", marker), variables={"n": 3})
    assert run.waiting_at == ["a"] * open
    run.signal("a")
    run.signal("a")
    assert run.status == "completed"


def test_an_empty_collection_skips_the_activity(start):
    assert start(begin("a"), node("userTask", "a", each(ITEMS)), variables={"items": []}).status == "completed"


def test_a_boundary_event_covers_the_whole_loop(harness, start):
    scope = node("subProcess", "s", each(ITEMS), begin("a", start="in"), tasks("a"))
    run = start(begin("s"), scope, boundary("s", after("PT1H"), "late"), variables={"items": [1, 2]})
    assert run.waiting_at == ["a", "a"]
    harness.skip(hours=1)
    assert run.waiting_at == ["late"]


@pytest.mark.parametrize(
    ("attributes", "first", "last"),
    [("", 0, 3), ("", 5, 6), ('testBefore="true"', 5, 5), ('loopMaximum="2"', 0, 2)],
)
def test_a_standard_loop(start, attributes, first, last):
    condition = "<loopCondition>${n lt 3}</loopCondition>"
    marker = f"<standardLoopCharacteristics {attributes}>{condition}</standardLoopCharacteristics>"
    task = node("serviceTask", "a", marker, attributes='camunda:expression="${n + 1}" camunda:resultVariable="n"')
    run = start(begin("a"), task, variables={"n": first})
    assert (run.status, run.variables) == ("completed", {"n": last})
