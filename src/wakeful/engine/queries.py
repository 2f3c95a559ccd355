"""Reading instances and their history, a page at a time."""

import math
from collections.abc import Iterable, Iterator

from wakeful import arguments
from wakeful.core.data import path
from wakeful.core.data.state import Status
from wakeful.errors import InvalidArgument, WaitTimeout
from wakeful.runtime.base.environment import Environment
from wakeful.store.base.records import HistoryRow, Selection, TaskSelection
from wakeful.text import shown
from wakeful.values import as_key, check_name
from wakeful.views.instances import HistoryEvent, Instance, view_instance
from wakeful.views.messages_and_tasks import Message, Task, view_messages, view_tasks

PAGE = 100


def selection(process: str | None, status: str | None, key: object) -> Selection:
    if status is not None and status not in list(Status):
        raise InvalidArgument(f"status must be one of {', '.join(Status)}, not {shown(status)}")
    return Selection(
        process=None if process is None else check_name(process, "a process's name"),
        status=None if status is None else Status(status),
        key=as_key(key, "key"),
    )


def task_selection(instance: str | None, **names: str | None) -> TaskSelection:
    id = None if instance is None else arguments.instance_id(instance)
    return TaskSelection(id, None, **{what: as_key(name, what) for what, name in names.items()})


def instance(environment: Environment, id: str) -> Instance:
    snapshot = environment.store.snapshot(arguments.instance_id(id))
    if snapshot is None:
        raise arguments.unknown_instance(id)
    return view_instance(snapshot, environment.definitions)


def instances(environment: Environment, selection: Selection) -> Iterator[Instance]:
    after = ""
    while page := environment.store.snapshots(selection, after, PAGE):
        yield from (view_instance(snapshot, environment.definitions) for snapshot in page)
        after = page[-1].head.id


def steps(environment: Environment, id: str, after: int = 0) -> Iterator[HistoryRow]:
    while page := environment.store.history(id, after, PAGE):
        yield from page
        after = page[-1].revision


def history(environment: Environment, id: str) -> list[HistoryEvent]:
    events = list(events_of(steps(environment, arguments.instance_id(id))))
    # A purge deletes the head first, so if that is still there, no page had lost a row.
    if not environment.store.heads([arguments.instance_id(id)]):
        raise arguments.unknown_instance(id)
    return events


def events_of(rows: Iterable[HistoryRow]) -> Iterator[HistoryEvent]:
    return (
        HistoryEvent(row.time, kind, element, detail or {})
        for row in rows
        for kind, element, detail in row.entries
        if kind not in path.PATH_KINDS
    )


def messages(environment: Environment, name: str | None, mailbox: str | None) -> Iterator[Message]:
    after = 0
    while page := environment.store.messages(name, mailbox, after, PAGE):
        yield from view_messages(environment, page)
        after = page[-1].message.id


def tasks(environment: Environment, selection: TaskSelection) -> Iterator[Task]:
    after = ("", 0)
    while page := environment.store.tasks(selection, after, PAGE):
        yield from view_tasks(environment, page)
        after = (page[-1].instance_id, page[-1].task.number)


def pauses(environment: Environment, id: str, timeout: arguments.Span | None, shortest: float) -> Iterator[float]:
    """How long to pause between looks at an instance. Raises when the time is up."""
    limit = math.inf if timeout is None else arguments.seconds(timeout, "timeout")
    deadline = environment.monotonic() + limit

    def generate(pause: float) -> Iterator[float]:
        while (left := deadline - environment.monotonic()) > 0:
            yield min(pause, left)
            pause = min(pause * 2, environment.settings.poll.total_seconds())
        raise WaitTimeout(f"instance {id} is still active after {limit:g} s")

    return generate(shortest)
