"""Messages, subscriptions and letters as rows, and the statements for reading them that both databases run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime

import msgspec

from wakeful.core.data import instance_messages
from wakeful.core.data.effects import BROADCASTS, Effects, Message, Routed
from wakeful.core.data.state import UNDECODABLE
from wakeful.store.base.records import StoredMessage, Waiter, WorkKey
from wakeful.store.base.sql import Query, Row, Rows, micros, moment
from wakeful.values import Encoded

POST = "post"
"""Stands for an instance in the work of routing a stored message, whose number is the message's id."""
MOST_VERSIONS = 10_000
MAY_LISTEN = "broadcast"
"""Marks a stored input after which its instance may listen for a signal."""
_SWEPT_AT_ONCE = 100


class _Body(msgspec.Struct, array_like=True):
    """The order of fields is the stored format."""

    values: Encoded
    served: list[str]
    depth: int
    trace: str | None
    user: str | None = None
    relays: int = 0
    is_repeat: bool = False


_pack = msgspec.msgpack.encode
_unpack_body = msgspec.msgpack.Decoder(_Body).decode
COLUMNS = "id, mailbox, name, published_at, expires_at, body, state, has_default_ttl, receipt, receivers"
_NOT_GOT = "state = 'shared' AND replace(receivers, ?, '') = receivers"


def lines(processes: Iterable[str]) -> str:
    """Each between two line feeds of its own, so that SQL can look for one."""
    return "".join(f"\n{process}\n" for process in processes)


def columns(message: Message, state: str) -> Row:
    times = micros(message.published_at), message.expires_at and micros(message.expires_at)
    body = _Body(*(getattr(message, name) for name in _Body.__struct_fields__))
    # A delivered message is not one that a repeat can replace.
    rest = message.has_default_ttl, "" if message.receivers else message.receipt, lines(message.receivers)
    return message.mailbox, message.name, state, *times, _pack(body), *rest


def add_rows(rows: Rows, id: str, effects: Effects, time: int) -> None:
    """The guards are `message states`, `unheard`, `shared`, `drained` and `behind`, under the locks of `mailboxes`."""
    for receiver, letter in effects.outbox:
        is_first = isinstance(letter, instance_messages.Proceed) or (
            isinstance(letter, instance_messages.Begin) and letter.listens
        )
        may_listen = is_first or isinstance(letter, instance_messages.Broadcast)
        rows["letters"].append((id, receiver, MAY_LISTEN if may_listen else "", time, _pack(letter)))
    for message in (*effects.consumed, *effects.collected):
        _add_taking(rows, id, message)
    consumed = Counter(
        (message.mailbox, message.name)
        for message in (*effects.consumed, *effects.inherited)
        if message.state in ("buffered", "shared") and not message.has_expired(moment(time))
    )
    sharer = lines([effects.sharer]) if effects.sharer else ""
    for claim in effects.behind:
        rows["behind"].append((id, claim))
    for mailbox, name, processes in effects.shared:
        rows["shared"].append((id, mailbox, name, lines(processes)))
    for drained in effects.drained:
        rows["mailboxes"].append((id, drained[0]))
        rows["drained"].append((id, *drained, time, consumed[drained], sharer))
    for number, address in effects.subscriptions.items():
        rows["subscriptions" if address else "unsubscribed"].append((id, number, *(address or ())))
        if address and address[0] != BROADCASTS:
            rows["mailboxes"].append((id, address[0]))
            rows["drained"].append((id, *address, time, consumed[address], sharer))
    if effects.routed:
        _add_routing(rows, id, effects.routed, time)
    for message in effects.published:
        rows["messages"].append((id, *columns(message, "new")))


def _add_taking(rows: Rows, id: str, message: Message) -> None:
    earlier = lines(message.receivers[:-1]) if message.state == "shared" else ""
    state = "shared" if message.receivers else None
    rows["mailboxes"].append((id, message.mailbox))
    rows["message states"].append((id, message.id, message.state + earlier))
    rows["settled messages"].append((id, message.id, state, None, lines(message.receivers)))


def _add_routing(rows: Rows, id: str, routed: Routed, time: int) -> None:
    message, is_kept = routed.message, routed.fate not in ("delivered", "started", "dropped")
    rows["mailboxes"].append((id, message.mailbox))
    if routed.fate in ("started", "buffered"):
        rows["unheard"].append((id, message.mailbox, message.name))
    if routed.replaced:
        _add_taking(rows, id, routed.replaced)
    state = routed.fate if is_kept else "shared" if message.receivers else None
    if message.id:
        rows["message states"].append((id, message.id, "new"))
        rows["settled messages"].append((id, message.id, state, routed.reason, lines(message.receivers)))
    elif state:
        rows["messages"].append((id, *columns(message, state)))
    if is_kept:
        rows["sweeps"].append((id, time, _SWEPT_AT_ONCE))


