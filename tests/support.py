"""Small models and helpers for the tests of the running engine."""

import sqlite3
import time
from contextlib import closing

from formats.samples import ESB, bpmn, flow, jpdl

from wakeful import Process

__all__ = ["bpmn", "flow", "jpdl"]


def esb(service, settings="", handler="EsbActionHandler"):
    category, name = service.split(".")
    names = f"<esbCategoryName>{category}</esbCategoryName><esbServiceName>{name}</esbServiceName>"
    return f'<action class="{ESB}.{handler}">{names}{settings}</action>'


def notifier(service, settings=""):
    return esb(service, settings, "EsbNotifier")


def on(event, *handlers):
    return f'<event type="{event}">' + "".join(f'<action class="{name}"/>' for name in handlers) + "</event>"


def to(target, name=None, inside=""):
    return f'<transition to="{target}" name="{name or target}">{inside}</transition>'


def state(name, target="end", inside=""):
    return f'<state name="{name}">{inside}{to(target)}</state>'


def calling(*services, name="p"):
    """A process that calls each service in turn."""
    process = Process(name)
    for service in services:
        process.call(service)
    return process


def kinds(engine, id):
    return [event.kind for event in engine.history(id)]


def waiting(engine, id):
    return [wait.element for wait in engine.instance(id).waits]


def token_of(engine, id):
    (wait,) = engine.instance(id).waits
    return wait.reply_token


def sql(path, statement, *arguments):
    with closing(sqlite3.connect(path, timeout=30)) as db, db:
        return db.execute(statement, arguments).fetchall()


def eventually(condition, seconds=30):
    """For what happens on real threads and in real processes, where no manual clock reaches."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result
