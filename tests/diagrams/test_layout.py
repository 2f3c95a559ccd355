import random
from datetime import timedelta
from pathlib import Path

import pytest
from diagrams.geometry import confusions, contains, flaws, sits_on
from diagrams.pictures import Picture, bpmn, flows, jpdl

from wakeful import Process
from wakeful.diagrams import draw
from wakeful.diagrams.drawing import MAX_FLOWS, scene_of
from wakeful.diagrams.scene import Box, Edge, Look, Scene, Shape
from wakeful.formats import read_source
from wakeful.model import Await, Catch, Decide, End, Flow, Fork, Group, Model, Node, Pass, Routing, Start

EXAMPLES = Path(__file__).parents[2] / "examples"


def sound(process) -> Picture:
    picture = Picture(process)
    assert flaws(picture.scene) + confusions(picture.scene) == []
    return picture


def test_the_checks_find_what_they_are_for():
    shapes = [Shape(id, Look("task", "task"), Box(x, 0, 50, 50), id) for id, x in (("a", 0), ("b", 40), ("c", 200))]
    edges = [Edge("flow", ((50, 25), (200, 25)), moves=frozenset([move])) for move in (("a", "c"), ("x", "y"))]
    scene = Scene.of(shapes, edges)
    assert {"a overlaps b", "[('a', 'c')] runs through b"} <= set(flaws(scene))
    assert confusions(scene) == ["[('a', 'c')] runs along [('x', 'y')]"]


def test_the_main_path_is_straight_and_other_ways_hang_under_it():
    order = Process("order")
    payment = order.call("charge")
    with payment.on_fault("DECLINED"):
        for step in ("apologise", "release", "report"):
            order.call(step)
        order.end("declined")
    with payment.on_timeout(timedelta(days=2), interrupting=False):
        order.notify("remind")
    order.call("ship")
    picture = sound(order)
    xs, ys = zip(*map(picture.centre, ["start", "charge", "ship", "end"]), strict=True)
    assert list(xs) == sorted(xs)
    assert len(set(ys)) == 1
    assert picture.centre("apologise")[1] == picture.centre("declined")[1] > ys[0]
    fault, timeout = picture.shapes["charge.fault-DECLINED"], picture.shapes["charge.timeout"]
    assert sits_on(fault, picture.shapes["charge"])
    assert [(each.look.icon, each.look.dashed) for each in (fault, timeout)] == [("error", False), ("timer", True)]
    assert picture.text("charge.fault-DECLINED", "apologise") == "DECLINED"
    assert picture.text("charge.timeout", "remind") == "2 days"


def test_a_built_loop_reads_as_written_and_goes_back_round():
    process = Process("p")
    with process.loop("n < 3", id="again"):
        process.call("poll")
        process.set("n", "n + 1")
    process.call("after")
    picture = sound(process)
    assert [picture.text(id) for id in ("start", "again", "set-n", "end")] == ["", "n < 3", "n = n + 1", ""]
    assert (picture.text("again", "poll"), picture.text("again", "after")) == ("yes", "no")
    assert picture.centre("poll")[0] < picture.centre("set-n")[0] < picture.centre("after")[0]
    assert max(y for _, y in picture.edges["set-n", "again"].points) > picture.shapes["poll"].box.bottom


def test_the_helper_nodes_of_branches_are_left_out_and_a_scope_holds_its_steps():
    process = Process("p")
    with process.for_each("line", "lines", parallel=True), process.parallel():
        for step in ("pack", "bill"):
            with process.branch():
                process.call(step)
    picture = sound(process)
    inner = {"each-line.start", "parallel", "pack", "bill", "parallel.join", "each-line.end"}
    assert set(picture.shapes) == {"start", "each-line", "end", *inner}
    frame = picture.shapes["each-line"]
    assert all(contains(frame.box, picture.shapes[id].box) for id in inner)
    assert (picture.text("each-line"), frame.look.markers) == ("for each line in lines", ("at-once",))
    assert picture.centre("pack")[1] == picture.centre("start")[1]


def test_a_super_state_has_its_own_flows_and_timers_once():
    picture = sound(
        jpdl("""<super-state name="a">
            <state name="draft"><transition to="review"/></state>
            <state name="review"><transition name="ok" to="../end"/><transition name="redo" to="draft"/></state>
            <timer duedate="3 days" transition="late"/>
            <transition name="drop" to="dropped"/><transition name="late" to="expired"/>
        </super-state><end-state name="dropped"/><end-state name="expired"/>""")
    )
    frame, (clock,) = picture.shapes["a"], [each for each in picture.scene.shapes if each.element is None]
    assert len(picture.scene.edges) == 6
    assert picture.edges["draft", "dropped"] is picture.edges["review", "dropped"]
    assert picture.edges["draft", "dropped"].points[0][1] == frame.box.bottom
    assert sits_on(clock, frame)
    assert picture.text("review", "expired") == "3 days: late"
    assert picture.edges["review", "end"].points[0][0] == picture.shapes["review"].box.right


