import pytest

from wakeful.errors import Finding
from wakeful.expressions import Dialect, Expression
from wakeful.model import (
    Act,
    Assign,
    Assignment,
    Await,
    Broadcast,
    CallProcess,
    Catch,
    Compensate,
    CreateTimer,
    Decide,
    Event,
    ExceptionHandler,
    Flow,
    Group,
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
    Task,
    Tasks,
    Timer,
    Trigger,
)
from wakeful.model.checks.structure import check_model, check_together
from wakeful.model.requirements import Needs, needs_of, uses

BROKEN = Expression("#{1 +}")
HOUR = Expression("PT1H")


def node(name="a", behaviour=None, **fields):
    return Node(id=name, behaviour=behaviour or Pass(), line=7, **fields)


def model(*nodes, **fields):
    start = Node(id="start", behaviour=Start(), flows=(Flow(target="a"),), line=7)
    return Model(name="p", start="start", nodes=(start, *nodes), **fields)


def message(name, **fields):
    return Trigger(kind="message", expression=Expression(name), **fields)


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
    "its parent 'g' is not": model(node(), node("g", Group(), parent="g")),
    "which only groups other nodes": model(node(behaviour=Group())),
    "which only an event can start": model(node(behaviour=Scope(start="in", on_event=True)), node("in", parent="a")),
    "a boundary event leads to 'z'": model(node(triggers=(message("m", boundary="z"),))),
    "leads to 'a', which lies in another scope": model(node(), triggers=(message("m", boundary="a", line=7),)),
    "its compensation leads to 'x'": model(node(compensation="x")),
    "it compensates 'x'": model(node(behaviour=Compensate(activity="x"))),
    "takes the transition 'y'": model(
        node(behaviour=Tasks(tasks=(Task(timers=(Timer(name="t", duration=HOUR, transition="y"),)),)))
    ),
    "needs a fixed name": model(node(behaviour=Start(trigger=message("#{m}")))),
    "also starts the process at 'a'": model(*(node(name, Start(trigger=message("m"))) for name in "ab")),
    "the process has no start node": Model(name="p", start=None, nodes=(node(),), line=7),
    "a message's name must be one line": model(node(triggers=(message("two\nlines"),))),
    "a correlation key must be one line": model(node(triggers=(message("m", key=Expression("k" * 999)),))),
    "a signal has no name": model(node(behaviour=Broadcast(name=Expression("")))),
    "a handler's name must be one line": model(node(behaviour=Act(action=Handle(name="h" * 999)))),
    "1 +": model(node(behaviour=Act(action=Handle(name="h", fields={"f": Expression("", Dialect.LIST, (BROKEN,))})))),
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
    (finding,) = check_model(model(node(flows=(Flow(target="x"),))), lenient=True)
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
    assert needs_of(uses(checked)) == Needs(services=("alert", "pay"), handlers=("Log", "Route"))


def test_flows_cross_groups_and_the_start_may_lie_in_one():
    nodes = (
        node("outer", Group()),
        node("inner", Group(), parent="outer"),
        node("start", Start(), parent="inner", flows=(Flow(target="out"),)),
        node("out", flows=(Flow(target="in", alias="other"),), timers=(Timer("t", duration=HOUR, transition="other"),)),
        node("other", Group()),
        node("in", parent="other"),
        node("unused", Group()),
        node("inside", parent="unused"),
    )
    assert [each.element for each in check_model(Model(name="p", start="start", nodes=nodes))] == ["unused"]


def test_every_start_guard_and_compensation_leads_somewhere():
    nodes = (
        node("by message", Start(trigger=message("m")), flows=(Flow(target="s"),)),
        node("by timer", Start()),
        node("s", Scope(start="in"), triggers=(message("n", boundary="e"),), compensation="undo"),
        node("in", parent="s"),
        node("e", Scope(start="in e", on_event=True), parent="s"),
        node("in e", parent="e"),
        node("undo"),
        node("top", Scope(start="in top", on_event=True)),
        node("in top", parent="top"),
    )
    assert check_model(Model(name="p", start=None, nodes=nodes, catches=(Catch(boundary="top"),))) == []


def test_a_lenient_check_warns_of_what_fails_only_when_reached():
    timer = Timer(name="t", duration=Expression("soon"), transition="x")
    checked = model(node(flows=(Flow(target="y", condition=BROKEN),), timers=(timer,)))
    assert [each.severity for each in check_model(checked)] == ["error"] * 4
    assert [each.severity for each in check_model(checked, lenient=True)] == ["warning"] * 4


def test_what_a_group_repeats_in_its_nodes_is_reported_once():
    timers = (Timer(name="t", duration=Expression("soon"), transition="x", line=2),)
    shared = Flow(target="y", id="f", condition=BROKEN, distance=1, line=3)
    checked = model(
        node("g", Group(), timers=timers),
        node("a", parent="g", timers=timers, flows=(Flow(target="b"), shared)),
        node("b", parent="g", timers=timers, flows=(shared,)),
    )
    assert [(each.element, each.line) for each in check_model(checked)] == [("g", 2), ("g", 2), ("g", 3), ("g", 3)]


def test_a_message_can_start_only_one_process():
    first, second = (Model(name=name, start="a", nodes=(node("a", Start(trigger=message("m"))),)) for name in "pq")
    (finding,) = check_together([(first, "p.bpmn"), (second, "q.bpmn")])
    assert (finding.severity, finding.file, finding.element) == ("error", "q.bpmn", "a")
    assert "also starts the process 'p'" in finding.message


def test_uses_tell_what_each_name_is_for():
    script = Expression("ported", Dialect.HANDLER, (Expression("rates.today", Dialect.HANDLER),), source="x > 1")
    checked = model(
        node("a", Start(trigger=message("placed")), flows=(Flow(target="b", condition=script),)),
        node("b", Invoke(request=Request(service="#{which}", computed_service=Expression("#{which}")))),
        node("c", Tasks(tasks=(Task(assignment=Assignment(handler=Handle(name="Rota"))),))),
        node("d", Await(kind="message"), triggers=(message("paid"),), flows=(Flow(target="a", condition=BROKEN),)),
        node("e", CallProcess(process=Expression("ship"))),
        node("f", Broadcast(name=Expression("#{news}"))),
    )
    assert [(use.element, use.kind, use.name, use.role, use.computed, use.source) for use in uses(checked)] == [
        ("a", "message", "placed", "start", False, ""),
        ("a", "handler", "ported", "condition", False, "x > 1"),
        ("a", "handler", "rates.today", "value", False, ""),
        ("b", "service", "#{which}", "call", True, ""),
        ("c", "handler", "Rota", "assignment", False, ""),
        ("d", "message", "paid", "catch", False, ""),
        ("e", "process", "ship", "call", False, ""),
        ("f", "signal", "#{news}", "throw", True, ""),
    ]
    assert needs_of(uses(checked)) == Needs(services=(), handlers=("Rota", "ported", "rates.today"))
