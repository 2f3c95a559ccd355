"""Small models, and ways to read a diagram."""

from itertools import pairwise

from lxml import etree

from wakeful.diagrams import draw
from wakeful.diagrams.drawing import scene_of
from wakeful.diagrams.trail import Trail, retrace
from wakeful.formats import read_source

SVG = "{http://www.w3.org/2000/svg}"


def bpmn(body: str, plane: str = "", outside: str = "") -> str:
    diagram = f'<di:BPMNDiagram><di:BPMNPlane bpmnElement="p">{plane}</di:BPMNPlane></di:BPMNDiagram>' if plane else ""
    return (
        '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" '
        'xmlns:di="http://www.omg.org/spec/BPMN/20100524/DI" xmlns:dc="http://www.omg.org/spec/DD/20100524/DC">'
        f'<process id="p" isExecutable="true">{body}</process>{outside}{diagram}</definitions>'
    )


def flows(*ids: str) -> str:
    return "".join(f'<sequenceFlow id="{a}-{b}" sourceRef="{a}" targetRef="{b}"/>' for a, b in pairwise(ids))


def shape(id: str, x: object, y: object, width: object = 36, height: object = 36, more: str = "") -> str:
    bounds = f'<dc:Bounds x="{x}" y="{y}" width="{width}" height="{height}"/>'
    return f'<di:BPMNShape bpmnElement="{id}" {more}>{bounds}</di:BPMNShape>'


def edge(id: str, *points: tuple[object, object]) -> str:
    waypoints = "".join(f'<dc:waypoint x="{x}" y="{y}"/>' for x, y in points)
    return f'<di:BPMNEdge bpmnElement="{id}">{waypoints}</di:BPMNEdge>'


def jpdl(body: str, first: str = "a") -> str:
    start = f'<start-state name="start"><transition to="{first}"/></start-state>'
    return f'<process-definition name="p">{start}{body}<end-state name="end"/></process-definition>'


def follow(model, entered, staying) -> Trail:
    """From the nodes alone, which cannot tell how a visit has ended."""
    trail = retrace(model, [("entered", id, None) for id in entered], staying, lambda _: model)
    return Trail(dict.fromkeys(trail.nodes, "taken"), trail.moves)


class Picture:
    """Of XML or of a `Process`."""

    def __init__(self, process, marks=None, path=None):
        if isinstance(process, str | bytes):
            reading = read_source(process)[0]
            model, source = reading.model, reading.source
        else:
            model, source = process.build(), b""
        self.scene = scene_of(model, source)
        self.shapes = {each.element: each for each in self.scene.shapes}
        self.edges = {move: each for each in self.scene.edges for move in each.moves}
        staying = {id for id, mark in (marks or {}).items() if mark.waiting or mark.failed}
        trail = path if path is None or isinstance(path, Trail) else follow(model, path, staying)
        self.root = etree.fromstring(draw(model, source, marks, trail))

    def centre(self, id):
        return self.shapes[id].box.centre

    def text(self, *ids):
        """On a node, or on the flow between two."""
        label = (self.edges[ids] if len(ids) == 2 else self.shapes[ids[0]]).label
        return " ".join(label.lines) if label else ""


def having(root, name):
    return [each for each in root.iter() if name in each.get("class", "").split()]


def ids_having(root, name):
    return {each.get("data-element") for each in having(root, name)} - {None}


def badge_titles(root):
    return [badge.findtext(f"{SVG}title") for badge in having(root, "d-badge")]
