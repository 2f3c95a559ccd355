import re
from importlib.resources import files

import pytest
from diagrams.pictures import SVG, Picture, badge_titles, having, ids_having, jpdl
from lxml import etree

from wakeful.diagrams import Mark, draw
from wakeful.diagrams.svg import short
from wakeful.diagrams.text import width_of, wrap
from wakeful.model import Await, Flow, Model, Node

TWO = jpdl('<state name="a"><transition name="on" to="b"/></state><state name="b"><transition to="end"/></state>')


def test_it_needs_no_style_script_or_id():
    root = Picture(TWO, {"a": Mark(1, 1, "/w", "/f")}, ["start", "a"]).root
    assert (root.tag, root.get("class"), root.get("aria-label")) == (f"{SVG}svg", "diagram", "Diagram of p")
    assert root.get("viewBox").split()[2:] == [root.get("width"), root.get("height")]
    assert (root[0].get("class"), root[0].get("fill")) == ("paper", "#ffffff")
    tags = {each.tag.removeprefix(SVG) for each in root.iter()}
    assert tags == {"svg", "g", "a", "title", "rect", "circle", "path", "text", "tspan"}
    assert not {name for each in root.iter() for name in each.attrib} & {"style", "id"}
    titles = {each.get("data-element"): each.findtext(f"{SVG}title") for each in having(root, "d-node")}
    assert titles == {"start": "start (start)", "a": "a (wait)", "b": "b (wait)", "end": "end (end)"}


def test_the_stylesheet_is_scoped_and_covers_every_class():
    css = re.sub(r"/\*.*?\*/", "", files("wakeful.diagrams").joinpath("diagram.css").read_text())
    selectors = [each.strip() for rule in re.findall(r"([^{}]+)\{", css) for each in rule.split(",")]
    assert all(each.startswith("svg.diagram") for each in selectors)
    root = Picture(TWO, {"a": Mark(1, 1)}, ["start", "a"]).root
    assert {name for each in root.iter() for name in each.get("class", "").split()} <= set(
        re.findall(r"\.([\w-]+)", css)
    )


def test_counts_are_badges_and_tint_their_nodes():
    marks = {"a": Mark(12_345, 2, failed_link="/f?a=1&b=2"), "b": Mark(1), "end": Mark(), "gone": Mark(9)}
    root = Picture(TWO, marks).root
    assert badge_titles(root) == ["12,345 waiting at a (wait)", "2 failed at a (wait)", "1 waiting at b (wait)"]
    assert [(each.tag, each.get("href"), each.findtext(f"{SVG}text")) for each in having(root, "d-badge")] == [
        (f"{SVG}g", None, "12.3k"),
        (f"{SVG}a", "/f?a=1&b=2", "! 2"),
        (f"{SVG}g", None, "1"),
    ]
    assert (ids_having(root, "d-failed"), ids_having(root, "d-waiting")) == ({"a"}, {"b"})
    assert having(root, "d-dim") == []


def test_wide_badges_at_the_edge_are_not_cut_off():
    root = Picture(TWO, {"end": Mark(123_456, 123_456)}).root
    left, _, width, _ = map(float, root.get("viewBox").split())
    pill = having(root, "d-badge")[-1].find(f"{SVG}rect")
    assert float(pill.get("x")) + float(pill.get("width")) <= left + width


def test_large_counts_are_short():
    counts = (999, 1000, 1099, 12_399, 123_456, 999_999, 1_500_000, 2 * 10**9)
    assert list(map(short, counts)) == ["999", "1k", "1k", "12.3k", "123k", "999k", "1.5M", "2B"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("</text><script>a</script>", None),
        ('"\' onload="a" &amp; ]]>', None),
        ("a\tb\r\nc", None),
        ("a\x00\x1b\uffffb", "a\ufffd\ufffd\ufffdb"),
    ],
)
def test_names_stay_text(name, shown):
    model = Model(name, name, (Node(name, Await(), flows=(Flow(name, name),)),))
    root, shown = etree.fromstring(draw(model, b"", {name: Mark(1, waiting_link=name)})), shown or name
    assert ids_having(root, "d-node") == {shown}
    assert (root.get("aria-label"), having(root, "d-badge")[0].get("href")) == (f"Diagram of {shown}", shown)
    assert having(root, "d-edge")[0].findtext(f"{SVG}title") == shown
    assert "".join("".join(having(root, "d-name")[0].itertext()).split()) == "".join(shown.split())


def test_names_break_at_spaces_then_joints_then_anywhere():
    assert wrap("Check the order", 70, 3) == ("Check the", "order")
    assert wrap("billing.chargeTheCard", 70, 3) == ("billing.", "chargeThe", "Card")
    assert wrap("注文を確認する", 52, 3) == ("注文を確", "認する")
    lines = wrap("x" * 100_000, 70, 2)
    assert [line[-1] for line in lines] == ["x", "…"]
    assert max(map(width_of, lines)) <= 70
