"""Users and their credentials, in statements that both databases run."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal

from msgspec import Struct

from wakeful.store.base.sql import Database, Query, Row, micros, moment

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


class Directory:
    """Its methods are one statement each. Those that write belong in `Access.changing`."""

    def __init__(self, query: Query) -> None:
        self._query = query

    def user(self, name: str) -> StoredUser | None:
        return next(map(_user, self._query("SELECT * FROM wakeful_users WHERE name = ?", (name,))), None)

    def users(self, after: str, limit: int) -> list[StoredUser]:
        sql = "SELECT * FROM wakeful_users WHERE name > ? ORDER BY name LIMIT ?"
        return [_user(row) for row in self._query(sql, (after, limit))]

    def has_role(self, role: str) -> bool:
        return bool(self._query("SELECT 1 FROM wakeful_users WHERE role = ? LIMIT 1", (role,)))

    def put_user(self, user: StoredUser) -> None:
        sql = """INSERT INTO wakeful_users VALUES (?, ?, ?, ?)
                 ON CONFLICT (name) DO UPDATE SET role = excluded.role, password = excluded.password"""
        self._query(sql, (user.name, user.role, user.password, micros(user.created_at)))

    def remove_user(self, name: str) -> None:
        self._query("DELETE FROM wakeful_users WHERE name = ?", (name,))

    def credential(self, digest: str, kind: Kind, now: datetime) -> Credential | None:
        sql = "SELECT * FROM wakeful_credentials WHERE digest = ? AND kind = ? AND coalesce(expires_at > ?, TRUE)"
        return next(map(_credential, self._query(sql, (digest, kind, micros(now)))), None)

    def credentials(self, owner: str, kind: Kind, limit: int) -> list[Credential]:
        """Newest first."""
        sql = "SELECT * FROM wakeful_credentials WHERE owner = ? AND kind = ? ORDER BY created_at DESC LIMIT ?"
        return [_credential(row) for row in self._query(sql, (owner, kind, limit))]

    def add_credential(self, new: Credential) -> None:
        times = (micros(new.created_at), new.expires_at and micros(new.expires_at))
        row = (new.digest, new.kind, new.owner, new.label, *times)
        self._query("INSERT INTO wakeful_credentials VALUES (?, ?, ?, ?, ?, ?)", row)

    def remove_credential(self, digest: str) -> None:
        self._query("DELETE FROM wakeful_credentials WHERE digest = ?", (digest,))

    def remove_credentials(self, owner: str, *kinds: Kind) -> None:
        for kind in kinds:
            self._query("DELETE FROM wakeful_credentials WHERE owner = ? AND kind = ?", (owner, kind))


class Access(Directory):
    def __init__(self, database: Database) -> None:
        super().__init__(database.query)
        self._database = database

    @contextmanager
    def changing(self) -> Iterator[Directory]:
        """One transaction, in which what has been read stays true."""
        with self._database.alone() as query:
            yield Directory(query)


def _user(row: Row) -> StoredUser:
    name, role, password, created_at = row
    return StoredUser(name, role, password, moment(created_at))


def _credential(row: Row) -> Credential:
    digest, kind, owner, label, created_at, expires_at = row
    return Credential(digest, kind, owner, label, moment(created_at), expires_at and moment(expires_at))
