import pytest
from formats.samples import ESB, error_of, jpdl, node_of, warnings_of

from wakeful.expressions import Dialect, Expression
from wakeful.model import Assign, Copy, Invoke, Notify, Request

SERVICE = "<esbCategoryName>Shop</esbCategoryName><esbServiceName> Stock </esbServiceName>"


def action(handler, settings=""):
    return f'<action class="{ESB}.{handler}">{SERVICE}{settings}</action>'


def node(content, tag="node"):
    return jpdl(f'<{tag} name="a">{content}<transition name="failed" to="end"/></{tag}>')


def call(settings=""):
    return node(action("EsbActionHandler", settings))


def test_a_call_without_mappings_sends_everything_and_copies_nothing_back():
    assert node_of(call("<exceptionTransition>failed</exceptionTransition>")).behaviour == Invoke(
        request=Request(service="Shop.Stock"),
        reply=(),
        failure_transition="failed",
        code_entry="org.jboss.soa.esb.message.fault.code",
        message_entry="org.jboss.soa.esb.message.fault.reason",
    )


def test_a_call_is_known_by_its_unqualified_class_and_through_ref_name():
    shared = f'<action name="ask" class="mock.EsbActionHandler">{SERVICE}</action>'
    source = jpdl(f'{shared}<node name="a"><action ref-name="ask"/></node>')
    assert node_of(source).behaviour.request.service == "Shop.Stock"


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("BODY_CONTENT", ("BODY_CONTENT",)),
        ("body.'org.jboss.soa.esb.message.defaultEntry'.id", ("BODY_CONTENT", "id")),
        ("x", ("x",)),
        ("body", ("body",)),
        ("body.x", ("x",)),
        ("body.customer.status", ("customer", "status")),
        ("body.'a.b'.c", ("a.b", "c")),
        ("body.lines[0]['unit price']", ("lines", "0", "unit price")),
        ("body.get('a.b').getURL().isOpen()", ("a.b", "URL", "open")),
        ("getBody().get().?lines.get(0)", ("BODY_CONTENT", "lines", "0")),
        ("org.jboss.soa.esb.message.fault.code", ("org.jboss.soa.esb.message.fault.code",)),
    ],
)
def test_message_paths(text, path):
    mapping = f'<mapping bpm="order.id" esb="{text}"/>'
    invoke = node_of(call(f"<bpmToEsbVars>{mapping}</bpmToEsbVars><esbToBpmVars>{mapping}</esbToBpmVars>")).behaviour
    assert invoke.request.mappings == (Copy(source=("order", "id"), target=path),)
    assert invoke.reply == (Copy(source=path, target=("order", "id"), root=True),)


def test_the_other_side_of_a_mapping_has_the_same_name():
    invoke = node_of(
        call(
            '<bpmToEsbVars><mapping bpm="sku"/></bpmToEsbVars>'
            '<esbToBpmVars><mapping esb="net" default="0"/><mapping esb="tax" value="1"/></esbToBpmVars>'
        )
    ).behaviour
    assert invoke.request.mappings[0].target == ("sku",)
    assert [(copy.target, copy.default) for copy in invoke.reply] == [(("net",), "0"), (("tax",), "1")]


@pytest.mark.parametrize(
    ("setting", "attribute", "roots"),
    [
        ("", "", (False, True)),
        ("true", "", (True, True)),
        ("false", "", (False, False)),
        ("false", 'process-scope="true"', (True, True)),
        ("", 'process-scope="false"', (False, False)),
    ],
)
def test_scope_of_mappings(setting, attribute, roots):
    mapping = f'<mapping bpm="x" esb="x" {attribute}/>'
    scope = f"<globalProcessScope>{setting}</globalProcessScope>" if setting else ""
    invoke = node_of(
        call(f"{scope}<bpmToEsbVars>{mapping}</bpmToEsbVars><esbToBpmVars>{mapping}</esbToBpmVars>")
    ).behaviour
    assert (invoke.request.mappings[0].root, invoke.reply[0].root) == roots


def test_a_notifier_on_a_transition_is_a_one_way_call():
    source = node(f'<transition to="end">{action("EsbNotifier")}</transition>', "state")
    assert node_of(source).flows[0].actions == (Notify(request=Request(service="Shop.Stock"), line=3),)
    assert warnings_of(source) == []


def test_mvel_beyond_a_path_is_bound_by_name():
    source = call('<bpmToEsbVars><mapping bpm="order.total() * 2" esb="body.sum"/></bpmToEsbVars>')
    value = Expression("Shop.Stock.sum", Dialect.HANDLER, source="order.total() * 2")
    assert node_of(source).behaviour.request.mappings == (Assign(name="sum", value=value),)


def test_a_state_that_calls_on_entry_waits_for_the_answer():
    state = node_of(node(f'<event type="node-enter">{action("EsbActionHandler")}</event>', "state"))
    assert (state.behaviour, state.listeners) == (node_of(call()).behaviour, ())


def test_a_call_where_no_token_can_wait_is_sent_one_way():
    (listener,) = node_of(WARNINGS["the answer is dropped"]).listeners
    assert listener.actions == (Notify(request=Request(service="Shop.Stock"), inherited=True, line=3),)


WARNINGS = {
    "the answer is dropped": node(f'<event type="node-leave">{action("EsbActionHandler")}</event>'),
    "is never run": node(action("EsbActionHandler"), "state"),
    "no transition 'oops'": call("<exceptionTransition>oops</exceptionTransition>"),
    "no longer supported": call("<millisToWaitForResponse>5000</millisToWaitForResponse>"),
    "the token will wait": node(action("EsbNotifier")),
    "<esbToBpmVar> is no setting": call("<esbToBpmVar/>"),
    "has only a body": call('<esbToBpmVars><mapping esb="properties.x" bpm="x"/></esbToBpmVars>'),
}


@pytest.mark.parametrize("cause", WARNINGS)
def test_warnings(cause):
    (warning,) = warnings_of(WARNINGS[cause])
    assert cause in warning


ERRORS = [
    ("needs <esbServiceName>", call().replace(" Stock ", "")),
    ("needs the attribute 'esb'", call('<esbToBpmVars><mapping bpm="x"/></esbToBpmVars>')),
    ("MVEL beyond a plain path", call('<esbToBpmVars><mapping esb="order.total()"/></esbToBpmVars>')),
    ("is reply or fault", node(action("EsbNotifier", "<replyToOriginator>yes</replyToOriginator>"))),
]


@pytest.mark.parametrize(("cause", "source"), ERRORS, ids=[cause for cause, _ in ERRORS])
def test_errors(cause, source):
    error = error_of(source)
    assert cause in error.message
    assert (error.line, error.element) == (3, "a")
