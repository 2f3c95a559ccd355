"""What an instance keeps apart from its state: large values by their digest, and pages by their name."""

from collections.abc import Collection

from wakeful.store.base.sql import LISTED, json_list
from wakeful.store.base.table import Table


class Parts(Table):
    def get(self, instance_id: str, name: str) -> bytes | None:
        return self._bytes("SELECT value FROM wakeful_parts WHERE instance_id = ? AND digest = ?", instance_id, name)

    def with_revision(self, instance_id: str, name: str) -> tuple[int, bytes | None]:
        """The instance's revision and its part, as of one moment."""
        sql = """SELECT revision, (SELECT value FROM wakeful_parts WHERE instance_id = id AND digest = ?)
                 FROM wakeful_instances WHERE id = ?"""
        return next(iter(self._rows(sql, name, instance_id)), (0, None))

    def named(self, name: str, ids: Collection[str]) -> dict[str, bytes]:
        sql = f"SELECT instance_id, value FROM wakeful_parts WHERE instance_id {LISTED} AND digest = ?"
        return dict(self._rows(sql, json_list(ids), name))
