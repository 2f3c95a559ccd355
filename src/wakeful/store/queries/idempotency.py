"""The idempotency keys that are taken, each with its result. A singleton's lock is one too."""

from collections.abc import Collection, Iterator
from datetime import datetime

from wakeful.store.base.sql import BEFORE_ALL_TIME, LISTED, Row, json_list, micros, moment
from wakeful.store.base.table import Table
from wakeful.store.queries.messages import ROUTING

KEY_BATCH = 250

# An idempotency key has no time. One of no instance gets the time at which a purge first saw it, as its owner.
_MAILBOX = "mailbox "
_UNDATED = ((_MAILBOX, "mailbox!"), (ROUTING, f"{ROUTING} "))
_DATED = "seen "


class IdempotencyKeys(Table):
    def results(self, keys: Collection[str]) -> dict[str, str]:
        return dict(self._rows(f"SELECT key, result FROM wakeful_receipts WHERE key {LISTED}", json_list(keys)))

    def add(self, key: str, owner: str = _MAILBOX) -> bool:
        """False if it is taken. By default it belongs to no instance, and is purged as that of a message is."""
        sql = "INSERT INTO wakeful_receipts (key, instance_id, result) VALUES (?, ?, '') ON CONFLICT DO NOTHING"
        return bool(self._changes(sql, key, owner))

    def date_message_keys(self, now: datetime) -> bool:
        """Date a batch of the idempotency keys that belong to no instance. True if more may be left."""
        sql = "SELECT key FROM wakeful_receipts WHERE instance_id >= ? AND instance_id < ? ORDER BY instance_id LIMIT ?"
        pages = (self._by_index(sql, *owners, KEY_BATCH, is_shrinking=True) for owners in _UNDATED)
        keys = [key for page in pages for (key,) in page]
        if keys:
            sql = f"""UPDATE wakeful_receipts SET instance_id = ?
                      WHERE key {LISTED} AND substr(instance_id, 1, {len(_MAILBOX)}) IN (?, ?)"""
            self._write(sql, _dated(now), json_list(keys), _MAILBOX, ROUTING)
        return len(keys) >= KEY_BATCH

    def message_keys(self, seen_by: datetime) -> Iterator[dict[str, datetime]]:
        """A page at a time, each with its date."""
        # The last condition is there for the partial index.
        sql = f"""SELECT instance_id, key FROM wakeful_receipts
                  WHERE (instance_id, key) > (?, ?) AND instance_id <= ? AND instance_id >= '{_DATED}'
                  ORDER BY instance_id, key LIMIT ?"""
        after: Row = (_DATED, "")
        while page := self._by_index(sql, *after, _dated(seen_by), KEY_BATCH, is_shrinking=True):
            yield {key: moment(int(owner.removeprefix(_DATED)) + BEFORE_ALL_TIME) for owner, key in page}
            after = page[-1]

    def forget_message_keys(self, keys: Collection[str], seen_by: datetime) -> int:
        """Counts them. One that another purge has forgotten, and that was then used again, stays."""
        sql = f"DELETE FROM wakeful_receipts WHERE key {LISTED} AND instance_id || '' BETWEEN ? AND ?"
        return self._changes(sql, json_list(keys), _DATED, _dated(seen_by))


def _dated(time: datetime) -> str:
    """These sort by their time."""
    return f"{_DATED}{micros(time) - BEFORE_ALL_TIME:019d}"
