"""Users and their roles."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from wakeful.errors import InvalidArgument
from wakeful.store.queries.users import StoredUser
from wakeful.telemetry.redaction import without_tokens
from wakeful.values import check_name


class Role(StrEnum):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    WORKER = "worker"
    OPERATOR = "operator"
    ADMIN = "admin"


_RANKS = {role: rank for rank, role in enumerate(Role)}


@dataclass(frozen=True, slots=True)
class User:
    name: str
    role: Role
    has_password: bool
    """One who has none is a technical user, and needs an API token."""
    created_at: datetime

    def may(self, needed: Role) -> bool:
        return _RANKS[self.role] >= _RANKS[needed]

    @property
    def sees_tokens(self) -> bool:
        """With a reply token one can answer a call."""
        return self.may(Role.WORKER)

    def view_of(self, value: Any) -> Any:
        return value if self.sees_tokens else without_tokens(value)


def view_user(stored: StoredUser) -> User:
    return User(stored.name, Role(stored.role), stored.password is not None, stored.created_at)


def as_role(value: object) -> Role:
    if value not in list(Role):
        raise InvalidArgument(f"a role is one of {', '.join(Role)}, not {value!r:.80}")
    return Role(str(value))


def user_name(value: object) -> str:
    name = check_name(value, "a user's name")
    # HTTP Basic authentication ends the name at its first colon.
    if ":" in name or name != name.strip() or not name.isprintable():
        raise InvalidArgument(f"a user's name may have no colon, and no space at either end: {name!r:.80}")
    return name
