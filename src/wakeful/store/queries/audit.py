"""Who has changed what, in statements that both databases run."""

from datetime import datetime

from wakeful.store.base.sql import Database, Row, micros


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, now: datetime, author: str, action: str, target: str) -> int:
        sql = "INSERT INTO wakeful_audit (time, author, action, target, detail) VALUES (?, ?, ?, ?, '') RETURNING id"
        return int(self._database.write(sql, (micros(now), author, action, target))[0][0])

    def conclude(self, id: int, target: str, detail: str, outcome: str) -> None:
        sql = "UPDATE wakeful_audit SET target = ?, detail = ?, outcome = ? WHERE id = ?"
        self._database.write(sql, (target, detail, outcome, id))

    def forget(self, older_than: datetime, limit: int) -> None:
        oldest = "SELECT id FROM wakeful_audit ORDER BY id LIMIT ?"
        self._database.write(
            f"DELETE FROM wakeful_audit WHERE id IN ({oldest}) AND time < ?", (limit, micros(older_than))
        )

    def page(self, author: str | None, target: str | None, before: int, limit: int) -> list[Row]:
        """Newest first."""
        given = {column: value for column, value in (("target", target), ("author", author)) if value is not None}
        conditions = "".join(f"{column} = ? AND " for column in given)
        sql = f"SELECT * FROM wakeful_audit WHERE {conditions} id < ? ORDER BY id DESC LIMIT ?"
        return self._database.query(sql, (*given.values(), before, limit))
