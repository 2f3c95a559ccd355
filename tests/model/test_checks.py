import pytest

from wakeful.errors import Finding
from wakeful.expressions import Expression
from wakeful.model import (
    Act,
    Assign,
    Catch,
    CreateTimer,
    Decide,
    Event,
    ExceptionHandler,
    Flow,
    Handle,
    Invoke,
    Listener,
    Model,
    Node,
    Notify,
    Pass,
    Request,
    Scope,
    Sleep,
    Start,
    Timer,
)
from wakeful.model.checks import Needs, check_model, needs

BROKEN = Expression("#{1 +}")
HOUR = Expression("PT1H")


def node(name="a", behaviour=None, **fields):
    return Node(id=name, behaviour=behaviour or Pass(), line=7, **fields)


def model(*nodes, **fields):
    start = Node(id="start", behaviour=Start(), flows=(Flow(target="a"),))
    return Model(name="p", start="start", nodes=(start, *nodes), **fields)


def sleeping(**times):
    timer = Timer(name="t", **{name: Expression(text) for name, text in times.items()})
    return model(node(behaviour=Sleep(timer=timer)))


def test_a_sound_model_has_no_findings():
    guarded = node(
        behaviour=Scope(start="in"),
        timers=(
            Timer(name="t", duration=HOUR, boundary="late"),
            Timer(name="u", duration=HOUR, transition="b"),
        ),
        catches=(Catch(boundary="oops"),),
        flows=(Flow(target="b"),),
    )
    assert check_model(model(guarded, node("in", parent="a"), node("late"), node("oops"), node("b"))) == []


ERRORS = {
    "two nodes are called 'a'": model(node(), node()),
    "two flows have the id 'f'": model(node(flows=(Flow(target="a", id="f"),) * 2)),
    "a flow leads to 'x', which does not exist": model(node(flows=(Flow(target="x"),))),
    "a flow leads to 'in', which lies in another scope": model(
        node(behaviour=Scope(start="in"), flows=(Flow(target="in"),)), node("in", parent="a")
    ),
    "a boundary event leads to 'x'": model(node(catches=(Catch(boundary="x"),))),
    "a boundary event leads to 'y'": model(node(timers=(Timer(name="t", duration=HOUR, boundary="y"),))),
    "the start node 'x' does not exist": model(node(behaviour=Scope(start="x"))),
    "the start node 'start' lies in another scope": model(node(behaviour=Scope(start="start"))),
    "its parent 'a' is not": model(node(), node("b", parent="a")),
    "a timer takes the transition 'x'": model(node(timers=(Timer(name="t", duration=HOUR, transition="x"),))),
    "a failed call takes": model(node(behaviour=Invoke(request=Request(service="s"), failure_transition="x"))),
    "a call names no service": model(node(behaviour=Invoke(request=Request(service=" ")))),
    "an action names no handler": model(node(behaviour=Act(action=Handle(name="")))),
    "needs a date, a duration or a cycle": sleeping(),
    "'soon'": sleeping(duration="soon"),
    "'tomorrow'": sleeping(date="tomorrow"),
    "'often'": sleeping(cycle="often"),
    "'R/PT0S'": sleeping(cycle="R/PT0S"),
    "positive duration, not '0 seconds'": sleeping(duration="PT1H", repeat="0 seconds"),
    "positive duration, not '-1 month'": sleeping(duration="PT1H", repeat="-1 month"),
}


@pytest.mark.parametrize("cause", ERRORS)
def test_errors(cause):
    (finding,) = check_model(ERRORS[cause], "f.xml")
    assert cause in finding.message
    assert (finding.severity, finding.file, finding.line) == ("error", "f.xml", 7)


def test_a_time_that_is_computed_is_not_parsed_yet():
    assert check_model(sleeping(date="#{due}", duration="#{n} days", repeat="#{pause}")) == []


def test_expressions_are_compiled_wherever_they_stand():
    notify = Notify(request=Request(service="s", mappings=(Assign(name="x", value=BROKEN),)), line=30)
    nested = CreateTimer(timer=Timer(name="t", duration=HOUR, actions=(notify,)))
    checked = model(
        node(behaviour=Decide(expression=BROKEN), flows=(Flow(target="a", condition=BROKEN, line=9),)),
        listeners=(Listener(event=Event.PROCESS_END, actions=(nested,)),),
    )
    assert [(each.element, each.line) for each in check_model(checked)] == [("a", 7), ("a", 9), ("p", 30)]


def test_a_dangling_flow_can_be_tolerated():
    (finding,) = check_model(model(node(flows=(Flow(target="x"),))), dangling="warning")
    assert finding.severity == "warning"


def test_an_unreachable_scope_gets_one_warning():
    checked = model(node(), node("s", Scope(start="in")), node("in", parent="s"))
    assert check_model(checked) == [Finding("warning", "no path leads here from the start", "", 7, "s")]
    assert check_model(checked, partial=True) == []


def test_needs_lists_each_name_once_and_sorted():
    timer = Timer(name="t", duration=HOUR, actions=(Notify(request=Request(service="alert")),))
    checked = model(
        node(behaviour=Invoke(request=Request(service="pay")), timers=(timer,)),
        node(
            "b",
            Decide(handler=Handle(name="Route")),
            flows=(Flow(target="a", actions=(Handle(name="Log"),)),),
        ),
        exception_handlers=(ExceptionHandler(actions=(Handle(name="Log"),)),),
    )
    assert needs(checked) == Needs(services=("alert", "pay"), handlers=("Log", "Route"))
