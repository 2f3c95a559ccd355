import pytest
from formats.samples import error_of, jpdl, model_of, node_of, warnings_of

from wakeful.expressions import Expression
from wakeful.model import (
    Act,
    Await,
    CancelTimer,
    Decide,
    End,
    Evaluate,
    Event,
    Fork,
    Handle,
    Join,
    Pass,
    Routing,
    Start,
)
from wakeful.model.requirements import needs_of, uses


def holding(content, tag="state", attributes="", beside=""):
    return jpdl(f'<{tag} name="a" {attributes}>{content}<transition name="go" to="end"/></{tag}>{beside}')


def on_enter(action, beside=""):
    return holding(f'<event type="node-enter">{action}</event>', beside=beside)


@pytest.mark.parametrize(
    ("source", "behaviour", "routing"),
    [
        (holding(""), Await(), Routing.DEFAULT),
        (holding("", "node", 'async="true"'), Pass(), Routing.DEFAULT),
        (holding("", "fork"), Fork(), Routing.DEFAULT),
        (holding("", "join", 'lock="UPGRADE"'), Join(), Routing.DEFAULT),
        (holding("", "decision"), Pass(), Routing.CONDITIONS),
        (
            holding("", "decision", 'expression="#{x}"'),
            Decide(expression=Expression("#{x}")),
            Routing.DEFAULT,
        ),
        (
            holding('<handler class="a.B"/>', "decision"),
            Decide(handler=Handle(name="a.B", line=3)),
            Routing.DEFAULT,
        ),
        (
            holding('<action class="a.B"/>', "node"),
            Act(action=Handle(name="a.B", line=3), stay=True),
            Routing.DEFAULT,
        ),
    ],
    ids=["state", "node", "fork", "join", "conditions", "expression", "handler", "action"],
)
def test_nodes(source, behaviour, routing):
    node = node_of(source)
    assert (node.behaviour, node.routing, node.line) == (behaviour, routing, 3)
    assert warnings_of(source) == []


@pytest.mark.parametrize(("word", "ends"), [("true", "instance"), ("yes", "token"), ("false", "token")])
def test_only_true_completes_the_process(word, ends):
    assert node_of(jpdl(f'<end-state name="a" end-complete-process="{word}"/>')).behaviour == End(ends=ends)


def test_a_start_state_needs_no_name_and_the_root_no_namespace():
    model = model_of('<process-definition name="p"><start-state/></process-definition>')
    assert (model.start, model.nodes[0].behaviour, model.silent_start) == ("start-state", Start(), True)


def test_initial_replaces_the_start_state():
    assert model_of('<process-definition name="p" initial="a"><state name="a"/></process-definition>').start == "a"


def test_transitions_keep_their_order_names_and_conditions():
    node = node_of(
        holding(
            '<transition name="" to="/end" condition="#{a}"/>'
            '<transition to="end"><condition> #{b} </condition></transition>'
            '<transition to="end"><condition expression="#{c}"/></transition>',
            "decision",
        )
    )
    assert [(flow.name, flow.target, flow.condition) for flow in node.flows] == [
        ("", "end", Expression("#{a}")),
        (None, "end", Expression("#{b}")),
        (None, "end", Expression("#{c}")),
        ("go", "end", None),
    ]


def test_a_guard_needs_jpdl_3_3():
    body = '<state name="a"><transition to="end" condition="#{ok}"/></state>'
    assert node_of(jpdl(body, version="3.3")).flows[0].condition == Expression("#{ok}")
    assert "only a decision's transitions" in error_of(jpdl(body)).message


@pytest.mark.parametrize(
    ("attributes", "date", "duration", "repeat"),
    [
        ('duedate="10 seconds"', None, "10 seconds", None),
        ('duedate="#{due}"', "#{due}", None, None),
        ('duedate="#{due} - 2 days"', "#{due}", "- 2 days", None),
        ('duedate="#{n} hours"', None, "#{n} hours", None),
        ('duedate="1 hour" repeat="yes"', None, "1 hour", "1 hour"),
        ('duedate="1 hour" repeat="5 minutes"', None, "1 hour", "5 minutes"),
        ('duedate="1 hour" repeat="5 minutes" transition="go"', None, "1 hour", None),
    ],
)
def test_timers(attributes, date, duration, repeat):
    (timer,) = node_of(holding(f"<timer {attributes}/>")).timers
    assert [part and part.text for part in (timer.date, timer.duration, timer.repeat)] == [
        date,
        duration,
        repeat,
    ]
    assert timer.name == "a"


