"""A database URL: what libpq gets, and the schema that Wakeful keeps to."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from wakeful.errors import InvalidSetting, StoreError
from wakeful.settings.field_types import PERCENT_ENCODE, without_password
from wakeful.store.base.sql import LISTED

_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
# A server that vanishes sends no reset, and without these a worker would wait for it for hours.
_DEFAULTS = {
    "application_name": "wakeful",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# The planner does not see into this array, so it looks each item up by index, however small the table was.
_LISTED = "= ANY (ARRAY(SELECT jsonb_array_elements_text(?::jsonb)))"


class Address:
    def __init__(self, url: str) -> None:
        place, _, query = url.partition("://")[2].partition("?")
        options = [option for option in query.split("&") if option]
        schemas = [unquote(option.removeprefix("schema=")) for option in options if option.startswith("schema=")]
        self.schema = schemas[-1] if schemas else "wakeful"
        if not _SCHEMA.fullmatch(self.schema):
            raise InvalidSetting(f"bad schema {self.schema!r:.80}: use up to 63 lower-case letters, digits and _")
        self._shown = without_password(url)
        # libpq would take the rest of the password for a host or a port, and quote that in its errors.
        login = f"{place}?{query}".partition("/")[0].rpartition("@")[0]
        if "@" in place.partition("/")[2] or "@" in login or " " in login:
            raise InvalidSetting(f"bad database URL {self._shown!r:.120}: {PERCENT_ENCODE}")
        rest = "&".join(option for option in options if not option.startswith("schema="))
        try:
            self._parameters: dict[str, Any] = _DEFAULTS | conninfo_to_dict(f"postgresql://{place}?{rest}")
        except (psycopg.Error, UnicodeError) as error:
            # libpq quotes the part that it cannot read, which may be the password.
            cause = str(error).strip()
            if self._shown != url:
                cause = re.split('[:"]', cause)[0].strip().removesuffix(" in") + f"; {PERCENT_ENCODE}"
            raise InvalidSetting(f"bad database URL {self._shown!r:.120}: {cause}") from None
        if "," in str(self._parameters.get("host")):
            self._parameters.setdefault("target_session_attrs", "read-write")
        self.translate: Callable[[str], str] = lru_cache(256)(self._translate)

    def __str__(self) -> str:
        return self._shown

    def connect(self) -> psycopg.Connection[Any]:
        """Nothing is prepared or set on the session, which a pooler may change at every transaction."""
        parameters: dict[str, Any] = self._parameters | {"client_encoding": "utf8"}
        try:
            return psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
        except psycopg.Error as error:
            raise StoreError(f"cannot connect to {self}: {cause_of(error)}") from error

    def _translate(self, sql: str) -> str:
        sql = sql.replace(LISTED, _LISTED).replace("json_each(?)", "jsonb_array_elements_text(?::jsonb)")
        return re.sub(r"\b(?=wakeful_)", f'"{self.schema}".', sql).replace("?", "%s")


def cause_of(error: Exception) -> str:
    """The driver's first line. The next ones may quote the statement's data."""
    return str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
