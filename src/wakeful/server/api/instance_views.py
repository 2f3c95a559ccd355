"""How instances, their waits and their incidents look in answers."""

from datetime import datetime
from typing import Any

from wakeful.access import User
from wakeful.core.data.state import Status
from wakeful.core.data.tokens import WaitKind
from wakeful.recovery.watchdog.wait_status import WaitState
from wakeful.server.api.schemas import View
from wakeful.server.api.variables import ShowingVariables, TypesBeside, shown
from wakeful.views import instances


class Timer(View):
    name: str
    due: datetime


class Subscription(View):
    kind: str
    """`message`, `broadcast` or `condition`."""
    name: str
    """Of a condition, its text."""
    key: str | None


class Wait(View):
    id: str
    element: str
    kind: WaitKind
    since: datetime
    service: str | None
    reply_token: str | None
    """Of a call that is open. A viewer gets null."""
    handler: str | None
    """The handler that no program has run yet."""
    timers: list[Timer]
    subscriptions: list[Subscription]
    child_id: str | None
    tasks: list[str]
    """The ids of its open tasks."""


class _Place(View):
    element: str
    run: int | None
    """Which run of its loop it is, or is inside of, from 1."""
    wait: str
    """To set its variables, send this as `wait`, and `element` as `at`."""


class Scope(ShowingVariables, _Place):
    pass


class Incident(View):
    id: str
    instance_id: str
    element: str | None
    service: str | None
    code: str
    """A fault's code; otherwise the name of the exception's class."""
    message: str
    traceback: str
    tries: int
    since: datetime
    one_way: bool
    """A one-way call has failed, which does not suspend the instance."""
    cause_id: str
    needs_person: bool
    """The engine no longer resumes it by itself."""


class _Head(View):
    id: str
    process: str
    version: int
    key: str | None
    """The business key."""
    status: Status
    started_at: datetime
    ended_at: datetime | None
    parent_id: str | None
    """The instance that called it."""
    root_id: str


class InstanceSummary(_Head):
    elements: list[str]
    """Where it has tokens, with the scopes around them."""


class Instance(ShowingVariables, _Head):
    waits: list[Wait]
    """One for each token that rests, oldest first."""
    scopes: list[Scope]
    """The variables of loop runs, sub-processes, branches and steps' inputs. Those around a failure come first."""
    incidents: list[Incident]
    children: list[str]
    previous_id: str | None
    """The run that re-invoked itself as this one."""
    next_id: str | None
    damage: str | None
    """Why its stored data cannot be read. Its variables, scopes or waits may then be missing here."""


class HistoryEvent(View):
    time: datetime
    kind: str
    element: str | None
    detail: dict[str, Any]
    types: TypesBeside


class Explanation(View):
    instance_id: str
    wait_id: str | None
    element: str
    awaits: str
    since: datetime | None
    state: WaitState
    overdue: bool
    expected_by: datetime | None
    """Null if it may last, or a timer watches over it."""
    situation: str
    moved_by: str
    repairable: bool
    """It is stranded, and the watchdog can put that right."""


def view_instance(instance: instances.Instance, caller: User) -> Instance:
    instance = instances.readable_part(instance)
    waits = [Wait.of(each, reply_token=each.reply_token if caller.sees_tokens else None) for each in instance.waits]
    scopes = [Scope.of(each, **shown(each.variables, caller)) for each in instance.scopes]
    return Instance.of(instance, waits=waits, scopes=scopes, **shown(instance.variables, caller))
