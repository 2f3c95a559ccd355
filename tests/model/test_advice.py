import pytest

from wakeful.expressions import Expression
from wakeful.model import (
    Act,
    Await,
    Catch,
    CreateTimer,
    Flow,
    Fork,
    Handle,
    Invoke,
    Join,
    Listener,
    Model,
    Node,
    Pass,
    Request,
    Routing,
    Scope,
    Synchronize,
    Task,
    Tasks,
    Timer,
)
from wakeful.model.checks import warnings
from wakeful.model.checks.warnings import advise

HOUR = Expression("PT1H")


def node(name, targets="", behaviour=None, **fields):
    flows = tuple(Flow(target=target) for target in targets.split())
    return Node(id=name, behaviour=behaviour or Pass(), flows=flows, **fields)


def choice(name, targets):
    return node(name, targets, routing=Routing.FIRST)


def join(name, targets="", **fields):
    return node(name, targets, Synchronize(**fields))


def timer(boundary=None, **fields):
    return Timer(name="t", duration=HOUR, boundary=boundary, **fields)


def doubts(*nodes, **fields):
    return {each.element: each.message for each in advise(Model(name="p", start=nodes[0].id, nodes=nodes, **fields))}


DEAD = {
    "exclusive gateway": [choice("x", "a b"), node("a", "j"), node("b", "j")],
    "event gateway": [node("x", "a b", Await(kind="event"), timers=(timer("a"),)), node("a", "j"), node("b", "j")],
    "boundary timer": [node("a", "j", timers=(timer("b"),)), node("b", "j")],
    "boundary error": [node("a", "j", catches=(Catch(boundary="b"),)), node("b", "j")],
    "choice in a branch": [node("f", "x j"), choice("x", "a b"), node("a", "j"), node("b", "j")],
    "choice after a sound join": [node("f", "k k"), join("k", "x"), choice("x", "j j")],
    "choice in a loop": [choice("x", "a b"), choice("a", "x j"), node("b", "j")],
    "unreachable flow": [node("a", "j"), node("island", "j")],
    "one reminder for two flows": [node("a", "j", timers=(timer("b", interrupting=False),)), choice("b", "j j")],
}
SOUND = {
    "split": [node("f", "a b"), node("a", "j"), node("b", "j")],
    "merged choice": [node("f", "x j"), choice("x", "a m"), node("a", "m"), node("m", "j")],
    "nested": [node("f", "g j"), node("g", "k k k"), join("k", "j")],
    "loop in a branch": [node("f", "a j"), choice("a", "f2 j"), node("f2", "k k"), join("k", "a")],
    "two tokens through one choice": [node("f", "x x"), choice("x", "j j")],
    "reminder": [node("a", "j", timers=(timer("b", interrupting=False),)), node("b", "j")],
    "repeating reminder": [node("a", timers=(timer("b", interrupting=False, repeat=HOUR),)), choice("b", "j j j")],
    "loop that leaves a token each round": [node("f", "x f2"), node("f2", "f"), choice("x", "j j j")],
}


@pytest.mark.parametrize("shape", DEAD)
def test_a_join_that_can_never_fire(shape):
    found = doubts(*DEAD[shape], join("j"))
    assert list(found) == ["j"]
    assert "can never fire" in found["j"]


@pytest.mark.parametrize("shape", SOUND)
def test_a_join_that_might_fire_passes(shape):
    assert doubts(*SOUND[shape], join("j")) == {}


def test_a_join_cannot_wait_for_its_own_token():
    assert "waits for 2 tokens, and at most 1" in doubts(node("a", "j"), join("j", "x"), choice("x", "j"))["j"]


def test_the_unreachable_source_is_named():
    assert "no path leads to 'island'" in doubts(*DEAD["unreachable flow"], join("j"))["j"]


def test_an_inclusive_join_waits_only_for_what_can_come():
    assert doubts(*DEAD["exclusive gateway"], join("j", inclusive=True)) == {}


@pytest.mark.parametrize(("first", "found"), [(Pass(), ["j"]), (Fork(), []), (Act(action=Handle(name="ForEach")), [])])
def test_a_jpdl_join_needs_a_fork_or_a_handler_before_it(first, found):
    assert list(doubts(node("f", "a", first), node("a", "j"), node("j", "", Join()))) == found


@pytest.mark.parametrize(("routing", "count"), [(Routing.ALL, 0), (Routing.FIRST, 2_500)])
def test_the_steps_grow_in_line_with_the_model(routing, count, monkeypatch):
    nodes = []
    for n in range(2_500):
        nodes += [node(f"f{n}", f"a{n} b{n}", routing=routing), node(f"a{n}", f"j{n}"), node(f"b{n}", f"j{n}")]
        nodes.append(join(f"j{n}", f"f{n + 1}"))
    monkeypatch.setattr(warnings, "MAX_STEPS", 5 * len(nodes))
    assert ["can never fire" in message for message in doubts(*nodes, node("f2500")).values()] == [True] * count


def test_running_out_of_steps_is_said(monkeypatch):
    monkeypatch.setattr(warnings, "MAX_STEPS", 2)
    assert "too tangled" in doubts(*SOUND["split"], join("j"))["j"]


@pytest.mark.parametrize(
    ("behaviour", "warned"),
    [
        (Await(), True),
        (Await(kind="message"), True),
        (Tasks(tasks=(Task(due=HOUR),)), True),
        (Tasks(tasks=(Task(timers=(timer(),)),)), False),
        (Tasks(tasks=(Task(),), leave="unsynchronized"), False),
        (Invoke(request=Request(service="s")), False),
    ],
)
def test_a_wait_with_no_timeout(behaviour, warned):
    assert ("no timeout" in doubts(node("a", "", behaviour)).get("a", "")) == warned
    assert doubts(node("a", "", behaviour, timers=(timer(),))) == {}


def test_the_timer_of_an_enclosing_scope_counts():
    scope = node("s", "after", Scope(start="a"), timers=(timer(),))
    assert list(doubts(scope, node("a", "", Await(), parent="s"), node("after", "", Await()))) == ["after"]


def test_the_timer_of_an_event_scope_counts_for_all_but_its_own_waits():
    late = [node("late", "", Scope(start="b", on_event=True)), node("b", "", Await(), parent="late")]
    assert list(doubts(node("a", "", Await()), *late, timers=(timer("late"),))) == ["b"]


def test_a_timer_that_an_action_sets_counts_from_there_on():
    setting = (Listener(event="node-leave", actions=(CreateTimer(timer=timer()),)),)
    assert list(doubts(node("a", "b", Await()), node("b", "c", listeners=setting), node("c", "", Await()))) == ["a"]
