"""Routes, pipelines and commands that need no broker."""

import asyncio
import subprocess
import sys

import pytest
from support import calling, esb, jpdl, notifier, to, waiting

from wakeful import Engine, InvalidSetting, Process, pipeline
from wakeful.testing import Harness


def run(engine, *arguments):
    id = engine.start(*arguments)
    engine.run_until_idle()
    return engine.instance(id)


def test_a_route_chooses_the_function_and_its_options(connect):
    engine = connect(routes={"pay": {"function": "pay.sandbox"}, "ship": {"retries": 0}})
    engine.service("pay")(lambda call: {"by": "real"})
    engine.service("pay.sandbox")(lambda call: {"by": "sandbox"})
    engine.service("ship", retries=9)(lambda call: 1 / 0)
    engine.deploy(calling("pay", "ship"))
    instance = run(engine, "p")
    assert (instance.variables, instance.incidents[0].tries) == ({"by": "sandbox"}, 1)


def test_a_route_whose_function_is_elsewhere_is_left_alone(connect):
    engine = connect(routes={"pay": {"pipeline": ["check", "pay"]}})
    engine.service("pay")(lambda call: {"paid": True})
    engine.deploy(calling("pay"))
    id = run(engine, "p").id
    assert waiting(engine, id) == ["pay"]
    engine.service("check")(lambda call: None)
    engine.run_until_idle()
    assert engine.instance(id).variables == {"paid": True}


@pytest.mark.parametrize("way", ["code", "code with an async action", "configuration"])
def test_each_action_passes_the_message_on_or_ends_it(connect, way):
    def screen(call):
        call.variables["screened"] = True
        return call.end({"refused": True}) if call.variables["total"] > 100 else None

    def convert(call):
        return {"cents": call.variables["total"] * 100, "screened": call.variables["screened"]}

    async def convert_async(call):
        await asyncio.sleep(0)
        return convert(call)

    def charge(call):
        return {"charged": call.variables}

    if way == "configuration":
        engine = connect(
            routes={"pay": {"pipeline": ["prepare", "pay"]}, "prepare": {"pipeline": ["screen", "convert"]}}
        )
        for name, action in {"screen": screen, "convert": convert, "pay": charge}.items():
            engine.service(name)(action)
    else:
        engine = connect()
        engine.service("pay")(pipeline(screen, convert if way == "code" else convert_async, charge))
    engine.deploy(calling("pay"))
    assert run(engine, "p", {"total": 5}).variables == {"total": 5, "charged": {"cents": 500, "screened": True}}
    assert run(engine, "p", {"total": 500}).variables == {"total": 500, "refused": True}


def test_a_process_starts_another_and_is_answered_as_its_originator(connect):
    mapped = [{"esb": "body.order.total", "bpm": "amount"}, {"esb": "currency", "default": "EUR"}]
    route = {"command": "start", "process": "child", "key": "body.order.id", "esbToBpmVars": mapped}
    engine = connect(routes={"S.child": route})
    child = Process("child")
    with child.when("amount > 100"):
        child.notify("wakeful.fault", send={"code": "'TOO_MUCH'"})
    with child.otherwise():
        child.notify("wakeful.reply", send={"got": "amount", "in": "currency"})
    parent = Process("p")
    with parent.call("S.child").on_fault("TOO_MUCH", code_variable="got"):
        parent.end("refused")
    engine.deploy(child, parent)
    small, large = (run(engine, "p", {"order": {"id": total, "total": total}}).variables for total in (5, 500))
    assert (small["got"], small["in"], large["got"]) == (5, "EUR", "TOO_MUCH")
    assert [each.key for each in engine.instances("child")] == ["5", "500"]


def test_a_two_way_call_to_a_command_that_starts_nothing_goes_on(engine):
    process = Process("p")
    process.call("wakeful.publish")
    engine.deploy(process)
    assert run(engine, "p", {"name": "paid", "total": 5}).status == "completed"
    assert [each.name for each in engine.messages()] == ["paid"]
    assert "did you mean 'variables'" in run(engine, "p", {"name": "paid", "varables": {}}).incidents[0].message


@pytest.mark.parametrize("step", ["call", "notify"])
def test_a_step_that_names_what_it_sends_may_name_no_unknown_entry(engine, step):
    process = Process("p")
    getattr(process, step)("wakeful.publish", send={"name": "'paid'", "correlationKey": "'A-1'"})
    engine.deploy(process)
    assert ("no entry 'correlationKey'" in run(engine, "p").incidents[0].message, list(engine.messages())) == (True, [])


