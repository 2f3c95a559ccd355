"""Fills a database with one of everything that a later release must be able to carry on."""

from contextlib import closing
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

from bpmn.drawing import after, begin, catch, end, node, on, path, process, when
from server.camunda.rest import Rest, one_task
from server.support import PASSWORD, Client
from support import calling, own_connection, token_of

from wakeful import Engine, Process
from wakeful.access import Accounts
from wakeful.server import create_app
from wakeful.testing import ManualClock

ITEMS = list(range(120))
VALUES = {
    "large": "wakeful " * 2_000,
    "plain": [None, True, -1, 0.5, "å", {"a": []}, b"\0\xff", 2**70],
    "typed": [Decimal("1.10"), date(2030, 1, 2), timedelta(days=1, microseconds=1), UUID(int=7)],
    "moment": datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
}


def models():
    steps = {
        "signal": lambda it: it.wait("approval"),
        "task": lambda it: it.user_task("review", groups=["finance"]),
        "message": lambda it: it.receive("paid"),
        "timer": lambda it: it.sleep("30 minutes"),
        "child": lambda it: it.call_process("call"),
        "handler": lambda it: it.run("absent"),
        "incident": lambda it: it.set("share", "10 / parts"),
        "one-way": lambda it: it.notify("mail"),
        "scheduled": lambda it: it.set("ran", True),
    }
    for name, add in steps.items():
        add(model := Process(name))
        yield model
    join, loop = Process("join"), Process("loop")
    with join.parallel():
        with join.branch():
            join.set("quick", True)
        with join.branch():
            join.wait("slow")
    with loop.for_each("item", "items", parallel=True, collect="double", into="doubles"):
        loop.call("double", send={"item": "item"}, result="double")
    yield from (
        join,
        loop,
        calling("quote", name="call"),
        calling("flaky", name="parked"),
        calling("ship", name="held"),
    )
    yield process(begin("a"), catch("a", on("signal", "one")), id="broadcast")
    yield process(begin("a"), catch("a", when("${ready}")), id="condition")
    first_of = catch("b", on("message", "two")), catch("c", after("P1D")), path("a", "b"), path("a", "c", "z"), end("z")
    yield process(begin("a"), node("eventBasedGateway", "a"), *first_of, id="event")
    yield one_task("external")


def populate(url):
    """Gives what the world outside would remember: ids, tokens and the time."""
    clock = ManualClock()
    with Engine(url, clock=clock) as engine:
        engine.service("quote")(lambda call: call.later(ref=f"ref-{call.key}"))
        engine.service("flaky", retries=0)(lambda call: 1 / 0)
        names = [each.name for each in engine.deploy(*models()) if each.name != "scheduled"]
        variables = {"call": VALUES, "loop": {"items": ITEMS}, "condition": {"ready": False}, "incident": {"parts": 0}}
        engine.hold("ship", reason="planned", user="ada")
        ids = {name: engine.start(name, variables.get(name), key=name, idempotency_key=name) for name in names}
        ids["stored input"] = engine.start("signal")
        engine.schedule("hourly", "scheduled", cron="0 * * * *", user="ada")
        engine.publish("paid", key="early", variables={"sum": 5})
        engine.run_until_idle()
        (ids["called"],) = engine.instance(ids["child"]).children
        resume = engine.resume([ids["parked"]], simulate=False, user="ada")
        accounts = Accounts(engine)
        accounts.add_user("ada", "admin", PASSWORD)
        api_token = accounts.create_token("ada")[1]
        with Client(create_app(engine), headers={"Authorization": f"Bearer {api_token}"}) as client:
            locked = Rest(client).take()
        with closing(own_connection(url)) as db:
            engine.signal(ids["stored input"], variables={"stored": True}, connection=db)
            db.commit()
        return {
            "ids": ids,
            "reply_tokens": {name: token_of(engine, ids[name]) for name in ("call", "called", "parked")},
            "loop_token": engine.instance(ids["loop"]).waits[-1].reply_token,
            "resume": resume.job_id,
            "api_token": api_token,
            "external_task": locked["id"],
        }
