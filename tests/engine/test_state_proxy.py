import pytest
from support import bpmn, flow, jpdl, on, state, to, token_of, waiting

from wakeful import Fault, InvalidArgument, Process, StateProxy

NAME = "com.acme.CreditCheck"
EVENTS = on("node-enter", NAME) + on("node-leave", NAME)
WAYS_OUT = to("approve") + to("review") + to("late")
PROXIED = f'<state name="a">{EVENTS}<timer duedate="1 hour" transition="late"/>{WAYS_OUT}</state>'
JPDL = jpdl(PROXIED + state("approve") + state("review") + state("late"))


def with_ways_out(task):
    decided = flow("a", "approve", "${RESULT_DATA > 600}") + flow("a", "review", "${RESULT_DATA le 600}")
    return bpmn(f'{task}{decided}<userTask id="approve"/><userTask id="review"/>')


LISTENERS = "".join(f'<camunda:executionListener event="{event}" class="{NAME}"/>' for event in ("start", "end"))
SERVICE_TASK = with_ways_out(f'<serviceTask id="a" camunda:class="{NAME}"/>')


def built():
    process = Process("p")
    with process.run(NAME, id="a").on("review"):
        process.wait("review")
        process.end()
    process.wait("approve")
    return process


MODELS = {
    "jpdl": JPDL,
    "bpmn listeners": with_ways_out(
        f'<receiveTask id="a"><extensionElements>{LISTENERS}</extensionElements></receiveTask>'
    ),
    "bpmn service task": SERVICE_TASK,
    "builder": built(),
}


class Plain(StateProxy):
    def on_perform_call(self, ctx):
        ctx.variables["hooks"].append("call")
        ctx.call("credit.score", {"customer": ctx.variables["customer"]})

    def on_handle_results(self, ctx, result):
        assert result == ctx.locals["RESULT_DATA"]
        ctx.variables["hooks"].append(result)
        return "review" if result == 500 else None


class Careful(Plain):
    def on_handle_exception(self, ctx, error):
        assert ctx.locals["RESULT_ERROR"] == {"code": error.code, "message": error.message}
        ctx.variables["hooks"].append(f"{error.code}/{error.message}")
        return "review"


def begin(harness, model=JPDL, proxy=Careful):
    harness.engine.handler(NAME)(proxy)
    harness.engine.deploy(model)
    return harness.start("p", {"customer": "ada", "hooks": []})


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize(("score", "rests_at"), [(700, "approve"), (500, "review")])
def test_the_result_hook_runs_once_and_may_route(harness, model, score, rests_at):
    calls = harness.stub("credit.score", score)
    run = begin(harness, model)
    assert [call.variables for call in calls] == [{"customer": "ada"}]
    assert harness.engine.reply(calls[0].reply_token, 1) == "duplicate"
    assert (run.waiting_at, run.variables["hooks"]) == ([rests_at], ["call", score])


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_error_hook_runs_once_the_tries_are_used_up(harness, model):
    calls = harness.stub("credit.score", OSError("down"))
    run = begin(harness, model)
    assert run.variables["hooks"] == ["call"]
    harness.skip(minutes=1)
    assert (len(calls), run.waiting_at, run.variables["hooks"]) == (4, ["review"], ["call", "OSError/down"])


@pytest.mark.parametrize("result", [None, {}, {"a": [1]}, "text", [1, 2], "x" * 10_000], ids=range(6))
def test_any_storable_result_arrives_as_it_was(harness, result):
    harness.stub("credit.score", result)
    assert begin(harness).variables["hooks"] == ["call", result]


def test_leaving_by_a_timer_or_a_signal_runs_neither_hook(harness):
    signalled, timed_out = begin(harness), begin(harness)
    signalled.signal("a")
    harness.skip(hours=1)
    assert (signalled.waiting_at, timed_out.waiting_at) == (["approve"], ["late"])
    assert signalled.variables["hooks"] == timed_out.variables["hooks"] == ["call"]


@pytest.mark.parametrize(
    ("error", "hooks", "keys"), [(OSError(), ["call", 700], 1), (Fault("NO"), ["call", "call", 700], 2)]
)
def test_without_an_error_hook_an_incident_opens_and_resume_calls_again(harness, error, hooks, keys):
    calls = harness.stub("credit.score", error, 700, retries=0)
    run = begin(harness, proxy=Plain)
    assert run.status == "suspended"
    assert run.resume().recovered == [run.id]
    assert (run.waiting_at, run.variables["hooks"]) == (["approve"], hooks)
    assert len({call.idempotency_key for call in calls}) == keys


