"""The engine's own messages, as rows of work that belong to no instance."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec import Struct

from wakeful.core.effects import CallRequest, WorkKind, service_queue
from wakeful.store.sql import Query, micros
from wakeful.store.sqlite.sql import for_rows


class BusMessage(Struct, frozen=True, gc=False):
    owner: str
    """Stands for an instance, so that a program can choose to work on just these."""
    number: int
    due: datetime
    request: CallRequest


def add(query: Query, messages: Sequence[BusMessage]) -> None:
    sql = """INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at, request) {rows}
             ON CONFLICT DO NOTHING"""
    rows = [
        (
            each.owner, each.number, WorkKind.BUS.value, service_queue(each.request.service), "", micros(each.due),
            msgspec.msgpack.encode(each.request),
        )
        for each in messages
    ]  # fmt: skip
    for_rows(query, sql, rows)
