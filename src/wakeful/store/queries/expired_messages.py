"""Messages that have expired or were refused. They can be seen and sent again until they are forgotten."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from wakeful.core.data.effects import Message
from wakeful.store.base.keyset import prefer_indexes
from wakeful.store.base.records import StoredMessage
from wakeful.store.base.sql import LISTED, Database, Row, json_list, micros, moment
from wakeful.store.queries.messages import COLUMNS, not_got_by, stored_message

KEPT_FOR = timedelta(days=14)
LONGEST_KEPT = timedelta(days=365)
"""For one with the default ttl, whose instance may be suspended or held all that time."""
MOST_ROWS = 1_000

# Each has an index. One stays `buffered` for a while after it has expired, so that state is read first.
_STATES = ("state = 'buffered'", "state IN ('expired', 'refused')")
_IS_OVER = "(state = 'refused' OR expires_at + 0 <= ?)"
_WITH_ITS_KEY = "FROM wakeful_instances WHERE key = mailbox"
_HEADINGS = f"""
    SELECT id, mailbox, name, published_at, expires_at, has_default_ttl, state, reason,
        coalesce((SELECT instance_id FROM wakeful_subscriptions AS s
                  WHERE s.mailbox = m.mailbox AND s.name = m.name LIMIT 1),
                 (SELECT id {_WITH_ITS_KEY} AND ended_at IS NULL LIMIT 1)),
        (SELECT TRUE {_WITH_ITS_KEY} AND ended_at >= expires_at LIMIT 1)
    FROM wakeful_messages AS m"""
_RECEIVERS = """
    SELECT key, process, version, state,
        (SELECT min(opened_at) FROM wakeful_incidents WHERE instance_id = i.id AND parks),
        (SELECT min(opened_at) FROM wakeful_incidents WHERE root_id = i.id AND parks),
        (WITH RECURSIVE below (id) AS (
            SELECT id FROM wakeful_instances WHERE parent_id = i.id AND ended_at IS NULL
            UNION ALL SELECT c.id FROM below JOIN wakeful_instances AS c ON parent_id = below.id AND ended_at IS NULL)
         SELECT min(due_at) FROM wakeful_work WHERE instance_id IN (SELECT id FROM below LIMIT 100) AND kind = 'call')
    FROM wakeful_instances AS i WHERE ended_at IS NULL"""
_OF_PROCESSES = f"JOIN wakeful_instances AS own ON own.id = {{}} WHERE own.process || '' {LISTED}"
_LIKELY = (
    f"FROM wakeful_incidents AS found {_OF_PROCESSES.format('found.instance_id')}",
    f"FROM wakeful_incidents AS found {_OF_PROCESSES.format('found.root_id')}",
    f"""FROM wakeful_work AS found {_OF_PROCESSES.format("found.instance_id")}
        AND queue IN (SELECT 'service:' || service FROM wakeful_holds) AND fence IS NULL AND due_at IS NOT NULL""",
    f"FROM wakeful_instances AS own WHERE process {LISTED} AND status = 'active'",
)
_FIRST_TROUBLE = """
    SELECT (SELECT min(since) FROM wakeful_holds),
        (SELECT min((SELECT started_at FROM wakeful_instances WHERE id = coalesce(i.root_id, i.instance_id)))
         FROM wakeful_incidents AS i)"""
_OLD = "FROM wakeful_messages WHERE state IN ('buffered', 'shared', 'expired', 'refused') AND expires_at <= ?"
_FORGOTTEN = f"""
    SELECT id {_OLD} AND (NOT has_default_ttl OR state = 'refused' OR expires_at <= ?
        OR expires_at <= ? AND (SELECT TRUE {_WITH_ITS_KEY} AND ended_at IS NULL LIMIT 1) IS NULL)
    LIMIT ?"""
# A repeat that is not routed yet counts only if it finds the first.
_DELETE = """
    DELETE FROM wakeful_messages AS m WHERE id IN ({}) AND state <> 'new' AND NOT EXISTS (
        SELECT 1 FROM wakeful_messages WHERE receipt <> '' AND receipt = m.receipt AND state = 'new')
    RETURNING receipt"""


class ExpiredMessage(Struct, frozen=True):
    """One without its variables."""

    message: Message
    refusal: str | None
    instance_id: str | None
    """A live one that waits for such a message, or else has its key."""
    is_past: bool
    """There is none, and one with its key has ended since it expired."""


class Receiver(Struct, frozen=True):
    key: str | None
    process: str
    version: int
    state: bytes
    delayed_since: datetime | None
    """By an incident, or by a call that an instance below it is to make. That of a retry may lie ahead."""


class ExpiredMessages:
    def __init__(self, database: Database) -> None:
        self._database = database

    def outlasting(
        self, mailbox: str, after: Mapping[str, int], since: datetime, now: datetime, sharer: str
    ) -> Message | None:
        """Of those with the default ttl, the oldest that was published after `since`. See `Store.buffered`."""
        own = "mailbox = ? AND name = ? AND id > ? AND expires_at + 0 <= ? AND published_at > ? AND has_default_ttl"
        found = [
            each.message
            for name, id in after.items()
            for state, given in (*((state, ()) for state in _STATES), *not_got_by(sharer))
            for each in self._read(
                f"{state} AND {own} AND reason IS NULL", (*given, mailbox, name, id, micros(now), micros(since)), 1
            )
        ]
        return min(found, key=lambda message: message.id, default=None)

    def first_sent(self, repeat: Message, now: datetime) -> Message | None:
        """The message that was sent under the same idempotency key, if it is one of these."""
        condition = f"receipt <> '' AND receipt IN (?, ?) AND id < ? AND {_IS_OVER}"
        of_version_1 = f"publish\n{repeat.name}\n{repeat.mailbox}\n"
        found = self._read(condition, (repeat.receipt, of_version_1, repeat.id or 2**62, micros(now)), 100)
        # A repeat that is not routed yet may be needless itself.
        messages = (each.message for each in found if not (each.state == "new" and each.message.is_repeat))
        return next((each for each in messages if each.receipt == repeat.receipt or each.values == repeat.values), None)

    def latest(self, now: datetime) -> Iterator[list[ExpiredMessage]]:
        """A page at a time. The first page has those of each state that have expired last."""
        since, end = micros(now - KEPT_FOR), 2**62
        before = {"buffered": (micros(now), end), "expired": (micros(now), end), "refused": (end, end)}
        condition = "state = ? AND expires_at > ? AND (expires_at, id) < (?, ?) ORDER BY expires_at DESC, id DESC"
        while page := self._headings(*((condition, (state, since, *place)) for state, place in before.items())):
            yield page
            for state in list(before):
                own = [each.message for each in page if each.message.state == state]
                if len(own) < MOST_ROWS:
                    del before[state]
                else:
                    before[state] = min((micros(each.expires_at or now), each.id) for each in own)

    def with_keys(self, mailboxes: Collection[str], now: datetime) -> list[ExpiredMessage]:
        arguments = json_list(mailboxes), micros(now)
        return self._headings(*((f"{state} AND mailbox {LISTED} AND {_IS_OVER}", arguments) for state in _STATES))

    def subscribed(self, mailboxes: Collection[str]) -> set[tuple[str, str]]:
        """Each of those mailboxes with each name that is waited for in it."""
        with self._database.reading() as query:
            prefer_indexes(self._database, query)
            sql = f"SELECT DISTINCT mailbox, name FROM wakeful_subscriptions WHERE mailbox {LISTED} LIMIT ?"
            return {(mailbox, name) for mailbox, name in query(sql, (json_list(mailboxes), 5 * MOST_ROWS))}

    def receivers(self, keys: Collection[str]) -> list[Receiver]:
        """Live instances, by their business keys."""
        return self._receivers(f"key {LISTED}", (json_list(keys),))

    def likely_receivers(self, processes: Collection[str]) -> list[Receiver]:
        """The live instances of those processes. If they are many: some that are suspended, held, and neither."""
        ids = " UNION ".join(f"SELECT id FROM (SELECT own.id {source} LIMIT ?) AS part" for source in _LIKELY)
        return self._receivers(f"id IN ({ids})", (json_list(processes), MOST_ROWS) * len(_LIKELY))

    def discard(self, ids: Collection[int]) -> int:
        return self._delete(", ".join("?" * len(ids)), list(ids))

    def forget(self, now: datetime) -> bool:
        """Delete a batch of old ones. True if more may be left."""
        old = micros(now - KEPT_FOR)
        if not self._database.query(f"SELECT 1 {_OLD} LIMIT 1", (old,)):
            return False
        # A wait's key may be an expression, so any instance that is suspended or held may be the one.
        untroubled = min(time for time in (old, *self._database.query(_FIRST_TROUBLE, ())[0]) if time is not None)
        return self._delete(_FORGOTTEN, (old, micros(now - LONGEST_KEPT), untroubled, MOST_ROWS)) == MOST_ROWS

    def _delete(self, ids: str, arguments: Sequence[object]) -> int:
        """With their idempotency keys, which have had no effect."""
        with self._database.alone() as query:
            rows = query(_DELETE.format(ids), arguments)
            query(f"DELETE FROM wakeful_receipts WHERE key {LISTED}", (json_list(key for (key,) in rows),))
        return len(rows)

    def _receivers(self, condition: str, arguments: Sequence[object]) -> list[Receiver]:
        with self._database.reading() as query:
            prefer_indexes(self._database, query)
            rows = query(f"{_RECEIVERS} AND {condition} LIMIT ?", (*arguments, 5 * MOST_ROWS))
        return [
            Receiver(key, process, version, state, min((moment(at) for at in times if at is not None), default=None))
            for key, process, version, state, *times in rows
        ]

    def _read(self, condition: str, arguments: Sequence[object], limit: int) -> list[StoredMessage]:
        sql = f"SELECT {COLUMNS}, reason FROM wakeful_messages WHERE {condition} ORDER BY id LIMIT ?"
        return [stored_message(row) for row in self._database.query(sql, (*arguments, limit))]

    def _headings(self, *searches: tuple[str, Sequence[object]]) -> list[ExpiredMessage]:
        with self._database.reading() as query:
            prefer_indexes(self._database, query)
            rows = [
                row
                for condition, arguments in searches
                for row in query(f"{_HEADINGS} WHERE {condition} LIMIT ?", (*arguments, MOST_ROWS))
            ]
        return [_heading(row) for row in sorted(rows)]


def _heading(row: Row) -> ExpiredMessage:
    id, mailbox, name, published_at, expires_at, has_default_ttl, state, reason, instance_id, has_ended = row
    message = Message(mailbox, name, {}, moment(published_at), moment(expires_at), id=id, state=state)
    message.has_default_ttl = bool(has_default_ttl)
    return ExpiredMessage(message, reason, instance_id, bool(has_ended and not instance_id))