def test_a_hook_that_fails_is_resumed_without_calling_the_service_again(harness):
    class Broken(Plain):
        def on_handle_results(self, ctx, result):
            ctx.variables["hooks"].append("broken")
            return "no such way"

    calls = harness.stub("credit.score", 700)
    run = begin(harness, proxy=Broken)
    assert run.instance.incidents[0].code == "UnknownTransition"
    harness.skip(days=1)
    harness.engine.handler(NAME)(Plain)
    run.resume()
    assert (len(calls), run.waiting_at, run.variables["hooks"]) == (1, ["approve"], ["call", 700])


def test_the_signal_back_is_stored_when_the_replier_lacks_the_handler(engine, connect):
    engine.handler(NAME)(Careful)
    engine.deploy(JPDL)
    id = engine.start("p", {"customer": "ada", "hooks": []})
    client = connect()
    assert client.reply(token_of(client, id), 500) == "applied"
    client.run_until_idle()
    assert [(wait.kind, wait.handler, wait.timers) for wait in client.instance(id).waits] == [("handler", NAME, ())]
    engine.run_until_idle()
    assert (waiting(engine, id), engine.instance(id).variables["hooks"]) == (["review"], ["call", 500])


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_program_without_the_proxy_can_start_the_process(engine, connect, model):
    engine.handler(NAME)(Careful)
    engine.service("credit.score")(lambda call: 700)
    engine.deploy(model)
    id = connect().start("p", {"customer": "ada", "hooks": []})
    engine.run_until_idle()
    assert (waiting(engine, id), engine.instance(id).variables["hooks"]) == (["approve"], ["call", 700])


def test_parallel_tokens_each_have_their_own_result(harness):
    seen = []
    harness.engine.handler("look")(lambda ctx: seen.append(ctx.variables["RESULT_DATA"]))
    branches = f'<fork name="a">{to("ask", "x")}{to("ask", "y")}</fork>{state("ask", "hold", EVENTS)}'
    harness.stub("credit.score", 701, 702)
    run = begin(harness, jpdl(branches + state("hold", inside=on("node-leave", "look"))))
    assert "RESULT_DATA" not in run.variables
    run.signal("hold")
    run.signal("hold")
    assert seen == [701, 702]


def test_a_proxy_that_makes_no_call_parks(harness):
    class Idle(StateProxy):
        def on_perform_call(self, ctx):
            pass

    assert "must call ctx.call()" in begin(harness, proxy=Idle).instance.incidents[0].message


def test_a_proxy_and_a_service_cannot_share_a_name(harness):
    class Namesake(StateProxy):
        def on_perform_call(self, ctx):
            ctx.call(NAME)

    harness.engine.handler(NAME)(Namesake)
    harness.engine.service("taken")(print)
    for bind in (lambda: harness.engine.service(NAME)(print), lambda: harness.engine.handler("taken")(Namesake)):
        with pytest.raises(InvalidArgument, match="both a service and a state proxy"):
            bind()
    harness.engine.deploy(SERVICE_TASK)
    assert "its own name" in harness.start("p").instance.incidents[0].message


@pytest.mark.parametrize("result", [{"": 1, "a\nb": 2}, dict.fromkeys(map(str, range(10_001)))], ids=["odd", "many"])
def test_a_result_need_not_be_fit_to_be_variables(harness, result):
    harness.engine.handler(NAME)(Plain)
    harness.engine.deploy(JPDL)
    harness.stub("credit.score", result)
    assert harness.start("p", {"customer": "ann", "hooks": []}).variables["RESULT_DATA"] == result


def test_a_resume_follows_the_whole_proxy_and_not_only_the_hook_that_failed(harness):
    harness.engine.handler(NAME)(StateProxy)
    harness.engine.deploy(JPDL)
    run = harness.start("p", {"customer": "ann", "hooks": []})
    harness.engine.handler(NAME)(Plain)
    harness.stub("credit.score", OSError("down"), retries=0)
    assert run.resume().reasons == {run.id: "OSError: down"}
