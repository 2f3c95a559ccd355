"""The request that every route takes."""

from typing import Any, cast
from urllib.parse import quote

from fastapi import Request
from starlette.types import Receive, Scope

from wakeful.access import Accounts, AuditLog, User
from wakeful.arguments import task_id
from wakeful.engine import Engine
from wakeful.json_values import read_json
from wakeful.server.errors import HttpError
from wakeful.server.logins import Logins


class AppRequest(Request):
    """It has the parts of the application, its caller, and what the audit log will say of it."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        super().__init__(scope, receive)
        parts = self.app.state
        self.engine: Engine = parts.engine
        self.accounts: Accounts = parts.accounts
        self.audit_log: AuditLog = parts.audit_log
        self.logins: Logins = parts.logins
        self.audit_target = self.audit_detail = ""

    @property
    def caller(self) -> User:
        """Only a route that needs a role has one."""
        return cast(User, self.state.caller)

    @property
    def prefix(self) -> str:
        """Under which the application is mounted, as a part of a URL."""
        return quote(self.scope.get("root_path", "").rstrip("/"))

    @property
    def own_path(self) -> str:
        """What follows that prefix, decoded."""
        return str(self.scope["path"]).removeprefix(self.scope.get("root_path", ""))

    @property
    def first_segment(self) -> str:
        """Of its own path, such as `api`."""
        return self.own_path.lstrip("/").partition("/")[0]

    async def json(self) -> Any:
        """Loses no digit."""
        try:
            return read_json(await self.body())
        except ValueError as error:
            raise HttpError(400, "bad-json", f"the body {error}") from None

    def note(self, *facts: object, target: str | None = None, **named: object) -> None:
        """Fills in the audit entry. Its target is at first the path's parameters; name an instance if there is one.

        Facts are names and counts, never a variable's value. They replace earlier ones, and empty ones are left out.
        """
        if target is not None:
            self.audit_target = target
        if facts or named:
            said = [name if value is True else f"{name} {value}" for name, value in named.items() if value]
            self.audit_detail = "; ".join(map(str, filter(None, (*facts, *said))))

    def note_instance(self, id: str, *facts: object, **named: Any) -> None:
        """As the engine spells the id, so that a search of the audit log finds it."""
        self.note(*facts, target=id.strip().lower(), **named)

    def note_task(self, id: str, *facts: object, **named: Any) -> None:
        self.note(f"task {id}", *facts, target=task_id(id)[0], **named)