def _message(row: Row) -> Message:
    id, mailbox, name, published_at, expires_at, body, state, has_default_ttl, receipt, receivers = row[:10]
    message = Message(mailbox, name, {}, moment(published_at), expires_at and moment(expires_at), id=id)
    message.state, message.has_default_ttl, message.receipt = state, bool(has_default_ttl), receipt
    message.receivers = tuple(filter(None, receivers.split("\n")))
    try:
        for name, value in msgspec.structs.asdict(_unpack_body(body)).items():
            setattr(message, name, value)
    except UNDECODABLE as error:
        message.damage = f"the stored message {id} cannot be read: {error}"
    return message


def stored_message(row: Row) -> StoredMessage:
    """Of `COLUMNS` and the reason."""
    message = _message(row)
    return StoredMessage(message, message.state, row[-1])


def subscribers(query: Query, mailbox: str, name: str, limit: int) -> list[WorkKey]:
    sql = "SELECT instance_id, number FROM wakeful_subscriptions WHERE mailbox = ? AND name = ? LIMIT ?"
    return query(sql, (mailbox, name, limit))


def first_subscribers(query: Query, mailbox: str, name: str) -> list[Waiter]:
    sql = """SELECT instance_id, number, process, version FROM (
                 SELECT s.instance_id, s.number, i.process, i.version,
                     row_number() OVER (PARTITION BY i.process, i.version ORDER BY s.instance_id, s.number) AS place
                 FROM wakeful_subscriptions s CROSS JOIN wakeful_instances i
                 WHERE s.mailbox = ? AND s.name = ? AND i.id = s.instance_id
             ) AS waits WHERE place = 1 ORDER BY instance_id LIMIT ?"""
    return [Waiter(*row) for row in query(sql, (mailbox, name, MOST_VERSIONS))]


def listeners(query: Query, instance_id: str, mailbox: str, name: str) -> list[int]:
    sql = "SELECT number FROM wakeful_subscriptions WHERE mailbox = ? AND name = ? AND instance_id || '' = ? LIMIT 2"
    return [number for (number,) in query(sql, (mailbox, name, instance_id))]


def audience(query: Query, name: str, limit: int) -> list[str]:
    sql = f"""SELECT instance_id FROM wakeful_subscriptions WHERE mailbox = ? AND name = ?
              UNION SELECT instance_id FROM wakeful_work WHERE number < 0 AND element = '{MAY_LISTEN}'
              ORDER BY 1 LIMIT ?"""
    return [id for (id,) in query(sql, (BROADCASTS, name, limit))]


def unrouted(query: Query, mailbox: str) -> tuple[Message, int] | None:
    new = "FROM wakeful_messages WHERE state = 'new' AND mailbox = ?"
    sql = f"SELECT {COLUMNS}, (SELECT max(id) {new}) {new} ORDER BY id LIMIT 1"
    return next(((_message(row), row[-1]) for row in query(sql, (mailbox, mailbox))), None)


def pending(query: Query, mailbox: str, up_to: int, limit: int) -> list[Message]:
    sql = f"SELECT {COLUMNS} FROM wakeful_messages WHERE state = 'new' AND mailbox = ? AND id <= ? ORDER BY id LIMIT ?"
    return [_message(row) for row in query(sql, (mailbox, up_to, limit))]


def not_got_by(sharer: str) -> list[tuple[str, tuple[str, ...]]]:
    """The condition for the shared messages that it can take, with its argument. Nothing if it does not share."""
    return [(_NOT_GOT, (lines([sharer]),))] if sharer else []


def buffered(query: Query, mailbox: str, after: Mapping[str, int], now: datetime, sharer: str) -> Message | None:
    sql = f"""SELECT {COLUMNS} FROM wakeful_messages
              WHERE {{}} AND mailbox = ? AND name = ? AND id > ? AND expires_at + 0 > ?
              ORDER BY id LIMIT 1"""
    rows = [
        row
        for state, given in (("state = 'buffered'", ()), *not_got_by(sharer))
        for name, id in after.items()
        for row in query(sql.format(state), (*given, mailbox, name, id, micros(now)))
    ]
    return _message(min(rows)) if rows else None


def listed(query: Query, name: str | None, mailbox: str | None, after: int, limit: int) -> list[StoredMessage]:
    given = {column: value for column, value in (("name", name), ("mailbox", mailbox)) if value is not None}
    conditions = "".join(f" AND {column} = ?" for column in given) + " AND state <> 'shared'"
    sql = f"SELECT {COLUMNS}, reason FROM wakeful_messages WHERE id > ?{conditions} ORDER BY id LIMIT ?"
    return [stored_message(row) for row in query(sql, (after, *given.values(), limit))]
