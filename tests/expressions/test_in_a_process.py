import pytest

MODEL = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" targetNamespace="tests">
  <process id="p">
    <startEvent id="start"/>
    <sequenceFlow id="in" sourceRef="start" targetRef="choose"/>
    <exclusiveGateway id="choose" default="unmet"/>
    <sequenceFlow id="met" sourceRef="choose" targetRef="yes">
      <conditionExpression>{}</conditionExpression>
    </sequenceFlow>
    <sequenceFlow id="unmet" sourceRef="choose" targetRef="no"/>
    <receiveTask id="yes"/>
    <receiveTask id="no"/>
  </process>
</definitions>"""


@pytest.mark.parametrize(
    ("condition", "variables", "element"),
    [
        ("${blocked.contains(name)}", {"name": "Bo"}, "yes"),
        ("${blocked.contains(name)}", {"name": "Bo", "blocked": []}, "no"),
        ("${execution.hasVariable('token')}", {}, "no"),
        ("${execution.hasVariable('token')}", {"token": "t"}, "yes"),
        ("=is defined(token)", {}, "no"),
        ('=token = "t" and blocked.contains("Bo")', {"token": "t"}, "yes"),
    ],
)
def test_a_name_is_a_variable_before_it_is_a_handler_or_a_fact(engine, condition, variables, element):
    engine.handler("blocked.contains")(lambda ctx: ctx.args == ("Bo",))
    engine.deploy(MODEL.format(condition).encode())
    started = engine.start("p", variables)
    engine.run_until_idle()
    assert [wait.element for wait in engine.instance(started).waits] == [element]