def test_timers_can_be_created_and_cancelled_by_actions():
    create = '<create-timer name="t" duedate="1 day" transition="later"><action class="N"/></create-timer>'
    created, cancelled = node_of(on_enter(f'{create}<cancel-timer name="t"/>')).listeners[0].actions
    assert (created.timer.name, created.timer.transition, created.timer.actions[0].name) == (
        "t",
        "later",
        "N",
    )
    assert cancelled == CancelTimer(name="t", inherited=True, line=3)


def test_actions_of_the_process_hear_its_nodes_unless_they_opt_out():
    actions = '<action class="A"/><action class="B" accept-propagated-events="no"/>'
    (listener,) = model_of(jpdl(f'<event type="node-leave">{actions}</event>')).listeners
    assert listener.event == Event.NODE_LEAVE
    assert [(action.name, action.inherited) for action in listener.actions] == [("A", True), ("B", False)]


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ('expression="#{orders.ship}"', Handle(name="orders.ship", inherited=True, line=3)),
        ('expression="#{orders.ship()}"', Handle(name="orders.ship", inherited=True, line=3)),
        ('expression="#{a + 1}"', Evaluate(expression=Expression("#{a + 1}"), inherited=True, line=3)),
        (
            '''expression="#{orders.ship('a, (b', max(x, 2))}"''',
            Handle(
                name="orders.ship",
                arguments=(Expression("#{'a, (b'}"), Expression("#{max(x, 2)}")),
                inherited=True,
                line=3,
            ),
        ),
        ('expression="#{a.b(1) + c(2)}"', Evaluate(expression=Expression("#{a.b(1) + c(2)}"), inherited=True, line=3)),
        ('class="A" async="exclusive"', Handle(name="A", inherited=True, deferred=True, line=3)),
        ('ref-name="shared"', Handle(name="a.Shared", inherited=True, line=3)),
    ],
)
def test_actions(action, expected):
    source = on_enter(f"<action {action}/>", beside='<action name="shared" class="a.Shared"/>')
    assert node_of(source).listeners[0].actions == (expected,)


@pytest.mark.parametrize(
    ("content", "config"),
    [
        ("<city> New\n York </city><empty/>", {"city": "New York", "empty": ""}),
        ('<n element-type="int"><element>1</element></n>', {"n": ["1"]}),
        ("<m><entry><key>k</key><value>v</value></entry></m>", {"m": {"k": "v"}}),
        ('<to kind="cc">ann</to><to>bo</to>', {"to": [{"kind": "cc", "text": "ann"}, "bo"]}),
        ("<shop><city>Oslo</city></shop>", {"shop": {"city": "Oslo"}}),
        (" plain text ", {"configuration": "plain text"}),
    ],
)
def test_handler_configuration(content, config):
    assert node_of(holding(f'<action class="H">{content}</action>', "node")).behaviour.action.config == config


@pytest.mark.parametrize(
    ("attribute", "error"),
    [
        ("", None),
        ('exception-class="java.lang.RuntimeException"', None),
        ('exception-class="org.jboss.soa.esb.listeners.message.MessageDeliverException"', "DeliveryError"),
        ('exception-class="MessageDeliveryException"', "DeliveryError"),
        ('exception-class="com.acme.OutOfStock"', "OutOfStock"),
    ],
)
def test_exception_handlers_on_nodes_transitions_and_the_process(attribute, error):
    handler = f'<exception-handler {attribute}><action class="H"/></exception-handler>'
    model = model_of(holding(f'{handler}<transition to="end">{handler}</transition>', beside=handler))
    for owner in (model, model.nodes[1], model.nodes[1].flows[0]):
        assert [(each.error, each.actions[0].name) for each in owner.exception_handlers] == [(error, "H")]


@pytest.mark.parametrize("kind", ["constructor", "configuration-property"])
def test_two_config_types_also_get_the_content_as_one_text(kind):
    source = holding(f'<action class="H" config-type="{kind}">\n<city k="1">A &amp;\n B</city></action>', "node")
    config = node_of(source).behaviour.action.config
    assert config == {"configuration": '<city k="1">A &amp; B</city>', "city": {"k": "1", "text": "A & B"}}


def test_nodes_without_a_name_are_called_after_their_kind():
    model = model_of(jpdl('<state/><state name="state-2"/><state/>'))
    assert [node.id for node in model.nodes] == ["start", "state", "state-2", "state-3", "end"]


