"""Users, their credentials, and the log of what they have changed."""

from contextlib import AbstractContextManager
from datetime import datetime
from typing import Literal

from msgspec import Struct

from wakeful.store.base.sql import Row, micros
from wakeful.store.base.table import Table, where

Kind = Literal["token", "session", "link"]


class StoredUser(Struct, frozen=True):
    name: str
    role: str
    password: str | None
    created_at: datetime


class Credential(Struct, frozen=True):
    digest: str
    kind: Kind
    owner: str
    label: str
    created_at: datetime
    expires_at: datetime | None


class Users(Table):
    def changing(self) -> AbstractContextManager["Users"]:
        """One transaction, in which what has been read stays true."""
        return self._within(self._database.alone())

    def user(self, name: str) -> StoredUser | None:
        return self._one(StoredUser, "SELECT * FROM wakeful_users WHERE name = ?", name)

    def users(self, after: str, limit: int) -> list[StoredUser]:
        return self._all(StoredUser, "SELECT * FROM wakeful_users WHERE name > ? ORDER BY name LIMIT ?", after, limit)

    def has_role(self, role: str) -> bool:
        return bool(self._rows("SELECT 1 FROM wakeful_users WHERE role = ? LIMIT 1", role))

    def put_user(self, user: StoredUser) -> None:
        sql = """INSERT INTO wakeful_users VALUES (?, ?, ?, ?)
                 ON CONFLICT (name) DO UPDATE SET role = excluded.role, password = excluded.password"""
        self._write(sql, user.name, user.role, user.password, micros(user.created_at))

    def remove_user(self, name: str) -> None:
        self._write("DELETE FROM wakeful_users WHERE name = ?", name)

    def credential(self, digest: str, kind: Kind, now: datetime) -> Credential | None:
        sql = "SELECT * FROM wakeful_credentials WHERE digest = ? AND kind = ? AND coalesce(expires_at > ?, TRUE)"
        return self._one(Credential, sql, digest, kind, micros(now))

    def credentials(self, owner: str, kind: Kind, limit: int) -> list[Credential]:
        """Newest first."""
        sql = "SELECT * FROM wakeful_credentials WHERE owner = ? AND kind = ? ORDER BY created_at DESC LIMIT ?"
        return self._all(Credential, sql, owner, kind, limit)

    def add_credential(self, new: Credential) -> None:
        times = (micros(new.created_at), new.expires_at and micros(new.expires_at))
        sql = "INSERT INTO wakeful_credentials VALUES (?, ?, ?, ?, ?, ?)"
        self._write(sql, new.digest, new.kind, new.owner, new.label, *times)

    def remove_credential(self, digest: str) -> None:
        self._write("DELETE FROM wakeful_credentials WHERE digest = ?", digest)

    def remove_credentials(self, owner: str, *kinds: Kind) -> None:
        for kind in kinds:
            self._write("DELETE FROM wakeful_credentials WHERE owner = ? AND kind = ?", owner, kind)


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
