"""The list of open tasks."""

import msgspec

from wakeful.core.data.state import UNDECODABLE
from wakeful.core.data.tokens import Actors, OpenTask
from wakeful.store.base.records import Head, StoredTask, TaskSelection, WorkKey
from wakeful.store.base.sql import Row, Rows, moment
from wakeful.store.base.table import Table, where

_decode = msgspec.msgpack.Decoder(OpenTask).decode

_HEAD = "(SELECT {} FROM wakeful_instances WHERE id = t.instance_id)"
_LABELLED = """wakeful_task_labels AS l CROSS JOIN wakeful_tasks AS t
               WHERE t.instance_id = l.instance_id AND t.number = l.number AND label = ? AND"""


def add_rows(rows: Rows, head: Head, number: int, task: OpenTask | None) -> None:
    """None closes it."""
    rows["relabelled_tasks"].append((head.id, number))
    if task is None:
        rows["closed_tasks"].append((head.id, number))
        return
    actors = task.actors
    rows["tasks"].append((head.id, number, task.node, actors.assignee, msgspec.msgpack.encode(task)))
    users, groups = ([actors.assignee], []) if actors.assignee else (actors.users, actors.groups)
    labels = {f"process {head.process}", *(f"user {name}" for name in users), *(f"group {name}" for name in groups)}
    rows["task_labels"] += ((head.id, number, label) for label in sorted(labels))


class UserTasks(Table):
    def page(self, selection: TaskSelection, after: WorkKey, limit: int) -> list[StoredTask]:
        """With a user and a group, it has the tasks of either."""
        labels = [f"{kind} {name}" for kind, name in (("user", selection.user), ("group", selection.group)) if name]
        if not labels and selection.process and not (selection.instance_id or selection.assignee):
            labels = [f"process {selection.process}"]
        found = {row[:2]: row for label in labels or [""] for row in self._labelled(label, selection, after, limit)}
        return [
            StoredTask(id, process, version, key, _task(number, *own))
            for id, number, process, version, key, *own in (found[key] for key in sorted(found)[:limit])
        ]

    def _labelled(self, label: str, selection: TaskSelection, after: WorkKey, limit: int) -> list[Row]:
        source, own = (_LABELLED, "l") if label else ("wakeful_tasks AS t WHERE", "t")
        equal = {
            f"{own}.instance_id = ?": selection.instance_id,
            f"{own}.number = ?": selection.number,
            _HEAD.format("process") + " = ?": selection.process,
            "element = ?": selection.element,
            "assignee = ?": selection.assignee,
        }
        conditions, arguments = where(equal)
        order = f"{own}.instance_id, {own}.number"
        sql = f"""SELECT {order}, {", ".join(map(_HEAD.format, ("process", "version", "key")))}, element, assignee, task
                  FROM {source} ({order}) > (?, ?) AND {conditions} ORDER BY {order} LIMIT ?"""
        return self._rows(sql, *filter(None, [label]), *after, *arguments, limit)


def _task(number: int, element: str, assignee: str | None, data: bytes) -> OpenTask:
    """The row is a copy from the instance's state, so a damaged one need only say where to look."""
    try:
        return _decode(data)
    except UNDECODABLE as error:
        return OpenTask(number, element, 0, moment(0), element, Actors(assignee), f"its row cannot be read: {error}")
