"""Who has changed what."""

from datetime import datetime

from wakeful.store.base.sql import Row, micros
from wakeful.store.base.table import Table, where


class Audit(Table):
    def begin(self, now: datetime, author: str, action: str, target: str) -> int:
        sql = "INSERT INTO wakeful_audit (time, author, action, target, detail) VALUES (?, ?, ?, ?, '') RETURNING id"
        return int(self._write(sql, micros(now), author, action, target)[0][0])

    def conclude(self, id: int, target: str, detail: str, outcome: str) -> None:
        sql = "UPDATE wakeful_audit SET target = ?, detail = ?, outcome = ? WHERE id = ?"
        self._write(sql, target, detail, outcome, id)

    def forget(self, older_than: datetime, limit: int) -> None:
        oldest = "SELECT id FROM wakeful_audit ORDER BY id LIMIT ?"
        self._write(f"DELETE FROM wakeful_audit WHERE id IN ({oldest}) AND time < ?", limit, micros(older_than))

    def page(self, author: str | None, target: str | None, before: int, limit: int) -> list[Row]:
        """Newest first."""
        conditions, arguments = where({"target = ?": target, "author = ?": author, "id < ?": before})
        return self._rows(f"SELECT * FROM wakeful_audit WHERE {conditions} ORDER BY id DESC LIMIT ?", *arguments, limit)
