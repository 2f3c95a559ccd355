"""The list of open tasks, in statements that both databases run."""

import msgspec

from wakeful.core.state import OpenTask
from wakeful.store.records import StoredTask, TaskSelection, WorkKey
from wakeful.store.sql import Query, Row

_decode = msgspec.msgpack.Decoder(OpenTask).decode


def _lines(*names: str) -> str:
    return "\n".join(("", *names, ""))


def columns(task: OpenTask) -> Row:
    actors = task.actors
    return task.node, actors.assignee, _lines(*actors.users), _lines(*actors.groups), msgspec.msgpack.encode(task)


def listed(query: Query, selection: TaskSelection, after: WorkKey, limit: int) -> list[StoredTask]:
    conditions = ["(instance_id, number) > (?, ?)"]
    arguments: list[object] = [*after]
    for column in ("instance_id", "number", "process", "element", "assignee"):
        if (value := getattr(selection, column)) is not None:
            conditions.append(f"{column} = ?")
            arguments.append(value)
    # The two databases share no exact search for a part of a text, but both can replace one.
    offers = [(column, name) for column, name in (("users", selection.user), ("teams", selection.group)) if name]
    ways = [f"assignee IS NULL AND replace({column}, ?, '') <> {column}" for column, _ in offers]
    arguments += (_lines(name) for _, name in offers)
    if selection.user:
        ways.append("assignee = ?")
        arguments.append(selection.user)
    if ways:
        conditions.append(f"({' OR '.join(ways)})")
    sql = f"""SELECT instance_id, process, version, key, task FROM wakeful_tasks CROSS JOIN wakeful_instances
              WHERE id = instance_id AND {" AND ".join(conditions)} ORDER BY instance_id, number LIMIT ?"""
    return [
        StoredTask(id, process, version, key, _decode(task))
        for id, process, version, key, task in query(sql, [*arguments, limit])
    ]
