"""BPMN files that have coordinates."""

import pytest
from diagrams.geometry import flaws
from diagrams.pictures import Picture, badge_titles, bpmn, edge, flows, having, ids_having, shape

from wakeful.diagrams import Mark
from wakeful.diagrams.scene import Box

LINE = '<startEvent id="s"/><userTask id="t" name="Prüfen"/><endEvent id="e"/>' + flows("s", "t", "e")
TASK = shape("t", 300, 500, 100, 80)
ENDS = shape("s", 200, 522) + shape("e", 500, 522)
NESTED = (
    '<startEvent id="s"/><subProcess id="t"><startEvent id="in"/><userTask id="one"/><userTask id="two"/>'
    f'{flows("in", "one", "two")}</subProcess><endEvent id="e"/>{flows("s", "t", "e")}'
)
CONTENT = shape("in", 310, 900) + shape("one", 400, 880, 100, 80) + shape("two", 540, 880, 100, 80)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_the_authors_coordinates_are_kept(encoding):
    xml = bpmn(LINE, ENDS + TASK + edge("s-t", (218, 522), (218, 450), (350, 450), (350, 500)))
    picture = Picture(f'<?xml version="1.0" encoding="{encoding}"?>{xml}'.encode(encoding))
    assert picture.shapes["t"].box == Box(300, 500, 100, 80)
    assert picture.edges["s", "t"].points == ((218, 522), (218, 450), (350, 450), (350, 500))
    assert picture.text("t") == "Prüfen"


@pytest.mark.parametrize(
    "line", ["", edge("s-t", (218, 540), (350, 540)), edge("s-t", ("NaN", 1), (2, 2)), edge("s-t", (9e6, 1), (2, 2))]
)
def test_a_line_that_is_missing_senseless_or_between_centres_joins_the_outlines(line):
    start, end = Picture(bpmn(LINE, ENDS + TASK + line)).edges["s", "t"].points
    assert (*start, *end) == pytest.approx((236, 540, 300, 540), abs=0.1)


@pytest.mark.parametrize(
    "plane",
    [
        ENDS,
        ENDS + '<di:BPMNShape bpmnElement="t"/>',
        *(ENDS + shape("t", x, 500) for x in ("NaN", "inf", "1e300", "900000", "", "left")),
        *(ENDS + shape("t", 300, 500, width) for width in (0, -100, 900_000)),
        "".join(shape(id, 0, 0) for id in "ste"),
    ],
    ids=range(12),
)
def test_partial_or_senseless_coordinates_give_an_automatic_layout(plane):
    picture = Picture(bpmn(LINE, plane))
    assert picture.scene == Picture(bpmn(LINE)).scene
    assert flaws(picture.scene) == []


def test_the_diagram_that_shows_the_process_is_chosen():
    other = f"<di:BPMNDiagram><di:BPMNPlane>{shape('s', 1, 1)}</di:BPMNPlane></di:BPMNDiagram>"
    assert Picture(bpmn(LINE, ENDS + TASK, outside=other)).shapes["t"].box.x == 300


@pytest.mark.parametrize("content", ["", CONTENT], ids=["elsewhere", "left in the plane"])
def test_a_collapsed_sub_process_shows_the_counts_inside_it(content):
    marks = {"one": Mark(2, 1, "/one", "/failed"), "two": Mark(5, waiting_link="/two")}
    picture = Picture(bpmn(NESTED, ENDS + shape("t", 300, 500, 100, 80, 'isExpanded="false"') + content), marks)
    assert set(picture.shapes) == {"s", "t", "e"}
    assert len(picture.scene.edges) == 2
    assert picture.shapes["t"].look.markers == ("collapsed",)
    assert badge_titles(picture.root) == ["7 waiting at Sub-process t", "1 failed at Sub-process t"]
    assert [badge.get("href") for badge in having(picture.root, "d-badge")] == ["/two", "/failed"]


def test_a_sub_process_whose_content_is_drawn_inside_is_expanded():
    picture = Picture(bpmn(NESTED, ENDS + shape("t", 300, 850, 400, 150) + CONTENT), {"one": Mark(2)})
    assert picture.shapes["t"].look.form == "frame"
    assert ids_having(picture.root, "d-waiting") == {"one"}


def test_pools_lanes_messages_notes_and_data():
    body = (
        f'<laneSet><lane id="lane" name="Clerk"/></laneSet>{LINE}<dataObjectReference id="d" name="File"/>'
        '<textAnnotation id="n"><text>Mind it</text></textAnnotation><association id="a" sourceRef="t" targetRef="n"/>'
    )
    outside = (
        '<collaboration id="c"><participant id="us" name="Bank" processRef="p"/><participant id="them" name="Client"/>'
        '<messageFlow id="m" name="Offer" sourceRef="t" targetRef="them"/></collaboration>'
    )
    plane = (
        f"{ENDS}{TASK}{shape('lane', 130, 400, 570, 300)}{shape('us', 100, 400, 600, 300)}"
        f"{shape('them', 100, 250, 600, 60)}{shape('d', 450, 600)}{shape('n', 300, 630, 100, 30)}"
        f"{edge('m', (350, 500), (350, 310))}{edge('a', (350, 580), (350, 630))}"
    )
    picture = Picture(bpmn(body, plane, outside))
    assert [each.element for each in picture.scene.shapes][:3] == ["us", "them", "lane"]
    assert [picture.text(id) for id in ("us", "them", "lane", "d", "n")] == [
        "Bank",
        "Client",
        "Clerk",
        "File",
        "Mind it",
    ]
    assert [picture.shapes[id].label.turned for id in ("us", "them", "lane")] == [True, False, True]
    assert sorted(each.line for each in picture.scene.edges) == ["association", "flow", "flow", "message"]


def test_markers_boundaries_and_the_tails_of_flows():
    body = (
        '<startEvent id="s"/><userTask id="t" default="t-e"><multiInstanceLoopCharacteristics isSequential="true">'
        "<loopCardinality>2</loopCardinality></multiInstanceLoopCharacteristics></userTask>"
        f'<endEvent id="e"/><endEvent id="x"><terminateEventDefinition/></endEvent>{flows("s", "t", "e")}'
        '<sequenceFlow id="f" sourceRef="t" targetRef="x"><conditionExpression>${a}</conditionExpression>'
        "</sequenceFlow>"
        '<boundaryEvent id="b" name="Late" attachedToRef="t" cancelActivity="false"><timerEventDefinition>'
        "<timeDuration>P1D</timeDuration></timerEventDefinition></boundaryEvent>"
    )
    picture = Picture(bpmn(body, shape("b", 360, 482) + ENDS + TASK + shape("x", 500, 600)))
    order, boundary = list(picture.shapes), picture.shapes["b"]
    assert picture.shapes["t"].look.markers == ("in-turn",)
    assert (boundary.look.icon, boundary.look.dashed, picture.shapes["x"].look.icon) == ("timer", True, "terminate")
    assert order.index("b") > order.index("t")
    assert boundary.label.box.bottom < boundary.box.y
    assert [picture.edges[move].tail for move in (("s", "t"), ("t", "e"), ("t", "x"))] == ["", "default", "conditional"]
