"""Hashing and checking passwords."""

import secrets
from functools import cache
from typing import TypeVar
from unicodedata import normalize

from wakeful.errors import InvalidArgument
from wakeful.settings import needing_extra

with needing_extra("server", "a user's password"):
    from argon2 import PasswordHasher
    from argon2.exceptions import VerifyMismatchError

MIN_LENGTH, MAX_LENGTH = 10, 1_024

_Given = TypeVar("_Given", str, str | None)

hasher = PasswordHasher()


def hashed(password: object) -> str:
    if not isinstance(password, str) or not 0 < len(password) <= MAX_LENGTH:
        raise InvalidArgument(f"a password must be text of 1 to {MAX_LENGTH:,} characters")
    return hasher.hash(_as_bytes(password))


def matches(stored: str | None, password: str) -> bool:
    """It takes as long without a hash, so that its time does not tell who has an account."""
    try:
        return hasher.verify(stored or _unguessable(), _as_bytes(password[: MAX_LENGTH + 1]))
    except VerifyMismatchError:
        return False


def require_strong(password: _Given) -> _Given:
    """For one that is chosen over HTTP. Whoever has the command line has the database anyway."""
    if password is not None and len(password) < MIN_LENGTH:
        raise InvalidArgument(f"a password needs at least {MIN_LENGTH} characters")
    return password


def _as_bytes(password: str) -> bytes:
    # Keyboards differ in how they compose an accent.
    return normalize("NFC", password).encode(errors="backslashreplace")


@cache
def _unguessable() -> str:
    return hashed(secrets.token_urlsafe())