def test_scripts_are_named_by_their_own_name_or_by_their_place():
    script = "<script>x = 1;</script>"
    source = jpdl(
        f'<event type="process-end">{script}</event>'
        f'<node name="a">{script}<event type="node-enter">{script}{script}</event>'
        f'<timer duedate="1 day">{script}</timer><exception-handler>{script}</exception-handler>'
        f'<transition to="b">{script}<script name="p.a.script">y = 2;</script></transition></node>'
        f'<task-node name="b"><task name="t"><event type="task-end">{script}</event></task>'
        f'<transition name="ok" to="end">{script}<action ref-name="p.a.script"/></transition></task-node>'
    )
    assert set(needs_of(uses(model_of(source))).handlers) == {
        "p.process-end",
        "p.a.script",
        "p.a.script.2",
        "p.a.node-enter",
        "p.a.node-enter.2",
        "p.a.timer",
        "p.a.exception-handler",
        "p.a.transition.b",
        "p.b.t.task-end",
        "p.b.transition.ok",
    }
    assert node_of(source, "b").flows[0].actions[1].source == "y = 2;"


def test_a_script_keeps_its_text_and_its_declared_variables():
    script = (
        '<script><variable name="total" access="read" mapped-name="t"/><variable name="tax"/>'
        "<expression>\n  a = t;\n  tax = a / 4;\n</expression></script>"
    )
    handle = node_of(holding(script, "node")).behaviour.action
    assert handle.source == "a = t;\ntax = a / 4;"
    assert handle.config == {"read": {"t": "total", "tax": "tax"}, "write": {"tax": "tax"}}


def test_an_event_of_the_models_own_is_kept_without_a_warning():
    source = holding('<event type="order-shipped"><action class="A"/></event>')
    assert ([listener.event for listener in node_of(source).listeners], warnings_of(source)) == (["order-shipped"], [])


NESTED = jpdl(
    '<super-state name="a"><timer duedate="1 day" transition="out"/><transition name="out" to="end"/>'
    '<super-state name="inner"><transition name="over" to="x"/>'
    '<state name="x"><transition to="y"/><transition to="../x"/><transition to="/a"/></state>'
    '<end-state name="y"/></super-state>'
    '<state name="x"><transition to="inner"/><transition to="inner/y"/></state></super-state>'
)


def test_a_name_that_is_not_unique_gives_way_to_the_path():
    assert [(node.id, node.parent) for node in model_of(NESTED).nodes[1:-1]] == [
        ("a", None),
        ("inner", "a"),
        ("a/inner/x", "inner"),
        ("y", "inner"),
        ("a/x", "a"),
    ]
    assert warnings_of(NESTED) == []


def test_nodes_get_the_transitions_and_timers_of_their_super_states():
    node = node_of(NESTED, "a/inner/x")
    assert [(flow.target, flow.alias, flow.within, flow.distance) for flow in node.flows] == [
        ("y", None, "inner", 0),
        ("a/x", "x", "a", 0),
        ("a/inner/x", "a", None, 0),
        ("a/x", "x", "a", 1),
        ("end", None, None, 2),
    ]
    assert [timer.name for timer in node.timers] == ["a"]
    assert [flow.target for flow in node_of(NESTED, "a/x").flows] == ["a/inner/x", "y", "end"]
    assert [(each.flows, each.timers) for each in (node_of(NESTED), node_of(NESTED, "y"))] == [((), ())] * 2


def test_to_does_not_find_a_node_of_another_scope():
    source = jpdl('<super-state name="a"><state name="in"><transition to="end"/></state></super-state>')
    assert node_of(source, "in").flows[0].target == "a/end"
    assert "'end' lies in another scope: write '/end'" in warnings_of(source)


def test_a_name_may_hold_a_slash():
    source = holding('<transition to="yes/no"/>', beside='<end-state name="yes/no"/>')
    assert (node_of(source).flows[0].target, warnings_of(source)) == ("yes/no", [])


def task(attributes="", content=""):
    return holding(f"<task {attributes}>{content}</task>", "task-node", beside='<swimlane name="clerk"/>')


def calling(attributes, content=""):
    return holding(f"<sub-process {attributes}/>{content}", "process-state")


