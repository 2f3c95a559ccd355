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
    assert listener.event is Event.NODE_LEAVE
    assert [(action.name, action.inherited) for action in listener.actions] == [("A", True), ("B", False)]


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ('expression="#{orders.ship}"', Handle(name="orders.ship", inherited=True, line=3)),
        ('expression="#{orders.ship()}"', Handle(name="orders.ship", inherited=True, line=3)),
        ('expression="#{a + 1}"', Evaluate(expression=Expression("#{a + 1}"), inherited=True, line=3)),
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


UNSUPPORTED = {
    "<super-state>": jpdl('<super-state name="a"><state name="in"/></super-state>'),
    "<process-state>": holding('<sub-process name="q"/>', "process-state"),
    "<task-node>": holding("<task/>", "task-node"),
    "<mail-node>": holding("", "mail-node"),
    "<script>": on_enter("<script>x = 1;</script>"),
    "<mail>": on_enter('<mail to="ann"/>'),
    "business time": holding('<timer duedate="2 business days"/>'),
}


@pytest.mark.parametrize("what", UNSUPPORTED)
def test_what_is_not_run_is_refused(what):
    error = error_of(UNSUPPORTED[what])
    assert f"{what} is not supported yet" in error.message
    assert (error.line, error.element) == (3, "a")


ERRORS = {
    "only one start-state": jpdl('<start-state name="again"/>'),
    "has no start-state": '<process-definition name="p"/>',
    "the process has no name": jpdl(name=""),
    "a node has no name": jpdl("<state/>"),
    "two nodes are called 'end'": jpdl('<state name="end"/>'),
    "cannot leave an end-state": holding("", "end-state"),
    "cannot lead to the start-state": holding('<transition to="start"/>'),
    "transition 'late'": holding('<timer duedate="1 day" transition="late"/>'),
    "is not a duration": holding('<timer duedate="t + 5s"/>'),
    "needs a date, a duration": holding("<timer/>"),
    "plain duration": holding('<timer duedate="#{due}" repeat="true"/>'),
    "expected true or false": on_enter('<action class="A" accept-propagated-events="maybe"/>'),
    "ref-name leads in a circle": on_enter(
        '<action ref-name="x"/>', '<action name="x" ref-name="y"/><action name="y" ref-name="x"/>'
    ),
    "timers create one another": on_enter(
        '<create-timer name="t" duedate="1 day"><action ref-name="t"/></create-timer>'
    ),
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
    "'my-event' is never fired": holding('<event type="my-event"><action class="A"/></event>'),
    "is never true": holding('<transition to="end" condition="x == 1"/>', "decision"),
    "all branches run": holding('<transition name="go" to="end"/>', "fork"),
    "<swimlane> has no effect": jpdl('<swimlane name="clerk"/>'),
    "no path leads here": jpdl('<state name="island"/>'),
}


@pytest.mark.parametrize("cause", WARNINGS)
def test_warnings(cause):
    (warning,) = warnings_of(WARNINGS[cause])
    assert cause in warning