def test_a_transition_to_nowhere_is_left_out():
    picture = sound(jpdl('<state name="a"><transition to="end"/><transition name="x" to="nowhere"/></state>'))
    assert set(picture.edges) == {("start", "a"), ("a", "end")}


def test_bpmn_without_coordinates_keeps_its_notation():
    timer = "<timerEventDefinition><timeDuration>PT1H30M</timeDuration></timerEventDefinition>"
    picture = sound(
        bpmn(
            '<startEvent id="s"/><manualTask id="book"/><eventBasedGateway id="g"/><endEvent id="e"/>'
            f'<intermediateCatchEvent id="late">{timer}</intermediateCatchEvent>'
            '<boundaryEvent id="b" attachedToRef="book"><compensateEventDefinition/></boundaryEvent>'
            '<task id="undo" isForCompensation="true"/><association id="x" sourceRef="b" targetRef="undo"/>'
            f'<subProcess id="side" triggeredByEvent="true"><startEvent id="t" isInterrupting="false">{timer}'
            f"</startEvent></subProcess>{flows('s', 'book', 'g', 'late', 'e')}"
        )
    )
    looks = {id: each.look for id, each in picture.shapes.items()}
    assert [looks[id].icon for id in ("book", "g", "late", None)] == ["manual", "eventBased", "timer", "compensate"]
    assert picture.text("late") == "1 hour 30 minutes"
    assert picture.centre("late")[1] == picture.centre("g")[1]
    assert (picture.edges["book", "undo"].line, looks["undo"].markers) == ("arrow", ("compensate",))
    assert looks["side"].dashed
    assert looks["t"].dashed
    assert picture.shapes["side"].box.y > picture.shapes["undo"].box.bottom


@pytest.mark.parametrize("file", sorted([*EXAMPLES.rglob("*.bpmn"), *EXAMPLES.rglob("*.xml")]), ids=lambda f: f.name)
def test_every_example_can_be_laid_out(file):
    (reading,) = read_source(file)
    scene = scene_of(reading.model, b"")
    assert flaws(scene) + confusions(scene) == []
    assert {each.element for each in scene.shapes} >= {node.id for node in reading.model.nodes}


def tangle(seed: int) -> Model:
    """Any flows at all, between nodes in nested groups."""
    chance = random.Random(seed)
    groups: dict[str, str | None] = {}
    for number in range(chance.choice([0, 0, 1, 3])):
        groups[f"g{number}"] = chance.choice([None, *groups])
    ids = [f"n{number}" for number in range(chance.randint(1, 12))]

    def some_flows(*counts: int) -> tuple[Flow, ...]:
        names = [None, None, "ok", "a rather long name of a flow"]
        return tuple(Flow(chance.choice(ids), chance.choice(names)) for _ in range(chance.choice(counts)))

    nodes = [Node("start", Start(), flows=some_flows(1)), *(Node(id, Group(), parent=p) for id, p in groups.items())]
    for id in ids:
        behaviour, parent = chance.choice([Await(), Await(), Decide(), End(), Fork()]), chance.choice([None, *groups])
        catches = tuple(Catch(f"{id}.{n}", "CODE") for n in range(chance.choice([0, 1, 3]) * (behaviour == Await())))
        name = chance.choice(["", "Is the content mapped to a category?"])
        own = () if behaviour == End() else some_flows(1, 1, 2, 3)
        nodes.append(Node(id, behaviour, name, parent, own, Routing.DEFAULT, catches=catches))
        nodes += (Node(catch.boundary, Pass(), parent=parent, flows=some_flows(0, 1, 2)) for catch in catches)
    return Model("tangle", "start", tuple(nodes))


def test_in_any_tangle_every_flow_is_drawn_and_nothing_collides():
    for seed in range(80):
        model = tangle(seed)
        scene = scene_of(model, b"")
        assert flaws(scene) + confusions(scene) == [], seed
        assert len(scene.edges) == sum(len(node.flows) for node in model.nodes), seed


def test_depth_does_not_overflow_the_stack():
    nodes = [Node(f"n{n}", Await(), flows=(Flow(f"n{n + 1}"),)) for n in range(1200)]
    scene = scene_of(Model("long", "n0", (*nodes, Node("n1200", End()))), b"")
    assert len(scene.edges) == 1200
    assert len({each.box.centre[1] for each in scene.shapes}) == 1


def test_too_many_flows_give_a_notice():
    node = Node("a", Await(), flows=(Flow("a"),) * (MAX_FLOWS + 1))
    assert "too many flows to lay out. The limit is 20,000." in draw(Model("dense", "a", (node,)), b"")


def test_a_layout_is_kept_for_an_equal_model_only():
    assert scene_of(tangle(1), b"") is scene_of(tangle(1), b"")
    assert scene_of(tangle(1), b"") != scene_of(tangle(2), b"")