ERRORS = {
    "only one start-state": jpdl('<start-state name="again"/>'),
    "has no start-state": '<process-definition name="p"/>',
    "initial names 'x'": '<process-definition name="p" initial="x"/>',
    "the process has no name": jpdl(name=""),
    "two nodes are called 'end'": jpdl('<state name="end"/>'),
    "two nodes are called 's/x'": jpdl('<super-state name="s"><state name="x"/><state name="x"/></super-state>'),
    "cannot leave an end-state": holding("", "end-state"),
    "cannot lead to the start-state": holding('<transition to="start"/>'),
    "timers create one another": on_enter(
        '<create-timer name="t" duedate="1 day"><action ref-name="t"/></create-timer>'
    ),
    "priority is a whole number": task('priority="urgent"'),
    "version of a sub-process": calling('name="q" version="new"'),
    "counted once for each node inside": holding("<state/>" * 1000 + '<transition to="end"/>' * 1000, "super-state"),
}


@pytest.mark.parametrize("cause", ERRORS)
def test_errors(cause):
    assert cause in error_of(ERRORS[cause]).message


WARNINGS = {
    "unknown element <timmer>": holding("<timmer/>"),
    "unknown attribute 'conditon'": holding('<transition to="end" conditon="#{x}"/>'),
    "'nowhere', which does not exist": holding('<transition to="nowhere"/>'),
    "names no action": on_enter('<action ref-name="gone"/>'),
    "it does nothing": on_enter("<action/>"),
    "belongs inside an <event>": holding('<action class="A"/>'),
    "only one action of its own": holding('<action class="A"/><action class="B"/>', "node"),
    "is it 'node-enter'?": holding('<event type="nodeEnter"><action class="A"/></event>'),
    "'process-end' is never fired here": holding('<event type="process-end"/>'),
    "'node-enter' is never fired here": task("", '<event type="node-enter"/>'),
    "'task-start' is never fired": task("", '<timer duedate="1 day" cancel-event="task-start"/>'),
    "transition 'late'": holding('<timer duedate="1 day" transition="late"/>'),
    "is not a duration": holding('<timer duedate="t + 5s"/>'),
    "'' is not a duration": holding("<timer/>"),
    "plain duration": holding('<timer duedate="#{due}" repeat="true"/>'),
    "outside a task": holding('<timer duedate="1 day" cancel-event="task-end"/>'),
    "expected true or false": holding("", "state", 'async="maybe"'),
    "async has no effect": holding('<state name="in"/>', "super-state", 'async="true"'),
    "ref-name leads in a circle": on_enter(
        '<action ref-name="x"/>', '<action name="x" ref-name="y"/><action name="y" ref-name="x"/>'
    ),
    "<script> is never run": holding("<script>x = 1;</script>", "fork"),
    "the script is empty": on_enter("<script/>"),
    "unknown config-type": on_enter('<action class="A" config-type="spring"/>'),
    "<handler> without a class": holding("<handler/>", "decision"),
    "no recipient": holding("", "mail-node", 'subject="Hello"'),
    "initial has no effect": jpdl().replace('name="p"', 'name="p" initial="x"'),
    "no swimlane 'clark'": task('swimlane="clark"'),
    "task that has a swimlane": task('swimlane="clerk"', '<assignment actor-id="ann"/>'),
    "only the first of these counts": task("", '<assignment actor-id="ann" class="A"/>'),
    "outside a task-node is never created": jpdl('<task name="t"/>'),
    "to start, and its actor as 'buyer'": jpdl('<swimlane name="buyer"/>').replace(
        'name="start">', 'name="start"><task swimlane="buyer"/>'
    ),
    "names nobody": task("", "<assignment/>"),
    "unknown element <controler>": task("", "<controler/>"),
    "is taken as 'last'": holding("", "task-node", 'signal="any"'),
    "names no sub-process": holding("", "process-state"),
    "needs binding='late'": calling('name="#{kind}"'),
    "version has no effect": calling('name="q" version="2" binding="late"'),
    "'wirte' has no effect": calling('name="q"', '<variable name="x" access="read, wirte"/>'),
    "<variable> without a name": calling('name="q"', "<variable/>"),
    "is never true": holding('<transition to="end" condition="x == 1"/>', "decision"),
    "all branches run": holding('<transition name="go" to="end"/>', "fork"),
    "<swimlane> without a name": jpdl("<swimlane/>"),
    "no path leads here": jpdl('<state name="island"/>'),
}


@pytest.mark.parametrize("cause", WARNINGS)
def test_warnings(cause):
    (warning,) = warnings_of(WARNINGS[cause])
    assert cause in warning
