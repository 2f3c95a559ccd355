"""The paths are those of real runs."""

from datetime import timedelta

from diagrams.pictures import Picture, bpmn, flows, follow, having, ids_having, jpdl

from wakeful import Process
from wakeful.diagrams import Mark
from wakeful.formats import read_source
from wakeful.testing import Harness


def moves(process, run) -> set[str]:
    model = read_source(process)[0].model if isinstance(process, str) else process.build()
    return {f"{source}>{target}" for source, target in follow(model, run.path, run.waiting_at).moves}


def test_a_shortcut_between_two_visited_nodes_is_not_taken_and_the_rest_is_dim():
    process = Process("p")
    with process.when("large", id="if"):
        process.set("a", 1)
    process.wait("ship")
    with Harness(process) as harness:
        large, small = (harness.start("p", {"large": value}) for value in (True, False))
        assert moves(process, large) == {"start>if", "if>set-a", "set-a>ship"}
        assert moves(process, small) == {"start>if", "if>ship"}
        root = Picture(process, {"ship": Mark(1)}, small.path).root
    states = [ids_having(root, f"d-{state}") for state in ("taken", "waiting", "dim")]
    assert states == [{"start", "if"}, {"ship"}, {"set-a", "end"}]
    assert [each.get("class").split()[1] for each in having(root, "d-edge")] == ["d-dim"] * 3 + ["d-taken"] * 2


def test_an_interrupted_step_is_not_left_by_its_flow_and_an_empty_loop_is_passed():
    process = Process("p")
    with process.wait("a").on_timeout(timedelta(hours=1)):
        pass
    with process.for_each("x", "xs", id="each"):
        process.wait("b")
    with Harness(process) as harness:
        run = harness.start("p", {"xs": []})
        harness.skip(hours=1)
        assert moves(process, run) == {"start>a", "a.timeout>each", "each>end"}


def test_parallel_tokens_are_told_apart():
    xml = jpdl("""<fork name="a"><transition name="1" to="shop"/><transition name="2" to="ask"/></fork>
        <state name="shop"><transition to="meet"/></state>
        <state name="ask"><transition name="yes" to="meet"/><transition name="no" to="alone"/></state>
        <state name="alone"><transition to="meet"/></state><join name="meet"><transition to="end"/></join>""")
    begun = {"start>a", "a>shop", "a>ask"}
    with Harness(xml) as harness:
        run = harness.start("p")
        run.signal("shop")
        assert moves(xml, run) == begun | {"shop>meet"}
        run.signal("ask", transition="no")
        assert moves(xml, run) == begun | {"shop>meet", "ask>alone"}


def test_a_scope_is_left_by_its_flow_after_its_event_sub_process():
    xml = bpmn(
        '<startEvent id="s"/><subProcess id="scope"><startEvent id="in"/><userTask id="t"/>'
        '<subProcess id="side" triggeredByEvent="true"><startEvent id="late"><timerEventDefinition>'
        f"<timeDuration>PT1H</timeDuration></timerEventDefinition></startEvent></subProcess>{flows('in', 't')}"
        f'</subProcess><endEvent id="e"/>{flows("s", "scope", "e")}'
    )
    with Harness(xml) as harness:
        run = harness.start("p")
        harness.skip(hours=1)
        assert moves(xml, run) == {"s>scope", "in>t", "scope>e"}


def test_a_path_may_begin_anywhere_and_name_what_another_version_had():
    xml = jpdl('<state name="a"><transition to="end"/></state>')
    assert ids_having(Picture(xml, path=["gone", "a", "end"]).root, "d-taken") == {"a", "end"}
    assert ids_having(Picture(xml, path=[]).root, "d-dim") == {"start", "a", "end"}
