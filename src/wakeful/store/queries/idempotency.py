"""The idempotency keys that are taken, each with its result. A singleton's lock is one too."""

from collections.abc import Collection

from wakeful.store.base.sql import LISTED, json_list
from wakeful.store.base.table import Table


class IdempotencyKeys(Table):
    def results(self, keys: Collection[str]) -> dict[str, str]:
        return dict(self._rows(f"SELECT key, result FROM wakeful_receipts WHERE key {LISTED}", json_list(keys)))

    def add(self, key: str, owner: str = "mailbox ") -> bool:
        """False if it is taken. By default it belongs to no instance, and is purged as that of a message is."""
        sql = "INSERT INTO wakeful_receipts (key, instance_id, result) VALUES (?, ?, '') ON CONFLICT DO NOTHING"
        return bool(self._changes(sql, key, owner))
