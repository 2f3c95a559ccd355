"""One page of what the Engine gives as iterators, for a reader who comes back later with a cursor."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from wakeful.arguments import ID_FORM
from wakeful.core.data.tokens import wait_id
from wakeful.errors import InvalidArgument
from wakeful.recovery.resume import logs
from wakeful.recovery.resume.report import JobLog
from wakeful.runtime.base.environment import Environment
from wakeful.schedules.record import Record, unpack
from wakeful.schedules.views import Schedule, view_schedules
from wakeful.store.base.records import TaskSelection
from wakeful.store.queries.instance_search import NEWEST
from wakeful.text import shown
from wakeful.values import as_key
from wakeful.views.messages_and_tasks import Message, Task, view_messages, view_tasks
from wakeful.views.pages import Page

_Row = TypeVar("_Row")

_ID = f"({ID_FORM})"
NUMBER = "([0-9]{1,18})"


def parts_of(cursor: str | None, form: str, *first: str) -> tuple[str, ...]:
    """The groups of `form`, or with no cursor `first`."""
    if cursor is None:
        return first
    found = re.fullmatch(form, as_key(cursor, "cursor") or "")
    if found is None:
        raise InvalidArgument(f"{shown(cursor)} is not a cursor of this list")
    return found.groups()


def cut(rows: Sequence[_Row], limit: int, cursor_of: Callable[[_Row], object]) -> Page[_Row]:
    """There must be one row more than the page takes, if any follow."""
    return Page(list(rows[:limit]), str(cursor_of(rows[limit - 1])) if len(rows) > limit else None)


def messages(environment: Environment, name: str | None, key: object, cursor: str | None, limit: int) -> Page[Message]:
    (after,) = parts_of(cursor, NUMBER, "0")
    rows = environment.store.messages(as_key(name, "name"), as_key(key, "key"), int(after), limit + 1)
    return cut(view_messages(environment, rows), limit, lambda message: message.id)


def tasks(environment: Environment, selection: TaskSelection, cursor: str | None, limit: int) -> Page[Task]:
    id, number = parts_of(cursor, f"{_ID}-{NUMBER}", "", "0")
    rows = environment.store.tasks(selection, (id, int(number)), limit + 1)
    page = cut(rows, limit, lambda row: wait_id(row.instance_id, row.task.number))
    return Page(view_tasks(environment, page.items), page.next)


def schedules(environment: Environment, cursor: str | None, limit: int) -> Page[Schedule]:
    store = environment.store
    page = cut(store.schedules.page(as_key(cursor, "cursor") or "", limit + 1), limit, lambda row: row.name)
    records = [unpack(each.record, Record) for each in page.items]
    return Page(view_schedules(store, records, environment.now()), page.next)


def job_logs(environment: Environment, cursor: str | None, limit: int) -> Page[JobLog]:
    (before,) = parts_of(cursor, _ID, NEWEST)
    page = cut(environment.store.jobs.before(before, limit + 1), limit, lambda job: job.id)
    return Page([logs.log_of(environment, job) for job in page.items], page.next)
