import pytest
from bpmn.drawing import after, begin, boundary, each, end, node, on, parameters, process, tasks


@pytest.fixture
def child(harness):
    harness.engine.deploy(process(begin("work"), tasks("work"), id="child", attributes='camunda:versionTag="old"'))

    def child(run):
        return harness.engine.instance(run.instance.children[-1])

    return child


def finish(harness, instance, variables=None):
    harness.engine.signal(instance.id, "work", variables=variables)
    harness.engine.run_until_idle()


def calling(extensions="", attributes="", content="", called="child"):
    attributes = f'calledElement="{called}" {attributes}'
    return begin("c"), node("callActivity", "c", content, attributes=attributes, extensions=extensions)


@pytest.mark.parametrize(
    ("extensions", "attributes", "sent"),
    [
        ("", "", {}),
        ('<camunda:in variables="all"/>', "", {"a": 1}),
        ('<camunda:in source="a" target="b"/><camunda:in source="gone" target="c"/>', "", {"b": 1, "c": None}),
        ('<camunda:in sourceExpression="${a + 1}" target="b"/>', "", {"b": 2}),
        ('<camunda:in variables="all" local="true"/>' + parameters({"own": "x"}), "", {"own": "x"}),
        ("", 'flowable:inheritVariables="true"', {"a": 1}),
    ],
)
def test_what_goes_in(start, child, extensions, attributes, sent):
    assert child(start(*calling(extensions, attributes), variables={"a": 1})).variables == sent


@pytest.mark.parametrize(
    ("extensions", "returned"),
    [
        ("", {}),
        ('<camunda:out variables="all"/>', {"r": 5}),
        (
            '<camunda:out source="r" target="s"/><camunda:out sourceExpression="${r * 2}" target="t"/>',
            {"s": 5, "t": 10},
        ),
        ('<camunda:out source="r" target="s" local="true"/>' + parameters(outputs={"t": "${s + 1}"}), {"t": 6}),
    ],
)
def test_what_comes_back(harness, start, child, extensions, returned):
    run = start(*calling(extensions))
    finish(harness, child(run), {"r": 5})
    assert (run.status, run.variables) == ("completed", returned)


@pytest.mark.parametrize(
    ("extensions", "attributes", "key"),
    [
        ("", "", None),
        ('<camunda:in businessKey="#{execution.processBusinessKey}"/>', "", "k"),
        ("", 'flowable:inheritBusinessKey="true"', "k"),
    ],
)
def test_the_business_key(start, child, extensions, attributes, key):
    assert child(start(*calling(extensions, attributes), key="k")).key == key


@pytest.mark.parametrize(
    ("attributes", "version"),
    [
        ("", 2),
        ('camunda:calledElementBinding="deployment"', 1),
        ('camunda:calledElementBinding="version" camunda:calledElementVersion="1"', 1),
        ('camunda:calledElementBinding="versionTag" camunda:calledElementVersionTag="old"', 1),
    ],
)
def test_the_binding_chooses_the_version(harness, child, attributes, version):
    harness.engine.deploy(process(*calling(attributes=attributes, called="${name}" if not attributes else "child")))
    harness.engine.deploy(process(begin("other"), tasks("other"), id="child"))
    assert child(harness.start("p", {"name": "child"})).version == version


@pytest.mark.parametrize("kind", ["error", "escalation"])
def test_what_the_called_process_throws_reaches_the_boundary(harness, start, kind):
    harness.engine.deploy(process(begin("e"), end("e", on(kind, "one")), id="child"))
    assert start(*calling(), boundary("c", on(kind, "one"), "b")).waiting_at == ["b"]


def test_an_interrupted_loop_of_calls_cancels_each_instance(harness, start, child):
    twice = each(content="<loopCardinality>2</loopCardinality>")
    run = start(*calling(content=twice), boundary("c", after("PT1H"), "late"))
    harness.skip(hours=1)
    assert [harness.engine.instance(id).status for id in run.instance.children] == ["cancelled", "cancelled"]


def test_a_case_is_called_as_a_service(harness, start):
    calls = harness.stub("review", {"verdict": "ok", "notes": "..."})
    mappings = '<camunda:in source="a" target="b"/><camunda:out source="verdict" target="v"/>'
    case = node("callActivity", "c", attributes='camunda:caseRef="review"', extensions=mappings)
    run = start(begin("c"), case, variables={"a": 1})
    assert (calls[0].variables, run.variables) == ({"b": 1}, {"a": 1, "v": "ok"})
