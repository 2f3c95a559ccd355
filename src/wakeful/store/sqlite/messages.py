"""The part of the group commit that concerns messages and letters."""

from wakeful.core.data.effects import STEP_QUEUE, WorkKind
from wakeful.store.base.sql import Query, Row, Rows, for_rows
from wakeful.store.queries.messages import ROUTING

_OTHER_STATE = """
    SELECT column1 FROM ({rows}) LEFT JOIN wakeful_messages ON id = column2 WHERE state || receivers IS NOT column3"""
_OTHER_WAITER = """
    SELECT column1 FROM ({rows}) WHERE EXISTS (
        SELECT 1 FROM wakeful_subscriptions AS s CROSS JOIN wakeful_instances AS i ON i.id = s.instance_id
        WHERE s.mailbox = column2 AND s.name = column3 AND NOT instr(column4, char(10) || i.process || char(10)))"""
_HEARD = """
    SELECT column1 FROM ({rows})
    WHERE EXISTS (SELECT 1 FROM wakeful_subscriptions WHERE mailbox = column2 AND name = column3)"""
_READ = """
    SELECT column1 FROM ({rows})
    WHERE NOT EXISTS (SELECT 1 FROM wakeful_work WHERE instance_id = column1 AND number = column2)"""
_FREED = "SELECT column1 FROM ({rows}) WHERE NOT EXISTS (SELECT 1 FROM wakeful_receipts WHERE key = column2)"
_ONE_MORE = """
    SELECT 1 FROM wakeful_messages INDEXED BY wakeful_messages_buffered
    WHERE state = 'buffered' AND mailbox = ?1 AND name = ?2 AND expires_at > ?3
    UNION ALL SELECT 1 FROM wakeful_messages INDEXED BY wakeful_messages_shared
    WHERE ?5 <> '' AND state = 'shared' AND mailbox = ?1 AND name = ?2 AND expires_at > ?3 AND NOT instr(receivers, ?5)
    LIMIT 1 OFFSET ?4"""
_ADD_INPUT = f"""
    INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at, request)
    SELECT ?1, min(0, coalesce(min(number), 0)) - 1, '{WorkKind.INPUT}', '{STEP_QUEUE}', ?2, ?3, ?4
    FROM wakeful_work WHERE instance_id = ?1"""
_ADD_MESSAGE = """
    INSERT INTO wakeful_messages
        (mailbox, name, state, published_at, expires_at, body, has_default_ttl, receipt, receivers)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id"""
_ADD_ROUTING = f"""
    INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at)
    VALUES ('{ROUTING}', ?, '{WorkKind.MESSAGE}', '{STEP_QUEUE}', ?, ?)"""
_KEEP = """
    UPDATE wakeful_messages SET state = ?2, reason = ?3, receivers = ?4, receipt = iif(?4 = '', receipt, ''),
        expires_at = coalesce(expires_at, published_at)
    WHERE id = ?1"""
_EXPIRE = """
    UPDATE wakeful_messages SET state = 'expired'
    WHERE id IN (SELECT id FROM wakeful_messages WHERE state = 'buffered' AND expires_at <= ? LIMIT ?)"""


def losers(query: Query, rows: Rows) -> set[str]:
    broken = for_rows(query, _OTHER_STATE, rows["message states"]) + for_rows(query, _HEARD, rows["unheard"])
    broken += for_rows(query, _READ, rows["unread letters"]) + for_rows(query, _FREED, rows["behind"])
    broken += for_rows(query, _OTHER_WAITER, rows["shared"])
    return {row[0] for row in broken} | {id for id, *rest in set(rows["drained"]) if query(_ONE_MORE, rest)}


def write(query: Query, rows: Rows) -> None:
    for _, *letter in rows.get("letters", ()):
        add_input(query, *letter)
    for _, id, state, *rest in rows.get("settled messages", ()):
        query("DELETE FROM wakeful_work WHERE instance_id = ? AND number = ?", (ROUTING, id))
        if state is None:
            query("DELETE FROM wakeful_messages WHERE id = ?", (id,))
        else:
            query(_KEEP, (id, state, *rest))
    for row in rows.get("messages", ()):
        add_message(query, row[1:])
    for _, expired_by, most in rows.get("sweeps", [])[:1]:
        query(_EXPIRE, (expired_by, most))


def add_input(query: Query, instance_id: str, kind: str, due: int, data: bytes) -> None:
    query(_ADD_INPUT, (instance_id, kind, due, data))


def add_message(query: Query, columns: Row) -> int:
    mailbox, _, state, published_at, *_ = columns
    ((id,),) = query(_ADD_MESSAGE, columns)
    if state == "new":
        query(_ADD_ROUTING, (id, mailbox, published_at))
    return int(id)
