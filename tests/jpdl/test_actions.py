import pytest
from support import esb, jpdl, on, state, to


def acting(handler, *transitions, attributes=""):
    return f'<node name="a" {attributes}><action class="{handler}"/>{"".join(transitions)}</node>'


def test_a_script_runs_the_handler_of_its_name(start, bind):
    bind(**{"p.a.node-enter": lambda ctx: ctx.variables.update(total=3), "choose": lambda ctx: "end"})
    script = '<event type="node-enter"><script>total = 1 + 2;</script></event><script name="choose">go();</script>'
    run = start(jpdl(f'<node name="a">{script}{to("end")}</node>'))
    assert (run.status, run.variables) == ("completed", {"total": 3})


def test_a_script_that_is_a_nodes_own_action_leaves_the_token_waiting(start, bind):
    bind(**{"p.a.script": lambda ctx: None})
    assert start(jpdl(f'<node name="a"><script>x = 1;</script>{to("end")}</node>')).waiting_at == ["a"]


def test_a_seam_method_gets_its_arguments_as_an_action_and_in_a_decision(start, bind):
    bind(**{"audit.log": lambda ctx: ctx.variables.update(logged=list(ctx.args))})
    bind(**{"orders.size": lambda ctx: f"{ctx.args[0]} order"})
    action = """<event type="node-enter"><action expression="#{audit.log('a, b', n + 1)}"/></event>"""
    ways = to("end") + to("b", "large order")
    run = start(
        jpdl(f"""<decision name="a" expression="#{{orders.size('large')}}">{action}{ways}</decision>{state("b")}"""),
        n=1,
    )
    assert (run.waiting_at, run.variables["logged"]) == (["b"], ["a, b", 2])


def test_a_handler_fires_an_event_of_the_models_own_which_bubbles(start, bind, heard):
    bind(Fire=lambda ctx: ctx.fire("shipped"))
    start(jpdl(on("shipped", "Hear") + state("a", inside=on("node-enter", "Fire") + on("shipped", "Hear"))))
    assert heard == ["shipped a"] * 2


def test_a_handler_moves_the_token_where_no_transition_leads(start, bind):
    bind(Jump=lambda ctx: ctx.move_to("far"))
    assert start(jpdl(acting("Jump", to("end")) + state("far"))).waiting_at == ["far"]


def for_each():
    review = '<task-node name="review"><task><assignment actor-id="#{who}"/></task>' + to("join") + "</task-node>"
    return jpdl(acting("ForEach", to("review")) + review + f'<join name="join">{to("end")}</join>')


def test_a_handler_forks_for_each_item_and_an_ordinary_join_closes_it(start, harness, bind):
    bind(ForEach=lambda ctx: ctx.fork(ctx.variables["people"], "who"))
    run = start(for_each(), people=["al", "bo", "cy"])
    opened = list(harness.engine.tasks())
    assert [task.assignee for task in opened] == ["al", "bo", "cy"]
    for task in opened:
        assert run.status == "active"
        harness.engine.complete(task.id)
    assert (run.status, run.variables) == ("completed", {"people": ["al", "bo", "cy"]})


def test_an_async_node_is_entered_at_once_and_acts_after_the_other_branches(start, bind, heard):
    bind(Act=lambda ctx: heard.append("act"))
    deferred = f'<node name="x" async="true">{on("node-enter", "Hear")}<action class="Act"/>{to("end")}</node>'
    start(jpdl(f'<fork name="a">{to("x")}{to("y")}</fork>' + deferred + state("y", inside=on("node-enter", "Hear"))))
    assert heard == ["node-enter x", "node-enter y", "act"]


def test_an_async_action_runs_once_its_token_rests(start, bind, heard):
    bind(Later=lambda ctx: heard.append("later"))
    event = '<event type="node-enter"><action class="Later" async="true"/><action class="Hear"/></event>'
    start(jpdl(f'<node name="a">{event}{to("b")}</node>' + state("b", inside=on("node-enter", "Hear"))))
    assert heard == ["node-enter a", "node-enter b", "later"]


def test_an_async_action_runs_even_if_its_token_ends(start, heard):
    way = to("end", inside='<action class="Hear" async="true"/>')
    run = start(jpdl(f'<node name="a">{way}</node>'))
    assert (run.status, heard) == ("completed", ["transition a"])


def test_an_action_directly_in_a_state_is_not_run(start, heard):
    assert (start(jpdl(state("a", inside='<action class="Hear"/>'))).waiting_at, heard) == (["a"], [])


def test_initial_executes_its_node_without_node_enter(start, heard):
    node = f'<node name="x">{on("node-enter", "Hear")}{on("node-leave", "Hear")}{to("y")}</node><state name="y"/>'
    run = start(f'<process-definition name="p" initial="x">{node}</process-definition>')
    assert (run.waiting_at, heard) == (["y"], ["node-leave x"])


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("contextInstance.variables['order id']", 7),
        ("processDefinition.name", "p"),
        ("token.name", None),
        ("taskInstance", None),
        ("unknown.member", None),
        ("zero != void", True),
    ],
)
def test_what_names_resolve_to(start, bind, expression, value):
    bind(Look=lambda ctx: ctx.variables.update(seen=ctx.evaluate(f"#{{{expression}}}")))
    run = start(jpdl(acting("Look")), **{"order id": 7, "zero": 0})
    assert run.variables["seen"] == value


@pytest.mark.parametrize("owner", ["contextInstance", "processInstance.contextInstance", "execution"])
def test_evaluate_sees_all_variables_as_the_handler_has_changed_them(start, bind, owner):
    def look(ctx):
        del ctx.variables["gone"]
        ctx.variables["new"] = 2
        ctx.variables["seen"] = ctx.evaluate(f"#{{{owner}.variables}}")

    bind(Look=look)
    assert start(jpdl(acting("Look")), old=1, gone=0).variables["seen"] == {"old": 1, "new": 2}


def test_an_expression_that_does_not_parse_deploys_and_parks_its_token(start):
    run = start(jpdl(f'<decision name="a" expression="#{{1 +}}">{to("end")}</decision>'))
    assert (run.status, run.instance.incidents[0].element) == ("suspended", "a")


def test_a_state_that_calls_on_entry_is_moved_by_the_answer(start, harness, bind):
    calls = harness.stub("Shop.Stock", {"left": 4})
    bind(**{"Shop.Stock.twice": lambda ctx: ctx.variables["order"]["count"] * 2})
    mappings = (
        '<bpmToEsbVars><mapping bpm="order.getCount()" esb="n"/><mapping bpm="order.count * 2" esb="twice"/>'
        '<mapping bpm="node.name" esb="from"/></bpmToEsbVars>'
        """<esbToBpmVars><mapping esb="body.get('left')" bpm="order.left"/></esbToBpmVars>"""
    )
    run = start(
        jpdl(state("a", inside=f'<event type="node-enter">{esb("Shop.Stock", mappings)}</event>')), order={"count": 3}
    )
    assert calls[0].variables == {"n": 3, "twice": 6, "from": "a"}
    assert (run.status, run.variables) == ("completed", {"order": {"count": 3, "left": 4}})