def test_a_refused_command_is_a_fault_to_its_caller(engine):
    settings = "<exceptionTransition>end</exceptionTransition>"
    settings += '<esbToBpmVars><mapping esb="org.jboss.soa.esb.message.fault.code" bpm="code"/></esbToBpmVars>'
    engine.deploy(jpdl(f'<node name="a">{esb("wakeful.start", settings)}{to("end")}</node>'))
    assert run(engine, "p", {"process": "nothing"}).variables["code"] == "unknown-process"


def test_with_no_originator_the_reply_gets_an_incident(engine):
    engine.deploy(
        jpdl(
            f'<node name="a">{to("end", inside=notifier("a.b", "<replyToOriginator>reply</replyToOriginator>"))}</node>'
        )
    )
    instance = run(engine, "p")
    assert (instance.status, instance.incidents[0].one_way) == ("completed", True)
    assert "not started by a message" in instance.incidents[0].message


def test_routes_come_from_the_file_and_the_environment_and_the_harness_ignores_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wakeful.toml").write_text(
        '[routes]\n"mail.send" = "http://127.0.0.1/mail"\npay = "http://127.0.0.1/pay"'
    )
    monkeypatch.setenv("WAKEFUL_ROUTES", '{"pay": "local"}')
    assert {name: route.url for name, route in Engine().settings.routes.items()} == {
        "mail.send": "http://127.0.0.1/mail",
        "pay": None,
    }
    with Harness(calling("mail.send")) as harness:
        assert "mail.send" not in harness.engine.served()


def test_a_later_source_replaces_a_route_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wakeful.toml").write_text('[routes.pay]\nqueue = "pay"\ndeclare = true')
    assert Engine(routes={"pay": {"function": "fake"}}).settings.routes["pay"].queue is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"routes": {"a": "ftp://x"}}, 'routes.a: give "local"'),
        ({"routes": {"a": {"url": "x/secret"}}}, "routes.a.url: give an http"),
        ({"routes": {"a": {"queue": "q", "function": "f"}}}, "one destination"),
        ({"routes": {"a": {"headers": {"A": "secret"}}}}, "headers belongs to a route with url"),
        ({"routes": {"a": {"qeue": "q"}}}, "routes.a.qeue: there is no such setting"),
        ({"routes": {"a": "queue:q"}}, "amqp names no broker"),
        ({"routes": {"a": "queue:kø"}}, "ASCII letters"),
        ({"routes": {"a": {"pipeline": ["b"]}, "b": {"pipeline": ["a"]}}}, "lead to each other"),
        ({"routes": {"a": {"command": "start", "key": "body.id()"}}}, "not a plain path"),
        ({"routes": {"a": {"command": "signal", "esbToBpmVars": [{"esb": "x", "bpm": "a.b"}]}}}, "whole variables"),
        ({"amqp": "rabbit://ann:secret@host"}, "write amqp://"),
        ({"amqp": "amqp://ann:secret/x@host"}, "percent-encode"),
        ({"amqp": "amqp://ann:1#secret@host"}, "percent-encode"),
        ({"routes": {"a": "https://ann:secret/x@host"}}, "percent-encode"),
        ({"ampq": "amqp://ann:secret@host"}, "ampq: there is no such setting"),
        ({"route": {"a": {"headers": {"A": "secret"}}}}, "route: there is no such setting"),
        ({"callback_url": "ann:secret@host"}, "callback_url: give an http"),
        ({"routes": {"billing": {"charge": "queue:q"}}}, "needs quotes"),
        ({"routes": {"a": {"pipeline": ["wakeful.start", "audit"]}}}, "'audit' would never run"),
        ({"routes": {"a": {"pipeline": ["b", "x"]}, "b": {"pipeline": ["q"]}, "q": "queue:q"}}, "'x' would never"),
    ],
)
def test_a_bad_route_is_named_without_its_secrets(settings, message):
    with pytest.raises(InvalidSetting, match=message) as refusal:
        Engine(**settings)
    assert "secret" not in str(refusal.value)


def test_an_engine_without_a_broker_needs_no_amqp_library(path):
    program = f"import sys; sys.modules['aiormq'] = None; import wakeful; wakeful.Engine('sqlite:///{path}').close()"
    subprocess.run([sys.executable, "-c", program], check=True)
